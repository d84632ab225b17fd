package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/worker"
)

// liveName is the derived stream that a SELECT on a stream becomes.
const liveName = pipeline.ReservedPrefix + "select"

// selection is a SELECT without the clauses that say when it ends.
type selection struct {
	body  pipeline.Expr
	emit  bool
	limit int // negative for none
}

func selectionOf(statement pipeline.Statement) (selection, error) {
	q := selection{body: statement.Tokens, limit: -1}
	for {
		switch end := q.body[max(0, len(q.body)-2):]; {
		case end.HasPrefix("emit", "changes") && !q.emit:
			q.emit = true
		case end.HasPrefix("limit") && q.limit < 0 && len(end) == 2:
			limit, err := strconv.Atoi(end[1].Text)
			if err != nil {
				return q, end[1].Pos.Errorf("a stream's LIMIT is a whole number")
			}
			q.limit = limit
		default:
			return q, nil
		}
		q.body = q.body[:len(q.body)-2]
	}
}

// streamOf returns the statement of the stream that a SELECT reads first, if it reads one.
func streamOf(kept script, tokens pipeline.Expr) (stream pipeline.Statement, ok bool) {
	for i := 0; i < len(tokens) && tokens[0].Is("select"); i = tokens.Skip(i) {
		if tokens[i].Is("from") && !tokens.At(i-1).Is("distinct") {
			name, _, _ := nameAt(tokens[i+1:])
			if found := kept.find(name.String(), "stream"); found >= 0 {
				return kept[found], true
			}
			break
		}
	}
	return stream, false
}

// readsTopic tells a SELECT on a stream from one that PostgreSQL can run as it
// stands. Without EMIT CHANGES, a stored stream is read from its table.
func readsTopic(kept script, statement pipeline.Statement) (bool, error) {
	tokens := pipeline.Expr(statement.Tokens)
	emit := max(tokens.Find("emit", "changes"), tokens.Find("emit", "final"))
	stream, ok := streamOf(kept, tokens)
	if !ok && emit >= 0 {
		return false, tokens[emit].Pos.Errorf("EMIT needs a stream after FROM, and SHOW STREAMS lists them; a table is read without it")
	}
	topic := ok && (emit >= 0 || !isStored(stream))
	for i, token := range tokens {
		if !topic && token.Is("predict", "predict_proba", "model_version") && kept.find(spelled(tokens.At(i+2).Value), "model") >= 0 {
			return false, token.Pos.Errorf("a model scores records, not a table's rows; SELECT from a stream, with EMIT CHANGES if it is stored")
		}
	}
	return topic, nil
}

func (s *Server) selectFrom(ctx context.Context, c catalog, statement pipeline.Statement, from string, out *answer) error {
	if topic, err := readsTopic(c.statements, statement); err != nil {
		return err
	} else if !topic {
		return s.selectRows(ctx, postgresText(statement.Tokens), out)
	}
	q, err := selectionOf(statement)
	if err != nil {
		return err
	}
	app, err := s.buildSelect(ctx, c, q.body)
	if err != nil {
		return err
	}
	defer app.Close()
	l := &live{app: app, out: out, limit: q.limit}
	if app.Function.Plan().NeedsDatabase() {
		var hangUp func()
		if l.conn, hangUp, err = s.connect(ctx); err != nil {
			return err
		}
		defer hangUp()
	}
	columns, err := l.bind(ctx)
	if err != nil {
		return err
	}

	head := wire.Line{Columns: columns, Live: q.emit}
	if q.limit == 0 {
		err = out.send(head)
	} else {
		options := kafka.TailOptions{Latest: q.emit && from != wire.Earliest, ToEnd: !q.emit, Log: s.options.Log, Started: func() { _ = out.send(head) }}
		err = kafka.Tail(ctx, s.options.Sources.Kafka, app.Function.Topics(), options, func(records []data.Record) error { return l.handle(ctx, records) })
	}
	if err = ignore(err, errLimit); err != nil {
		return err
	}
	done := count(l.rows, "row")
	if l.refused > 0 {
		done += ", and " + count(l.refused, "bad record") + " left out"
	}
	return out.send(wire.Line{Done: done})
}

// buildSelect makes a pipeline of a SELECT and the streams and models that it
// reads. It has no table, and so no progress and no state.
func (s *Server) buildSelect(ctx context.Context, c catalog, body pipeline.Expr) (*config.App, error) {
	const keeps = "keeps state, which a live query cannot; create it with %s, and SELECT from that table"
	if i := max(body.Find("group", "by"), body.Find("window"), body.Find("having")); i >= 0 {
		return nil, body[i].Pos.Errorf("a group "+keeps, "CREATE TABLE … AS")
	}
	head, err := pipeline.Split("", []byte("CREATE STREAM "+liveName+" AS "+body.String()))
	if err != nil {
		return nil, err
	}
	query := head[0]
	query.Pos, query.Tokens = body[0].Pos, append(query.Tokens[:4:4], body...)

	p, err := s.assemble(append(slices.Clip(c.statements), query).feeding(script{query}.has))
	if err != nil {
		return nil, err
	}
	p.Tables = nil
	for _, q := range p.Queries {
		q.Store = false
		if slices.ContainsFunc(q.Select.Joins, func(j pipeline.Join) bool { return j.Within != nil }) {
			return nil, query.Pos.Errorf("a join of two streams "+keeps, "CREATE STREAM … WITH (STORE = true) AS")
		}
	}
	if worker.ReadsPubSub(p) {
		return nil, query.Pos.Errorf("reading a subscription would take its messages; store the stream, and SELECT from its table")
	}
	items := p.Queries[len(p.Queries)-1].Select.Items
	for i := range items {
		if items[i].Alias == "" && !namesItself(items[i].Expr) {
			items[i].Alias = fmt.Sprintf("column%d", i+1)
		}
	}
	return s.build(ctx, c.pipeline, p)
}

