package data

import (
	"slices"
)

// Frame is a stream's rows within one batch.
type Frame struct {
	Columns []*Column

	// Origin holds each row's record, as an index into Batch.Records. It never
	// decreases. A record may have no row or many.
	Origin []int
}

// NewFrame returns an empty frame with room for that many rows.
func NewFrame(fields []Field, rows int) *Frame {
	f := &Frame{Origin: make([]int, 0, rows)}
	for _, field := range fields {
		f.Columns = append(f.Columns, NewColumn(field, rows))
	}
	return f
}

// Len returns the number of rows.
func (f *Frame) Len() int { return len(f.Origin) }

// Column returns the column of that name, or nil.
func (f *Frame) Column(name string) *Column {
	if i := slices.IndexFunc(f.Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return f.Columns[i]
	}
	return nil
}

// Take returns a new frame of the given rows.
func (f *Frame) Take(rows []int) *Frame {
	taken := &Frame{Columns: make([]*Column, len(f.Columns)), Origin: make([]int, len(rows))}
	for i, column := range f.Columns {
		taken.Columns[i] = column.Take(rows)
	}
	for i, row := range rows {
		taken.Origin[i] = f.Origin[row]
	}
	return taken
}
