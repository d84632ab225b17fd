package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// scenario is a pipeline, its input, and what every runtime must leave.
type scenario struct {
	name, pipeline string
	records        []data.Record
	batchSize      int
	needsOrder     bool

	// want maps a query of one text column to its rows, in any order.
	want map[string][]string

	// wantByOffset is checked too, where records have offsets.
	wantByOffset map[string][]string
}

func TestRuntimesAgree(t *testing.T) { runSuite(t, runtimes()) }

// runSuite checks each runtime's tables against the right answer, and its dead
// letters, down to their reasons, against the first runtime's.
func runSuite(t *testing.T, runtimes []runtime) {
	scenarios := []scenario{producersRecords(t), tutorialRecords(t), constraints()}
	for _, batchSize := range []int{1, 7, 100} {
		scenarios = append(scenarios, windows(t, batchSize))
	}
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var reference []string
			for _, r := range runtimes {
				if r.pubsub && c.needsOrder && (r.unordered || c.batchSize > 1) { // a push is one message
					continue
				}
				t.Run(r.name, func(t *testing.T) {
					letters := c.run(t, r)
					if reference == nil {
						reference = letters
					}
					equal(t, "dead letters beside "+runtimes[0].name+"'s", reference, letters)
				})
			}
		})
	}
}

func (c scenario) run(t *testing.T, r runtime) (deadLetters []string) {
	want := maps.Clone(c.want)
	if r.pubsub {
		c.pipeline = strings.Replace(c.pipeline, "KAFKA_TOPIC", "DEDUP_ATTRIBUTE = 'position', MAX_DISORDER = '0 seconds', PUBSUB_SUBSCRIPTION", 1)
		c.pipeline = strings.Replace(c.pipeline, "PARTITIONS = 1, ", "", 1)
		c.records = slices.DeleteFunc(slices.Clone(c.records), func(r data.Record) bool { return r.Value == nil })
	} else {
		maps.Copy(want, c.wantByOffset)
	}
	s := newSite(t, c.pipeline)
	r.deliver(s, slices.Collect(slices.Chunk(c.records, c.batchSize)))
	for query, rows := range want {
		equal(t, query, slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(s.column(query))))
	}
	return s.column("SELECT concat_ws(' ', value, stage, reason) FROM sluice.dead_letters ORDER BY 1")
}

const deadValues = "SELECT encode(value, 'hex') FROM sluice.dead_letters"

// producersRecords are records as producers really write them, good and bad.
func producersRecords(t *testing.T) scenario {
	var file struct {
		Pipeline string
		Cases    []struct {
			Value  *string
			Base64 []byte `json:"value_base64"`
			Expect json.RawMessage
		}
	}
	readJSON(t, filepath.Join(testkit.Root(t), "function/decode/testdata/records.json"), &file)
	var values [][]byte
	var stored, positions, dead, skipped []string
	for i, c := range file.Cases {
		value := c.Base64
		if c.Value != nil {
			value = []byte(*c.Value)
		}
		values = append(values, value)
		switch string(c.Expect) {
		case `"dead letter"`:
			dead = append(dead, fmt.Sprintf("%x", value))
		case `"skipped"`:
			skipped = append(skipped, "")
		default:
			stored, positions = append(stored, string(c.Expect)), append(positions, fmt.Sprint(i))
		}
	}
	expected := "SELECT n, ts, x, note FROM json_populate_recordset(NULL::t, $rows$[" + strings.Join(stored, ",") + "]$rows$)"
	const got = "SELECT n, ts, x, note FROM t"
	return scenario{
		name: "producers' records", pipeline: file.Pipeline, records: recordsOf("cases", values...), batchSize: len(values),
		want: map[string][]string{
			"SELECT 'missing ' || r::text FROM (" + expected + " EXCEPT ALL " + got + ") r": nil,
			"SELECT 'extra ' || r::text FROM (" + got + " EXCEPT ALL " + expected + ") r":   nil,
			deadValues: dead,
		},
		wantByOffset: map[string][]string{
			"SELECT pos::text FROM t":                          positions,
			"SELECT sum(skipped)::text FROM sluice.partitions": {fmt.Sprint(len(skipped))},
		},
	}
}

