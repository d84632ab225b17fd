package demo

import (
	"context"
	"crypto/rand"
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
	url, token := "http://"+stack.Loopback(port), rand.Text()
	settings := append(s.settings(), "SLUICE_SERVER="+url, "SLUICE_TOKEN="+token)
	server, err := s.startSluice(options, settings, "serve", "-f", pipeline, "--listen", stack.Loopback(port))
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
		fmt.Fprintf(options.Out, "The monitoring example is scoring %d iris records a second from %s.\n\n", feed.Rate, s.queue)
		fmt.Fprintf(options.Out, "Open the page:\n\n  %s/#token=%s\n\n", url, token)
		s.printCommands(options, settings, pipeline)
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

// printCommands exports no SLUICE_PIPELINE, which would take over the user's own commands in that shell.
func (s *services) printCommands(options Options, settings []string, pipeline string) {
	fmt.Fprint(options.Out, "Or, in another terminal:\n\n")
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(options.Out, "  export %s=%s\n", name, stack.ShellQuote(value))
	}
	fmt.Fprintf(options.Out, "\n  %[1]s sql\n  %[1]s status -f %[2]s\n", options.Command, stack.ShellQuote(pipeline))
	fmt.Fprintf(options.Out, "  %s \"$DATABASE_URL\" -c 'TABLE iris_accuracy'\n", stack.ShellQuote(filepath.Join(s.postgres.BinDir(), "psql")))
	fmt.Fprintln(options.Out, "\nCtrl-C stops everything and deletes the data.")
}
