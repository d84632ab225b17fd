package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

type healthCmd struct {
	Listen string `env:"SLUICE_LISTEN" required:"" placeholder:"HOST:PORT" help:"The address given to sluice run --listen."`
	Live   bool   `help:"Ask only whether it is alive, not whether it is ready."`
}

func (c *healthCmd) Run(ctx context.Context, term *terminal) error {
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if net.ParseIP(host).IsUnspecified() {
		host = ""
	}
	state, path := "ready", "/readyz"
	if c.Live {
		state, path = "alive", "/healthz"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(cmp.Or(host, "localhost"), port)+path, nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{}} // no proxy
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("not %s: its log names what it is waiting for", state)
	}
	fmt.Fprintln(term.Out, state)
	return nil
}