func tutorialRecords(t *testing.T) scenario {
	var rows []string
	for i := range tutorial.Flowers {
		rows = append(rows, fmt.Sprint(tutorial.Time(i).Format("2006-01-02 15:04:05.999"), " ", tutorial.Class(i)))
	}
	return scenario{
		name: "the tutorial", pipeline: irisPipeline(t), records: irisRecords(0, tutorial.Flowers, 3), batchSize: 64,
		want: map[string][]string{"SELECT concat_ws(' ', timestamp, iris_class) FROM iris_prediction": rows, deadValues: nil},
	}
}

// constraints has a record fail in each way that PostgreSQL can refuse it, in
// the first statement or only in the second.
func constraints() scenario {
	good := []string{`{"id":1,"amount":10,"parts":2}`, `{"id":2,"amount":9,"parts":3}`, `{"id":8,"amount":1,"parts":1}`}
	bad := []string{
		`{"id":3,"amount":-1,"parts":1}`, `{"id":4,"parts":1}`, `{"id":5,"amount":1,"parts":0}`,
		`{"id":6,"amount":40000,"parts":1}`, `{"id":99,"amount":1,"parts":1}`,
	}
	var values [][]byte
	for _, value := range slices.Concat(good[:1], bad[:3], good[1:2], bad[3:], good[2:]) {
		values = append(values, []byte(value))
	}
	var dead []string
	for _, value := range bad {
		dead = append(dead, fmt.Sprintf("%x", value))
	}
	return scenario{
		name: "constraints", records: recordsOf("orders", values...), batchSize: 5,
		pipeline: `
			CREATE STREAM incoming (id INT, amount INT, parts INT) WITH (KAFKA_TOPIC = 'orders');
			CREATE TABLE orders (id int PRIMARY KEY CHECK (id < 99), amount int NOT NULL CHECK (amount > 0));
			CREATE TABLE shares (id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED, share smallint);
			INSERT INTO orders SELECT id, amount FROM incoming;
			INSERT INTO shares SELECT id, amount / parts FROM incoming;`,
		want: map[string][]string{
			"SELECT orders::text FROM orders": {"(1,10)", "(2,9)", "(8,1)"},
			"SELECT shares::text FROM shares": {"(1,5)", "(2,3)", "(8,1)"},
			deadValues:                        dead,
		},
	}
}

// windows are out-of-order events, with Spark Structured Streaming's answers.
func windows(t *testing.T, batchSize int) scenario {
	var file struct {
		Events  []json.RawMessage
		Queries []struct {
			Window string
			Rows   [][]any `json:"final_rows"`
		}
	}
	readJSON(t, "testdata/windows.json", &file)
	var values [][]byte
	for _, event := range file.Events {
		values = append(values, event)
	}
	c := scenario{
		name: fmt.Sprintf("windows in batches of %d", batchSize), records: recordsOf("events", values...), batchSize: batchSize, needsOrder: true,
		pipeline: "CREATE STREAM events (ts TIMESTAMP, k VARCHAR, v INT) WITH (PARTITIONS = 1, KAFKA_TOPIC = 'events', TIMESTAMP = 'ts');",
		want:     map[string][]string{deadValues: nil},
	}
	for _, query := range file.Queries {
		table := strings.ToLower(strings.Fields(query.Window)[0])
		c.pipeline += fmt.Sprintf("\nCREATE TABLE %s_totals AS SELECT k, COUNT(*) AS n, SUM(v) AS total, MAX(v) AS most FROM events WINDOW %s GROUP BY k EMIT FINAL;",
			table, query.Window)
		var rows []string
		for _, row := range query.Rows {
			rows = append(rows, strings.TrimSpace(fmt.Sprintln(row...)))
		}
		c.want["SELECT concat_ws(' ', windowstart, windowend, k, n, total, most) FROM "+table+"_totals"] = rows
	}
	return c
}
