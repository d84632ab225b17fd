package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sluice-ml/sluice/local/examples"
	"github.com/sluice-ml/sluice/local/stack"
)

// services are what a pipeline runs against.
type services struct {
	postgres *stack.Postgres
	queue    queue
	dir      string // a copy of the examples
	cleanups []func() error
}

func startServices(ctx context.Context, options Options) (_ *services, err error) {
	s := &services{}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	binDir, err := stack.PostgresBinDir(ctx, options.Notify)
	if err != nil {
		return nil, err
	}
	// With fsync on, the rate shown is one that a real database could keep.
	if s.postgres, err = stack.StartPostgres(ctx, stack.PostgresOptions{BinDir: binDir, Fsync: true}); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, s.postgres.Close)

	start := startKafka
	if options.PubSub {
		start = startPubSub
	}
	if s.queue, err = start(); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func() error { s.queue.close(); return nil })

	var removeDir func() error
	if s.dir, removeDir, err = stack.TempDir("sluice-demo-"); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, removeDir)
	return s, os.CopyFS(s.dir, examples.Files)
}

func (s *services) close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (s *services) databaseURL() string { return s.postgres.URL("postgres") }

// example points an example at the queue, and returns the path of its pipeline file.
func (s *services) example(name string) (string, error) {
	text, err := fs.ReadFile(examples.Files, name+"/pipeline.sql")
	if err != nil {
		return "", err
	}
	file := filepath.Join(s.dir, name, "pipeline.sql")
	return file, os.WriteFile(file, []byte(s.queue.adapt(string(text))), 0o600)
}

// settings returns the variables that point sluice at these services.
func (s *services) settings() []string {
	return []string{"DATABASE_URL=" + s.databaseURL(), s.queue.setting()}
}

// startSluice runs this program as a user would. It inherits none of the
// user's settings, which could point it at a real broker, database or model.
func (s *services) startSluice(options Options, settings []string, args ...string) (*stack.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append([]string{"SLUICE_ONNXRUNTIME=" + options.ONNXRuntime, "SLUICE_LOG_LEVEL=warn", "ORT_DISABLE_TELEMETRY=1"}, settings...)
	if path, isSet := os.LookupEnv("LD_LIBRARY_PATH"); isSet {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+path)
	}
	cmd.Stderr = options.Err
	process, err := stack.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start sluice %s: %w", args[0], err)
	}
	return process, nil
}
