package server_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/console"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func rest(lines <-chan string) (all []string) {
	for line := range lines {
		all = append(all, line)
	}
	return all
}

func TestLiveQueriesScoreAndKeepNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	declarations, _, _ := strings.Cut(irisFile(t), "CREATE TABLE")
	n.do(declarations + numbers + `
		CREATE TABLE names (n int, name text); INSERT INTO names VALUES (2, 'two'), (5, 'five');
		CREATE SEQUENCE counter; CREATE STREAM shares AS SELECT n, 10 / n AS share FROM numbers`)
	w.flowers(0, 8)
	w.produce(`{"n": 1}`)

	lines := n.live(t.Context(), "SELECT timestamp, PREDICT(iris) FROM iris_data EMIT CHANGES LIMIT 1")
	w.flowers(60, 61)
	want := []string{fmt.Sprintf(`["%s",%d]`, tutorial.Time(60).Format("2006-01-02T15:04:05.999"), tutorial.Class(60)), "1 row"}
	if diff := cmp.Diff(want, rest(lines)); diff != "" {
		t.Errorf("a model on live records (-want +got):\n%s", diff)
	}

	lines = n.live(t.Context(), "SELECT share + 1, name FROM shares JOIN names ON shares.n = names.n LIMIT 2 EMIT CHANGES")
	w.produce(`{"n": 2}`, `{"n": 0}`, `{"n": 3}`, `not json`, `{"n": 5}`, `{"n": 2}`)
	got := slices.DeleteFunc(rest(lines), func(line string) bool { return strings.HasPrefix(line, "warning: numbers-0 @") })
	if diff := cmp.Diff([]string{`[6,"two"]`, `[3,"five"]`, "2 rows, and 2 bad records left out"}, got); diff != "" {
		t.Errorf("expressions, a join and bad records (-want +got):\n%s", diff)
	}

	n.expect("SET 'auto.offset.reset' = 'earliest'", "Live queries start at the earliest record")
	n.expect("SELECT n FROM numbers WHERE n = 1 EMIT CHANGES LIMIT 0", "(n INT)", "0 rows")
	if got := n.do("SELECT n FROM numbers EMIT CHANGES LIMIT 1"); !slices.Contains(got, "[1]") {
		t.Errorf("from the earliest record: %q", got)
	}
	if got := n.do("SELECT PREDICT(iris, sepal_length => sepal_length * 1) FROM iris_data"); got[len(got)-1] != "9 rows" {
		t.Errorf("without EMIT CHANGES, to the end: %q", got)
	}
	n.refuses("SELECT PREDICT(iris) FROM names", "a model scores records")
	n.refuses("SELECT nextval('counter') AS id FROM numbers", "read-only")

	const kept = "SELECT (SELECT count(*) FROM sluice.partitions) + (SELECT count(*) FROM sluice.dead_letters) + (SELECT count(*) FROM sluice.made_tables)"
	if rows := w.value(kept); rows != "0" {
		t.Errorf("live queries left %s rows in the schema sluice", rows)
	}
}

func TestAClientThatLeavesEndsItsQuery(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	n.do(numbers)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	n.live(ctx, "SELECT n + 1 FROM numbers EMIT CHANGES")
	go func() { _ = n.Run(ctx, "SELECT pg_sleep(3600)", (&console.Printer{JSON: true}).Print) }()
	const clients = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
		AND (query = 'ROLLBACK' OR query LIKE '%pg_sleep%')`
	w.await(clients, "2")
	leave()
	w.await(clients, "0")
}

func TestClientsThatReadNothingHoldNothingUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	n.do(irisFile(t))
	w.flowers(0, 200)
	w.await("SELECT count(*) FROM iris_prediction", "200")

	// More of them than the pipeline has connections, each owed far more than a socket holds.
	for i := range 6 {
		sql := []string{"SELECT repeat('x', 100000) FROM iris_data EMIT CHANGES", "SELECT repeat('x', 1000000) FROM iris_prediction"}[i%2]
		conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
		testkit.Must(t, err)
		defer conn.Close()
		body := fmt.Sprintf(`{"sql": %q, "from": "earliest"}`, sql)
		fmt.Fprintf(conn, "POST /sql HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, len(body), body)
		if status, err := bufio.NewReader(conn).ReadString('\n'); err != nil || !strings.Contains(status, "200") {
			t.Fatalf("%s: %q, %v", sql, status, err)
		}
	}
	w.await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientWrite'", "3")
	n.refuses("DROP QUERY iris_prediction; DROP TABLE iris_prediction", "nothing was changed, as a long batch or query holds a lock")
	n.do("CREATE STREAM copy WITH (STORE = true) AS SELECT timestamp FROM iris_data")
	w.flowers(200, 400)
	w.await("SELECT count(*) FROM copy", "200")
	testkit.Must(t, tutorial.Verify(t.Context(), w.settings.Database, 0, 400))
}

// BenchmarkLiveRow times a record from before it is produced until the console's
// client has its scored row. That is more than the time from its commit.
func BenchmarkLiveRow(b *testing.B) {
	for name, where := range map[string]string{"model": "", "model+expression": "WHERE petal_length > 0"} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b)
			n := w.serve()
			n.do(irisFile(b))
			producer, err := kgo.NewClient(kgo.SeedBrokers(w.sources.Kafka.Brokers), kgo.DefaultProduceTopic(tutorial.Topic),
				kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
			testkit.Must(b, err)
			defer producer.Close()
			send := func(i int) {
				testkit.Must(b, producer.ProduceSync(b.Context(), kgo.SliceRecord(tutorial.Record(i))).FirstErr())
			}
			lines := n.live(b.Context(), "SELECT timestamp, PREDICT(iris) FROM iris_data "+where+" EMIT CHANGES")
			send(0) // the consumer's first fetch is not timed
			<-lines
			var waits []time.Duration
			for i := 1; b.Loop(); i++ {
				b.StopTimer()
				time.Sleep(time.Duration(i*37%60) * time.Millisecond) // so that records fall anywhere in a poll
				b.StartTimer()
				began := time.Now()
				send(i)
				if row := <-lines; !strings.HasSuffix(row, fmt.Sprintf(",%d]", tutorial.Class(i))) {
					b.Fatalf("record %d gave %s", i, row)
				}
				waits = append(waits, time.Since(began))
			}
			slices.Sort(waits)
			for unit, share := range map[string]float64{"p50-ms": 0.5, "p99-ms": 0.99, "max-ms": 1} {
				b.ReportMetric(waits[int(share*float64(len(waits)-1))].Seconds()*1000, unit)
			}
		})
	}
}
