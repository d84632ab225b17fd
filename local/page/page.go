// Package page serves the live page of a pipeline, and the read-only API behind it.
package page

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/metrics"
)

//go:embed assets
var assets embed.FS

// policy lets the page load and reach only its own server, and parse no text as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// View is the pipeline that the page shows.
type View struct {
	Name     string
	Pipeline *pipeline.Pipeline
	Pool     *pgxpool.Pool

	Interactive bool   // POST /sql is served too
	Problem     string // why the pipeline is not running
}

// Of shows a pipeline that does not change.
func Of(app *config.App) func() View {
	return func() View { return View{Name: app.Name, Pipeline: app.Pipeline, Pool: app.Pool} }
}

// Options say what the page shows, and to whom.
type Options struct {
	View    func() View
	Metrics *metrics.Metrics

	// Token and the listener's Addr go to Protect.
	Token string
	Addr  net.Addr
}

type api struct {
	Options
	history *history

	// turn is held by the one request that may use the pipeline's pool, however many pages are open.
	turn chan struct{}
}

// Mount serves the page at / and its data under /api/. It samples the metrics until ctx ends.
func Mount(ctx context.Context, mux *http.ServeMux, options Options) {
	a := &api{Options: options, history: &history{}, turn: make(chan struct{}, 1)}
	go a.history.follow(ctx, options.Metrics)

	// The files hold no data, and a browser could not send a token for them.
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index.html") })
	mux.HandleFunc("GET /assets/{file}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.PathValue("file")) })
	for path, handler := range map[string]http.HandlerFunc{"status": a.status, "rows": a.rows, "dead-letters": a.deadLetters} {
		mux.Handle("GET /api/"+path, Protect(options.Token, options.Addr, handler))
	}
}

func serveAsset(w http.ResponseWriter, r *http.Request, file string) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, assets, "assets/"+file)
}

// Fail answers with a status and {"error": why}.
func Fail(w http.ResponseWriter, status int, why string) {
	reply(w, status, map[string]string{"error": why})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only for a client that has gone
}

func (a *api) status(w http.ResponseWriter, _ *http.Request) {
	view, now := a.View(), a.Metrics.Snapshot()
	reply(w, http.StatusOK, map[string]any{
		"name": view.Name, "interactive": view.Interactive, "ready": now.Ready, "problem": view.Problem,
		"graph": graphOf(view.Pipeline), "tables": tablesOf(view.Pipeline),
		"totals":  map[string]int64{"stored": now.Stored, "deadLetters": now.DeadLetters, "duplicates": now.Duplicates, "skipped": now.Skipped},
		"samples": a.history.recent(), "predictions": mixOf(view.Pipeline, now),
	})
}

// tablesOf lists the tables that a pipeline writes, those of windows first.
func tablesOf(p *pipeline.Pipeline) []string {
	tables := []string{}
	for _, query := range p.Queries {
		if query.Select.Window != nil {
			tables = append(tables, query.Name)
		}
	}
	for _, name := range p.Tables {
		if !slices.Contains(tables, name) {
			tables = append(tables, name)
		}
	}
	return tables
}

// query answers with what read finds in the database, or with why it could not in time.
func (a *api) query(w http.ResponseWriter, r *http.Request, read func(context.Context) (any, error)) {
	const limit = 5 * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	defer cancel()
	var body any
	var err error
	select {
	case a.turn <- struct{}{}:
		body, err = read(ctx)
		<-a.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		Fail(w, http.StatusServiceUnavailable, "This cannot be read now: "+err.Error())
		return
	}
	reply(w, http.StatusOK, body)
}

func (a *api) rows(w http.ResponseWriter, r *http.Request) {
	view, name := a.View(), r.URL.Query().Get("table")
	if !slices.Contains(view.Pipeline.Tables, name) {
		Fail(w, http.StatusNotFound, "The pipeline writes no such table.")
		return
	}
	a.query(w, r, func(ctx context.Context) (end any, err error) {
		err = pgx.BeginTxFunc(ctx, view.Pool, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			end, err = readEnd(ctx, tx, name)
			return err
		})
		return end, err
	})
}

type deadLetter struct {
	Time   string `json:"time"`
	Record string `json:"record"`
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	Value  string `json:"value"`
}

func (a *api) deadLetters(w http.ResponseWriter, r *http.Request) {
	const shown = 20
	view := a.View()
	a.query(w, r, func(ctx context.Context) (any, error) {
		kept := store.New(view.Pool, view.Pipeline, store.Options{Name: view.Name})
		letters, err := kept.DeadLetters(ctx, store.DeadLetterQuery{Newest: true, Limit: shown})
		list := make([]deadLetter, len(letters))
		for i, l := range letters {
			list[i] = deadLetter{
				Time: l.CreatedAt.UTC().Format(time.DateTime), Record: fmt.Sprintf("%s-%d @%d", l.Topic, l.Partition, l.Offset),
				Stage: string(l.Stage), Reason: l.Reason, Value: strings.ToValidUTF8(string(l.Value[:min(len(l.Value), shownChars)]), "\uFFFD"),
			}
			if l.ID != "" {
				list[i].Record = l.Topic + " " + l.ID
			}
		}
		return list, err
	})
}
