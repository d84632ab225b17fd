package data

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// Batch is an event on its way through Handle.
type Batch struct {
	// Event has its records sorted by topic, partition and offset. Records with
	// an ID keep their order of arrival.
	Event

	// Received stands in for the time of a record that has none.
	Received time.Time

	// Frames holds the rows of each source, by its name.
	Frames map[string]*Frame

	// Scratch is the plan's own, from predict to insert.
	Scratch any

	fates   []fate
	refused map[int]DeadLetter
}

type fate uint8

const (
	live fate = iota
	duplicate
	dead
)

// NewBatch starts the work on an event, which it leaves unchanged.
func NewBatch(event Event, received time.Time) *Batch {
	if !inOrder(event.Records) {
		event.Records = slices.Clone(event.Records)
		sort.SliceStable(event.Records, func(i, j int) bool { return compare(&event.Records[i], &event.Records[j]) < 0 })
	}
	return &Batch{
		Event: event, Received: received, Frames: map[string]*Frame{},
		fates: make([]fate, len(event.Records)), refused: map[int]DeadLetter{},
	}
}

func inOrder(records []Record) bool {
	for i := 1; i < len(records); i++ {
		if compare(&records[i-1], &records[i]) > 0 {
			return false
		}
	}
	return true
}

func compare(a, b *Record) int {
	if a.Topic != b.Topic {
		return cmp.Compare(a.Topic, b.Topic)
	}
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}

// Live reports whether a record is neither refused nor a duplicate.
func (b *Batch) Live(record int) bool { return b.fates[record] == live }

// Reject makes a record a dead letter. Its first reason stands.
func (b *Batch) Reject(record int, stage Stage, reason string) {
	if b.Live(record) {
		b.fates[record] = dead
		b.refused[record] = DeadLetter{Record: b.Records[record], Stage: stage, Reason: reason}
	}
}

// MarkDuplicate leaves out a record that an earlier delivery has settled.
func (b *Batch) MarkDuplicate(record int) {
	b.fates[record] = duplicate
	delete(b.refused, record)
}

// Part is some consecutive records of a batch, less those that are not live,
// with what the statements made of them. It is dropped when they are rolled back.
type Part struct {
	Batch *Batch

	// Frames begins as the sources' rows; statements add derived streams.
	// Columns are shared with the batch, and so are never changed in place.
	Frames map[string]*Frame

	// Carry is the plan's own. It begins as that of the last part that was written.
	Carry any

	Outputs     []Output
	Predictions []Predictions
}

// Part returns the live records in [from, to).
func (b *Batch) Part(from, to int) *Part {
	part := &Part{Batch: b, Frames: make(map[string]*Frame, len(b.Frames))}
	whole := from == 0 && to == len(b.Records) && !slices.ContainsFunc(b.fates, func(f fate) bool { return f != live })
	for name, frame := range b.Frames {
		if whole {
			part.Frames[name] = &Frame{Columns: slices.Clip(frame.Columns), Origin: frame.Origin}
			continue
		}
		first, _ := slices.BinarySearch(frame.Origin, from)
		end, _ := slices.BinarySearch(frame.Origin, to)
		rows := make([]int, 0, end-first)
		for row := first; row < end; row++ {
			if b.Live(frame.Origin[row]) {
				rows = append(rows, row)
			}
		}
		part.Frames[name] = frame.Take(rows)
	}
	return part
}

// Outcome is what became of one record.
type Outcome uint8

// The outcomes that Result counts.
const (
	Stored Outcome = iota
	Duplicate
	Dead
	Skipped
)

// Outcomes returns one outcome a record. A live record for which no source has
// a row, such as a tombstone, was skipped.
func (b *Batch) Outcomes() []Outcome {
	outcomes := make([]Outcome, len(b.Records))
	for i, f := range b.fates {
		outcomes[i] = [...]Outcome{live: Skipped, duplicate: Duplicate, dead: Dead}[f]
	}
	for _, frame := range b.Frames {
		for _, record := range frame.Origin {
			if outcomes[record] == Skipped {
				outcomes[record] = Stored
			}
		}
	}
	return outcomes
}

// Result sums up the batch and the parts of it that were written.
func (b *Batch) Result(parts ...*Part) Result {
	var result Result
	for record, outcome := range b.Outcomes() {
		switch outcome {
		case Stored:
			result.Stored++
		case Duplicate:
			result.Duplicates++
		case Skipped:
			result.Skipped++
		case Dead:
			result.DeadLetters = append(result.DeadLetters, b.refused[record])
		}
	}
	for _, part := range parts {
		result.Outputs = append(result.Outputs, part.Outputs...)
		result.Predictions = append(result.Predictions, part.Predictions...)
	}
	return result
}
