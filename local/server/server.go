// Package server is interactive mode. It keeps a pipeline's statements in
// PostgreSQL, runs them as `sluice run` would, and answers POST /sql.
package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/page"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/retry"
	"github.com/sluice-ml/sluice/runtime/worker"
)

const (
	maxRequestBytes = 1 << 20

	// maxRequests bounds the connections, consumers and models that clients hold.
	maxRequests = 32
)

// Options is what a server needs.
type Options struct {
	Settings config.Settings
	Sources  worker.Settings
	Log      *slog.Logger
	Metrics  *metrics.Metrics

	// Variables is all that ${…} expands to. Any client can learn their values.
	Variables map[string]string
}

// Server answers statements. Follow runs them.
type Server struct {
	options Options
	pool    *pgxpool.Pool

	// A statement may name a file in this folder, or one of these.
	models    string
	ownModels []string

	requests chan struct{} // one for each that is running
	changed  chan struct{} // tells Follow at once of this server's own change
	view     atomic.Pointer[page.View]
	problem  atomic.Pointer[string]
}

// New waits for the database, sets up the schema sluice and returns a server, to be closed after use.
func New(ctx context.Context, options Options) (*Server, error) {
	if options.Settings.Database == "" {
		return nil, config.ErrNoDatabase
	}
	models, err := filepath.Abs(filepath.Dir(options.Settings.Pipeline))
	if err != nil {
		return nil, err
	}
	pool, err := config.NewPool(ctx, options.Settings.Database)
	if err != nil {
		return nil, err
	}
	schema := store.New(pool, &pipeline.Pipeline{}, store.Options{})
	if err := retry.Do(ctx, options.Log, "set up the database", func() error { return schema.Migrate(ctx) }); err != nil {
		pool.Close()
		return nil, err
	}
	s := &Server{options: options, models: models, pool: pool, requests: make(chan struct{}, maxRequests), changed: make(chan struct{}, 1)}
	s.ownModels = s.modelsOfFile()
	s.view.Store(&page.View{Pipeline: &pipeline.Pipeline{}, Pool: pool})
	s.problem.Store(new(""))
	return s, nil
}

// Close releases the database, once Follow and every request have returned.
func (s *Server) Close() { s.pool.Close() }

// Handler serves POST /sql, the page and the metrics to those with the token,
// and the probes to anyone. The page's charts are sampled until ctx ends.
func (s *Server) Handler(ctx context.Context, token string) http.Handler {
	mux, observed := http.NewServeMux(), http.NewServeMux()
	s.options.Metrics.Register(observed)
	mux.Handle("GET /healthz", observed)
	mux.Handle("GET /readyz", observed)
	mux.Handle("GET /metrics", page.Protect(token, nil, observed))
	mux.Handle("POST /sql", page.Protect(token, nil, http.HandlerFunc(s.serveSQL)))
	page.Mount(ctx, mux, page.Options{Metrics: s.options.Metrics, Token: token, View: func() page.View {
		view := *s.view.Load()
		view.Interactive, view.Problem = true, *s.problem.Load()
		return view
	}})
	return mux
}

func (s *Server) serveSQL(w http.ResponseWriter, r *http.Request) {
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	default:
		page.Fail(w, http.StatusTooManyRequests, fmt.Sprintf("%d requests are running already; end a live query first", maxRequests))
		return
	}
	request, err := readRequest(w, r)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		page.Fail(w, http.StatusRequestEntityTooLarge, "a request may have 1 MiB; load bulk data with `sluice produce` or psql")
		return
	} else if err != nil {
		page.Fail(w, http.StatusBadRequest, `send {"sql": "…"}, with "from" as "earliest" or "latest" if at all: `+err.Error())
		return
	}

	out := answerTo(w)
	err = s.execute(r.Context(), request, out)
	if err == nil {
		return
	}
	if r.Context().Err() != nil {
		err = errors.New("the server is stopping") // or the client has gone, and reads nothing
	}
	if !out.begun {
		w.WriteHeader(statusOf(err))
	}
	_ = out.send(wire.Line{Error: err.Error()}) // there is nobody else to tell
}

func readRequest(w http.ResponseWriter, r *http.Request) (request wire.Request, err error) {
	// Only once the body is read to its end does the request's context learn of a client that leaves.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		return request, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&request); err == nil && !slices.Contains([]string{"", wire.Earliest, wire.Latest}, request.From) {
		err = fmt.Errorf("from is %q", request.From)
	}
	return request, err
}

// statusOf tells a mistake in a statement from an outage, after which a client may try again.
func statusOf(err error) int {
	const readOnlyTransaction = "25006"
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	if data.IsPermanent(err) || store.IsMistake(err) || errors.Is(err, kafka.ErrNoTopic) || pgErr != nil && pgErr.Code == readOnlyTransaction {
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// execute runs statements in order, until one fails.
func (s *Server) execute(ctx context.Context, request wire.Request, out *answer) error {
	statements, err := pipeline.Split("sql", []byte(request.SQL))
	for err == nil && len(statements) > 0 {
		n := changeLength(statements)
		if n > 0 {
			err = s.change(ctx, statements[:n], out)
		} else {
			err = s.ask(ctx, statements[0], &request.From, out)
			if _, refused := errors.AsType[*pgconn.PgError](err); refused && !data.IsPermanent(err) {
				err = fmt.Errorf("%s: %w", statements[0].Pos, err) // PostgreSQL cannot know which of a script's it was
			}
		}
		statements = statements[max(n, 1):]
	}
	return err
}

// ask runs a statement that leaves the pipeline as it is.
func (s *Server) ask(ctx context.Context, statement pipeline.Statement, from *string, out *answer) error {
	c, err := s.load(ctx)
	if err != nil {
		return err
	}
	switch first := statement.Tokens[0]; {
	case statement.Kind == pipeline.InsertValues:
		return s.insertValues(ctx, c.statements, statement, out)
	case isSelect(statement):
		return s.selectFrom(ctx, c, statement, *from, out)
	case first.Is("show", "list"):
		return s.show(c, statement, out)
	case first.Is("describe"):
		return s.describe(ctx, c, statement, out)
	case first.Is("explain"):
		return s.explain(ctx, c, statement, out)
	case first.Is("set"):
		return set(statement, from, out)
	case first.Is("create"), first.Is("insert"):
		_, err := s.assemble(script{statement}) // which says what is wrong with it
		return err
	default:
		known := strings.Fields("CREATE DROP INSERT SELECT SHOW DESCRIBE EXPLAIN SET")
		return first.Pos.Errorf("no statement begins with %s; %s", first.Text, pipeline.Suggest(first.Value, known))
	}
}

func isSelect(s pipeline.Statement) bool {
	return s.Tokens[0].Is("select", "with", "values", "table", "(")
}

func set(statement pipeline.Statement, from *string, out *answer) error {
	tokens := pipeline.Expr(statement.Tokens)
	value := strings.ToLower(tokens.At(3).Value)
	if len(tokens) != 4 || tokens[1].Value != "auto.offset.reset" || !tokens[2].Is("=") || value != wire.Earliest && value != wire.Latest {
		return statement.Pos.Errorf("there is one setting; write SET 'auto.offset.reset' = 'earliest' or 'latest'")
	}
	*from = value
	return out.send(wire.Line{From: value, Done: "Live queries start at the " + value + " record"})
}
