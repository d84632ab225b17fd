// Package consume writes the records of topics to files.
package consume

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// Source reads records into a Receiver until ctx ends, an error comes, or it has no more.
type Source func(context.Context, *Receiver) error

// Limits say when to stop. Zero is no limit.
type Limits struct {
	Count int
	Idle  time.Duration
}

// errEnough ends a source when a limit is reached.
var errEnough = errors.New("enough records")

// Receiver passes a source's records to the output, within the limits.
type Receiver struct {
	output *Output
	limits Limits
	count  int
	last   time.Time
	idle   *time.Timer
	stop   context.CancelFunc
}

// Summary says what a run wrote.
type Summary struct {
	Count int
	Last  time.Time // when the last record was written
}

// Run copies from source to output. The end of ctx is no error.
func Run(ctx context.Context, source Source, output *Output, limits Limits) (Summary, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &Receiver{output: output, limits: limits, stop: stop}
	err := source(ctx, r)
	r.pauseIdle()
	if errors.Is(err, errEnough) || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return Summary{r.count, r.last}, err
}

// awaitRecords starts the idle time-out. Connecting, joining a group and
// waiting for a slow reader of the output do not count as idle.
func (r *Receiver) awaitRecords() {
	switch {
	case r.limits.Idle == 0:
	case r.idle == nil:
		r.idle = time.AfterFunc(r.limits.Idle, r.stop)
	default:
		r.idle.Reset(r.limits.Idle)
	}
}

func (r *Receiver) pauseIdle() {
	if r.idle != nil {
		r.idle.Stop()
	}
}

// wanted is how many more records may be taken.
func (r *Receiver) wanted() int {
	if r.limits.Count == 0 {
		return math.MaxInt
	}
	return r.limits.Count - r.count
}

// take writes records, and returns how many of the first are now in the
// output. Only those may be committed or acknowledged.
func (r *Receiver) take(ctx context.Context, records []data.Record) (int, error) {
	r.pauseIdle()
	written, err := r.output.write(ctx, records[:min(len(records), r.wanted())])
	r.count, r.last = r.count+written, time.Now()
	if err == nil && r.wanted() == 0 {
		err = errEnough
	}
	r.awaitRecords()
	return written, err
}
