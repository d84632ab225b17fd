package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/sluice-ml/sluice/local/page"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/worker"
)

type runCmd struct {
	Config  config.Settings `embed:""`
	Sources worker.Settings `embed:""`

	Drain  bool   `env:"SLUICE_DRAIN" help:"Exit once caught up."`
	Listen string `env:"SLUICE_LISTEN" placeholder:"HOST:PORT" help:"Serve /metrics, /healthz, /readyz and the read-only page here."`
	Token  string `env:"SLUICE_TOKEN" placeholder:"SECRET" help:"Opens the page, which beyond loopback shows nothing without it."`
}

func (c *runCmd) Run(ctx context.Context) error {
	app, err := buildWithStore(ctx, c.Config)
	if err != nil {
		return err
	}
	defer app.Close()
	if c.Sources.PubSub.Push != "" && !worker.ReadsPubSub(app.Pipeline) {
		return errors.New("--push is for Pub/Sub, and no stream has a PUBSUB_SUBSCRIPTION: leave it out, and unset SLUICE_PUSH")
	}

	m := metrics.New()
	if c.Listen != "" {
		listener, err := net.Listen("tcp", c.Listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		mux := http.NewServeMux()
		m.Register(mux)
		page.Mount(ctx, mux, page.Options{View: page.Of(app), Metrics: m, Token: c.Token, Addr: listener.Addr()})
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		app.Log.Info("listening", "address", listener.Addr().String())
	}
	app.Log.Info("starting", "pipeline", app.Name, "version", config.Version)
	return worker.Run(ctx, app, c.Sources, worker.Options{Drain: c.Drain, Metrics: m})
}
