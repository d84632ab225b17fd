//go:build real

package decode_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// written holds the records that a writer has printed, by their form.
type written map[string][]data.Record

// readUntil takes lines up to the first that is last, or to the end if last is nil.
func (w written) readUntil(t *testing.T, lines *bufio.Reader, last func(form string, value []byte) bool) {
	t.Helper()
	for {
		text, err := lines.ReadBytes('\n')
		if err == io.EOF && last == nil {
			return
		}
		var line struct {
			Form string
			data.Record
		}
		if err != nil || json.Unmarshal(text, &line) != nil {
			t.Fatalf("the writer printed %q: %v", text, err)
		}
		w[line.Form] = append(w[line.Form], line.Record)
		if last != nil && last(line.Form, line.Value) {
			return
		}
	}
}

func startWriter(t *testing.T, cmd *exec.Cmd) *bufio.Reader {
	t.Helper()
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = out.Close() })
	cmd.Stdout = in
	testkit.Start(t, cmd)
	if err := in.Close(); err != nil {
		t.Fatal(err)
	}
	if err := out.SetReadDeadline(time.Now().Add(testkit.Patience)); err != nil {
		t.Fatal(err)
	}
	return bufio.NewReader(out)
}

func startConnect(t *testing.T, args ...string) *bufio.Reader {
	t.Helper()
	const debezium = "3.3.1.Final"
	classpath := testkit.Classpath(t, "io.debezium:debezium-embedded:"+debezium, "io.debezium:debezium-connector-postgres:"+debezium)
	return startWriter(t, exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classpath, "testdata/writers/ConnectWriters.java",
	}, args...)...))
}

func (s subject) expectAll(form string, records []data.Record, want ...string) {
	s.Helper()
	if len(records) != len(want) {
		s.Fatalf("%s: %d records, want %d", form, len(records), len(want))
	}
	for i, got := range s.outcomes(records...) {
		check(s, form, got, want[i])
	}
}

func TestKafkaConnectsOwnConverters(t *testing.T) {
	records := written{}
	records.readUntil(t, startConnect(t), nil)

	s := stream(t, "n BIGINT, amount DECIMAL, at TIMESTAMP, opens VARCHAR, blob BYTES, x DOUBLE, note VARCHAR, "+
		"place STRUCT<since DATE, rates ARRAY<DOUBLE>>")
	row := `{"n":-9223372036854775808,"amount":-123456789012345678901234.50,"at":"1970-01-02T00:00:00.123","opens":"09:30:00",` +
		`"blob":"AP8=","x":"-Inf","note":"none","place":{"since":"1969-12-31","rates":[12.8]}}`
	s.expectAll("base64", records["base64"], row)
	s.expectAll("numeric", records["numeric"], row)
	s.expectAll("nulls", records["nulls"], strings.Replace(row, `"none"`, "null", 1))

	var times []string
	for millis := range int64(1000) {
		times = append(times, time.UnixMilli(1671079781000+millis).UTC().Format(`{"ts":"`+data.TimestampLayout+`"}`))
	}
	stream(t, "ts TIMESTAMP", "TIMESTAMP = 'ts'", "TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ss.S'").expectAll("times", records["times"], times...)
}

