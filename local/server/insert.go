package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/produce"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

const produceTimeout = 15 * time.Second

// insertValues adds records to a source's topic, or rows to an ordinary table.
func (s *Server) insertValues(ctx context.Context, kept script, statement pipeline.Statement, out *answer) error {
	i := kept.find(statement.Name, "stream", "table")
	if i < 0 || kept[i].Kind == pipeline.Plain {
		return s.insertRows(ctx, statement, out)
	}
	p, err := s.assemble(kept[i : i+1])
	if err != nil {
		return err
	} else if len(p.Sources) == 0 {
		return statement.Pos.Errorf("%s is filled by its own query; insert into the stream that it reads", statement.Name)
	}
	source := p.Sources[0]
	if source.PubSub || source.Format == pipeline.Avro || source.Format == pipeline.Protobuf {
		return statement.Pos.Errorf("INSERT writes JSON, DELIMITED and RAW values to Kafka; use a producer for %s", statement.Name)
	}
	records, err := s.recordsOf(ctx, source, statement)
	if err != nil {
		return err
	}
	if err := s.produce(ctx, source, records); err != nil {
		return err
	}
	return out.send(wire.Line{Done: fmt.Sprintf("Produced %s to %s", count(len(records), "record"), source.Topics[0])})
}

func (s *Server) insertRows(ctx context.Context, statement pipeline.Statement, out *answer) error {
	conn, hangUp, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp()
	tag, err := conn.PgConn().ExecParams(ctx, postgresText(statement.Tokens), nil, nil, nil, nil).Close()
	if err != nil {
		return err
	}
	return out.send(wire.Line{Done: "Inserted " + count(int(tag.RowsAffected()), "row")})
}

