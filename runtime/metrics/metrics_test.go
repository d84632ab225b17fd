package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/metrics"
)

func observe(t *testing.T, m *metrics.Metrics, result function.Result, failure error) {
	handle := m.Observe(func(context.Context, function.Event) (function.Result, error) { return result, failure })
	if _, err := handle(t.Context(), function.Event{Records: []data.Record{{Millis: 1}}}); !errors.Is(err, failure) {
		t.Fatalf("got %v, want %v", err, failure)
	}
}

func get(m *metrics.Metrics, path string) *httptest.ResponseRecorder {
	mux, response := http.NewServeMux(), httptest.NewRecorder()
	m.Register(mux)
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func TestPrometheusShowsTheTotals(t *testing.T) {
	classes := data.NewColumn(data.Field{Type: data.Type{Kind: data.Int}}, 0)
	for _, class := range []int64{2, 2, -1} {
		classes.AppendInt(class)
	}
	labels := data.NewColumn(data.Field{Type: data.Type{Kind: data.Varchar}}, 0)
	for i := range 150 {
		labels.AppendString(`"` + string(rune('À'+i)))
	}
	m := metrics.New()
	m.SetLag(data.Partition{Topic: "a", Index: 3}, 7)
	observe(t, m, function.Result{
		Stored: 3, DeadLetters: []data.DeadLetter{{Stage: data.StagePredict}}, Outputs: []data.Output{{Table: "t", Count: 3}},
		Predictions: []data.Predictions{{Model: "m", Values: classes}, {Model: "wide", Values: labels}},
	}, nil)
	page := get(m, "/metrics").Body.String()
	for _, line := range []string{
		`sluice_records_total{outcome="stored"} 3`, `sluice_dead_letters_total{stage="predict"} 1`, `sluice_rows_total{table="t"} 3`,
		`sluice_predictions_total{class="2",model="m"} 2`, `sluice_predictions_total{class="-1",model="m"} 1`,
		`sluice_predictions_total{class="\"À",model="wide"} 1`, `sluice_predictions_total{class="(other)",model="wide"} 50`,
		`sluice_lag_records{partition="3",topic="a"} 7`, `sluice_latency_seconds_count 1`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestAnOutageIsAliveButNotReady(t *testing.T) {
	m := metrics.New()
	want := func(when string, ready int) {
		if alive, got := get(m, "/healthz").Code, get(m, "/readyz").Code; alive != http.StatusOK || got != ready {
			t.Errorf("%s: /healthz %d and /readyz %d, want 200 and %d", when, alive, got, ready)
		}
	}
	want("at the start", http.StatusServiceUnavailable)
	m.SetReady(true)
	want("connected", http.StatusOK)
	observe(t, m, function.Result{}, errors.New("down"))
	want("after a failure", http.StatusServiceUnavailable)
	observe(t, m, function.Result{}, nil)
	want("after a success", http.StatusOK)
}
