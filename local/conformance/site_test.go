package conformance

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// site is a pipeline file beside the iris model, with a database of its own.
type site struct {
	t                  *testing.T
	pipeline, database string
	conn               *pgx.Conn
}

func newSite(t *testing.T, pipeline string) *site {
	t.Helper()
	dir := t.TempDir()
	s := &site{t: t, pipeline: filepath.Join(dir, "scoring.sql"), database: testkit.Database(t)}
	testkit.Must(t, os.CopyFS(dir, iris.Files))
	testkit.Must(t, os.WriteFile(s.pipeline, []byte(pipeline), 0o600))
	var err error
	s.conn, err = pgx.Connect(t.Context(), s.database)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.conn.Close(context.Background()) })
	return s
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), testkit.Binary(s.t), args...)
	cmd.Env = []string{
		"SLUICE_PIPELINE=" + s.pipeline, "DATABASE_URL=" + s.database,
		"SLUICE_ONNXRUNTIME=" + testkit.ONNXRuntime(s.t), "ORT_DISABLE_TELEMETRY=1", "AWS_EC2_METADATA_DISABLED=true",
	}
	return cmd
}

// run runs a sluice command that must succeed.
func (s *site) run(args ...string) {
	s.t.Helper()
	process := testkit.Start(s.t, s.command(args...))
	stuck := time.AfterFunc(testkit.Patience, func() { _ = process.Signal(syscall.SIGQUIT) }) // Go then prints its stacks
	defer stuck.Stop()
	if err := process.Wait(); err != nil {
		s.t.Fatalf("sluice %s: %v", args[0], err)
	}
}

// column returns the one text column of a query.
func (s *site) column(query string) []string {
	s.t.Helper()
	rows, _ := s.conn.Query(s.t.Context(), query)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	testkit.Must(s.t, err)
	return texts
}

// settled counts the records that have been stored, refused or skipped.
func (s *site) settled() (records int) {
	// The table is missing until the first batch.
	_ = s.conn.QueryRow(s.t.Context(), "SELECT sum(stored + dead_letters + skipped) FROM sluice.partitions").Scan(&records)
	return records
}

// await waits for a running command to bring something about.
func (s *site) await(process *stack.Process, what string, done func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, func() bool {
		select {
		case <-process.Done():
			s.t.Fatalf("the process exited while waiting for %s: %v", what, process.Wait())
		default:
		}
		return done()
	})
}

// verify checks that iris_prediction holds the tutorial's first records, once each.
func (s *site) verify(records int) {
	s.t.Helper()
	testkit.Must(s.t, tutorial.Verify(s.t.Context(), s.database, 0, records))
}

func irisPipeline(t *testing.T) string {
	t.Helper()
	text, err := iris.Files.ReadFile("pipeline.sql")
	testkit.Must(t, err)
	return string(text)
}

// irisRecords returns the tutorial's records [from, to), which take that many
// partitions in turn. A record's Kafka time is the time in it.
func irisRecords(from, to, partitions int) []data.Record {
	var records []data.Record
	for i := from; i < to; i++ {
		records = append(records, data.Record{
			Topic: tutorial.Topic, Partition: int32(i % partitions), Offset: int64(i / partitions),
			Millis: tutorial.Time(i).UnixMilli(), Value: tutorial.Record(i),
		})
	}
	return records
}

// recordsOf puts values on one partition, from offset 0.
func recordsOf(topic string, values ...[]byte) []data.Record {
	records := make([]data.Record, len(values))
	for i, value := range values {
		records[i] = data.Record{Topic: topic, Offset: int64(i), Millis: tutorial.Time(i).UnixMilli(), Value: value}
	}
	return records
}

func readJSON(t *testing.T, path string, value any) {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(text, value))
}

func equal(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
