package server_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/server"
	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/worker"
)

const predictions = "SELECT count(*) FROM iris_prediction"

// run does what `sluice run --drain` does with a file.
func (w *world) run(file, name string) {
	w.Helper()
	settings := w.settings
	settings.Name = name
	testkit.Must(w, os.WriteFile(settings.Pipeline, []byte(file), 0o600))
	app, err := config.Build(w.Context(), settings, config.WithLogger(w.log()))
	testkit.Must(w, err)
	defer app.Close()
	testkit.Must(w, worker.Run(w.Context(), app, w.sources, worker.Options{Drain: true}))
}

func TestServersShareStatementsAndWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := []*node{w.serve(), w.serve()}
	nodes[0].do(irisFile(t))
	produced := 0
	feed := func(count int) {
		w.flowers(produced, produced+count)
		produced += count
	}
	testkit.Eventually(t, "both servers store records", func() bool {
		feed(8)
		return nodes[0].metrics.Snapshot().Stored > 0 && nodes[1].metrics.Snapshot().Stored > 0
	})

	// Each change is made with records under way, and the other server learns of it later.
	for round := range 2 {
		feed(2000)
		table := "copy" + strconv.Itoa(round)
		nodes[round].do("CREATE STREAM " + table + " WITH (STORE = true) AS SELECT timestamp FROM iris_data")
		first := tutorial.Time(produced).Format("2006-01-02 15:04:05.000")
		feed(400)
		w.await(predictions, strconv.Itoa(produced))
		if got := w.value("SELECT (count(*), count(DISTINCT timestamp)) FROM " + table + " WHERE timestamp >= '" + first + "'"); got != "(400,400)" {
			t.Errorf("of the 400 records produced after its statement was answered, %s has %s (all, distinct)", table, got)
		}
		feed(2000)
		nodes[1-round].do("DROP STREAM " + table)
	}
	w.await(predictions, strconv.Itoa(produced))
	testkit.Must(t, tutorial.Verify(t.Context(), w.settings.Database, 0, produced))
	if left := w.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'copy_'"); left != "0" {
		t.Error("a server with outdated statements made a dropped table again")
	}
}

func TestTheShownPipelineCarriesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.flowers(0, 100)
	w.produce(`{"n": 1}`)
	n := w.serve()
	// Neither stream has a query: one must not have its topic read, nor the other refuse the iris records.
	n.do(irisFile(t) + numbers + "CREATE STREAM misread (timestamp INT) WITH (KAFKA_TOPIC = '" + tutorial.Topic + "')")
	w.await(predictions, "100")
	n.stop()

	w.flowers(100, 200)
	n = w.serve()
	w.await(predictions, "200")
	file := n.do("SHOW PIPELINE")[0]
	if !strings.Contains(file, "with no further setting") {
		t.Errorf("SHOW PIPELINE gave\n%s", file)
	}
	n.stop()

	w.flowers(200, 300)
	w.run(file, "")
	testkit.Must(t, tutorial.Verify(t.Context(), w.settings.Database, 0, 300))

	// A query on a topic that was not yet read starts at its earliest record, and
	// the pipeline keeps its name when the table that gave it is no longer first.
	n = w.serve()
	n.do("CREATE STREAM kept WITH (STORE = true) AS SELECT n FROM numbers; DROP QUERY iris_prediction")
	w.await("SELECT array_agg(n) FROM kept", "{1}")
	file = n.do("SHOW PIPELINE")[0]
	if !strings.Contains(file, "SLUICE_NAME=iris_prediction") {
		t.Errorf("SHOW PIPELINE gave\n%s", file)
	}
	n.stop()
	w.produce(`{"n": 2}`)
	w.run(file, "iris_prediction")
	if got := w.value("SELECT array_agg(n) FROM kept"); got != "{1,2}" {
		t.Errorf("kept holds %s", got)
	}
}

func TestAnotherPipelineIsNotTakenOverByChance(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const (
		tables = "CREATE TABLE IF NOT EXISTS a (n int); CREATE TABLE IF NOT EXISTS b (n int);"
		intoA  = "INSERT INTO a SELECT n FROM numbers;"
		intoB  = "INSERT INTO b SELECT n FROM numbers;"
	)
	w.produce(`{"n": 1}`)
	w.run(numbers+tables+intoA+intoB, "")
	n := w.serve()
	n.do(numbers + tables)
	n.refuses(intoA, "the pipeline a already fills a, b") // b would miss what this server read
	n.refuses(intoB, "the pipeline a already fills a, b") // b would get every record again
	n.do(intoA + intoB)
	w.produce(`{"n": 2}`)
	w.await("SELECT array_agg(n ORDER BY n) FROM (TABLE a UNION ALL TABLE b) t", "{1,1,2,2}")

	apart := w.serve(func(o *server.Options) { o.Settings.Name = "apart" })
	apart.expect("SHOW PIPELINE", "-- No query writes a table yet.\n", "0 statements")
}

