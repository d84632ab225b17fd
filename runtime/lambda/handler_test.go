package lambda

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
)

func newPool(t *testing.T) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), testkit.Database(t))
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestInvokeAnswersLogsAndWritesMetrics(t *testing.T) {
	var metrics, log bytes.Buffer
	h := &Handler{
		app:     &config.App{Log: slog.New(slog.NewTextHandler(&log, nil))},
		metrics: embeddedMetrics{out: &metrics, functionName: "scorer", pipeline: `a "b"`},
		handle: func(_ context.Context, event data.Event) (data.Result, error) {
			return data.Result{
				Stored: 4, Duplicates: 3, Skipped: 2, Insert: 1500 * time.Microsecond,
				DeadLetters: []data.DeadLetter{{Record: event.Records[0], Stage: data.StageDecode, Reason: "cut short"}},
			}, nil
		},
	}
	hourAgo := time.Now().Add(-time.Hour).UnixMilli()
	answer, err := h.Invoke(t.Context(), fmt.Appendf(nil,
		`{"records":{"t-0":[{"topic":"t","partition":0,"offset":9},{"topic":"t","partition":0,"offset":10,"timestamp":%d}]}}`, hourAgo))
	testkit.Must(t, err)
	if want := `{"stored":4,"duplicates":3,"skipped":2,"dead_letters":1}`; string(answer) != want {
		t.Errorf("answered %s, want %s", answer, want)
	}
	if !strings.Contains(log.String(), `offset=9 stage=decode reason="cut short"`) {
		t.Errorf("logged %s", &log)
	}

	var line struct {
		AWS struct {
			Timestamp         int64
			CloudWatchMetrics []struct {
				Namespace  string
				Dimensions [][]string
				Metrics    []struct{ Name, Unit string }
			}
		} `json:"_aws"`
	}
	var members map[string]any
	testkit.Must(t, errors.Join(json.Unmarshal(metrics.Bytes(), &line), json.Unmarshal(metrics.Bytes(), &members)))
	directive := line.AWS.CloudWatchMetrics[0]
	got := map[string]any{"namespace": directive.Namespace, "dimension": members[directive.Dimensions[0][0]], "Pipeline": members["Pipeline"]}
	for _, metric := range directive.Metrics {
		got[metric.Name+" "+metric.Unit] = members[metric.Name]
	}
	want := map[string]any{
		"namespace": "sluice", "dimension": "scorer", "Pipeline": `a "b"`,
		"Stored Count": 4.0, "Duplicates Count": 3.0, "Skipped Count": 2.0, "DeadLetters Count": 1.0, "Restarts Count": 0.0,
		"DecodeTime Milliseconds": 0.0, "PredictTime Milliseconds": 0.0, "InsertTime Milliseconds": 1.5,
		"RecordAge Milliseconds": float64(line.AWS.Timestamp - hourAgo),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestInvokeRefusesAnotherKindOfEvent(t *testing.T) {
	_, err := new(Handler).Invoke(t.Context(), []byte(`{"Records":[{"eventSource":"aws:sqs"}]}`))
	if err == nil || !strings.Contains(err.Error(), "not a Kafka event") {
		t.Errorf("got %v", err)
	}
}

func TestInvokeKeepsTimeToGiveUp(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{time.Hour: maxReserve, 10 * time.Second: time.Second} {
		deadline := time.Now().Add(timeout)
		ctx, cancel := context.WithDeadline(t.Context(), deadline)
		work, cancelWork := beforeDeadline(ctx)
		end, _ := work.Deadline()
		if reserve := deadline.Sub(end); reserve <= 0 || reserve > want {
			t.Errorf("keeps %v of %v, want up to %v", reserve, timeout, want)
		}
		cancelWork()
		cancel()
	}
}

func TestInvokeHangsUpBeforeItAnswers(t *testing.T) {
	pool := newPool(t)
	h := &Handler{app: &config.App{Pool: pool}, handle: func(ctx context.Context, _ data.Event) (data.Result, error) {
		conn, err := pool.Acquire(ctx)
		testkit.Must(t, err)
		defer conn.Release()
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err = conn.Exec(ctx, "BEGIN; SELECT pg_advisory_xact_lock(1); SELECT pg_sleep(3600)")
		return data.Result{}, err
	}}
	if _, err := h.Invoke(t.Context(), []byte(`{"records":{}}`)); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	if open := pool.Stat().AcquiredConns(); open != 0 {
		t.Errorf("%d connections would be frozen inside a transaction", open)
	}
}
