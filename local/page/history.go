package page

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/metrics"
)

// keptSamples, at one a second, is five minutes.
const keptSamples = 300

// sample is what happened in about a second.
type sample struct {
	Time    int64    `json:"time"` // of its end, in milliseconds since 1970
	Rate    float64  `json:"rate"`
	Lag     int64    `json:"lag"`
	Latency *float64 `json:"latency"` // the batches' mean, in milliseconds; nil without a batch
}

// history is kept by the server so that a page's charts are full when it opens.
type history struct {
	mu      sync.Mutex
	samples []sample
}

func (h *history) follow(ctx context.Context, m *metrics.Metrics) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	before, since := m.Snapshot(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		after, now := m.Snapshot(), time.Now()
		h.add(sampleOf(before, after, since, now))
		before, since = after, now
	}
}

func sampleOf(before, after metrics.Snapshot, since, now time.Time) sample {
	settled := func(s metrics.Snapshot) int64 { return s.Stored + s.DeadLetters + s.Skipped }
	s := sample{Time: now.UnixMilli(), Rate: float64(settled(after)-settled(before)) / now.Sub(since).Seconds(), Lag: after.TotalLag()}
	if batches := after.Timed - before.Timed; batches > 0 {
		s.Latency = new(float64((after.Latency-before.Latency).Microseconds()/batches) / 1000)
	}
	return s
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples, s)
	for s.Time-h.samples[0].Time >= keptSamples*1000 || len(h.samples) > keptSamples {
		h.samples = h.samples[1:]
	}
}

func (h *history) recent() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]sample{}, h.samples...)
}

type mix struct {
	Model   string  `json:"model"`
	Classes []share `json:"classes"`
}

type share struct {
	Label string `json:"label"`
	Count int64  `json:"count"`
}

// mixOf lists each model's commonest classes, by label so that they keep their places.
func mixOf(p *pipeline.Pipeline, totals metrics.Snapshot) []mix {
	const shown = 8
	mixes := []mix{}
	for _, model := range p.Models {
		var shares []share
		rest := share{Label: metrics.OtherClass}
		for class, count := range totals.Classes {
			if class.Model == model.Name && class.Label == rest.Label {
				rest.Count += count
			} else if class.Model == model.Name {
				shares = append(shares, share{class.Label, count})
			}
		}
		slices.SortFunc(shares, func(a, b share) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Label, b.Label)) })
		for ; len(shares) > shown; shares = shares[:len(shares)-1] {
			rest.Count += shares[len(shares)-1].Count
		}
		slices.SortFunc(shares, func(a, b share) int { return cmp.Compare(a.Label, b.Label) })
		if rest.Count > 0 {
			shares = append(shares, rest)
		}
		if len(shares) > 0 {
			mixes = append(mixes, mix{model.Name, shares})
		}
	}
	return mixes
}
