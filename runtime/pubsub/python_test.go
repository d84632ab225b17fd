//go:build real

package pubsub_test

import (
	"bytes"
	"context"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestGooglesPythonClientOnEitherEnd(t *testing.T) {
	const count = 1000
	python := testkit.Python(t, "testdata/requirements.txt")
	server, _ := serve(t)
	d := deploy(t, irisWith(t, ", DEDUP_ATTRIBUTE = 'event'"), server)
	var lines strings.Builder
	for i := range count {
		lines.WriteString(string(tutorial.Record(i)) + "\n")
	}
	output := func(cmd *exec.Cmd) string {
		t.Helper()
		var said bytes.Buffer
		cmd.Env, cmd.Stdin, cmd.Stderr = d.env, strings.NewReader(lines.String()), &said
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, &said)
		}
		return string(out)
	}
	peer := func(args ...string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		return output(exec.CommandContext(ctx, python, append([]string{"testdata/pubsub_peer.py"}, args...)...))
	}

	process := d.run()
	peer("publish", "projects/local/topics/events")
	d.awaitRows(process, count)
	testkit.Eventually(t, "every acknowledgement", func() bool { return server.Unacknowledged() == 0 })
	testkit.Must(t, process.Stop(syscall.SIGTERM))
	testkit.Must(t, tutorial.Verify(t.Context(), d.database, 0, count))

	output(d.command("produce", "-t", "back", "--create", "-s", "python"))
	got := peer("subscribe", "projects/local/subscriptions/python", "1000")
	if !slices.Equal(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(lines.String()))) {
		t.Errorf("Python received %d lines: %.300s", strings.Count(got, "\n"), got)
	}
}
