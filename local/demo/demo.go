// Package demo runs the examples on a private PostgreSQL and an embedded
// broker, with the same commands that a user would run.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// Options are common to the demos.
type Options struct {
	PubSub      bool   // in place of Kafka
	ONNXRuntime string // the library's path
	Command     string // how the user calls sluice

	Out, Err io.Writer
	Terminal bool // whether Out can redraw a line
	Notify   stack.Notify
}

// Once streams that many records through the iris example, shows and checks
// the table, and cleans up.
func Once(ctx context.Context, options Options, records int) (err error) {
	s, err := startServices(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	conn, err := pgx.Connect(ctx, s.databaseURL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	fmt.Fprintf(options.Out, "Started PostgreSQL at %s and %s.\n", s.postgres.Addr(), s.queue)
	fmt.Fprintf(options.Out, "Scoring %s iris records with iris.onnx.\n\n", grouped(records))
	took, err := s.score(ctx, options, conn, records)
	if err != nil {
		return err
	}
	if err := tutorial.Verify(ctx, s.databaseURL(), 0, records); err != nil {
		return err
	}
	if err := report(ctx, options.Out, conn, took); err != nil {
		return err
	}
	fmt.Fprintln(options.Out, "Checked: each record is stored once, with the class that scikit-learn gives it.")
	fmt.Fprintln(options.Out, "\nNext: `make dev`, or `sluice demo --live`, keeps this stack up with a live feed and a page.")
	return nil
}

// score runs the loop until it has settled every record, and returns how long that took.
func (s *services) score(ctx context.Context, options Options, conn *pgx.Conn, records int) (took time.Duration, err error) {
	pipeline, err := s.example("iris")
	if err != nil {
		return 0, err
	}
	loop, err := s.startSluice(options, s.settings(), "run", "-f", pipeline)
	if err != nil {
		return 0, err
	}
	defer loop.Kill()

	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.queue.backlog(ctx, records) })
	group.Go(func() error {
		bar := progressBar{out: options.Out, terminal: options.Terminal, total: records}
		defer bar.finish()
		return watch(ctx, loop, func() (bool, error) {
			done, err := settled(ctx, conn)
			bar.show(done)
			took = time.Since(began)
			return done >= records, err
		})
	})
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return took, loop.Stop(syscall.SIGTERM)
}

// watch calls check often, until it is done or fails or sluice exits.
func watch(ctx context.Context, sluice *stack.Process, check func() (done bool, err error)) error {
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sluice.Done():
			return exited(sluice)
		case <-ticker.C:
		}
	}
}

func exited(sluice *stack.Process) error {
	return errors.Join(errors.New("the pipeline stopped by itself"), sluice.Wait())
}

// settled counts the records that the loop is done with.
func settled(ctx context.Context, conn *pgx.Conn) (count int, err error) {
	var isSetUp bool
	if err := conn.QueryRow(ctx, "SELECT to_regclass('sluice.partitions') IS NOT NULL").Scan(&isSetUp); err != nil || !isSetUp {
		return 0, err
	}
	err = conn.QueryRow(ctx, "SELECT coalesce(sum(stored + dead_letters + skipped), 0) FROM sluice.partitions").Scan(&count)
	return count, err
}
