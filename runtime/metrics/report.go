package metrics

import (
	"context"
	"log/slog"
	"time"
)

// Report logs a line for each interval in which something happened, and a last
// one when ctx ends. It stands in for a line a record.
func (m *Metrics) Report(ctx context.Context, log *slog.Logger, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	before, since := m.Snapshot(), time.Now()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		now := m.Snapshot()
		logChange(log, before, now, time.Since(since), ctx.Err() != nil)
		before, since = now, time.Now()
	}
}

func logChange(log *slog.Logger, before, now Snapshot, elapsed time.Duration, last bool) {
	stored, dead := now.Stored-before.Stored, now.DeadLetters-before.DeadLetters
	duplicates, skipped := now.Duplicates-before.Duplicates, now.Skipped-before.Skipped
	if all := stored + dead + duplicates + skipped; all > 0 {
		line := []any{
			"stored", stored, "dead_letters", dead, "duplicates", duplicates, "skipped", skipped,
			"per_second", int64(float64(all) / elapsed.Seconds()),
		}
		if !last { // lag is sampled, so after a short drain it would still show the whole backlog
			line = append(line, "lag", now.TotalLag())
		}
		log.Info("progress", line...)
	}
	const remedy = "see `sluice dead-letters list`; after a fix, `sluice dead-letters replay` stores them"
	switch {
	case dead > stored:
		log.Error("most records are dead letters", "dead_letters", dead, "stored", stored, "last_reason", now.LastReason, "remedy", remedy)
	case dead > 0:
		log.Warn("dead letters", "dead_letters", dead, "last_reason", now.LastReason, "remedy", remedy)
	}
}
