package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestWindowsMatchSparkAtEveryBatchSize(t *testing.T) {
	t.Parallel()
	var cases struct {
		Events  []json.RawMessage
		Queries []struct {
			Window string
			Rows   [][]any `json:"final_rows"`
		}
	}
	file, err := os.ReadFile("testdata/windows.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(file, &cases))
	text, wants := events, map[string]string{}
	for i, q := range cases.Queries {
		var rows []string
		for _, row := range q.Rows {
			rows = append(rows, fmt.Sprintf("%v|%v|%v|%v|%v|%v", row...))
		}
		// The last event only moves the watermark, and its own windows stay open.
		for emit, filter := range map[string]string{"FINAL": "", "CHANGES": "WHERE k <> 'z'"} {
			text += fmt.Sprintf("CREATE TABLE %s_%d AS SELECT k, count(*), sum(v), max(v) FROM events WINDOW %s GROUP BY k EMIT %[1]s;\n", emit, i, q.Window)
			wants[fmt.Sprintf("SELECT * FROM %s_%d %s ORDER BY 1, 3", emit, i, filter)] = strings.Join(rows, "; ")
		}
	}
	r := newRig(t, text)
	late := ""
	for size := 1; size <= len(cases.Events) && !t.Failed(); size++ {
		r.reset()
		for batch := range slices.Chunk(cases.Events, size) {
			var values []string
			for _, event := range batch {
				values = append(values, string(event))
			}
			r.send("events", values...)
		}
		for sql, want := range wants {
			r.expect(fmt.Sprintf("%s -- in batches of %d", sql, size), want)
		}
		const lateRecords = `SELECT statement, "offset", watermark FROM sluice.late_records ORDER BY 1, 2`
		if size == 1 {
			late = r.query(lateRecords)
		}
		r.expect(lateRecords, late)
	}
}

const tens = "CREATE TABLE tens AS SELECT sum(v) FROM events WINDOW TUMBLING (SIZE 10 MINUTES) EMIT FINAL;\n"

const readTens = "SELECT to_char(windowstart, 'HH24:MI'), sum FROM tens ORDER BY 1"

func TestTumblingSumsAndLateRecords(t *testing.T) {
	r := newRig(t, events+strings.Replace(tens, "EMIT", "WHERE k = 'a' EMIT", 1)+"CREATE STREAM everything WITH (STORE = true) AS SELECT v FROM events")
	r.send("events", at("11:01", "a", 8), at("11:04", "a", 7), at("11:08", "a", 2), at("11:12", "a", 3), at("11:15", "a", 9), at("11:24", "a", 2))
	r.expect(readTens, "11:00|17; 11:10|12")
	r.send("events", at("11:19", "a", 100), at("11:19", "filtered", 100))
	r.flush()
	r.expect(readTens, "11:00|17; 11:10|12; 11:20|2")
	r.expect("SELECT count(*) FROM everything", "8")
	r.expect(`SELECT statement, topic, partition, "offset", event_time, watermark FROM sluice.late_records`, "tens|events|0|6|2024-03-01 11:19:00|2024-03-01 11:23:00")
	r.expect("SELECT partition, newest_event FROM sluice.watermarks", "events-0|2024-03-01 11:24:00")
	r.expectState(0)
}

func TestAWindowWaitsForEveryPartitionUntilItIsIdle(t *testing.T) {
	r := newRig(t, events+tens)
	three := map[string]int{"events": 3}
	r.handle(data.Event{Partitions: three, Records: slices.Concat(
		r.records("events", 0, at("11:01", "a", 1), at("11:45", "a", 2)), r.records("events", 1, at("11:02", "a", 4), at("11:25", "a", 8)))})
	r.expect(readTens, "")

	r.silence("events", "events-2", 5)
	r.handle(data.Event{Partitions: three, Behind: []data.Partition{{Topic: "events", Index: 2}}})
	r.expect(readTens, "")

	r.silence("events", "events-2", 5)
	r.handle(data.Event{Partitions: three})
	r.expect(readTens, "11:00|5")

	// However long all are idle, only the windows with rows close.
	for _, partition := range []string{"events-0", "events-1", "events-2"} {
		r.silence("events", partition, 600)
	}
	r.handle(data.Event{Partitions: three})
	r.expect(readTens, "11:00|5; 11:20|8; 11:40|2")
	r.handle(data.Event{Partitions: three, Records: r.records("events", 2, at("11:46", "a", 16), at("11:51", "a", 32)), Flush: true})
	r.expect(readTens, "11:00|5; 11:20|8; 11:40|2; 11:50|32")
	r.expect("SELECT partition, event_time FROM sluice.late_records", "2|2024-03-01 11:46:00")
}

func TestDowntimeIsNotIdleness(t *testing.T) {
	r := newRig(t, strings.Replace(events, "= 1", "= 2", 1)+tens)
	r.send("events", at("11:01", "a", 1))
	r.exec("UPDATE sluice.clocks SET clock = jsonb_set(clock, '{updated}', '0')")
	r.send("events", at("12:01", "a", 2))
	r.handle(data.Event{Records: r.records("events", 1, at("11:02", "a", 4), at("12:02", "a", 8))})
	r.expect(readTens, "11:00|5")
}

func TestAStreamThatWakesWaitsForAllItsPartitions(t *testing.T) {
	r := newRig(t, strings.Replace(events, "= 1", "= 2", 1)+tens)
	r.send("events", at("10:01", "a", 1))
	r.silence("events", "events-0", 120)
	r.silence("events", "events-1", 120)
	r.handle(data.Event{})
	r.send("events", at("11:01", "a", 2), at("12:01", "a", 4))
	r.handle(data.Event{Records: r.records("events", 1, at("11:02", "a", 8), at("12:02", "a", 16))})
	r.expect(readTens, "10:00|1; 11:00|10")
}

func TestUnknownPartitionsAreAwaitedOnce(t *testing.T) {
	r := newRig(t, strings.Replace(events, ", PARTITIONS = 1", "", 1)+tens)
	r.send("events", at("11:01", "a", 1), at("12:01", "a", 2))
	r.handle(data.Event{Records: r.records("events", 1, at("11:02", "a", 4), at("12:02", "a", 8))})
	r.expect(readTens, "")
	r.silence("events", "*", 2)
	r.handle(data.Event{})
	r.expect(readTens, "11:00|5")
}

func TestTicksCloseAQuietStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE STREAM s (v INT) WITH (KAFKA_TOPIC = 's', IDLE_TIMEOUT = '1 second');
		CREATE TABLE sums AS SELECT sum(v) FROM s WINDOW SESSION (100 MILLISECONDS, GRACE PERIOD 0 SECONDS) EMIT FINAL`)
	r.send("s", `{"v":1}`, `{"v":2}`)
	testkit.Eventually(t, "the session closes", func() bool {
		r.handle(data.Event{})
		return r.query("SELECT sum FROM sums") == "3"
	})
}

func TestATimeFarAheadDoesNotDragTheWatermark(t *testing.T) {
	r := newRig(t, events+tens)
	ahead := fmt.Sprintf(`{"ts":%q,"v":100}`, time.Now().Add(time.Hour).UTC().Format(time.DateTime))
	r.send("events", at("11:01", "a", 1), ahead, at("11:02", "a", 2), `{"v":4}`, at("11:12", "a", 8))
	r.expect(readTens, "11:00|3")
	r.expect("SELECT count(*) FROM sluice.late_records", "0")
	r.expect(`SELECT "offset" FROM sluice.dead_letters`, "3")

	// A producer that is always ahead gets the clock's time.
	r.send("events", ahead)
	r.exec(`UPDATE sluice.clocks SET clock = jsonb_set(clock, '{partitions,events,events-0,ahead}', '600000000', false)`)
	r.send("events", ahead)
	r.expect(readTens, "11:00|3; 11:10|8")
}

func TestAFixtureLeavesLiveStateAlone(t *testing.T) {
	r := newRig(t, events+tens)
	r.send("events", at("11:01", "a", 1))
	result := r.handle(data.Event{Fixture: true, Flush: true, Trace: true, Records: []data.Record{{Topic: "events", Value: []byte(at("15:01", "a", 50))}}})
	if got := traced(result, "tens"); got != `{"windowstart":"2024-03-01T15:00:00","windowend":"2024-03-01T15:10:00","sum":50}` {
		t.Errorf("traced %s", got)
	}
	r.send("events", at("11:02", "a", 2), at("11:30", "a", 4))
	r.expect(readTens, "11:00|3; 15:00|50")
}

func TestAReplayCountsWhileItsWindowIsOpen(t *testing.T) {
	r := newRig(t, strings.Replace(events, "= 1", "= 2", 1)+tens+"CREATE TABLE strict (v int CHECK (v < 10)); INSERT INTO strict SELECT v FROM events")
	records := r.records("events", 0, at("11:01", "a", 1), at("11:02", "a", 20), at("11:45", "a", 2))
	r.handle(data.Event{Records: records})
	r.exec("ALTER TABLE strict DROP CONSTRAINT strict_v_check")
	testkit.Must(t, r.pool.QueryRow(t.Context(), "SELECT id FROM sluice.dead_letters").Scan(&records[1].Replay))
	r.handle(data.Event{Records: records[1:2], Flush: true})
	r.expect(readTens, "11:00|21; 11:40|2")
}

func TestPubSubToleratesItsStatedDisorder(t *testing.T) {
	r := newRig(t, `CREATE STREAM events (ts TIMESTAMP, v INT) WITH (PUBSUB_SUBSCRIPTION = 'sub', TIMESTAMP = 'ts', MAX_DISORDER = '9 minutes');`+tens)
	for i, value := range []string{at("11:19", "", 1), at("11:01", "", 2), at("11:20", "", 4), at("11:02", "", 8)} {
		r.handle(data.Event{Records: []data.Record{{Topic: "sub", ID: fmt.Sprint("m", i), Value: []byte(value)}}})
	}
	r.expect(readTens, "11:00|2")
	r.expect(`SELECT message_id, "offset" FROM sluice.late_records`, "m3|null")
}

func TestGroupsWithNullKeysHavingAndExpressions(t *testing.T) {
	r := newRig(t, events+`
		CREATE TABLE totals AS SELECT k, sum(v) AS total, 10 / sum(v) AS inverse FROM events GROUP BY k HAVING sum(v) > 0;
		CREATE TABLE shapes AS SELECT upper(e.k) AS big, v % 2 AS odd, length(upper(k)) + count(*) AS mixed FROM events e GROUP BY upper(k), odd;
		CREATE TABLE seen AS SELECT k FROM events GROUP BY 1;`)
	const anonymous = `{"ts":"2024-03-01 11:00:00","v":%d}`
	r.send("events", at("11:00", "a", 2), at("11:00", "b", 1), fmt.Sprintf(anonymous, 1))
	r.send("events", at("11:00", "a", 3), fmt.Sprintf(anonymous, 1))
	r.expect("SELECT * FROM totals ORDER BY k", "a|5|2; b|1|10; null|2|5")
	result := r.handle(data.Event{Trace: true, Records: r.records("events", 0, at("11:00", "b", -1), fmt.Sprintf(anonymous, -2), at("11:00", strings.Repeat("long", 600), 1))})
	r.expect("SELECT * FROM totals ORDER BY k", "a|5|2")
	if got := traced(result, "totals"); got != `{"sluice_deleted":true,"k":"b"}{"sluice_deleted":true,"k":null}` {
		t.Errorf("traced %s", got)
	}
	r.expect("SELECT * FROM shapes ORDER BY 1, 2", "A|0|2; A|1|2; B|-1|2; B|1|2; null|0|null; null|1|null")
	r.expect("SELECT * FROM seen ORDER BY 1", "a; b; null")
	r.expect("SELECT reason LIKE '%group_key_is_at_most_2000_bytes%' FROM sluice.dead_letters", "t")
}

func TestAUsersAggregateSeesRowsInEventOrder(t *testing.T) {
	r := newRig(t, events+`
		CREATE FUNCTION push(digits int, digit int) RETURNS int LANGUAGE sql AS $$ SELECT digits * 10 + digit $$;
		CREATE AGGREGATE digits(int) (SFUNC = push, STYPE = int, INITCOND = '0');
		CREATE TABLE spelled AS SELECT digits(v), string_agg(k, '-' ORDER BY 6 / v DESC) FILTER (WHERE k <> 'skip') AS keys
		FROM events WINDOW TUMBLING (SIZE 1 HOUR);`)
	r.send("events", at("11:03", "c", 3), at("11:01", "a", 1), at("11:04", "bad", 0))
	r.send("events", at("11:02", "b", 2), at("11:05", "skip", 0))
	r.expect("SELECT digits, keys FROM spelled", "1230|a-b-c")
	r.expect(`SELECT "offset", reason FROM sluice.dead_letters`, "2|spelled: division by zero")
}

func TestAFailingGroupStopsThePipelineAndIsNamed(t *testing.T) {
	r := newRig(t, events+"CREATE TABLE ratios AS SELECT k, 1 / sum(v) AS r FROM events WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k")
	_, err := r.fn.Handle(t.Context(), data.Event{Records: r.records("events", 0,
		at("11:00", "a", 1), at("11:00", "b", 1), at("11:00", "c", 1), at("11:00", "c", -1), at("11:00", "d", 1), at("11:00", "e", 1))})
	expectError(t, err, "p.sql:2:1", `{"windowstart":"2024-03-01T11:00:00","k":"c"}`, "division by zero")
	r.expect("SELECT count(*) FROM sluice.dead_letters", "0")
}

func TestAChangedQueryIsRefusedUntilReset(t *testing.T) {
	file := func(filter, query string) string {
		return events + "CREATE STREAM d AS SELECT * FROM events WHERE " + filter + "; CREATE TABLE t AS SELECT " + query
	}
	r := newRig(t, file("v > 5", "max(v) FROM d"))
	testkit.Must(t, r.load(file("v > 0", "sum(v) FROM d"))) // there is no state yet
	r.send("events", at("11:00", "a", 1))
	testkit.Must(t, r.load(file("V>0 -- the same\n", "SUM( v ) FROM d; CREATE TABLE other AS SELECT count(*) FROM events")))
	expectError(t, r.load(file("v > 1", "sum(v) FROM d")), "sluice reset")
	expectError(t, r.load(file("v > 0", "k, sum(v) FROM d GROUP BY k")), "p.sql:2:", "sluice reset")
	r.reset()
	r.send("events", at("11:00", "a", 2))
	r.expect("TABLE t", "a|2")

	r.exec("DROP TABLE t")
	expectError(t, r.load(file("v > 0", "k, sum(v) FROM d GROUP BY k")), "has been dropped", "sluice reset")
	r.reset()
	r.send("events", at("11:00", "a", 3))
	r.expect("TABLE t", "a|3")

	r.exec("CREATE TABLE mine (v int)")
	expectError(t, r.load(events+"CREATE TABLE mine AS SELECT sum(v) FROM events"), "did not make")
}
