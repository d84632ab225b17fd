package function_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
)

const (
	stream  = "CREATE STREAM s (n BIGINT, note VARCHAR) WITH (KAFKA_TOPIC = 'a,b');\n"
	table   = "CREATE TABLE t (id serial PRIMARY KEY, n int, note text);\n"
	insert  = "INSERT INTO t (n, note) SELECT n, note FROM s;\n"
	plain   = stream + table + insert
	epochMs = 1_700_000_000_000
)

type database struct {
	*testing.T
	pool *pgxpool.Pool
}

func newDatabase(t *testing.T) *database {
	t.Parallel()
	pool, err := config.NewPool(t.Context(), testkit.Database(t))
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	return &database{t, pool}
}

// worker is a freshly started process on the database.
type worker struct {
	*database
	*function.Function
	store *store.Store
}

func (db *database) start(text string, options ...store.Options) *worker {
	db.Helper()
	p, err := pipeline.Parse("test.sql", []byte(text), func(string) (string, bool) { return "", false })
	testkit.Must(db, err)
	s := store.New(db.pool, p, append(options, store.Options{})[0])
	f, err := function.New(p, function.Parts{Store: s})
	testkit.Must(db, err)
	return &worker{db, f, s}
}

func (w *worker) handle(event function.Event) function.Result {
	w.Helper()
	result, err := w.Handle(w.Context(), event)
	testkit.Must(w, err)
	return result
}

// stops retries as a runtime would, and wants a permanent error that says all these things.
func (w *worker) stops(event function.Event, parts ...string) {
	w.Helper()
	_, err := w.Handle(w.Context(), event)
	if err != nil && !data.IsPermanent(err) {
		_, err = w.Handle(w.Context(), event)
	}
	if !data.IsPermanent(err) {
		w.Fatalf("got %v, want a permanent error", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			w.Errorf("%q does not say %q", err, part)
		}
	}
}

func (db *database) exec(sql string) {
	db.Helper()
	_, err := db.pool.Exec(db.Context(), sql)
	testkit.Must(db, err)
}

// want compares a query's rows, each as PostgreSQL prints a record, joined by spaces.
func (db *database) want(query, want string) {
	db.Helper()
	var got string
	testkit.Must(db, db.pool.QueryRow(db.Context(), "SELECT coalesce(string_agg(r::text, ' '), '') FROM ("+query+") r").Scan(&got))
	if got != want {
		db.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

func (db *database) wantRanges(want string) {
	db.Helper()
	db.want("SELECT start_offset, end_offset FROM sluice.progress ORDER BY partition_id, topic_id, 1", want)
}

func record(offset int64, value string) data.Record {
	return data.Record{Topic: "a", Offset: offset, Millis: epochMs + offset, Value: []byte(value)}
}

// numbered holds the offsets [from, to), each with its own number as n.
func numbered(from, to int64) (event function.Event) {
	for offset := from; offset < to; offset++ {
		event.Records = append(event.Records, record(offset, fmt.Sprintf(`{"n":%d}`, offset)))
	}
	return event
}

func values(from int64, values ...string) (event function.Event) {
	for i, value := range values {
		event.Records = append(event.Records, record(from+int64(i), value))
	}
	return event
}

var partitionA = data.Partition{Topic: "a"}

func spanned(event function.Event, topicID string, from, to int64) function.Event {
	event.Spans = []data.Span{{Partition: partitionA, TopicID: topicID, From: from, To: to}}
	return event
}

func later(event function.Event, millis int64) function.Event {
	for i := range event.Records {
		event.Records[i].Millis += millis
	}
	return event
}
