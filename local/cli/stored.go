package cli

import (
	"context"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
)

// storedPipeline is for commands that only look at the database, and so work
// where the models cannot be loaded.
type storedPipeline struct {
	*store.Store
	Pipeline *pipeline.Pipeline
	Close    func()
}

func openStored(ctx context.Context, settings config.Settings) (*storedPipeline, error) {
	p, err := settings.ReadPipeline()
	if err != nil {
		return nil, err
	}
	if settings.Database == "" {
		return nil, config.ErrNoDatabase
	}
	pool, err := config.NewPool(ctx, settings.Database)
	if err != nil {
		return nil, err
	}
	return &storedPipeline{store.New(pool, p, store.Options{Name: settings.Name, Timeout: settings.Timeout}), p, pool.Close}, nil
}
