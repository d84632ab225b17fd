package stack

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestConcurrentCallersFillOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "entry")
	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if err := FillOnce(t.Context(), dir, "1", func() error { fills.Add(1); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times, want once", fills.Load())
	}
}

func TestAFailedOrOlderFillIsRedone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "entry")
	errCutShort := errors.New("cut short")
	for _, step := range []struct {
		version, file string
		err           error
	}{{"1", "partial", errCutShort}, {"1", "first", nil}, {"2", "second", nil}} {
		err := FillOnce(t.Context(), dir, step.version, func() error {
			return errors.Join(os.WriteFile(filepath.Join(dir, step.file), nil, 0o600), step.err)
		})
		if !errors.Is(err, step.err) {
			t.Fatalf("filling with %s: %v, want %v", step.file, err, step.err)
		}
		if got := glob(dir, "[a-z]*"); step.err == nil && (len(got) != 1 || filepath.Base(got[0]) != step.file) {
			t.Errorf("the entry holds %v, want only %s", got, step.file)
		}
	}
}

func TestAnotherDownloadThanThePinnedIsRefused(t *testing.T) {
	wheel, _ := onnxWheelFor("linux/amd64")
	if err := wheel.extract([]byte("something else"), t.TempDir()); err == nil || !strings.Contains(err.Error(), "not the pinned") {
		t.Errorf("got %v, want the checksum to be refused", err)
	}
}
