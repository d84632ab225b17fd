package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestKeyedTablesAreJoinedAsTheyWereBeforeTheBatch(t *testing.T) {
	r := newRig(t, events+`
		CREATE TABLE accounts (k VARCHAR PRIMARY KEY, tier INT) WITH (KAFKA_TOPIC = 'accounts');
		CREATE TABLE history AS SELECT k, count(*) AS n FROM events GROUP BY k;
		CREATE STREAM out WITH (STORE = true) AS
			SELECT 6 / v AS v, a.*, h.n FROM events e LEFT JOIN accounts a ON a.k = e.k LEFT JOIN history h ON h.k = e.k;`)
	first := r.records("accounts", 0, `{"k":"a","tier":1}`, `{"k":"b","tier":1}`, `{"k":"a","tier":2}`)
	r.handle(data.Event{Records: slices.Concat(first, r.records("events", 0, at("11:00", "a", 1)))})

	// The bad record splits this batch into parts.
	changes := r.records("accounts", 0, `{"k":"a","tier":3}`, "")
	changes[1].Key, changes[1].Value = []byte(`{"k":"b"}`), nil
	r.handle(data.Event{Records: slices.Concat(changes, r.records("events", 0, at("11:00", "a", 2), at("11:00", "a", 0), at("11:00", "a", 3), at("11:00", "b", 6)))})
	r.expect("TABLE out", "6|null|null|null; 3|a|2|1; 2|a|2|1; 1|b|1|null")
	r.expect("SELECT k, tier FROM accounts", "a|3")

	// An earlier batch that commits later does not undo the later one.
	both := r.records("accounts", 0, `{"k":"a","tier":4}`, `{"k":"a","tier":5}`)
	r.handle(data.Event{Records: both[1:]})
	r.handle(data.Event{Records: both[:1]})
	r.expect("SELECT k, tier FROM accounts", "a|5")
}

func TestAnOlderRecordDoesNotBringARemovedRowBack(t *testing.T) {
	r := newRig(t, "CREATE TABLE accounts (k VARCHAR PRIMARY KEY, tier INT) WITH (KAFKA_TOPIC = 'accounts');")
	removal := func(k string) data.Event {
		records := r.records("accounts", 0, "")
		records[0].Key, records[0].Value = fmt.Appendf(nil, `{"k":%q}`, k), nil
		return data.Event{Records: records}
	}
	removals := r.query("SELECT name FROM sluice.made_tables WHERE name LIKE 'sluice.%'")
	age := func() { r.exec("UPDATE " + removals + " SET sluice_noted = sluice_noted - interval '40 days'") }

	// The older record is delivered after the removal.
	delayed := r.records("accounts", 0, `{"k":"a","tier":1}`)
	r.handle(removal("a"))
	r.handle(data.Event{Records: delayed})
	r.expect("SELECT k FROM accounts", "")
	r.send("accounts", `{"k":"a","tier":2}`)

	// It is a dead letter, and is replayed more than a month later.
	r.exec("ALTER TABLE accounts ADD CONSTRAINT low CHECK (tier < 9)")
	refused := r.records("accounts", 0, `{"k":"b","tier":9}`)
	r.handle(data.Event{Records: refused})
	r.handle(removal("b"))
	age()
	r.exec("ALTER TABLE accounts DROP CONSTRAINT low; UPDATE sluice.dead_letters SET created_at = created_at - interval '40 days'")
	r.handle(removal("c"))
	testkit.Must(t, r.pool.QueryRow(t.Context(), "SELECT id FROM sluice.dead_letters").Scan(&refused[0].Replay))
	r.handle(data.Event{Records: refused})
	r.expect("SELECT k, tier FROM accounts", "a|2")

	r.handle(removal("d"))
	r.expect("SELECT k FROM "+removals+" ORDER BY k", "c; d")
}

const labels = "CREATE STREAM labels (ts TIMESTAMP, k VARCHAR, v BIGINT) WITH (KAFKA_TOPIC = 'labels', TIMESTAMP = 'ts', PARTITIONS = 1);\n"

func TestALabelAWeekLateCountsInItsPaymentsWindow(t *testing.T) {
	r := newRig(t, events+labels+`
		CREATE STREAM pairs AS SELECT e.k, l.v FROM events e JOIN labels l WITHIN 7 DAYS ON e.k = l.k;
		CREATE TABLE by_minute AS SELECT sum(v), max(ROWOFFSET) FROM pairs WINDOW TUMBLING (SIZE 1 MINUTE) EMIT FINAL;`)
	on := func(day int, k string) string {
		return fmt.Sprintf(`{"ts":"2024-03-%02d 11:00:00","k":%q,"v":5}`, day, k)
	}
	r.send("events", on(1, "other"), on(1, "a"), on(20, "b"))
	r.send("labels", on(7, "x"))
	r.send("labels", on(8, "a"))
	r.expect("TABLE by_minute", "")
	r.send("labels", on(20, "y"), on(10, "late"))
	r.expect("SELECT windowstart, sum, max FROM by_minute", "2024-03-01 11:00:00|5|1")
	r.expect(`SELECT statement, topic, "offset" FROM sluice.late_records`, "pairs|labels|3")
	r.expectState(2) // the two rows of the 20th
}

func TestIdlenessEndsALeftJoinsWaitButKeepsItsState(t *testing.T) {
	const join = "CREATE TABLE out (k text, v int); INSERT INTO out SELECT e.k, %s FROM events e LEFT JOIN labels l WITHIN %s ON e.k = l.k"
	r := newRig(t, events+labels+fmt.Sprintf(join, "l.v", "10 MINUTES"))
	r.send("events", at("11:00", "a", 0), at("12:00", "b", 0))
	r.expect("TABLE out", "")
	r.silence("labels", "labels-0", 5)
	r.handle(data.Event{})
	r.expect("TABLE out", "a|null")
	r.send("labels", at("11:05", "a", 7))
	r.expect("TABLE out", "a|null; a|7")

	expectError(t, r.load(events+labels+fmt.Sprintf(join, "l.v", "20 MINUTES")), "sluice reset")
	testkit.Must(t, r.load(events+labels+fmt.Sprintf(join, "1 / coalesce(l.v, 0)", "10 MINUTES")))
	_, err := r.fn.Handle(t.Context(), data.Event{Flush: true})
	expectError(t, err, "no partner", "division by zero")
	testkit.Must(t, r.load(events+labels+fmt.Sprintf(join, "coalesce(l.v, 0)", "10 MINUTES")))
	r.flush()
	r.expect("TABLE out", "a|null; a|7; b|0")
}

func TestManyRowsExpireInChunks(t *testing.T) {
	t.Parallel()
	r := newRig(t, events+labels+`
		CREATE STREAM pairs AS SELECT e.v FROM events e LEFT JOIN labels l WITHIN 1 MINUTE ON e.v = l.v;
		CREATE TABLE each AS SELECT v, count(*) FROM pairs WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY v EMIT FINAL;`)
	var values []string
	for v := range 21_000 {
		values = append(values, at(fmt.Sprintf("11:%02d", v/500), "", v))
	}
	r.handle(data.Event{Records: r.records("events", 0, values...), Flush: true})
	r.expect("SELECT count(*), sum(count) FROM each", "21000|21000")
}
