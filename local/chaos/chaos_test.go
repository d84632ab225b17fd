//go:build real

package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// By default, a short run that has each kind of fault once.
var (
	records = flag.Int("records", 200_000, "the least number of records")
	faults  = flag.Int("faults", 0, "the number of faults, if more than one of each kind")
	seed    = flag.Uint64("seed", 1, "chooses the faults, their targets and their lengths")
	broken  = flag.Bool("broken", false, "build with de-duplication broken, to see the audit fail")
	keep    = flag.Bool("keep", false, "keep the workers' logs, as after a failure")
)

const faultInterval = time.Second

// world is the servers, the workers and what has been done to them.
type world struct {
	t   *testing.T
	dir string

	kafka    *stack.Kafka
	postgres *stack.Postgres
	db       *pgxpool.Pool // not through the proxy
	proxy    *proxy
	model    *modelServer
	lanes    []*lane
	lambda   *lambdaLane

	// One fault at a time on each server. Faults on different ones overlap.
	brokerMu, databaseMu, modelMu sync.Mutex
}

func TestChaos(t *testing.T) {
	began := time.Now()
	plan := planFaults(*seed, *faults)
	w := newWorld(t)
	w.startKafka()
	w.model = startModelServer(t)
	binary := build(t, "local/cmd/sluice", *broken)
	w.lambda = w.newLambdaLane(build(t, "runtime/lambda/bootstrap", *broken), *records*5/100)
	w.lanes = []*lane{
		w.newLane("classic", "scores.sql", *records*46/100, binary, 3, classicProtocol),
		w.newLane("consumer", "scores.sql", *records*46/100, binary, 3, "group.protocol=consumer;max.poll.interval.ms=4000"),
		w.newLane("monitor", "monitor.sql", *records*3/100, binary, 2, classicProtocol+";partition.assignment.strategy=cooperative-sticky"),
	}
	for _, worker := range w.workers() {
		worker.start() // all at once, on a database that has no schema yet
	}

	calm, settle := context.WithCancel(t.Context())
	defer settle()
	length := time.Duration(len(plan)) * faultInterval
	var load sync.WaitGroup
	for _, l := range w.lanes {
		load.Go(func() { l.feed(calm, length, l.produce) })
	}
	load.Go(func() { w.lambda.feed(calm, length, w.lambda.deliver) })

	injected := w.inject(plan)
	amidFaults := w.number("SELECT coalesce(sum(stored + dead_letters), 0)::bigint FROM sluice.partitions WHERE topic NOT LIKE '%-labels'")
	settle()
	load.Wait()
	for _, l := range w.lanes {
		l.awaitCaughtUp()
	}
	for _, worker := range w.workers() {
		worker.terminate()
	}

	var total tally
	for _, l := range append(w.lanes, w.lambda.lane) {
		total.add(l.audit())
	}
	w.report(total, injected, amidFaults, time.Since(began))
	for _, finding := range total.findings {
		t.Error(finding)
	}
}

// The audit must be able to fail. Lambda's repeats are certain, unlike a worker's.
func TestTheAuditFailsWithoutDeduplication(t *testing.T) {
	w := newWorld(t)
	l := w.newLambdaLane(build(t, "runtime/lambda/bootstrap", true), 0)
	l.deliver(0, 1000)
	l.deliver(500, 1500)
	l.produced = 1510
	if got := l.audit(); got.doubled != 500 || got.lost != 10 || len(got.findings) == 0 {
		t.Errorf("the audit found %+v, want 500 records doubled and 10 lost", got)
	}
}

const classicProtocol = "session.timeout.ms=3000;heartbeat.interval.ms=300;max.poll.interval.ms=4000"

// outlast is longer than the workers' session time-outs and poll intervals.
const outlast = 5 * time.Second

func newWorld(t *testing.T) *world {
	w := &world{t: t, postgres: testkit.Postgres(t, stack.PostgresOptions{Fsync: true})}
	var err error
	w.dir, err = os.MkdirTemp("", "sluice-chaos-")
	testkit.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() || *keep {
			fmt.Println("The workers' logs are in", w.dir)
		} else {
			testkit.Must(t, os.RemoveAll(w.dir))
		}
	})
	w.db, err = pgxpool.New(t.Context(), w.postgres.URL("postgres"))
	testkit.Must(t, err)
	t.Cleanup(w.db.Close)
	w.proxy = startProxy(t, w.postgres.Addr())
	w.exec(`
		CREATE TABLE disk AS SELECT false AS is_full;
		CREATE FUNCTION need_disk() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF (SELECT is_full FROM disk) THEN
				RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device';
			END IF;
			RETURN NULL;
		END $$`)
	return w
}

func (w *world) startKafka() {
	// After several restarts, 4.1.2 left a group of the newer protocol with no partitions assigned.
	w.kafka = testkit.Kafka(w.t, stack.KafkaOptions{Version: "4.3.2", Properties: map[string]string{
		"group.consumer.session.timeout.ms": "3000", "group.consumer.min.session.timeout.ms": "3000",
		"group.consumer.heartbeat.interval.ms": "300", "group.consumer.min.heartbeat.interval.ms": "300",
		"log.segment.bytes": "33554432", // all that a killed broker has to check again
	}})
}

func (w *world) workers() (all []*worker) {
	for _, l := range w.lanes {
		all = append(all, l.workers...)
	}
	return all
}

// check fails the test from any goroutine.
func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Error(err)
	}
}

func (w *world) exec(sql string) {
	w.t.Helper()
	_, err := w.db.Exec(w.t.Context(), sql)
	w.check(err)
}

func (w *world) number(query string, args ...any) (n int) {
	w.t.Helper()
	w.check(w.db.QueryRow(w.t.Context(), query, args...).Scan(&n))
	return n
}

func (w *world) report(total tally, injected map[string]int, amidFaults int, took time.Duration) {
	var text strings.Builder
	line := func(n int, what string) { fmt.Fprintf(&text, "%12d  %s\n", n, what) }
	fmt.Fprintf(&text, "Seed %d, %s\n\n", *seed, took.Round(time.Second))
	count := 0
	for _, name := range slices.Sorted(maps.Keys(injected)) {
		line(injected[name], name)
		count += injected[name]
	}
	line(count, "faults in all\n")
	line(total.records, "records produced")
	line(amidFaults, "of them settled before the last fault ended")
	line(total.rows, "right rows")
	line(total.deadLetters, "right dead letters")
	line(total.windows, "right rows of windows")
	line(total.joined, "right rows of the join")
	line(total.lost, "lost")
	line(total.doubled, "doubled")
	line(total.wrong, "wrong")
	fmt.Print(text.String())
}
