package data

import (
	"bytes"
	"encoding/json"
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

// RowJSON returns a row as a JSON object that keeps the order of the columns.
func (f *Frame) RowJSON(row int) (json.RawMessage, error) {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	write := func(value any, after byte) error {
		if err := encoder.Encode(value); err != nil {
			return err
		}
		object.Bytes()[object.Len()-1] = after // in place of the encoder's newline
		return nil
	}
	object.WriteByte('{')
	for _, column := range f.Columns {
		if err := write(column.Name, ':'); err != nil {
			return nil, err
		}
		if err := write(column.JSON(row), ','); err != nil {
			return nil, err
		}
	}
	return append(bytes.TrimSuffix(object.Bytes(), []byte{','}), '}'), nil
}