// namesItself is true of a column, a field, a star and a call.
func namesItself(e pipeline.Expr) bool {
	last := e.At(len(e) - 1)
	return last.Is("*") || last.IsName() && (len(e) == 1 || e.At(len(e)-2).Is(".", "->") && len(e) == 3) ||
		e.At(0).IsName() && e.At(1).Is("(") && e.Skip(1) == len(e)
}

var errLimit = errors.New("the limit is reached")

// live is a SELECT on a stream. It has its own consumer, models and connection,
// and is in no transaction while it writes, so a slow client delays only itself.
type live struct {
	app     *config.App
	conn    *pgx.Conn // nil if PostgreSQL has nothing to evaluate
	decoder *decode.Decoder
	program store.Program
	out     *answer

	limit, rows, refused int
	warned               time.Time
}

// reading runs work in a transaction that cannot write, or with none if no database is needed.
func (l *live) reading(ctx context.Context, work func(*store.Tx) error) error {
	if l.conn == nil {
		return work(nil)
	}
	if _, err := l.conn.Exec(ctx, beginReading); err != nil {
		return err
	}
	if err := work(&store.Tx{Conn: l.conn, Pipeline: l.app.Name}); err != nil {
		return err
	}
	_, err := l.conn.Exec(ctx, "ROLLBACK")
	return err
}

func (l *live) bind(ctx context.Context) (columns []wire.Column, err error) {
	// With no join of streams there is one source.
	if l.decoder, err = decode.New(l.app.Pipeline.Sources[0], l.app.Registry); err != nil {
		return nil, err
	}
	plan := l.app.Function.Plan()
	err = l.reading(ctx, func(tx *store.Tx) error {
		fields, err := plan.Columns(ctx, tx, liveName)
		for _, field := range fields {
			columns = append(columns, wire.Column{Name: field.Name, Type: field.Type.String()})
		}
		if err == nil && tx != nil {
			l.program, err = plan.Bind(ctx, tx)
		}
		return err
	})
	return columns, err
}

func (l *live) handle(ctx context.Context, records []data.Record) error {
	for len(records) > 0 {
		// A model server need not score thousands of records for LIMIT 3.
		const few = 64
		size := len(records)
		if l.limit >= 0 {
			size = min(size, max(few, l.limit-l.rows))
		}
		result, err := l.evaluate(ctx, data.Event{Records: records[:size], Trace: true})
		if err != nil {
			return err
		}
		if err := l.print(result); err != nil {
			return err
		}
		records = records[size:]
	}
	return nil
}

func (l *live) evaluate(ctx context.Context, event data.Event) (result data.Result, err error) {
	preview := l.app.Function.WithStore(nil)
	if l.conn == nil {
		return preview.Handle(ctx, event)
	}
	batch := data.NewBatch(event, time.Now())
	if batch.Frames[l.app.Pipeline.Sources[0].Name], err = l.decoder.Decode(ctx, batch); err != nil {
		return result, err
	}
	if err := preview.Plan().Predict(ctx, batch); err != nil {
		return result, err
	}
	err = l.reading(ctx, func(tx *store.Tx) error {
		parts, err := store.ApplyInParts(ctx, tx, batch, l.program)
		result = batch.Result(parts...)
		return err
	})
	return result, err
}

func (l *live) print(result data.Result) error {
	if l.refused += len(result.DeadLetters); len(result.DeadLetters) > 0 && time.Since(l.warned) > time.Second {
		letter := result.DeadLetters[0]
		l.warned = time.Now()
		l.out.warn("%s-%d @%d is left out (%s so far): %s", letter.Topic, letter.Partition, letter.Offset, count(l.refused, "bad record"), letter.Reason)
	}
	for _, output := range result.Outputs {
		for row := 0; output.Table == liveName && row < output.Count; row++ {
			values := make([]json.RawMessage, len(output.Rows.Columns))
			for i, column := range output.Rows.Columns {
				values[i] = column.AppendJSON(nil, row)
			}
			if err := l.out.add(wire.Line{Row: values}); err != nil {
				return err
			}
			if l.rows++; l.rows == l.limit {
				return errLimit
			}
		}
	}
	return l.out.send()
}