// changes returns what Debezium makes of a snapshot, an insert, an update that
// leaves a large value alone, a delete with its tombstone, and a truncate.
func changes(t *testing.T) written {
	t.Helper()
	url := testkit.Postgres(t, stack.PostgresOptions{Settings: map[string]string{"wal_level": "logical", "max_wal_senders": "4"}}).URL("postgres")
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	execute := func(sql string) {
		if _, err := conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	execute(`CREATE TABLE orders (id int PRIMARY KEY, at timestamp, zoned timestamptz, day date, price numeric(10, 2),
			exact numeric, tags text[], doc jsonb, large text, until timestamp);
		ALTER TABLE orders ALTER large SET STORAGE EXTERNAL;
		INSERT INTO orders VALUES (1, '2024-03-01 11:00:00.123456', '2024-03-01 20:00:00+09', '1969-07-20', -1.5,
			0.00012345678901234567891, '{a,NULL}', '{"k": 7}', 'small', 'infinity')`)

	records, lines := written{}, startConnect(t, url)
	until := func(op string) {
		records.readUntil(t, lines, func(form string, value []byte) bool {
			return form == "whole" && bytes.Contains(value, []byte(`"op":"`+op+`"`))
		})
	}
	until("r")
	execute(`INSERT INTO orders (id, large) VALUES (2, repeat('x', 9000)); UPDATE orders SET day = '2000-01-01' WHERE id = 2;
		DELETE FROM orders WHERE id = 1; TRUNCATE orders`)
	until("t")
	return records
}

func TestDebeziumOnARealTable(t *testing.T) {
	all := changes(t)
	for _, form := range []string{"whole", "whole without schemas", "flat", "flat without schemas"} {
		t.Run(form, func(t *testing.T) {
			records := all[form]
			if strings.HasPrefix(form, "whole") {
				stream(t, "id INT").expectAll("truncate", records[5:], skipped)
				stream(t, "id INT PRIMARY KEY").expectAll("truncate", records[5:], dead+"was truncated")
				records = records[:5]
			}
			stream(t, "id INT, day DATE").expectAll("stream", records,
				`{"id":1,"day":"1969-07-20"}`, `{"id":2,"day":null}`, `{"id":2,"day":"2000-01-01"}`, skipped, skipped)
			stream(t, "id INT PRIMARY KEY, day DATE").expectAll("table", records[2:],
				`{"id":2,"day":"2000-01-01","sluice_deleted":false}`,
				`{"id":1,"day":null,"sluice_deleted":true}`, `{"id":1,"day":null,"sluice_deleted":true}`)
			stream(t, "large VARCHAR").expectAll("unchanged", records[1:3], `{"large":"`+strings.Repeat("x", 9000)+`"}`, dead+"REPLICA IDENTITY FULL")
			stream(t, "zoned TIMESTAMP, exact DECIMAL, tags ARRAY<VARCHAR>, doc STRUCT<k INT>").expectAll("types", records[:1],
				`{"zoned":"2024-03-01T11:00:00","exact":0.00012345678901234567891,"tags":["a",null],"doc":{"k":7}}`)
			stream(t, "until TIMESTAMP").expectAll("infinity", records[:1], dead+"stands for infinity")

			at, price := `{"at":"2024-03-01T11:00:00.123456"}`, `{"price":-1.50}`
			if strings.HasSuffix(form, "without schemas") {
				stream(t, "at TIMESTAMP", "TIMESTAMP_FORMAT = 'epoch_micros'").expectAll("stated unit", records[:1], at)
				at, price = dead+"'epoch_micros'", dead+"decimal.handling.mode=string"
			}
			stream(t, "at TIMESTAMP").expectAll("time", records[:1], at)
			stream(t, "price DECIMAL").expectAll("decimal", records[:1], price)
		})
	}
}

func TestConfluentsPythonSerializers(t *testing.T) {
	server, records := startRegistry(t), written{}
	python := testkit.Python(t, "testdata/writers/requirements.txt")
	records.readUntil(t, startWriter(t, exec.Command(python, "testdata/writers/serializers.py", server.URL)), nil)

	const row = `{"n":-9007199254740993,"at":"2024-03-01T11:00:00.123456","amount":-1.50,"zero":0,"note":null,"xs":[1.5,-2.25],` +
		`"size":"LARGE","counts":"{\"a\":1}","place":{"city":"서울"}}`
	for _, format := range []string{"AVRO", "JSON", "PROTOBUF"} {
		source := declare(t, "n BIGINT, at TIMESTAMP, amount DECIMAL, zero DOUBLE, note VARCHAR, xs ARRAY<DOUBLE>, "+
			"size VARCHAR, counts VARCHAR, place STRUCT<city VARCHAR>", "VALUE_FORMAT = '"+format+"'")
		open(t, source, server).expectAll(format, records[format], row, row)
		if len(records[format][0].Headers) != 0 || len(records[format][1].Headers) != 1 {
			t.Errorf("%s: want the id before one record and in the header of the other", format)
		}
	}
}
