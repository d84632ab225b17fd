package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// maxFlights lets one batch be stored while the next is scored and a third is decoded.
const maxFlights = 3

// flight is a batch that is being handled.
type flight struct {
	spans   []data.Span
	records int
	full    bool

	done chan struct{}
	err  error
	work time.Duration // without the wait for its turn
}

var errEarlierFailed = errors.New("an earlier batch failed")

func (f *flight) finished() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// nextBuffer returns the one being filled. The buffers before it are the flights'.
func (s *stint) nextBuffer() *buffer { return s.buffers[len(s.flights)] }

// launch hands the gathered records to the function, to be stored after the batch before.
func (s *stint) launch(ctx context.Context, full bool) {
	b, taken := s.nextBuffer(), time.Now()
	f := &flight{spans: s.reader.spans(), records: b.count, full: full, done: make(chan struct{})}
	var previous *flight
	if len(s.flights) > 0 {
		previous = s.flights[len(s.flights)-1]
	}
	s.flights, s.sent = append(s.flights, f), taken

	event := data.Event{Spans: f.spans, InOrder: true}
	if s.Ticks {
		event.Behind = s.reader.behind()
	}
	var waited time.Duration
	if previous != nil {
		event.After = func(ctx context.Context) error {
			defer func(began time.Time) { waited = time.Since(began) }(time.Now())
			return previous.await(ctx)
		}
	}
	go func() {
		defer close(f.done)
		if event.Partitions, f.err = s.watch.confirm(ctx, taken.Add(-recreateTime)); f.err != nil {
			return
		}
		event.Records = b.unpack(s.reader.partitions)
		began := time.Now()
		_, f.err = s.Handle(ctx, event)
		f.work = time.Since(began) - waited
	}()
}

func (f *flight) await(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-f.done:
	}
	if f.err != nil {
		return errEarlierFailed
	}
	return nil
}

// land waits for the oldest flight and frees its buffer.
func (s *stint) land() error {
	f, b := s.flights[0], s.buffers[0]
	<-f.done
	s.flights = append(s.flights[:0], s.flights[1:]...)
	b.reset()
	s.buffers = append(append(s.buffers[:0], s.buffers[1:]...), b)
	if f.err != nil {
		return f.err
	}
	for _, span := range f.spans {
		s.member.advance(span.Partition, span.To)
	}
	s.sizer.observe(f.records, f.full, f.work)
	return nil
}
