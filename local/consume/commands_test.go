package consume_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// shell runs the real binary in a folder of its own. The tests of produce are
// here too, since each command checks the other.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	t.Helper()
	return &shell{t, t.TempDir(), env}
}

func onKafka(t *testing.T, brokers string) *shell {
	t.Helper()
	return newShell(t, "SLUICE_BROKERS="+brokers)
}

func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, testkit.Binary(s.t), strings.Split(line, " ")...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s *shell) try(stdin, line string) (stdout, stderr string, err error) {
	testkit.Binary(s.t) // the first build is not part of the time-out
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.Patience)
	defer cancel()
	var out, said bytes.Buffer
	cmd := s.command(ctx, line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &said
	err = cmd.Run()
	return out.String(), said.String(), err
}

func (s *shell) feed(stdin, line string) (stdout, stderr string) {
	s.t.Helper()
	stdout, stderr, err := s.try(stdin, line)
	if err != nil {
		s.t.Fatalf("sluice %s: %v\n%s", line, err, stderr)
	}
	return stdout, stderr
}

func (s *shell) prints(line, want string) {
	s.t.Helper()
	if got, _ := s.feed("", line); got != want {
		s.t.Errorf("sluice %s printed %.500q, want %.500q", line, got, want)
	}
}

func (s *shell) fails(stdin, line string, want ...string) {
	s.t.Helper()
	_, stderr, err := s.try(stdin, line)
	if err == nil || slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(stderr, part) }) {
		s.t.Errorf("sluice %s: %v, %q; want a failure that mentions %q", line, err, stderr, want)
	}
}

// background starts consume, with its stdout in a file, and waits until it reads.
func (s *shell) background(line, stdoutFile string) *stack.Process {
	s.t.Helper()
	cmd := s.command(context.Background(), line)
	cmd.Stdout, cmd.Stderr = s.create(stdoutFile), s.create(stdoutFile+".err")
	process := testkit.Start(s.t, cmd)
	testkit.Eventually(s.t, "consume to start", func() bool { return strings.Contains(s.read(stdoutFile+".err"), "waiting for records") })
	return process
}

func (s *shell) create(name string) *os.File {
	s.t.Helper()
	file, err := os.Create(filepath.Join(s.dir, name))
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (s *shell) write(name, text string) {
	s.t.Helper()
	testkit.Must(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *shell) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	testkit.Must(s.t, err)
	return string(text)
}

// lines returns the lines numbered from from up to to.
func lines(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "%04d naïve \"line\", 行\t \n", i)
	}
	return text.String()
}

func sorted(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
