package worker

import (
	"context"
	"slices"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

// loadTables brings the tables that are kept from topics up to date before any
// stream is read, or a backlog would be joined to rows that are not there yet.
func loadTables(ctx context.Context, p *pipeline.Pipeline, settings kafka.Settings, options kafka.Options) error {
	var streams []string
	for _, source := range p.Sources {
		if source.Key == nil {
			streams = append(streams, source.Topics...)
		}
	}
	tables := slices.DeleteFunc(slices.Clone(options.Topics), func(topic string) bool { return slices.Contains(streams, topic) })
	if len(tables) == 0 || len(streams) == 0 {
		return nil
	}
	handle := options.Handle
	options.Handle = func(ctx context.Context, event function.Event) (function.Result, error) {
		// The streams are waiting, not idle: their windows must stay open.
		status, err := options.Store.Status(ctx)
		if err != nil {
			return function.Result{}, err
		}
		for _, partition := range status.Partitions {
			event.Behind = append(event.Behind, partition.Partition)
		}
		return handle(ctx, event)
	}
	options.Log.Info("loading tables first", "topics", tables)
	options.Topics, options.Drain, options.Ticks = tables, true, false
	settings.From = "earliest" // a table needs all its rows, wherever the streams begin
	return kafka.Run(ctx, settings, options)
}
