package plan

import (
	"context"
	"fmt"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// A window places rows in time. That is whole-number arithmetic, and so is done
// here; PostgreSQL gets the bounds as two more columns to group by.
type window struct {
	size, advance, gap, grace int64
	time                      timeline
	rowTime                   *slot

	// first and last are the ends of a row's first and last open window. For a
	// session, both are the end of the gap-long stretch that the row lies in,
	// since all of a key's rows in one such stretch belong together.
	first, last *slot

	late      *lateLog
	survivors sieve
}

func (b *builder) newWindow(w *pipeline.Window, time timeline) *window {
	timestamp := data.Type{Kind: data.Timestamp}
	made := &window{
		size: w.Size.Microseconds(), advance: w.Advance.Microseconds(), gap: w.Gap.Microseconds(), grace: w.Grace.Microseconds(),
		time: time, rowTime: rowTime(b.scope.relations[0].columns), first: b.newSlot(timestamp, nil),
	}
	if made.last = made.first; made.hops() {
		made.last = b.newSlot(timestamp, nil)
	}
	return made
}

func (w *window) hops() bool      { return w != nil && w.advance < w.size }
func (w *window) isSession() bool { return w != nil && w.gap > 0 }

func interval(micros int64) string {
	return fmt.Sprintf("make_interval(secs => %d.%03d)", micros/1e6, micros%1e6/1e3)
}

// floor rounds down to a multiple, also before 1970.
func floor(t, multiple int64) int64 {
	rest := t % multiple
	if rest < 0 {
		rest += multiple
	}
	return t - rest
}

// endAfter returns the first window end that is later than t.
func (w *window) endAfter(t int64) int64 {
	if t == never || t == forever {
		return t
	}
	return floor(t-w.size, w.advance) + w.advance + w.size
}

// place returns the rows that still have an open window, and logs the late ones.
func (w *window) place(ctx context.Context, r *run, in *rows, closed int64) (*rows, error) {
	times, own := in.column(w.rowTime).Ints, w.time.watermarks(in, w.grace)
	picks, firsts := make([]int, 0, len(times)), make([]int64, 0, len(times))
	var lasts []int64
	var late []int
	for row, at := range times {
		watermark := max(own(row), closed)
		var first, last int64
		var isLate, isOpen bool
		if w.isSession() {
			first, isLate = floor(at, w.gap)+w.gap, at+w.gap <= watermark
			isOpen = !isLate
		} else {
			first, last = w.endAfter(at), floor(at, w.advance)+w.size
			if isLate = first <= watermark; isLate {
				first = w.endAfter(watermark)
			}
			isOpen = first <= last
		}
		if isLate {
			late = append(late, row)
		}
		if isOpen {
			if picks, firsts = append(picks, row), append(firsts, first); w.hops() {
				lasts = append(lasts, last)
			}
		}
	}
	late, err := w.survivors(ctx, r, in, late) // a row that the query filters out was not left out for being late
	if err != nil {
		return nil, err
	}
	logged := make([]lateRow, len(late))
	for i, row := range late {
		logged[i] = lateRow{row: row, at: times[row], watermark: max(own(row), closed)}
	}
	placed := in.pick(picks)
	if placed.columns[w.first] = intColumn(data.Timestamp, firsts); w.hops() {
		placed.columns[w.last] = intColumn(data.Timestamp, lasts)
	}
	return placed, w.late.write(ctx, r, in, logged)
}

// closedThrough returns the time that the watermark has made final. On an idle
// stream it stops past the last window that has rows, so that a producer which
// comes back with a backlog finds the later windows open.
func (w *window) closedThrough(c *clock, flush bool) int64 {
	now := w.time.read(c)
	end := shift(now.newest, w.size+2*w.gap)
	if flush {
		return end
	}
	return min(shift(now.assumed, -w.grace), end)
}
