package metrics

import (
	"io"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Register serves /metrics, /healthz and /readyz. An outage leaves the process
// alive but not ready, since a restart would not cure it.
func (m *Metrics) Register(mux *http.ServeMux) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.latency, collector{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "alive\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !m.Snapshot().Ready {
			http.Error(w, "not ready: the log names what it is waiting for", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
}

type collector struct{ *Metrics }

// Describe sends nothing, which leaves the collector unchecked: its series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	family := func(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
		desc := prometheus.NewDesc("sluice_"+name, help, labels, nil)
		return func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	s := c.Snapshot()

	records := family(counter, "records_total", "Records settled, by outcome.", "outcome")
	records(float64(s.Stored), "stored")
	records(float64(s.Duplicates), "duplicate")
	records(float64(s.Skipped), "skipped")
	records(float64(s.DeadLetters), "dead_letter")

	seconds := family(counter, "stage_seconds_total", "Time spent, by stage.", "stage")
	seconds(s.Decode.Seconds(), "decode")
	seconds(s.Predict.Seconds(), "predict")
	seconds(s.Insert.Seconds(), "insert")

	family(counter, "batches_total", "Batches committed.")(float64(s.Batches))
	family(counter, "batch_failures_total", "Batches that failed and were left to be retried.")(float64(s.Failures))
	family(counter, "offset_restarts_total", "Times that a partition's offsets were found to have begun again.")(float64(s.Restarts))

	dead := family(counter, "dead_letters_total", "Dead letters, by stage.", "stage")
	for stage, count := range s.DeadByStage {
		dead(float64(count), string(stage))
	}
	rows := family(counter, "rows_total", "Rows written, by table.", "table")
	for table, count := range s.Rows {
		rows(float64(count), table)
	}
	predictions := family(counter, "predictions_total", "Predictions stored, by model and class.", "model", "class")
	for class, count := range s.Classes {
		predictions(float64(count), class.Model, class.Label)
	}
	lag := family(gauge, "lag_records", "Records yet to be stored, by partition.", "topic", "partition")
	for partition, count := range s.Lag {
		lag(float64(count), partition.Topic, strconv.Itoa(int(partition.Index)))
	}
}