// recordsOf has PostgreSQL work out the values. It refuses them all if the
// source's own decoder would make a dead letter of one.
func (s *Server) recordsOf(ctx context.Context, source *pipeline.Source, statement pipeline.Statement) ([]data.Record, error) {
	names, values, err := insertedColumns(source, statement)
	if err != nil {
		return nil, err
	}
	var records []data.Record
	err = s.read(ctx, func(conn *pgx.Conn) error {
		var columns []wire.Column
		return queryJSON(ctx, conn, postgresText(values), func(line wire.Line) error {
			if line.Row == nil {
				if columns = line.Columns; len(columns) != len(names) {
					return statement.Pos.Errorf("there are %s for %s; give one for each of %s",
						count(len(columns), "value"), count(len(names), "column"), strings.Join(names, ", "))
				}
				return nil
			}
			row := map[string]json.RawMessage{}
			for i, name := range names {
				row[name] = asWritten(line.Row[i], columns[i].Type, kindOf(source, name))
			}
			record, err := encode(source, row)
			record.Offset = int64(len(records))
			records = append(records, record)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	decoder, err := decode.New(source, nil)
	if err != nil {
		return nil, err
	}
	batch := data.NewBatch(data.Event{Records: records}, time.Now())
	if _, err := decoder.Decode(ctx, batch); err != nil {
		return nil, err
	}
	if refused := batch.Result().DeadLetters; len(refused) > 0 {
		return nil, statement.Pos.Errorf("nothing was produced, because of row %d: %s", refused[0].Offset+1, refused[0].Reason)
	}
	return records, nil
}

// insertedColumns reads the rest of INSERT INTO name [(columns)] VALUES ….
func insertedColumns(source *pipeline.Source, statement pipeline.Statement) (names []string, values pipeline.Expr, _ error) {
	declared := pipeline.FieldNames(source.Columns)
	_, rest, _ := nameAt(statement.Tokens[2:])
	if !rest.At(0).Is("(") {
		return declared, rest, nil
	}
	for _, item := range rest.Inside(0).Split(",") {
		name := item.At(0).Value
		switch {
		case len(item) != 1 || slices.Contains(names, name):
			return nil, nil, rest[0].Pos.Errorf("name each column once, with commas between")
		case !slices.Contains(declared, name) && name != pipeline.RowKey:
			return nil, nil, item[0].Pos.Errorf("%s has no column %s; %s", source.Name, name, pipeline.Suggest(name, declared))
		}
		names = append(names, name)
	}
	return names, rest[rest.Skip(0):], nil
}

func kindOf(source *pipeline.Source, column string) data.Kind {
	if i := slices.Index(pipeline.FieldNames(source.Columns), column); i >= 0 {
		return source.Columns[i].Type.Kind
	}
	return data.Varchar
}

// asWritten turns PostgreSQL's JSON into a producer's: bytes are base64, and a
// string of JSON is an ARRAY's or a STRUCT's own value.
func asWritten(value json.RawMessage, given string, wanted data.Kind) json.RawMessage {
	text := textOf(value)
	switch {
	case value == nil:
		return nil
	case given == "BYTEA":
		raw, _ := hex.DecodeString(strings.TrimPrefix(text, `\x`)) // PostgreSQL wrote it
		return json.RawMessage(`"` + base64.StdEncoding.EncodeToString(raw) + `"`)
	case (wanted == data.Array || wanted == data.Struct) && json.Valid([]byte(text)):
		return json.RawMessage(text)
	default:
		return value
	}
}

// textOf returns a JSON string's content, and any other value as it stands.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func encode(source *pipeline.Source, row map[string]json.RawMessage) (record data.Record, err error) {
	record.Topic = source.Topics[0]
	if record.Key, err = keyOf(source, row); err != nil {
		return record, err
	}
	delete(row, pipeline.RowKey)
	switch only := source.Columns[0]; {
	case source.Format == pipeline.Delimited:
		var line bytes.Buffer
		writer := csv.NewWriter(&line)
		writer.Comma = source.Delimiter
		fields := make([]string, len(source.Columns))
		for i, column := range source.Columns {
			fields[i] = textOf(row[column.Name])
		}
		err = writer.WriteAll([][]string{fields})
		record.Value = bytes.TrimSuffix(line.Bytes(), []byte("\n"))
	case source.Format != pipeline.Raw:
		record.Value, err = json.Marshal(row)
	case row[only.Name] == nil: // a tombstone
	case only.Type.Kind == data.Bytes:
		if record.Value, err = base64.StdEncoding.DecodeString(textOf(row[only.Name])); err != nil {
			err = data.Permanentf("%s is BYTES: write it in base64, or as a bytea", only.Name)
		}
	default:
		record.Value = append([]byte{}, textOf(row[only.Name])...)
	}
	return record, err
}

// keyOf gives a table's record its primary key, so that a key's changes stay in order in one partition.
func keyOf(source *pipeline.Source, row map[string]json.RawMessage) ([]byte, error) {
	switch {
	case row[pipeline.RowKey] != nil:
		return []byte(textOf(row[pipeline.RowKey])), nil
	case len(source.Key) == 0:
		return nil, nil
	case len(source.Key) == 1 && row[source.Key[0]] != nil:
		return []byte(textOf(row[source.Key[0]])), nil
	}
	key := map[string]json.RawMessage{}
	for _, name := range source.Key {
		if key[name] = row[name]; row[name] == nil {
			return nil, data.Permanentf("%s is in the PRIMARY KEY: give it a value", name)
		}
	}
	return json.Marshal(key)
}

// produce makes a missing topic only for a source that states its PARTITIONS, since a typo must not make one.
func (s *Server) produce(ctx context.Context, source *pipeline.Source, records []data.Record) error {
	if source.Partitions == 0 {
		if _, err := kafka.Offsets(ctx, s.options.Sources.Kafka, source.Topics); err != nil {
			return err
		}
	}
	topics := source.Topics
	if len(records) > 0 {
		topics = topics[:1] // a sink sends each record to all of its topics
	}
	var tally produce.Tally
	sink, err := produce.NewKafka(ctx, s.options.Sources.Kafka, produce.KafkaOptions{
		Topics: topics, Acks: "all", Timeout: produceTimeout, Log: s.options.Log, Create: source.Partitions > 0, Partitions: source.Partitions,
	}, &tally)
	if err != nil {
		return err
	}
	defer sink.Close()
	for i := 0; i < len(records) && err == nil; i++ {
		err = sink.Send(ctx, &produce.Message{Key: records[i].Key, Value: records[i].Value, Line: i + 1})
	}
	sink.Flush()
	if err := tally.Err(); err != nil {
		return fmt.Errorf("only %d of %s were produced: %w", tally.Delivered(), count(len(records), "record"), err)
	}
	return err
}
