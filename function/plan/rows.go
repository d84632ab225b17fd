package plan

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// A slot is a value that every row of a stream has. Columns that only pass
// through a query keep their slot, and so never travel to PostgreSQL and back.
type slot struct {
	id      int
	typ     data.Type
	sqlType string
	oid     uint32 // set if PostgreSQL computes it

	// derive, if set, computes the values in Go when they are first needed.
	derive func(*rows) *data.Column
}

// A node is a place in the plan where rows exist: a source, or a statement's result.
type node struct {
	parent *node // where its rows come from, if they inherit that node's slots
}

// rows are a node's rows within a part of a batch. They inherit their parent's
// columns lazily, so a column that nothing reads costs nothing.
type rows struct {
	batch *data.Batch

	// origin holds the record that each row is blamed on, or noRecord.
	origin []int

	parent *rows
	picks  []int // each row's row in the parent; nil if they are the same

	columns     map[*slot]*data.Column
	predictions map[*scoring]*model.Prediction
}

// noRecord is the origin of a row that the passing of time produced.
const noRecord = -1

func newRows(batch *data.Batch, origin []int) *rows {
	return &rows{batch: batch, origin: origin, columns: map[*slot]*data.Column{}, predictions: map[*scoring]*model.Prediction{}}
}

func (r *rows) len() int {
	if r == nil {
		return 0
	}
	return len(r.origin)
}

// pick returns some of the rows, any of them any number of times.
func (r *rows) pick(picks []int) *rows {
	picked := newRows(r.batch, r.origin)
	picked.parent = r
	same := len(picks) == r.len()
	for i := 0; same && i < len(picks); i++ {
		same = picks[i] == i
	}
	if !same {
		picked.picks, picked.origin = append([]int{}, picks...), gather(r.origin, picks)
	}
	return picked
}

// where returns the indexes of the rows that pass a test.
func (r *rows) where(test func(row int) bool) []int {
	var found []int
	for row := range r.len() {
		if test(row) {
			found = append(found, row)
		}
	}
	return found
}

func gather[T any](values []T, picks []int) []T {
	picked := make([]T, len(picks))
	for i, pick := range picks {
		picked[i] = values[pick]
	}
	return picked
}

func (r *rows) column(s *slot) *data.Column {
	c := r.inherit(s)
	if c == nil {
		c = s.derive(r)
		r.columns[s] = c
	}
	return c
}

// inherit returns nil if the values have not been computed.
func (r *rows) inherit(s *slot) *data.Column {
	c := r.columns[s]
	if c == nil && r.parent != nil {
		if c = r.parent.inherit(s); c != nil && r.picks != nil {
			c = c.Take(r.picks)
		}
		r.columns[s] = c
	}
	return c
}

func (r *rows) prediction(s *scoring) *model.Prediction {
	for r.predictions[s] == nil {
		r = r.parent
	}
	return r.predictions[s]
}

func (r *rows) frame(columns []column) *data.Frame {
	frame := &data.Frame{Origin: r.origin}
	for _, c := range columns {
		frame.Columns = append(frame.Columns, r.column(c.slot).Named(c.name))
	}
	return frame
}

// within returns the rows of these records, which are in order.
func (r *rows) within(records []int) *rows {
	if len(records) == r.len() {
		part := newRows(r.batch, r.origin)
		part.parent = r
		return part
	}
	picks := make([]int, 0, len(records))
	row, _ := slices.BinarySearch(r.origin, records[0])
	for _, record := range records {
		for r.origin[row] != record {
			row++
		}
		picks, row = append(picks, row), row+1
	}
	return r.pick(picks)
}

// intColumn wraps values, none of them null.
func intColumn(kind data.Kind, values []int64) *data.Column {
	return &data.Column{Field: data.Field{Type: data.Type{Kind: kind}}, Ints: values, Null: make([]bool, len(values))}
}

func recordMicros(batch *data.Batch, record *data.Record) int64 {
	if record.Millis <= 0 {
		return batch.Received.UnixMicro()
	}
	return record.Millis * 1000
}

// rowColumn derives one of the ROW columns from the records.
func rowColumn(field data.Field) func(*rows) *data.Column {
	return func(r *rows) *data.Column {
		c := data.NewColumn(field, r.len())
		for _, origin := range r.origin {
			switch record := &r.batch.Records[origin]; field.Name {
			case pipeline.RowTime:
				c.AppendInt(recordMicros(r.batch, record))
			case pipeline.RowKey:
				appendKey(c, record.Key)
			case pipeline.RowTopic:
				c.AppendString(record.Topic)
			case pipeline.RowPartition:
				c.AppendInt(int64(record.Partition))
			case pipeline.RowOffset:
				c.AppendInt(record.Offset)
			}
		}
		return c
	}
}

// appendKey writes a key that is not text as PostgreSQL writes bytes.
func appendKey(c *data.Column, key []byte) {
	switch {
	case key == nil:
		c.AppendNull()
	case utf8.Valid(key) && !slices.Contains(key, 0):
		c.AppendBytes(key)
	default:
		c.Bytes = hex.AppendEncode(append(c.Bytes, `\x`...), key)
		c.EndRow()
	}
}

func joinEach[T any](items []T, separator string, spell func(int, T) string) string {
	return strings.Join(each(items, spell), separator)
}
