package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// gapAge is how long a gap between Lambda's batches stays open. Nearly all are
// transaction markers or compacted records, and the rest are filled in seconds.
const gapAge = 7 * 24 * time.Hour

// MarkerGap is the widest gap that is put down to transaction markers. A wider
// one may be compaction or aborted records, but may be a loss.
const MarkerGap = 10

// offsetRange is a row of sluice.progress: the settled offsets [Start, End).
type offsetRange struct {
	Start int64 `json:"start_offset"`
	End   int64 `json:"end_offset"`

	// Newest and the first record's offset and time tell this log from one that
	// has started again. FirstMillis is 0 if no record with a time was seen.
	Newest      int64 `json:"newest_ms"`
	FirstOffset int64 `json:"first_offset"`
	FirstMillis int64 `json:"first_ms"`

	Opened int64 `json:"opened_ms"` // when Start was settled, and so any gap before it opened
}

// ranges are sorted, and neither overlap nor touch.
type ranges []offsetRange

// rangeOf describes a span and its sorted records.
func rangeOf(from, to int64, records []data.Record, now time.Time) offsetRange {
	r := offsetRange{Start: from, End: to, Opened: now.UnixMilli()}
	for i := range records {
		r.Newest = max(r.Newest, records[i].Millis)
	}
	if len(records) > 0 {
		r.FirstOffset, r.FirstMillis = records[0].Offset, records[0].Millis
	}
	return r
}

// covering returns the range that holds an offset, or nil.
func (rs ranges) covering(offset int64) *offsetRange {
	for i := len(rs) - 1; i >= 0 && offset < rs[i].End; i-- {
		if offset >= rs[i].Start {
			return &rs[i]
		}
	}
	return nil
}

// contradict reports whether a record cannot be the one settled at its offset.
func (rs ranges) contradict(records []data.Record) bool {
	if rs.followedBy(records) {
		return true
	}
	for i := range records {
		record := &records[i]
		r := rs.covering(record.Offset)
		if r == nil || record.Millis <= 0 {
			continue
		}
		if record.Millis > r.Newest || (r.FirstMillis > 0 && record.Offset == r.FirstOffset && record.Millis != r.FirstMillis) {
			return true
		}
	}
	return false
}

// followedBy reports whether records that begin below every range were all
// written after the lowest was settled, which no log in order allows.
func (rs ranges) followedBy(records []data.Record) bool {
	if len(rs) == 0 || len(records) == 0 || records[0].Offset >= rs[0].Start {
		return false
	}
	const clockSkew = time.Minute
	after := max(rs[0].Newest, rs[0].Opened+clockSkew.Milliseconds())
	return !slices.ContainsFunc(records, func(r data.Record) bool { return r.Millis <= after })
}

// gapBefore returns the end of the last range that falls short of an offset, or else that offset.
func (rs ranges) gapBefore(offset int64) (from int64) {
	for _, r := range slices.Backward(rs) {
		if r.Start <= offset {
			return min(r.End, offset)
		}
	}
	return offset
}

// with returns the union of the ranges and another.
func (rs ranges) with(added offsetRange) ranges {
	all := append(slices.Clone(rs), added)
	slices.SortStableFunc(all, func(a, b offsetRange) int { return cmp.Compare(a.Start, b.Start) })
	union := all[:1]
	for _, r := range all[1:] {
		if last := &union[len(union)-1]; r.Start <= last.End {
			last.absorb(r)
		} else {
			union = append(union, r)
		}
	}
	return union
}

func (r *offsetRange) absorb(later offsetRange) {
	r.End, r.Newest = max(r.End, later.End), max(r.Newest, later.Newest)
	if r.FirstMillis <= 0 {
		r.FirstOffset, r.FirstMillis = later.FirstOffset, later.FirstMillis
	}
}

// withoutOldGaps closes up to two of the lowest gaps: more than a batch can
// open, and no more than the first three ranges, which are always loaded, show.
func (rs ranges) withoutOldGaps(now time.Time) ranges {
	rs = slices.Clone(rs)
	for range 2 {
		if len(rs) > 1 && now.Sub(time.UnixMilli(rs[1].Opened)) > gapAge {
			rs[0].absorb(rs[1])
			rs = slices.Delete(rs, 1, 2)
		}
	}
	return rs
}

// changesTo returns the starts of the ranges to drop, and the ranges to write.
func (rs ranges) changesTo(next ranges) (gone []int64, written ranges) {
	gone, written = []int64{}, ranges{}
	for _, r := range rs {
		if !slices.ContainsFunc(next, func(n offsetRange) bool { return n.Start == r.Start }) {
			gone = append(gone, r.Start)
		}
	}
	for _, r := range next {
		if !slices.Contains(rs, r) {
			written = append(written, r)
		}
	}
	return gone, written
}
