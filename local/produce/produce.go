// Package produce sends the records of a file to topics.
package produce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/sluice-ml/sluice/function/data"
)

// Message is a record with what goes beside it.
type Message struct {
	Key, Value []byte
	Headers    []data.Header
	Line       int
}

// Sink delivers messages to its topics.
type Sink interface {
	// Send queues a message for every topic, waiting for room, and keeps none of
	// its bytes. It counts each copy as sent, and later as answered.
	Send(ctx context.Context, m *Message) error

	// Flush returns once every copy is answered, which a time-out also does.
	Flush()

	Close()
}

// Tally counts what became of the copies that a sink was given.
type Tally struct {
	sent, delivered atomic.Int64
	pending         sync.WaitGroup
	failure         atomic.Pointer[error] // the first
}

func (t *Tally) send() {
	t.sent.Add(1)
	t.pending.Add(1)
}

func (t *Tally) answer(err error) {
	if err == nil {
		t.delivered.Add(1)
	} else {
		t.fail(err)
	}
	t.pending.Done()
}

func (t *Tally) fail(err error) { t.failure.CompareAndSwap(nil, &err) }

// Err returns the first failure, if there has been one.
func (t *Tally) Err() error {
	if err := t.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Delivered counts the copies that have arrived so far.
func (t *Tally) Delivered() int64 { return t.delivered.Load() }

// Pace says how often and how fast the input is sent.
type Pace struct {
	Repeat int     // times through the input; 0 for no end
	Rate   float64 // records a second; 0 for no limit
}

// Run sends the input, and waits for every answer. It stops at the first
// failure, and its error then says how much was delivered.
func Run(ctx context.Context, input *Input, pace Pace, sink Sink, tally *Tally) error {
	err := send(ctx, input, pace, sink, tally)
	sink.Flush()
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = errors.New("interrupted before the end of the input")
		if pace.Repeat == 0 {
			err = nil // the only way that it ends
		}
	}
	if failure := tally.Err(); failure != nil {
		return fmt.Errorf("%d of the %d messages sent went undelivered, and no more were sent: %w",
			tally.sent.Load()-tally.Delivered(), tally.sent.Load(), failure)
	}
	if err != nil && tally.Delivered() > 0 {
		return fmt.Errorf("%w (%d messages before that were delivered)", err, tally.Delivered())
	}
	return err
}

func send(ctx context.Context, input *Input, pace Pace, sink Sink, tally *Tally) error {
	// A burst of 10 ms makes up for sleeps that overrun.
	limiter := rate.NewLimiter(rate.Limit(pace.Rate), 1+int(min(pace.Rate, 1e8)/100))
	for round := 0; pace.Repeat == 0 || round < pace.Repeat; round++ {
		before := tally.sent.Load()
		err := input.each(func(m *Message) error {
			if err := errors.Join(ctx.Err(), tally.Err()); err != nil {
				return err
			}
			if pace.Rate > 0 {
				if err := limiter.Wait(ctx); err != nil {
					return err
				}
			}
			return sink.Send(ctx, m)
		})
		if err != nil || tally.sent.Load() == before {
			return err
		}
	}
	return nil
}
