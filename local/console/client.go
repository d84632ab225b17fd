// Package console is the client of interactive mode: it sends statements to a
// server and prints the answers.
package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sluice-ml/sluice/local/server/wire"
)

// Client is one session with a server.
type Client struct {
	URL   string
	Token string
	From  string // where live queries start; SET changes it
}

// Run sends statements and hands over each line of the answer as it comes. A
// statement's failure is returned, not handed over.
func (c *Client) Run(ctx context.Context, sql string, each func(wire.Line) error) error {
	body, err := json.Marshal(wire.Request{SQL: sql, From: c.From})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint(), bytes.NewReader(body))
	if err != nil {
		return errors.New("--server is not a URL: write it as http://127.0.0.1:8088")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Token))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w: start `sluice serve`, or name the server with --server", err)
	}
	defer response.Body.Close()
	if !strings.Contains(response.Header.Get("Content-Type"), "json") {
		return fmt.Errorf("%s answered %q: check that --server names a `sluice serve`", request.URL.Redacted(), response.Status)
	}

	for decoder := json.NewDecoder(response.Body); ; {
		var line wire.Line
		switch err := decoder.Decode(&line); {
		case err == io.EOF:
			return nil
		case err != nil:
			return fmt.Errorf("the answer broke off: %w", err)
		case line.Error != "":
			return errors.New(Printable(line.Error, "\n"))
		case line.From != "":
			c.From = line.From
		}
		if err := each(line); err != nil {
			return err
		}
	}
}

func (c *Client) endpoint() string {
	base := strings.TrimSuffix(c.URL, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	return base + "/sql"
}
