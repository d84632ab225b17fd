package cli

import (
	"context"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
)

// buildWithStore is config.Build for the commands that can do nothing without a database.
func buildWithStore(ctx context.Context, settings config.Settings) (*config.App, error) {
	app, err := config.Build(ctx, settings)
	if err == nil && app.Store == nil {
		app.Close()
		return nil, config.ErrNoDatabase
	}
	return app, err
}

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
