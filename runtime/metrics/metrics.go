// Package metrics counts what a running pipeline does, for Prometheus, the
// health probes, the log and the page.
package metrics

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
)

// Snapshot holds the totals since the process started.
type Snapshot struct {
	Ready bool // the source is connected and the last batch did not fail

	Stored, Duplicates, Skipped, DeadLetters int64
	DeadByStage                              map[data.Stage]int64
	LastReason                               string // of the latest dead letter
	Restarts                                 int64  // of a partition's offsets

	Batches, Failures       int64
	Decode, Predict, Insert time.Duration

	// Latency sums, over the batches, the time from the oldest record's
	// timestamp to the commit. Timed counts the batches that had one.
	Latency time.Duration
	Timed   int64

	Rows    map[string]int64 // by table
	Classes map[Class]int64
	Lag     map[data.Partition]int64
}

// Metrics is safe for concurrent use.
type Metrics struct {
	latency prometheus.Histogram

	mu                 sync.Mutex
	totals             Snapshot
	classCounts        map[string]int // distinct classes by model
	connected, failing bool
}

// New returns metrics at zero.
func New() *Metrics {
	return &Metrics{
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_latency_seconds", Help: "From the timestamp of a batch's oldest record to its commit.",
			Buckets: []float64{.0025, .005, .01, .02, .05, .1, .25, .5, 1, 2.5, 10, 60, 600, 3600},
		}),
		classCounts: map[string]int{},
		totals: Snapshot{
			DeadByStage: map[data.Stage]int64{data.StageDecode: 0, data.StagePredict: 0, data.StageInsert: 0},
			Rows:        map[string]int64{}, Classes: map[Class]int64{}, Lag: map[data.Partition]int64{},
		},
	}
}

// Observe returns a handler that counts what handle does.
func (m *Metrics) Observe(handle function.Handler) function.Handler {
	return func(ctx context.Context, event function.Event) (function.Result, error) {
		result, err := handle(ctx, event)
		if err != nil && ctx.Err() != nil {
			return result, err // called off by a rebalance or a stop
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.failing = err != nil; m.failing {
			m.totals.Failures++
		} else if len(event.Records) > 0 || len(result.Outputs) > 0 {
			m.add(result)
			m.addLatency(event.Records)
		}
		return result, err
	}
}

func (m *Metrics) add(result function.Result) {
	t := &m.totals
	t.Batches++
	t.Stored += int64(result.Stored)
	t.Duplicates += int64(result.Duplicates)
	t.Skipped += int64(result.Skipped)
	t.Restarts += int64(len(result.Restarted))
	t.Decode, t.Predict, t.Insert = t.Decode+result.Decode, t.Predict+result.Predict, t.Insert+result.Insert
	for _, letter := range result.DeadLetters {
		t.DeadLetters++
		t.DeadByStage[letter.Stage]++
		t.LastReason = letter.Reason
	}
	for _, output := range result.Outputs {
		t.Rows[output.Table] += int64(output.Count)
	}
	for _, predictions := range result.Predictions {
		m.addClasses(predictions)
	}
}

func (m *Metrics) addLatency(records []data.Record) {
	if oldest := data.OldestMillis(records); oldest > 0 {
		const longest = 24 * time.Hour // so that an old backlog cannot overflow the sum
		latency := min(max(time.Since(time.UnixMilli(oldest)), 0), longest)
		m.latency.Observe(latency.Seconds())
		m.totals.Latency += latency
		m.totals.Timed++
	}
}

// SetLag records how many records of a partition are yet to be stored.
func (m *Metrics) SetLag(p data.Partition, lag int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.Lag[p] = lag
}

// ForgetLag drops a partition that is no longer this worker's.
func (m *Metrics) ForgetLag(p data.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.totals.Lag, p)
}

// SetReady records whether the source is connected.
func (m *Metrics) SetReady(ready bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connected = ready
}

// Snapshot returns a copy of the totals.
func (m *Metrics) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.totals
	s.Ready = m.connected && !m.failing
	s.DeadByStage, s.Rows, s.Classes, s.Lag = maps.Clone(s.DeadByStage), maps.Clone(s.Rows), maps.Clone(s.Classes), maps.Clone(s.Lag)
	return s
}

// TotalLag sums the lag of this worker's partitions.
func (s Snapshot) TotalLag() (total int64) {
	for _, lag := range s.Lag {
		total += lag
	}
	return total
}
