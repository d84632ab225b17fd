// Package stack runs real services on loopback, for the demo, the benchmarks
// and the tests, and fetches what they need into the user's cache. No process
// that it starts outlives the program, even when the program is killed.
package stack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// CacheDir returns the path of a folder in sluice's part of the user's cache.
func CacheDir(name ...string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache folder (set XDG_CACHE_HOME): %w", err)
	}
	return filepath.Join(append([]string{base, "sluice"}, name...)...), nil
}

// serverCacheDir is CacheDir for programs that root runs as nobody, who cannot
// enter root's home.
func serverCacheDir(name ...string) (string, error) {
	if os.Geteuid() != 0 {
		return CacheDir(name...)
	}
	const base = "/var/cache/sluice"
	return filepath.Join(append([]string{base}, name...)...), errors.Join(os.MkdirAll(base, 0o755), os.Chmod(base, 0o755))
}

// Lock waits for an exclusive lock on a file, shared with other processes.
// The system frees it if its holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = poll(ctx, func() (bool, error) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}

// FillOnce has fill make the contents of dir, unless it already holds that
// version. Concurrent callers wait for the first, and work that was cut short
// is redone.
func FillOnce(ctx context.Context, dir, version string, fill func() error) error {
	stamp := filepath.Join(dir, ".complete")
	isComplete := func() bool {
		found, err := os.ReadFile(stamp)
		return err == nil && string(found) == version
	}
	if isComplete() {
		return nil
	}
	unlock, err := Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if isComplete() {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return os.WriteFile(stamp, []byte(version), 0o644)
}

// digest names a cache entry after its inputs.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// run runs a command to its end. Its error quotes what the command said.
func run(cmd *exec.Cmd) error {
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, tail(string(said)))
	}
	return nil
}

func tail(text string) string {
	const keep = 30
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}

func onPath(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// poll calls check until it is done or fails, or ctx ends.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
