package decode_test

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/stack/registry"
	"github.com/sluice-ml/sluice/local/testkit"
)

// stored is a pipeline on a database of its own.
type stored struct {
	*testing.T
	*function.Function
	pool *pgxpool.Pool
}

func deploy(t *testing.T, file string, server *registry.Server) stored {
	t.Helper()
	p, err := pipeline.Parse("test.sql", []byte(file), nil)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := pgxpool.New(t.Context(), testkit.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	f, err := function.New(p, function.Parts{Registry: clientOf(t, server), Store: store.New(pool, p, store.Options{Name: "test"})})
	if err != nil {
		t.Fatal(err)
	}
	return stored{t, f, pool}
}

func (s stored) handle(records ...data.Record) (data.Result, error) {
	for i := range records {
		records[i].Topic, records[i].Offset = s.Topics()[0], int64(i)
	}
	return s.Handle(s.Context(), data.Event{Records: records})
}

func (s stored) text(query string, args ...any) (answer string) {
	s.Helper()
	if err := s.pool.QueryRow(s.Context(), "SELECT coalesce(("+query+")::text, '')", args...).Scan(&answer); err != nil {
		s.Fatal(err)
	}
	return answer
}

func TestRecordsAsProducersWriteThem(t *testing.T) {
	var file struct {
		Pipeline string
		Cases    []struct {
			Name   string
			Value  *string
			Binary []byte `json:"value_base64"`
			Expect json.RawMessage
		}
	}
	text, err := os.ReadFile("testdata/records.json")
	if err != nil || json.Unmarshal(text, &file) != nil || len(file.Cases) == 0 {
		t.Fatalf("cannot read the cases: %v", err)
	}
	var records []data.Record
	for _, c := range file.Cases {
		if c.Value != nil {
			c.Binary = []byte(*c.Value)
		}
		records = append(records, data.Record{Value: c.Binary})
	}
	s := deploy(t, file.Pipeline, nil)
	if _, err := s.handle(records...); err != nil {
		t.Fatal(err)
	}
	for offset, c := range file.Cases {
		got := s.text(`SELECT jsonb_strip_nulls(to_jsonb(t) - 'pos') FROM t WHERE pos = $1`, offset) +
			s.text(`SELECT '"dead letter"' FROM sluice.dead_letters WHERE "offset" = $1 AND stage = 'decode'`, offset)
		if got == "" {
			got = `"skipped"`
		}
		if want := s.text("SELECT $1::text::jsonb", string(c.Expect)); got != want {
			t.Errorf("%s: got %s, want %s", c.Name, got, want)
		}
	}
}

func TestEveryTypeReachesItsTableAfterAnOutage(t *testing.T) {
	server := startRegistry(t)
	s := deploy(t, `CREATE STREAM s (`+everyAvroColumn+`) WITH (KAFKA_TOPIC = 'topic', `+asAvro+`);
		CREATE TABLE t (ok boolean, n bigint, f numeric, blob bytea, day date, opens time, at timestamp, price numeric,
			id uuid, sizes text[], counts jsonb, list jsonb);
		INSERT INTO t SELECT ok, n, f, blob, day, opens::time, at, price, id::uuid, sizes, counts, list::jsonb FROM s;`, server)
	record := keyed("", writeAvro(t, server, everyAvroType, everyAvroValue()))

	server.Intercept(answer(http.StatusServiceUnavailable, ""))
	if _, err := s.handle(record); err == nil || data.IsPermanent(err) {
		t.Fatalf("got %v, want an error to retry", err)
	}
	server.Intercept(nil)
	if result, err := s.handle(record); err != nil || result.Stored != 1 {
		t.Fatalf("got %+v, %v", result, err)
	}
	check(t, "row", s.text("SELECT row_to_json(t) FROM t"), `{"ok":true,"n":-9223372036854775808,"f":6.1,"blob":"\\x00ff","day":"2024-03-01",`+
		`"opens":"01:30:00","at":"2024-03-01T11:00:00.123456","price":-1.50,"id":"00000000-0000-0000-0000-000000000001",`+
		`"sizes":["S","L"],"counts":{"a": 1},"list":{"v": 1, "next": {"v": 2, "next": null}}}`)
}

func TestATableFollowsChangeEvents(t *testing.T) {
	s := deploy(t, "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR) WITH (KAFKA_TOPIC = 'users');", nil)
	row := func(id, name string) string { return `{"id":` + id + `,"name":"` + name + `"}` }
	if _, err := s.handle(
		keyed("", change("r", "null", row("1", "a"))), keyed("", change("c", "null", row("2", "b"))), keyed("3", `{"name":"c"}`),
		keyed("", change("u", "null", row("1", "z"))), keyed("", change("d", row("2", ""), "null")), keyed("3", ""),
	); err != nil {
		t.Fatal(err)
	}
	check(t, "users", s.text("SELECT string_agg(id || name, ',') FROM users"), "1z")
}