func TestAStoppedPipelineSaysWhyAndCanBeMended(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	n.do(numbers + `CREATE STREAM kept WITH (STORE = true) AS SELECT n FROM numbers;
		CREATE SEQUENCE ids MAXVALUE 2 START 2; CREATE TABLE tiny (id int DEFAULT nextval('ids'), n int); INSERT INTO tiny (n) SELECT n FROM numbers`)
	w.value("SELECT nextval('ids')")
	w.produce(`{"n": 1}`, `{"n": 2}`)
	testkit.Eventually(t, "SHOW QUERIES gives the reason", func() bool { return strings.Contains(n.do("SHOW QUERIES")[1], "run out of ids") })
	n.do("DROP QUERY tiny")
	w.await("SELECT array_agg(n) FROM kept", "{1,2}")
}

func TestTheFileSeedsOnlyAnEmptyServer(t *testing.T) {
	w := newWorld(t)
	n := w.serve()
	testkit.Must(t, n.server.Seed(t.Context(), false))
	if err := n.server.Seed(t.Context(), true); err == nil {
		t.Error("a missing file was passed over")
	}
	testkit.Must(t, os.WriteFile(w.settings.Pipeline, []byte(irisFile(t)), 0o600))
	t.Setenv("MODEL_URI", "another.onnx")
	if err := n.server.Seed(t.Context(), true); err == nil || !strings.Contains(err.Error(), "--share MODEL_URI") {
		t.Errorf("with a variable that is set and not shared: %v", err)
	}
	t.Setenv("MODEL_URI", "")
	testkit.Must(t, n.server.Seed(t.Context(), true))
	n.do("DROP QUERY iris_prediction")
	testkit.Must(t, n.server.Seed(t.Context(), true))
	n.expect("SHOW QUERIES", "(query VARCHAR, writes VARCHAR, reads VARCHAR, state VARCHAR)", "0 rows")
}

func TestWindowsKeepTheirStateThroughOtherChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	const sums = "CREATE TABLE sums AS SELECT sum(n) AS total FROM events WINDOW TUMBLING (SIZE 1 HOUR)"
	add := func(value int) {
		n.do("INSERT INTO events VALUES ('2024-03-01 11:00:00', " + strconv.Itoa(value) + ")")
	}
	n.do("CREATE STREAM events (at TIMESTAMP, n INT) WITH (KAFKA_TOPIC = 'numbers', TIMESTAMP = 'at');" + sums)
	add(1)
	w.await("SELECT total FROM sums", "1")
	n.do(`CREATE TABLE counts AS SELECT count(*) FROM events WINDOW TUMBLING (SIZE 1 MINUTE);
		CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR) WITH (KAFKA_TOPIC = 'users', PARTITIONS = 2);
		INSERT INTO users VALUES (1, 'old'), (1, 'new')`)
	add(10)
	w.await("SELECT (total, count, name) FROM sums, counts, users", "(11,1,new)")
	n.expect("SELECT n, name FROM events JOIN users ON id = n", "(n INT, name VARCHAR)", `[1,"new"]`, "1 row")
	n.do("DROP TABLE counts; DROP TABLE users")
	add(100)
	w.await("SELECT total FROM sums", "111")

	n.refuses(strings.NewReplacer("CREATE", "CREATE OR REPLACE", "sum(n)", "max(n)").Replace(sums), "has changed since its rows were stored")
	n.do("DROP TABLE sums;" + sums)
	add(1000)
	w.await("SELECT total FROM sums", "1000")
}

func TestASubscriptionIsReadOnlyByThePipeline(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	fake, err := pubsubfake.Start("")
	testkit.Must(t, err)
	t.Cleanup(func() { fake.Close() })
	testkit.Must(t, fake.Create("events", "ours"))
	publish := func(value string) {
		_, err := fake.Publish("events", pubsubfake.Message{Data: []byte(value)})
		testkit.Must(t, err)
	}
	n := w.serve(func(o *server.Options) { o.Sources.PubSub.Emulator = fake.Addr() })
	n.do("CREATE STREAM events (n INT) WITH (PUBSUB_SUBSCRIPTION = 'ours'); CREATE STREAM kept WITH (STORE = true) AS SELECT n FROM events")
	n.refuses("SELECT n FROM events EMIT CHANGES", "would take its messages")
	n.refuses("INSERT INTO events VALUES (1)", "use a producer")
	publish(`{"n": 1}`)
	w.await("SELECT array_agg(n) FROM kept", "{1}")
	n.do("CREATE STREAM later WITH (STORE = true) AS SELECT n FROM events")
	publish(`{"n": 2}`)
	testkit.Eventually(t, "both queries have the message", func() bool {
		fake.ExpireLeases() // the outdated pipeline may have taken it
		return w.value("SELECT ((SELECT array_agg(n) FROM kept), (SELECT array_agg(n) FROM later))") == `("{1,2}",{2})`
	})
}
