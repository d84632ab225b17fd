// Package testkit gives tests real services and programs. Whatever it starts
// ends with the test or its binary, and whatever is missing fails the test.
package testkit

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/local/stack"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 2 * time.Minute

// Root returns the folder of go.mod.
func Root(t testing.TB) string {
	t.Helper()
	if errRoot != nil {
		t.Fatal(errRoot)
	}
	return root
}

// The root is found before any test can change the working folder.
var root, errRoot = findRoot()

func findRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(err, errors.New("no go.mod above the working folder: run the tests in a checkout"))
}

// Binary returns the path of bin/sluice, brought up to date once for each test binary.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := buildBinary()
	Must(t, err)
	return binary
}

var buildBinary = sync.OnceValues(func() (string, error) {
	if errRoot != nil {
		return "", errRoot
	}
	ctx := context.Background()
	unlock, err := stack.Lock(ctx, filepath.Join(root, "bin", ".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	binary := filepath.Join(root, "bin", "sluice")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", binary, "./local/cmd/sluice")
	build.Dir = root
	if said, err := build.CombinedOutput(); err != nil {
		return "", errors.Join(err, errors.New(string(said)))
	}
	return binary, nil
})

// ONNXRuntime returns the path of ONNX Runtime's library, and turns its
// telemetry off for this process and its children.
func ONNXRuntime(t testing.TB) string {
	t.Helper()
	Must(t, os.Setenv("ORT_DISABLE_TELEMETRY", "1")) // t.Setenv forbids parallel tests
	library, err := stack.ONNXRuntime(t.Context(), nil)
	Must(t, err)
	return library
}

// Eventually waits until done reports true, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for: %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Start starts cmd, and kills it and its children when the test ends. Output
// that cmd sends nowhere else is logged if the test fails. Wait on the
// Process, not on cmd.
func Start(t testing.TB, cmd *exec.Cmd) *stack.Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	Must(t, err)
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	process, err := stack.Start(cmd)
	Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		logIfFailed(t, filepath.Base(cmd.Path), log.Name())
	})
	return process
}

// FreeAddr returns an unused loopback host and port.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := stack.FreePort()
	Must(t, err)
	return stack.Loopback(port)
}

func logIfFailed(t testing.TB, name, file string) {
	t.Helper()
	if !t.Failed() {
		return
	}
	const keep = 8 << 10
	if said, _ := os.ReadFile(file); len(said) > 0 {
		t.Logf("%s said:\n%s", name, said[max(0, len(said)-keep):])
	}
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
