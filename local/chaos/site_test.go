package chaos

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// site is a user's copy of the tutorial's pipeline, with a broker and a database.
type site struct {
	t                      *testing.T
	dir, brokers, database string
	env                    []string
}

func baseEnvironment(t *testing.T) []string {
	return []string{
		"HOME=" + t.TempDir(), "SLUICE_ONNXRUNTIME=" + testkit.ONNXRuntime(t),
		"ORT_DISABLE_TELEMETRY=1", "AWS_EC2_METADATA_DISABLED=true",
	}
}

func newSite(t *testing.T, brokers string) *site {
	s := &site{t: t, dir: t.TempDir(), brokers: brokers, database: testkit.Database(t)}
	testkit.Must(t, os.CopyFS(s.dir, iris.Files))
	s.env = append(baseEnvironment(t), "SLUICE_PIPELINE=pipeline.sql", "SLUICE_BROKERS="+brokers, "DATABASE_URL="+s.database)
	return s
}

// runningSite has stored the first hundred records.
func runningSite(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, testkit.Broker(t))
	s.produce(0, 100)
	s.sluice("run", "--drain")
	return s
}

func (s *site) produce(from, to int) {
	s.t.Helper()
	testkit.Must(s.t, tutorial.Produce(s.t.Context(), s.brokers, tutorial.Topic, from, to))
}

func (s *site) verify(from, to int) {
	s.t.Helper()
	testkit.Must(s.t, tutorial.Verify(s.t.Context(), s.database, from, to))
}

// edit replaces text in the pipeline file.
func (s *site) edit(old, replacement string) {
	s.t.Helper()
	file := filepath.Join(s.dir, "pipeline.sql")
	text, err := os.ReadFile(file)
	testkit.Must(s.t, err)
	expect(s.t, string(text), old)
	testkit.Must(s.t, os.WriteFile(file, []byte(strings.ReplaceAll(string(text), old, replacement)), 0o600))
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testkit.Binary(s.t), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// start returns once the command runs. Its output so far is there to read at any time.
func (s *site) start(cmd *exec.Cmd) (wait func() error, output func() string) {
	s.t.Helper()
	log, err := os.CreateTemp(s.dir, "output")
	testkit.Must(s.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process := testkit.Start(s.t, cmd)
	output = func() string {
		text, err := os.ReadFile(log.Name())
		testkit.Must(s.t, err)
		return string(text)
	}
	return func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*testkit.Patience)
		defer cancel()
		select {
		case <-process.Done():
		case <-ctx.Done():
			s.t.Fatalf("%v does not end:\n%s", cmd.Args, output())
		}
		return process.Wait()
	}, output
}

func (s *site) sluice(args ...string) string {
	s.t.Helper()
	wait, output := s.start(s.command(args...))
	if err := wait(); err != nil {
		s.t.Fatalf("sluice %v: %v\n%s", args, err, output())
	}
	return output()
}

// expectStop wants a drain to fail, and to say these things.
func (s *site) expectStop(parts ...string) {
	s.t.Helper()
	wait, output := s.start(s.command("run", "--drain"))
	if wait() == nil {
		s.t.Fatalf("the run did not stop:\n%s", output())
	}
	expect(s.t, output(), parts...)
}

func (s *site) awaitOutput(output func() string, part string) {
	s.t.Helper()
	testkit.Eventually(s.t, "output with "+part, func() bool { return strings.Contains(output(), part) })
}

func (s *site) connect() *pgx.Conn {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.database)
	testkit.Must(s.t, err)
	return conn
}

func (s *site) exec(sql string) {
	s.t.Helper()
	conn := s.connect()
	defer conn.Close(s.t.Context())
	_, err := conn.Exec(s.t.Context(), sql)
	testkit.Must(s.t, err)
}

// count returns -1 while the table does not exist.
func (s *site) count(from string) int {
	s.t.Helper()
	conn, n := s.connect(), -1
	defer conn.Close(s.t.Context())
	_ = conn.QueryRow(s.t.Context(), "SELECT count(*) FROM "+from).Scan(&n)
	return n
}

func (s *site) expectCount(from string, want int) {
	s.t.Helper()
	if got := s.count(from); got != want {
		s.t.Errorf("%s: %d rows, want %d", from, got, want)
	}
}

func (s *site) awaitCount(from string, want int) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint(want, " rows in ", from), func() bool { return s.count(from) >= want })
}

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
