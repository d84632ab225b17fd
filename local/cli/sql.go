package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/console"
)

type sqlCmd struct {
	Server  string `env:"SLUICE_SERVER" default:"http://127.0.0.1:8088" placeholder:"URL" help:"Where sluice serve listens (default ${default})."`
	Token   string `env:"SLUICE_TOKEN" placeholder:"SECRET" help:"The server's token. Prefer the variable to the flag."`
	Execute string `short:"e" placeholder:"SQL" help:"Run these statements and exit. Without it, a script is read from standard input."`
	From    string `default:"latest" enum:"earliest,latest" help:"Where live queries start: earliest or latest (default)."`
	JSON    bool   `name:"json" help:"Print each row as a JSON object."`
}

func (c *sqlCmd) Run(ctx context.Context, term *terminal) error {
	client := &console.Client{URL: c.Server, Token: c.Token, From: c.From}
	printer := &console.Printer{Out: term.Out, Notes: term.Err, JSON: c.JSON, Terminal: isTerminal(term.Out)}
	if c.Execute == "" && isTerminal(term.In) && printer.Terminal {
		// Here Ctrl-C ends a query, not the console.
		ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return console.Prompt(ctx, client, printer, historyFile())
	}
	sql := c.Execute
	if sql == "" {
		script, err := io.ReadAll(io.LimitReader(term.In, pipeline.MaxFileSize+1))
		if err != nil {
			return err
		}
		if sql, err = console.Text(script); err != nil {
			return err
		}
	}
	err := console.Script(ctx, client, printer, sql)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func historyFile() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "sluice", "history")
}
