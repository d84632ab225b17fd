package server

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/page"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/retry"
	"github.com/sluice-ml/sluice/runtime/worker"
)

const (
	// pollInterval is how soon a quiet server sees another's change. A busy one
	// learns of it from its next batch. LISTEN would not work through a pooler.
	pollInterval = 250 * time.Millisecond

	// restartWait follows a failure that a person has to mend, perhaps with no statement.
	restartWait = 10 * time.Second
)

// Seed runs the pipeline file, unless statements have been kept before or there is no such file.
func (s *Server) Seed(ctx context.Context, required bool) error {
	file := s.options.Settings.Pipeline
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) && !required {
		return nil
	} else if err != nil {
		return err
	}
	c, err := s.load(ctx)
	if err != nil {
		return err
	}
	if c.version > 0 || len(c.statements) > 0 {
		s.options.Log.Info("the database keeps statements already, so the file is not run; send it with `sluice sql`", "file", file)
		return nil
	}
	statements, err := pipeline.Split(file, text)
	if err != nil {
		return err
	}
	err = s.eachUnshared(statements, func(at pipeline.Position, name string, _ bool) error {
		if os.Getenv(name) != "" {
			return at.Errorf("%s is set, but clients could learn its value; allow that with --share %[1]s, or unset it", name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := s.assemble(statements); err != nil { // it holds only what `sluice run` takes
		return err
	}
	return s.change(ctx, statements, &answer{
		write: func(line wire.Line) error { s.options.Log.Info(line.Done+line.Warning, "file", file); return nil },
		flush: func() error { return nil },
	})
}

// Follow runs the kept statements until ctx ends, and starts over at each change
// from the stored progress, as `sluice run` would after an edit of its file.
func (s *Server) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		var c catalog
		err := retry.Do(ctx, s.options.Log, "read the statements", func() (err error) {
			c, err = s.load(ctx)
			return err
		})
		current, outdated := context.WithCancel(ctx)
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			defer outdated()
			s.watch(current, c)
		}()
		if err == nil {
			err = s.runCatalog(current, c)
		}
		if err != nil && !errors.Is(err, errOutdated) && current.Err() == nil {
			s.options.Log.Error("the pipeline has stopped until this is mended", "error", err)
			s.problem.Store(new(err.Error()))
			select {
			case <-current.Done():
			case <-time.After(restartWait):
			}
		}
		outdated()
		<-watched
	}
}

func (s *Server) runCatalog(ctx context.Context, c catalog) error {
	p, err := s.assemble(c.statements.running())
	if err != nil {
		return err
	}
	if len(p.Tables) == 0 {
		s.problem.Store(new(""))
		s.options.Metrics.SetReady(true)
		defer s.options.Metrics.SetReady(false)
		<-ctx.Done()
		return nil
	}
	app, err := s.build(ctx, c.pipeline, p, config.WithGuard(c.fence))
	if err != nil {
		return err
	}
	defer app.Close()
	defer func() {
		for partition := range s.options.Metrics.Snapshot().Lag {
			s.options.Metrics.ForgetLag(partition)
		}
	}()
	s.problem.Store(new(""))
	return worker.Run(ctx, app, s.options.Sources, worker.Options{Metrics: s.options.Metrics})
}

// watch keeps the page's view current, and returns when what should run is no longer c's.
func (s *Server) watch(ctx context.Context, c catalog) {
	s.display(c)
	for shown := c; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-time.After(pollInterval):
		}
		switch latest, err := s.load(ctx); {
		case err != nil: // the pipeline reports an outage
		case latest.version != c.version:
			return
		case !slices.Equal(latest.statements.texts(), shown.statements.texts()):
			shown = latest
			s.display(shown)
		}
	}
}

func (s *Server) display(c catalog) {
	if p, err := s.assemble(c.statements); err == nil {
		s.view.Store(&page.View{Name: c.pipeline, Pipeline: p, Pool: s.pool})
	}
}
