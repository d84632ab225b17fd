// Package lambda runs the function on AWS Lambda, behind an Amazon MSK or a
// self-managed Kafka trigger.
package lambda

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/config"
)

// pingTimeout is how long a connection that sat idle has to answer. While the
// function was frozen, a NAT gateway may have forgotten it without a word.
const pingTimeout = time.Second

// Settings are the loop's, and those that only Lambda has.
type Settings struct {
	config.Settings `embed:""`

	DatabaseSecret string `env:"SLUICE_DATABASE_SECRET"` // an RDS secret's name or ARN
	FunctionName   string `env:"AWS_LAMBDA_FUNCTION_NAME"`

	manifest Manifest
}

// ReadSettings reads the environment, having added to it the keys of the secret
// that SLUICE_ENV_SECRET names, and the defaults of the package in dir.
func ReadSettings(ctx context.Context, dir string) (Settings, error) {
	var settings Settings
	if id := os.Getenv("SLUICE_ENV_SECRET"); id != "" {
		if err := newSecrets().export(ctx, id); err != nil {
			return settings, err
		}
	}
	manifest, err := applyManifest(dir)
	if err != nil {
		return settings, err
	}
	if _, err := kong.Must(&settings).Parse(nil); err != nil {
		return settings, err
	}
	settings.manifest = manifest
	return settings, nil
}

// New builds the function, once for each execution environment. It connects to
// nothing, so an outage fails events and not the start. Each invocation writes a
// line of CloudWatch's embedded metric format to metrics.
func New(ctx context.Context, settings Settings, metrics io.Writer) (*Handler, error) {
	if settings.Database == "" && settings.DatabaseSecret == "" {
		return nil, errors.New("no database: set DATABASE_URL, or SLUICE_DATABASE_SECRET to an RDS secret")
	}
	p, err := settings.ReadPipeline()
	if err != nil {
		return nil, err
	}
	if err := CheckSources(p); err != nil {
		return nil, err
	}
	for _, model := range p.Models {
		model.URI = cmp.Or(settings.manifest.Models[model.URI], model.URI)
	}
	app, err := config.Build(ctx, settings.Settings, config.WithPipeline(p), config.WithPoolConfig(settings.adjustPool))
	if err != nil {
		return nil, err
	}
	return &Handler{
		app: app, handle: app.Function.Handle,
		metrics: embeddedMetrics{out: metrics, functionName: settings.FunctionName, pipeline: app.Name},
	}, nil
}

// CheckSources refuses a pipeline that Lambda cannot feed.
func CheckSources(p *pipeline.Pipeline) error {
	for _, source := range p.Sources {
		if source.PubSub {
			return source.Pos.Errorf("%s reads Pub/Sub, and Lambda has triggers only for Kafka: run it with `sluice run`", source.Name)
		}
	}
	return nil
}

func (s Settings) adjustPool(pool *pgxpool.Config) {
	pool.PingTimeout = cmp.Or(pool.PingTimeout, pingTimeout)
	if s.DatabaseSecret != "" {
		pool.BeforeConnect = newSecrets().login(s.DatabaseSecret, s.Database != "")
	}
}
