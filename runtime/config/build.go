package config

import (
	"context"
	"log/slog"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// App is a built function with everything that it was built from.
type App struct {
	function.Parts // Store is nil without a database

	Name     string
	Pipeline *pipeline.Pipeline
	Function *function.Function
	Pool     *pgxpool.Pool
	Log      *slog.Logger

	ownsPool bool
}

// Option replaces a part that Build would make from the settings.
type Option func(*recipe)

type recipe struct {
	App
	adjustPool []func(*pgxpool.Config)
	guard      func(context.Context, *store.Tx) error
}

// WithPipeline is used in place of the file. Models are still found beside Settings.Pipeline.
func WithPipeline(p *pipeline.Pipeline) Option { return func(r *recipe) { r.Pipeline = p } }

// WithPool uses a pool from NewPool, which Close leaves open.
func WithPool(pool *pgxpool.Pool) Option { return func(r *recipe) { r.Pool = pool } }

// WithPoolConfig adjusts the pool before it is made, and makes one even without a URL.
func WithPoolConfig(adjust func(*pgxpool.Config)) Option {
	return func(r *recipe) { r.adjustPool = append(r.adjustPool, adjust) }
}

// WithGuard sets store.Options.Guard.
func WithGuard(guard func(context.Context, *store.Tx) error) Option {
	return func(r *recipe) { r.guard = guard }
}

// WithLogger is used in place of Settings.Logger.
func WithLogger(log *slog.Logger) Option { return func(r *recipe) { r.Log = log } }

// Build reads the pipeline and its models. It connects to nothing.
func Build(ctx context.Context, settings Settings, options ...Option) (*App, error) {
	r := recipe{App: App{Log: settings.Logger()}}
	for _, option := range options {
		option(&r)
	}
	if err := r.build(ctx, settings); err != nil {
		r.Close()
		return nil, err
	}
	return &r.App, nil
}

func (r *recipe) build(ctx context.Context, settings Settings) (err error) {
	if r.Pipeline == nil {
		if r.Pipeline, err = settings.ReadPipeline(); err != nil {
			return err
		}
	}
	r.Name = store.NameOf(r.Pipeline, settings.Name)

	r.Models = map[string]model.Model{}
	for _, declared := range r.Pipeline.Models {
		opened, err := model.Open(ctx, declared, model.Options{
			Dir: filepath.Dir(settings.Pipeline), ONNXRuntime: settings.FindONNXRuntime, Log: r.Log,
		})
		if err != nil {
			return err
		}
		r.Models[declared.Name] = opened
	}
	if settings.Registry != "" {
		if r.Registry, err = decode.NewRegistry(settings.Registry); err != nil {
			return err
		}
	}
	if r.Pool == nil && (settings.Database != "" || len(r.adjustPool) > 0) {
		if r.Pool, err = NewPool(ctx, settings.Database, r.adjustPool...); err != nil {
			return err
		}
		r.ownsPool = true
	}
	if r.Pool != nil {
		r.Store = store.New(r.Pool, r.Pipeline, store.Options{Name: settings.Name, Timeout: settings.Timeout, Guard: r.guard})
	}
	if r.Function, err = function.New(r.Pipeline, r.Parts); err != nil {
		return err
	}
	for name, opened := range r.Models {
		if isFile := model.Files(opened) != nil; isFile {
			if err := opened.Check(ctx, r.Function.Plan().Probabilities(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetUp readies the database for the pipeline now, and not with its first batch.
func (a *App) SetUp(ctx context.Context) error {
	if a.Store == nil {
		return ErrNoDatabase
	}
	_, err := a.Store.Bind(ctx, a.Function.Plan())
	return err
}

// Close frees the models and the connections.
func (a *App) Close() {
	for name, m := range a.Models {
		if err := m.Close(); err != nil {
			a.Log.Warn("cannot close a model", "model", name, "error", err)
		}
	}
	if a.ownsPool {
		a.Pool.Close()
	}
}
