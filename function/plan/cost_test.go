package plan_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
)

const numbered = `CREATE STREAM a (ts TIMESTAMP, k VARCHAR, v INT) WITH (KAFKA_TOPIC = 'a', TIMESTAMP = 'ts', PARTITIONS = 1);
CREATE STREAM b (ts TIMESTAMP, k VARCHAR, v INT) WITH (KAFKA_TOPIC = 'a', TIMESTAMP = 'ts', PARTITIONS = 1);
`

// workloads are the stateful queries, with state that lasts for an hour.
func workloads() [][2]string {
	grouped := func(aggregate, window string) string {
		return "CREATE TABLE out AS SELECT k, count(*), " + aggregate + " FROM a " + window + " GROUP BY k"
	}
	return [][2]string{
		{"copy", "CREATE STREAM out WITH (STORE = true) AS SELECT ts, v FROM a"},
		{"total", grouped("sum(v)", "")},
		{"tumbling", grouped("sum(v)", "WINDOW TUMBLING (SIZE 1 HOUR)")},
		{"hopping", grouped("sum(v)", "WINDOW HOPPING (SIZE 1 HOUR, ADVANCE BY 20 MINUTES)")},
		{"session", grouped("sum(v)", "WINDOW SESSION (1 HOUR)")},
		{"distinct", grouped("count(DISTINCT v) AS kinds", "WINDOW TUMBLING (SIZE 1 HOUR)") + " HAVING count(*) > 0"},
		{"upsert", "CREATE TABLE out (k text PRIMARY KEY, v int); INSERT INTO out SELECT k, v FROM a ON CONFLICT (k) DO UPDATE SET v = excluded.v"},
		{"table-join", `CREATE TABLE latest (k VARCHAR PRIMARY KEY, v INT) WITH (KAFKA_TOPIC = 'a');
			CREATE STREAM out WITH (STORE = true) AS SELECT a.v, latest.v AS before FROM a LEFT JOIN latest ON latest.k = a.k`},
		{"stream-join", "CREATE STREAM out WITH (STORE = true) AS SELECT a.k, b.ts FROM a LEFT JOIN b WITHIN 1 HOUR ON a.v = b.v"},
	}
}

// sequence makes the next records, a millisecond apart, over so many keys.
func (r *rig) sequence(count, keys int) data.Event {
	values := make([]string, count)
	for i := range values {
		n := int(r.offsets[data.Partition{Topic: "a"}]) + i
		values[i] = fmt.Sprintf(`{"ts":%d,"k":"key%d","v":%d}`, 1704067200000+n, n*7919%keys, n)
	}
	return data.Event{Records: r.records("a", 0, values...)}
}

// rowsRead runs one batch in a transaction that it rolls back, and counts the
// rows and index entries that PostgreSQL read.
func (r *rig) rowsRead(text string, event data.Event) int {
	ctx, plan := r.t.Context(), r.fn.Plan()
	p, err := pipeline.Parse("p.sql", []byte(text), nil)
	testkit.Must(r.t, err)
	batch := data.NewBatch(event, time.Now())
	for _, source := range p.Sources {
		decoder, err := decode.New(source, nil)
		testkit.Must(r.t, err)
		batch.Frames[source.Name], err = decoder.Decode(ctx, batch)
		testkit.Must(r.t, err)
	}
	testkit.Must(r.t, plan.Predict(ctx, batch))

	begun, err := r.pool.Begin(ctx)
	testkit.Must(r.t, err)
	defer begun.Rollback(ctx)
	tx := &store.Tx{Conn: begun.Conn(), Pipeline: "test"}
	program, err := plan.Bind(ctx, tx)
	testkit.Must(r.t, err)
	read := func() (n int) {
		testkit.Must(r.t, tx.QueryRow(ctx, `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
			WHERE relnamespace IN ('public'::regnamespace, 'sluice'::regnamespace)`).Scan(&n))
		return n
	}
	before, part, last := read(), batch.Part(0, len(batch.Records)), batch.Part(0, 0)
	testkit.Must(r.t, program.Apply(ctx, tx, part))
	last.Carry = part.Carry
	testkit.Must(r.t, program.Finish(ctx, tx, last))
	return read() - before
}

func TestABatchReadsNoMoreForALongHistory(t *testing.T) {
	t.Parallel()
	const keys, batch = 4000, 10
	r := newRig(t, "")
	for _, workload := range workloads()[1:] {
		text := numbered + workload[1]
		analyse := func() {
			r.exec("VACUUM ANALYZE " + r.query("SELECT string_agg(name, ', ') FROM (SELECT name FROM sluice.made_tables UNION VALUES ('out')) tables"))
		}
		check := func(analysed string) {
			if read := r.rowsRead(text, r.sequence(batch, keys)); read < batch || read > 25*batch {
				t.Errorf("%s, analysed %s: %d records read %d rows", workload[0], analysed, batch, read)
			}
		}
		r.wipe()
		testkit.Must(t, r.load(text))
		r.handle(r.sequence(keys, keys))
		check("never")
		analyse()
		check("when full")
		r.reset()
		r.exec("TRUNCATE out")
		analyse()
		r.handle(r.sequence(keys, keys))
		check("when empty")
	}
}

// BenchmarkHandle times decoding and storing, a record an operation.
func BenchmarkHandle(b *testing.B) {
	const batch = 10_000
	for _, workload := range workloads() {
		for _, keys := range []int{100, 100_000} {
			b.Run(workload[0]+"/keys="+strconv.Itoa(keys), func(b *testing.B) {
				r := newRig(b, numbered+workload[1])
				var events []data.Event
				for left := b.N; left > 0; left -= batch {
					events = append(events, r.sequence(min(left, batch), keys))
				}
				b.ReportAllocs()
				b.ResetTimer()
				for _, event := range events {
					r.handle(event)
				}
			})
		}
	}
}
