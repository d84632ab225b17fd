package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/page"
	"github.com/sluice-ml/sluice/local/server"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/worker"
)

type serveCmd struct {
	Config  config.Settings `embed:""`
	Sources worker.Settings `embed:""`

	Listen  string   `env:"SLUICE_LISTEN" default:"127.0.0.1:8088" placeholder:"HOST:PORT" help:"Where to serve POST /sql and the page (default ${default})."`
	Token   string   `env:"SLUICE_TOKEN" placeholder:"SECRET" help:"The bearer token (default: one is made and printed). Prefer the variable to the flag."`
	Share   []string `env:"SLUICE_SHARE" placeholder:"NAME" help:"A variable that statements may expand, and so every client may learn."`
	TLSCert string   `name:"tls-cert" env:"SLUICE_TLS_CERT" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate."`
	TLSKey  string   `name:"tls-key" env:"SLUICE_TLS_KEY" and:"tls" placeholder:"FILE" help:"The certificate's PEM key."`
}

func (c *serveCmd) Run(ctx context.Context, term *terminal) error {
	options := server.Options{
		Settings: c.Config, Sources: c.Sources, Log: c.Config.Logger(), Metrics: metrics.New(), Variables: map[string]string{},
	}
	for _, name := range c.Share {
		value, set := os.LookupEnv(name)
		if !set {
			return errors.New("--share takes the names of variables that are set, and one is not")
		}
		options.Variables[name] = value
	}
	listener, address, err := c.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if c.TLSCert == "" && !page.IsLoopback(listener.Addr().String()) {
		options.Log.Warn("the token and all statements cross the network in the clear; give --tls-cert and --tls-key, or put a TLS proxy in front")
	}
	s, err := server.New(ctx, options)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Seed(ctx, c.Config.Pipeline != "pipeline.sql"); err != nil {
		return err
	}

	given := strings.TrimSpace(c.Token)
	token := cmp.Or(given, rand.Text())
	if given == "" {
		fmt.Fprintf(term.Out, "Page:     %s/#token=%s\nConsole:  SLUICE_TOKEN=%[2]s sluice sql --server %[1]s\n", address, token)
	} else {
		fmt.Fprintf(term.Out, "Page:     %s/\nConsole:  sluice sql --server %[1]s\nBoth need SLUICE_TOKEN.\n", address)
	}
	work, ctx := errgroup.WithContext(ctx)
	web := &http.Server{
		Handler: s.Handler(ctx, token), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, // so that live queries end with the server
	}
	work.Go(func() error { return web.Serve(listener) })
	s.Follow(ctx)

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close() // on clients that have stopped reading
	}
	if err := work.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *serveCmd) listen() (_ net.Listener, url string, _ error) {
	var secure *tls.Config
	if c.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	listener, err := net.Listen("tcp", cmp.Or(c.Listen, "127.0.0.1:8088"))
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}
