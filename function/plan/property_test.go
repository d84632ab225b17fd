package plan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
)

const (
	propertySeeds      = 4
	propertyPartitions = 3
)

// deliver sends random events to each topic, and keeps them in the table input.
// Every partition has a worker of its own, which cuts its records into random
// batches and often delivers some again. A v of 13 stands for a bad record.
func deliver(r *rig, seed uint64, topics ...string) {
	r.exec("CREATE TABLE IF NOT EXISTS input (topic text, part int, off int, ts timestamp, k text, v int); TRUNCATE input")
	counts := map[string]int{}
	var plans [][]data.Event
	random := rand.New(rand.NewPCG(seed, 0))
	for _, topic := range topics {
		counts[topic] = propertyPartitions
		for partition := range int32(propertyPartitions) {
			var values []string
			// It starts before 1970, where a remainder is negative.
			for now := time.Unix(-1800, 0).UTC(); len(values) < 60; now = now.Add(time.Duration(random.IntN(3)) * time.Minute) {
				ts := now.Add(-time.Duration(random.IntN(3)*random.IntN(8)) * time.Minute)
				value, _ := json.Marshal(map[string]any{
					"ts": ts.Format(time.DateTime), "k": []any{"a", "b", "c", "d", nil}[random.IntN(5)], "v": []any{random.IntN(30), nil}[random.IntN(10)/9],
				})
				values = append(values, string(value))
			}
			r.exec(`INSERT INTO input SELECT $1, $2, n - 1, ts, k, v FROM unnest($3::jsonb[]) WITH ORDINALITY AS u (doc, n),
				jsonb_to_record(doc) AS (ts timestamp, k text, v int) WHERE v IS DISTINCT FROM 13`, topic, partition, values)
			records := r.records(topic, partition, values...)
			var events []data.Event
			for from := 0; from < len(records); {
				to := min(from+1+random.IntN(20), len(records))
				events = append(events, data.Event{Partitions: counts, Records: records[max(0, from-random.IntN(2)*random.IntN(10)):to]})
				from = to
			}
			plans = append(plans, events)
		}
	}
	var workers errgroup.Group
	for _, events := range plans {
		workers.Go(func() error {
			for _, event := range events {
				if _, err := r.fn.Handle(r.t.Context(), event); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testkit.Must(r.t, workers.Wait())
	r.handle(data.Event{Partitions: counts, Flush: true})
}

// propertySource never goes idle, however slowly the test runs.
func propertySource(name string) string {
	return fmt.Sprintf(`CREATE STREAM %s (ts TIMESTAMP, k VARCHAR, v INT) WITH (KAFKA_TOPIC = '%[1]s', TIMESTAMP = 'ts', IDLE_TIMEOUT = '1 day');
		CREATE TABLE good_%[1]s (v int CHECK (v <> 13)); INSERT INTO good_%[1]s SELECT v FROM %[1]s;`, name)
}

// marked is the input with each record's watermark, for a grace of 5 minutes.
const marked = `(SELECT *, coalesce(max(ts) OVER (PARTITION BY topic, part ORDER BY off ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
	- interval '5 min', '-infinity') AS mark FROM input)`

func TestWindowsEqualOneBatchQuery(t *testing.T) {
	t.Parallel()
	const aggregates = `count(*) AS n, count(v) AS c, sum(v) AS s, min(v) AS lo, max(v) FILTER (WHERE v < 20) AS hi, avg(v) AS mean,
		bool_or(v > 25) AS big, sum(v * 2) - count(*) AS mixed, count(DISTINCT v) AS kinds, percentile_cont(0.5) WITHIN GROUP (ORDER BY v) AS median`
	const having = " HAVING count(*) % 4 <> 0"
	fixed := func(size, advance int) string {
		return fmt.Sprintf(`SELECT s, s + interval '%[1]d min', k, %[3]s FROM %[4]s m, generate_series(timestamp 'epoch' - %[2]d * interval '100 min',
			'1970-01-01 04:00', interval '%[2]d min') AS s WHERE ts >= s AND greatest(ts, mark) < s + interval '%[1]d min' GROUP BY 1, k`, size, advance, aggregates, marked)
	}
	oracles := map[string]string{
		"TUMBLING (SIZE 7 MINUTES":                       fixed(7, 7),
		"HOPPING (SIZE 10 MINUTES, ADVANCE BY 3 MINUTES": fixed(10, 3),
		"SESSION (2 MINUTES": `SELECT min(ts), max(ts) + interval '2 min', k, ` + aggregates + ` FROM (
			SELECT *, count(*) FILTER (WHERE begins) OVER (PARTITION BY k ORDER BY ts) AS session FROM (
			SELECT *, ts > lag(ts) OVER (PARTITION BY k ORDER BY ts) + interval '2 min' AS begins FROM ` + marked + ` m
			WHERE ts + interval '2 min' > mark) a) b GROUP BY k, session`,
	}
	text, wants := propertySource("events"), map[string]string{}
	for window, oracle := range oracles {
		for _, emit := range []string{"CHANGES", "FINAL"} {
			name := window[:7] + "_" + emit
			text += fmt.Sprintf("CREATE TABLE %s AS SELECT k, %s FROM events WINDOW %s, GRACE PERIOD 5 MINUTES) GROUP BY k %s EMIT %s;", name, aggregates, window, having, emit)
			wants[name] = oracle + having
		}
	}
	r := newRig(t, text)
	for seed := range uint64(propertySeeds) {
		r.reset()
		deliver(r, seed, "events")
		r.expectState(0)
		for name, want := range wants {
			r.expectSame(fmt.Sprintf("TABLE %s /* seed %d */", name, seed), want)
		}
		r.expectSame(`SELECT partition, "offset" FROM sluice.late_records WHERE statement = 'session_final'`,
			"SELECT part, off FROM "+marked+" m WHERE ts + interval '2 min' <= mark")
	}
}

func TestStreamJoinsEqualOneBatchQuery(t *testing.T) {
	t.Parallel()
	const join = `SELECT l.ts, l.k, l.v, r.ts AS other, r.v AS w FROM lefts l %s JOIN %s r WITHIN (2 MINUTES, 4 MINUTES) GRACE PERIOD 5 MINUTES
		ON r.k = l.k AND l.v <> r.v;`
	r := newRig(t, propertySource("lefts")+propertySource("rights")+
		"CREATE STREAM inners WITH (STORE = true) AS "+fmt.Sprintf(join, "INNER", "rights")+
		"CREATE STREAM outers WITH (STORE = true) AS "+fmt.Sprintf(join, "LEFT", "rights")+
		"CREATE STREAM selves WITH (STORE = true) AS "+fmt.Sprintf(join, "INNER", "lefts")+
		`CREATE STREAM chain WITH (STORE = true) AS SELECT o.ts, o.w, x.v FROM outers o JOIN rights x WITHIN 1 MINUTE GRACE PERIOD 5 MINUTES ON x.v = o.v;
		CREATE TABLE hits AS SELECT count(*) AS n, count(w) AS found FROM outers WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 0 SECONDS) EMIT FINAL;`)
	onTime := func(topic string) string {
		return "(SELECT * FROM " + marked + " m WHERE ts >= mark AND topic = '" + topic + "')"
	}
	oracle := func(kind, right string) string {
		return "SELECT l.ts, l.k, l.v, r.ts AS other, r.v AS w FROM " + onTime("lefts") + " l " + kind + " JOIN " + onTime(right) +
			" r ON r.k = l.k AND l.v <> r.v AND r.ts BETWEEN l.ts - interval '2 min' AND l.ts + interval '4 min'"
	}
	for seed := range uint64(propertySeeds) {
		r.reset()
		deliver(r, seed, "lefts", "rights")
		r.expectState(0)
		r.expectSame("TABLE inners", oracle("INNER", "rights"))
		r.expectSame("TABLE outers", oracle("LEFT", "rights"))
		r.expectSame("TABLE selves", oracle("INNER", "lefts"))
		r.expectSame("TABLE chain", "SELECT o.ts, o.w, x.v FROM outers o JOIN "+onTime("rights")+
			" x ON x.v = o.v AND x.ts BETWEEN o.ts - interval '1 min' AND o.ts + interval '1 min'")
		r.expectSame("SELECT windowstart, n, found FROM hits",
			"SELECT to_timestamp(floor(extract(epoch FROM ts) / 300) * 300)::timestamp, count(*), count(w) FROM outers GROUP BY 1")
	}
}

func TestKeysOfAnyKindEqualOneBatchQuery(t *testing.T) {
	t.Parallel()
	const rows = "SELECT ts, k AS \"The Key\", v, (v / 2.0)::real AS half, v * interval '1 s' AS span FROM %s"
	queries := []string{
		`count(*) AS n, avg(half) AS mean, avg(span) AS wait, max(ts) AS "end" FROM d`,
		`'all' AS scope, 5 AS five, round(avg(v), 5) AS mean FROM d GROUP BY 1, 2`,
		`CASE WHEN v > 9 THEN array_remove(ARRAY["The Key"], NULL) END AS list, count(*) FROM d GROUP BY 1 HAVING count(*) % 2 = 0 OR max(v) > 0`,
		`round(v % 2, v % 3) + 0 = 1 AS odd, md5("The Key")::uuid AS id, to_jsonb(v % 2) AS doc, min(v) FROM d GROUP BY 1, 2, 3`,
		`"The Key", v, v + 1 AS next, v + 1 * 2 AS other, (SELECT max(v + 1) FROM (VALUES (7)) own (v)) AS eight FROM d GROUP BY 1, v, v + 1`,
		`date_trunc('hour', ts) AS hour, n, sum(n * v) FROM d, generate_series(1, v % 3) AS n WHERE "The Key" IS DISTINCT FROM 'a' GROUP BY hour, n`,
	}
	text := propertySource("events") + "CREATE STREAM d AS " + fmt.Sprintf(rows, "events") + `;
		CREATE MODEL m (v DOUBLE) RETURNS INT WITH (URI = 'm.onnx');
		CREATE SCHEMA "Some Place";
		CREATE TABLE "Some Place"."By Class" AS SELECT ROWPARTITION, PREDICT(m) AS class, sum(PREDICT_PROBA(m, 1)), (SELECT PREDICT(m) + 1) AS next
			FROM events WHERE v IS NOT NULL GROUP BY ROWPARTITION, PREDICT(m);
		CREATE TABLE bursts AS SELECT count(*) FROM events WINDOW SESSION (1 DAY);
		CREATE TABLE pairs AS SELECT a.k, count(*), max(ROWTIME) FROM events a JOIN d WITHIN 1 MINUTE GRACE PERIOD 1 DAY ON d.v = a.v
			WINDOW TUMBLING (SIZE 1 DAY) GROUP BY a.k;`
	for i, query := range queries {
		text += fmt.Sprintf("CREATE TABLE t%d AS SELECT %s;", i, query)
	}
	r := newRig(t, text)
	deliver(r, 0, "events")
	r.exec("CREATE VIEW d AS " + fmt.Sprintf(rows, "input"))
	for i, query := range queries {
		r.expectSame(fmt.Sprint("TABLE t", i), "SELECT "+query)
	}
	r.expectSame(`TABLE "Some Place"."By Class"`,
		"SELECT part, (v >= 10)::int, sum(0.25 + (v >= 10)::int / 2.0)::float8, (v >= 10)::int + 1 FROM input WHERE v IS NOT NULL GROUP BY 1, 2")
	r.expectSame("TABLE bursts", "SELECT min(ts), max(ts) + interval '1 day', count(*) FROM input")
	r.expectSame("SELECT windowstart, k, count, max FROM pairs", `SELECT date_trunc('day', a.ts), a.k, count(*), max(a.ts) FROM input a
		JOIN input b ON a.v = b.v AND b.ts BETWEEN a.ts - interval '1 min' AND a.ts + interval '1 min' GROUP BY 1, 2`)
}
