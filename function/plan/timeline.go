package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A timeline says how far a stream's event time has come: that of a source, or
// that of a join of two streams.
type timeline struct {
	source *source

	// earlier is each row's watermark before any grace: the greatest event time
	// among the earlier records of its partition. A join's rows have none.
	earlier *slot

	left, right *timeline
	delay       int64 // of a join's rows behind its inputs
}

// A reading is a timeline at one moment, before any grace.
type reading struct {
	certain int64 // every partition has come this far
	assumed int64 // every partition has that is not idle; if all are, it runs on with the clock
	newest  int64 // no believed event time is greater
	idle    bool
}

// maxSkew is how far ahead of the clock an event time may be and still move a watermark.
const maxSkew = time.Minute

// The years 1 to 9999, within which no sum of a time and some durations overflows.
const (
	minEventTime = -62135596800e6
	maxEventTime = 253402300800e6
)

func (b *builder) sourceTimeline(s *source) timeline {
	return timeline{source: s, earlier: b.newSlot(data.Type{Kind: data.Timestamp}, nil)}
}

func rowTime(columns []column) *slot { return columnNamed(columns, pipeline.RowTime).slot }

// observe moves the watermarks record by record, so that what is late does not
// depend on how records fall into batches.
func (t *timeline) observe(c *clock, in *rows) error {
	s, times := t.source, in.column(rowTime(t.source.columns))
	now := in.batch.Received.UnixMicro()
	earlier := slices.Repeat([]int64{never}, in.len())
	blame := &store.BlameError{Stage: data.StageInsert, Frame: in.frame(nil)}
	for row := 0; row < in.len(); {
		first := &in.batch.Records[in.origin[row]]
		name := data.Partition{Topic: first.Topic, Index: first.Partition}.String()
		p, known := c.Partitions[s.Name][name]
		for ; row < in.len(); row++ {
			record, at := &in.batch.Records[in.origin[row]], times.Ints[row]
			if record.Partition != first.Partition || record.Topic != first.Topic {
				break
			}
			if !s.PubSub && record.Replay == 0 {
				earlier[row] = p.Newest
			}
			switch {
			case times.Null[row] || at < minEventTime || at >= maxEventTime:
				blame.Refusals = append(blame.Refusals, data.Refusal{Row: row, Reason: fmt.Sprintf(
					"the record's event time is missing or beyond the year 9999; send one, or check TIMESTAMP and TIMESTAMP_FORMAT of %s", s.Name)})
			case record.Replay != 0: // it is out of its place, and says nothing of its partition
			case at <= now+maxSkew.Microseconds():
				p.Newest, p.Ahead = max(p.Newest, at), 0
			case p.Ahead > s.IdleTimeout.Microseconds(): // not one stray time, but a producer's clock or zone
				p.Newest = max(p.Newest, now)
			default:
				p.Ahead = max(p.Ahead, 1)
			}
		}
		if known {
			c.Partitions[s.Name][name] = p
		}
	}
	if len(blame.Refusals) > 0 {
		return blame
	}
	in.columns[t.earlier] = intColumn(data.Timestamp, earlier)
	return nil
}

// watermarks returns a function that gives each row's own watermark.
func (t *timeline) watermarks(in *rows, grace int64) func(row int) int64 {
	if t.earlier == nil {
		return func(int) int64 { return never }
	}
	earlier := in.column(t.earlier).Ints
	return func(row int) int64 { return shift(earlier[row], -grace) }
}

func (t *timeline) read(c *clock) reading {
	if t.source == nil {
		r := t.inputs(c)
		r.certain, r.assumed = shift(r.certain, -t.delay), shift(r.assumed, -t.delay)
		return r
	}
	r, quiet := reading{certain: forever, assumed: forever, newest: never, idle: true}, int64(forever)
	for name, p := range c.Partitions[t.source.Name] {
		idle := p.Quiet >= t.source.IdleTimeout.Microseconds()
		if idle && name == unseen && len(c.Partitions[t.source.Name]) > 1 {
			continue // it has had its time to show up
		}
		r.certain, r.newest, quiet = min(r.certain, p.Newest), max(r.newest, p.Newest), min(quiet, p.Quiet)
		if !idle {
			r.assumed, r.idle = min(r.assumed, p.Newest), false
		}
	}
	if r.idle {
		r.assumed = min(shift(r.newest, quiet), max(r.newest, c.Updated))
	}
	disorder := t.source.MaxDisorder.Microseconds()
	r.certain, r.assumed = shift(r.certain, -disorder), shift(r.assumed, -disorder)
	return r
}

// inputs reads the two inputs of a join as if they were partitions of one stream.
func (t *timeline) inputs(c *clock) reading {
	left, right := t.left.read(c), t.right.read(c)
	r := reading{certain: min(left.certain, right.certain), newest: max(left.newest, right.newest), idle: left.idle && right.idle}
	switch {
	case r.idle:
		r.assumed = max(left.assumed, right.assumed)
	case left.idle:
		r.assumed = right.assumed
	case right.idle:
		r.assumed = left.assumed
	default:
		r.assumed = min(left.assumed, right.assumed)
	}
	return r
}
