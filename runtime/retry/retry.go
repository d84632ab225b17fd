// Package retry waits out an outage.
package retry

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	firstWait   = 50 * time.Millisecond
	longestWait = 3 * time.Second
	logInterval = 30 * time.Second
)

// Do calls try until it succeeds, its error is permanent, or ctx ends. It logs
// the first failure and then one every half minute. What completes "cannot …".
func Do(ctx context.Context, log *slog.Logger, what string, try func() error) error {
	waits := backoff.ExponentialBackOff{InitialInterval: firstWait, MaxInterval: longestWait, Multiplier: 2, RandomizationFactor: 0.3}
	var logged time.Time
	for {
		err := try()
		if err == nil || data.IsPermanent(err) || ctx.Err() != nil {
			return err
		}
		if time.Since(logged) > logInterval {
			log.Warn("cannot "+what+"; trying again", "error", err)
			logged = time.Now()
		}
		select {
		case <-time.After(waits.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
