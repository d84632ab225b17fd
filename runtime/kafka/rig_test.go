package kafka_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/stack/broker"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

const (
	topic = "events"
	group = "sluice-seen"
)

// rig is a loop between a broker and the table seen, which gets each record's number.
type rig struct {
	t        *testing.T
	broker   *broker.Broker
	settings kafka.Settings
	options  kafka.Options
	url      string
	logs     *logBuffer
}

func newRig(t *testing.T, partitions int32, options ...kfake.Opt) *rig {
	t.Parallel()
	b := testkit.Cluster(t, append(options, kfake.SeedTopics(partitions, topic))...)
	r := rigOn(t, b.Addr(), topic)
	r.broker = b
	return r
}

func rigOn(t *testing.T, brokers string, topics ...string) *rig {
	r := &rig{t: t, settings: kafka.Settings{Brokers: brokers}, url: testkit.Database(t), logs: &logBuffer{}}
	p, err := pipeline.Parse("test.sql", fmt.Appendf(nil, `
		CREATE STREAM events (n INT) WITH (KAFKA_TOPIC = '%s');
		CREATE TABLE seen (id serial, n int, part int);
		INSERT INTO seen (n, part) SELECT n, ROWPARTITION FROM events;`, strings.Join(topics, ",")), nil)
	testkit.Must(t, err)
	pool, err := config.NewPool(t.Context(), r.url)
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	s := store.New(pool, p, store.Options{})
	f, err := function.New(p, function.Parts{Store: s})
	testkit.Must(t, err)
	r.options = kafka.Options{Name: "seen", Topics: topics, Handle: f.Handle, Store: s, Log: slog.New(slog.NewTextHandler(r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.logs)
		}
	})
	return r
}

func number(n int) []byte { return fmt.Appendf(nil, `{"n":%d}`, n) }

func (r *rig) produce(from, to int, options ...kgo.Opt) {
	r.t.Helper()
	testkit.Must(r.t, tutorial.ProduceValues(r.t.Context(), r.settings.Brokers, r.options.Topics[0], from, to, number, options...))
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.settings.Brokers))...)
	testkit.Must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// intercept puts a test's code around the function.
func (r *rig) intercept(around func(context.Context, data.Event, function.Handler) (data.Result, error)) {
	handle := r.options.Handle
	r.options.Handle = func(ctx context.Context, event data.Event) (data.Result, error) { return around(ctx, event, handle) }
}

func (r *rig) tryDrain() error {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testkit.Patience)
	defer cancel()
	options := r.options
	options.Drain = true
	err := kafka.Run(ctx, r.settings, options)
	if ctx.Err() != nil {
		r.t.Fatal("the drain did not end")
	}
	return err
}

func (r *rig) drain() {
	r.t.Helper()
	testkit.Must(r.t, r.tryDrain())
}

// start runs a worker until stop is called or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	settings, options := r.settings, r.options
	go func() { done <- kafka.Run(ctx, settings, options) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("the loop stopped: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) connect() *pgx.Conn {
	conn, err := pgx.Connect(r.t.Context(), r.url)
	testkit.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (r *rig) exec(sql string) {
	r.t.Helper()
	_, err := r.connect().Exec(r.t.Context(), sql)
	testkit.Must(r.t, err)
}

// await waits for the table to have that many rows.
func (r *rig) await(rows int) {
	r.t.Helper()
	conn := r.connect()
	testkit.Eventually(r.t, fmt.Sprint(rows, " rows"), func() bool {
		var count int
		return conn.QueryRow(r.t.Context(), "SELECT count(*) FROM seen").Scan(&count) == nil && count >= rows
	})
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	testkit.Eventually(r.t, "a log of "+text, func() bool { return strings.Contains(r.logs.String(), text) })
}

// expect compares the stored numbers with runs such as "[0,10) [20,30)". A repeat shows as an overlap.
func (r *rig) expect(want string) {
	r.t.Helper()
	rows, _ := r.connect().Query(r.t.Context(), "SELECT n FROM seen ORDER BY n")
	numbers, err := pgx.CollectRows(rows, pgx.RowTo[int])
	testkit.Must(r.t, err)
	var runs []string
	for first, end := 0, 0; first < len(numbers); first = end {
		for end++; end < len(numbers) && numbers[end] == numbers[end-1]+1; {
			end++
		}
		runs = append(runs, fmt.Sprintf("[%d,%d)", numbers[first], numbers[end-1]+1))
	}
	if got := strings.Join(runs, " "); got != want {
		r.t.Fatalf("stored %.300s, want %s", got, want)
	}
}

func (r *rig) expectStop(parts ...string) {
	r.t.Helper()
	err := r.tryDrain()
	for _, part := range parts {
		if !data.IsPermanent(err) || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got %v, want a permanent error with %q", err, part)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
