package server_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice-ml/sluice/local/console"
	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/server"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/worker"
)

const (
	token   = "a-token-for-tests"
	numbers = "CREATE STREAM numbers (n INT, word VARCHAR) WITH (KAFKA_TOPIC = 'numbers');"
)

// world is a database, a broker, and a folder with the iris model.
type world struct {
	testing.TB
	settings config.Settings
	sources  worker.Settings
}

func newWorld(t testing.TB) *world {
	t.Helper()
	dir := t.TempDir()
	model, err := iris.Files.ReadFile("iris.onnx")
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "iris.onnx"), model, 0o600))
	broker := testkit.Broker(t, kfake.SeedTopics(1, "numbers"), kfake.SeedTopics(4, tutorial.Topic))
	return &world{
		TB:       t,
		settings: config.Settings{Pipeline: filepath.Join(dir, "pipeline.sql"), Database: testkit.Database(t), ONNXRuntime: testkit.ONNXRuntime(t)},
		sources:  worker.Settings{Kafka: kafka.Settings{Brokers: broker, From: "earliest", Properties: []string{"heartbeat.interval.ms=100"}}},
	}
}

func irisFile(t testing.TB) string {
	t.Helper()
	text, err := iris.Files.ReadFile("pipeline.sql")
	testkit.Must(t, err)
	return string(text)
}

func (w *world) log() *slog.Logger {
	return slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
}

// node is a running server with a client of it.
type node struct {
	testing.TB
	*console.Client
	server  *server.Server
	metrics *metrics.Metrics
	stop    func()
}

func (w *world) serve(adjust ...func(*server.Options)) *node {
	w.Helper()
	options := server.Options{Settings: w.settings, Sources: w.sources, Metrics: metrics.New(), Log: w.log()}
	for _, apply := range adjust {
		apply(&options)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s, err := server.New(ctx, options)
	if err != nil {
		cancel()
		w.Fatal(err)
	}
	web := httptest.NewServer(s.Handler(ctx, token))
	var following sync.WaitGroup
	following.Go(func() { s.Follow(ctx) })
	stop := sync.OnceFunc(func() {
		cancel()
		web.CloseClientConnections()
		web.Close()
		following.Wait()
		s.Close()
	})
	w.Cleanup(stop)
	return &node{TB: w.TB, Client: &console.Client{URL: web.URL, Token: token}, server: s, metrics: options.Metrics, stop: stop}
}

// flowers produces the tutorial's records [from, to).
func (w *world) flowers(from, to int) {
	w.Helper()
	testkit.Must(w, tutorial.Produce(w.Context(), w.sources.Kafka.Brokers, tutorial.Topic, from, to))
}

func (w *world) produce(values ...string) {
	w.Helper()
	testkit.Must(w, tutorial.ProduceValues(w.Context(), w.sources.Kafka.Brokers, "numbers", 0, len(values), func(i int) []byte { return []byte(values[i]) }))
}

// value runs SQL in the database itself and returns its one value.
func (w *world) value(sql string) (text string) {
	w.Helper()
	conn, err := pgx.Connect(w.Context(), w.settings.Database)
	testkit.Must(w, err)
	defer conn.Close(w.Context())
	testkit.Must(w, conn.QueryRow(w.Context(), "SELECT coalesce(("+sql+")::text, '')").Scan(&text))
	return text
}

func (w *world) await(sql, want string) {
	w.Helper()
	testkit.Eventually(w, sql+" gives "+want, func() bool { return w.value(sql) == want })
}

// spell writes a line of an answer briefly, so that a test can state a whole answer.
func spell(line wire.Line) string {
	switch {
	case line.Columns != nil:
		var columns []string
		for _, column := range line.Columns {
			columns = append(columns, column.Name+" "+column.Type)
		}
		return "(" + strings.Join(columns, ", ") + ")"
	case line.Row != nil:
		row, _ := json.Marshal(line.Row)
		return string(row)
	case line.Warning != "":
		return "warning: " + line.Warning
	default:
		return line.Text + line.Done
	}
}

func (n *node) try(sql string) (lines []string, err error) {
	ctx, cancel := context.WithTimeout(n.Context(), testkit.Patience)
	defer cancel()
	err = n.Run(ctx, sql, func(line wire.Line) error {
		lines = append(lines, spell(line))
		return nil
	})
	return lines, err
}

func (n *node) do(sql string) []string {
	n.Helper()
	lines, err := n.try(sql)
	if err != nil {
		n.Fatalf("%s: %v", sql, err)
	}
	return lines
}

func (n *node) expect(sql string, want ...string) {
	n.Helper()
	if diff := cmp.Diff(want, n.do(sql), cmpopts.EquateEmpty()); diff != "" {
		n.Errorf("%s (-want +got):\n%s", sql, diff)
	}
}

func (n *node) refuses(sql, want string) {
	n.Helper()
	if lines, err := n.try(sql); err == nil || !strings.Contains(err.Error(), want) {
		n.Errorf("%s\ngave %q, %v\nwant an error with %q", sql, lines, err, want)
	}
}

// live starts a query, and returns once no record can escape it. Its lines come
// through the channel, which closes after the last.
func (n *node) live(ctx context.Context, sql string) <-chan string {
	n.Helper()
	lines := make(chan string)
	go func() {
		defer close(lines)
		pass := func(text string) error {
			select {
			case lines <- text:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := n.Run(ctx, sql, func(line wire.Line) error { return pass(spell(line)) }); err != nil {
			_ = pass("error: " + err.Error())
		}
	}()
	if head := <-lines; !strings.HasPrefix(head, "(") {
		n.Fatalf("%s: %s", sql, head)
	}
	return lines
}
