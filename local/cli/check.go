package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/pubsub"
	"github.com/sluice-ml/sluice/runtime/worker"
)

type checkCmd struct {
	Config  config.Settings `embed:""`
	Sources worker.Settings `embed:""`
	Offline bool            `help:"Check only the file and its model files, and connect to nothing."`
}

// A probe says what it found, or why that will not do.
type probe struct {
	subject string
	run     func(context.Context) (string, error)
}

// uncheckedError is a probe's error when a setting that it needs was not given.
type uncheckedError struct{ error }

func (c *checkCmd) Run(ctx context.Context, term *terminal) error {
	app, err := config.Build(ctx, c.Config)
	if err != nil {
		return err
	}
	defer app.Close()
	if len(app.Pipeline.Tables) == 0 {
		return worker.ErrNoTable
	}
	fmt.Fprintf(term.Out, "ok    %s: pipeline %s writes %s\n", c.Config.Pipeline, app.Name, strings.Join(app.Pipeline.Tables, ", "))
	failed := 0
	for _, p := range c.probes(app) {
		ctx, cancel := context.WithTimeout(ctx, reachTimeout)
		found, err := p.run(ctx)
		cancel()
		verdict := "ok"
		if _, skipped := errors.AsType[uncheckedError](err); skipped {
			verdict, found = "-", "not checked: "+err.Error()
		} else if err != nil {
			verdict, found, failed = "FAIL", err.Error(), failed+1
		}
		fmt.Fprintf(term.Out, "%-5s %s: %s\n", verdict, p.subject, printable(found))
	}
	if failed > 0 {
		return fmt.Errorf("%d of the checks failed", failed)
	}
	return nil
}

func (c *checkCmd) probes(app *config.App) (probes []probe) {
	for _, declared := range app.Pipeline.Models {
		if c.Offline && strings.Contains(declared.URI, "://") {
			continue
		}
		probes = append(probes, probe{"model " + declared.Name, func(ctx context.Context) (string, error) {
			return "fits its declaration", app.Models[declared.Name].Check(ctx, app.Function.Plan().Probabilities(declared.Name))
		}})
	}
	if c.Offline {
		return probes
	}
	probes = append(probes, probe{"database", func(ctx context.Context) (string, error) { return checkDatabase(ctx, app) }})
	if app.Registry != nil {
		probes = append(probes, probe{"schema registry", func(ctx context.Context) (string, error) { return "answers", app.Registry.Check(ctx) }})
	}
	for _, source := range app.Pipeline.Sources {
		probes = append(probes, probe{"source " + source.Name, func(ctx context.Context) (string, error) { return c.checkSource(ctx, app, source) }})
	}
	return probes
}

// checkDatabase does all that a start does, and rolls it back.
func checkDatabase(ctx context.Context, app *config.App) (string, error) {
	if app.Store == nil {
		return "", uncheckedError{config.ErrNoDatabase}
	}
	return "takes every statement (nothing was written)", app.Store.Rehearse(ctx, func(s *store.Store) error {
		_, err := app.Function.WithStore(s).Handle(ctx, function.Event{Fixture: true})
		return err
	})
}

// checkSource decodes a topic's first records.
func (c *checkCmd) checkSource(ctx context.Context, app *config.App, source *pipeline.Source) (string, error) {
	if source.PubSub {
		return "its subscription exists", pubsub.Check(ctx, c.Sources.PubSub, []*pipeline.Source{source})
	}
	decoder, err := decode.New(source, app.Registry)
	if err != nil {
		return "", err
	}
	var sample data.Result
	enough := errors.New("sampled")
	err = kafka.Tail(ctx, c.Sources.Kafka, source.Topics, kafka.TailOptions{ToEnd: true, Log: app.Log}, func(records []data.Record) (err error) {
		const sampleSize = 100
		batch := data.NewBatch(data.Event{Records: records[:min(len(records), sampleSize)]}, time.Now())
		if batch.Frames[source.Name], err = decoder.Decode(ctx, batch); err != nil {
			return err
		}
		sample = batch.Result()
		return enough
	})
	switch bad := len(sample.DeadLetters); {
	case err == nil:
		return "its topics exist and are empty", nil
	case !errors.Is(err, enough):
		return "", err
	case bad > sample.Stored:
		return "", fmt.Errorf("%d of its first %d records do not decode: %s", bad, bad+sample.Stored+sample.Skipped, sample.DeadLetters[0].Reason)
	default:
		return fmt.Sprintf("%d of its first %d records decode", sample.Stored+sample.Skipped, bad+sample.Stored+sample.Skipped), nil
	}
}
