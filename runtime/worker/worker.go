// Package worker runs a built pipeline on the sources that it names.
package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/pubsub"
	"github.com/sluice-ml/sluice/runtime/retry"
)

// Settings say how to reach the sources.
type Settings struct {
	Kafka  kafka.Settings  `embed:""`
	PubSub pubsub.Settings `embed:""`
}

// Options adjust one run.
type Options struct {
	Drain   bool             // return once caught up
	Metrics *metrics.Metrics // may be nil
}

// ErrNoTable is the error of a pipeline that would read records and keep nothing.
var ErrNoTable = data.Permanentf("the pipeline writes no table: add a statement such as INSERT INTO … SELECT … FROM a stream")

const reportInterval = 10 * time.Second

// Run waits for the database, sets it up and consumes. When ctx ends it finishes
// the batches under way and returns nil.
func Run(ctx context.Context, app *config.App, settings Settings, options Options) error {
	if len(app.Pipeline.Tables) == 0 {
		return ErrNoTable
	}
	if err := retry.Do(ctx, app.Log, "set up the database", func() error { return app.SetUp(ctx) }); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	m := options.Metrics
	if m == nil {
		m = metrics.New()
	}
	var reporting sync.WaitGroup
	reportCtx, stopReports := context.WithCancel(context.WithoutCancel(ctx))
	reporting.Go(func() { m.Report(reportCtx, app.Log, reportInterval) })
	defer reporting.Wait()
	defer stopReports()

	handle, ticks := m.Observe(app.Function.Handle), app.Function.NeedsTicks()
	loop := kafka.Options{
		Name: app.Name, Topics: KafkaTopics(app.Pipeline), Handle: handle, Store: app.Store,
		Drain: options.Drain, Ticks: ticks, Grouped: app.Function.Plan().Grouped(), Log: app.Log, Metrics: m,
	}
	if err := loadTables(ctx, app.Pipeline, settings.Kafka, loop); err != nil || ctx.Err() != nil {
		return err
	}
	sources, ctx := errgroup.WithContext(ctx)
	if len(loop.Topics) > 0 {
		sources.Go(func() error { return kafka.Run(ctx, settings.Kafka, loop) })
	}
	if ReadsPubSub(app.Pipeline) {
		sources.Go(func() error {
			return pubsub.Run(ctx, settings.PubSub, pubsub.Options{
				Sources: app.Pipeline.Sources, Handle: handle,
				Drain: options.Drain, Ticks: ticks, Log: app.Log, SetReady: m.SetReady,
			})
		})
	}
	return sources.Wait()
}

// ReadsPubSub reports whether any source of a pipeline is a subscription.
func ReadsPubSub(p *pipeline.Pipeline) bool {
	return slices.ContainsFunc(p.Sources, func(s *pipeline.Source) bool { return s.PubSub })
}

// KafkaTopics lists the Kafka topics that a pipeline reads.
func KafkaTopics(p *pipeline.Pipeline) (topics []string) {
	for _, source := range p.Sources {
		if !source.PubSub {
			topics = append(topics, source.Topics...)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
