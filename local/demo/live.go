package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/stack"
)

// Live runs the monitoring example on a feed, and serves the page at a
// loopback port (0 for any), until ctx ends.
func Live(ctx context.Context, options Options, feed Feed, port int) (err error) {
	if port, err = stack.ChoosePort(port); err != nil {
		return fmt.Errorf("%w: choose another with --port", err)
	}
	s, err := startServices(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	pipeline, err := s.example("monitoring")
	if err != nil {
		return err
	}
	server, err := s.startSluice(options, "serve", "-f", pipeline, "--listen", stack.Loopback(port))
	if err != nil {
		return err
	}
	defer server.Kill()

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.queue.feed(running, feed) })
	group.Go(func() error {
		if err := s.awaitRows(running, server); err != nil {
			return err
		}
		s.printConnections(options, feed, stack.Loopback(port), pipeline)
		select {
		case <-server.Done():
			return exited(server)
		case <-running.Done():
			return nil
		}
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return server.Stop(syscall.SIGTERM)
}

func (s *services) awaitRows(ctx context.Context, server *stack.Process) error {
	conn, err := pgx.Connect(ctx, s.databaseURL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return watch(ctx, server, func() (bool, error) {
		done, err := settled(ctx, conn)
		return done > 0, err
	})
}

func (s *services) printConnections(options Options, feed Feed, addr, pipeline string) {
	psql := filepath.Join(s.postgres.BinDir(), "psql")
	var exports strings.Builder
	for _, setting := range s.settings() {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&exports, "  export %s=%s\n", name, stack.ShellQuote(value))
	}
	fmt.Fprintf(options.Out, `The monitoring example is scoring %d iris records a second from %s.

  Page      http://%s
  Console   %s sql --server http://%[3]s
  Tables    %[5]s %s
  Pipeline  %s

To point other sluice commands at this stack:

%s
Ctrl-C stops everything and deletes the data.
`, feed.Rate, s.queue, addr, options.Command, stack.ShellQuote(psql), stack.ShellQuote(s.databaseURL()), pipeline, &exports)
}
