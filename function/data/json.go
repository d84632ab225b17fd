package data

import (
	"math"
	"strconv"
	"time"

	"github.com/go-faster/jx"
)

// TimestampLayout prints a TIMESTAMP.
const TimestampLayout = "2006-01-02T15:04:05.999999"

const secondsPerDay = 24 * 60 * 60

// AppendJSON appends a row's value. What JSON has no number for becomes a string.
func (c *Column) AppendJSON(buf []byte, row int) []byte {
	w := jx.Writer{Buf: buf}
	if c.Null[row] {
		return append(buf, "null"...)
	}
	switch c.Type.Kind {
	case Boolean:
		w.Bool(c.Ints[row] != 0)
	case Int, BigInt:
		w.Int64(c.Ints[row])
	case Double:
		if v := c.Floats[row]; math.IsNaN(v) || math.IsInf(v, 0) {
			w.Str(strconv.FormatFloat(v, 'g', -1, 64))
		} else {
			w.Float64(v)
		}
	case Decimal, Struct:
		if value := c.BytesAt(row); c.Type.Kind == Struct || jx.Valid(value) {
			w.Raw(value)
		} else {
			w.ByteStr(value)
		}
	case Varchar:
		w.ByteStr(c.BytesAt(row))
	case Bytes:
		w.Base64(append([]byte{}, c.BytesAt(row)...)) // never nil, which would be null
	case Date:
		return appendTime(buf, time.Unix(c.Ints[row]*secondsPerDay, 0), time.DateOnly)
	case Timestamp:
		return appendTime(buf, time.UnixMicro(c.Ints[row]), TimestampLayout)
	case Array:
		buf = append(buf, '[')
		start, end := c.Bounds(row)
		for i := start; i < end; i++ {
			if i > start {
				buf = append(buf, ',')
			}
			buf = c.Elem.AppendJSON(buf, i)
		}
		return append(buf, ']')
	}
	return w.Buf
}

func appendTime(buf []byte, t time.Time, layout string) []byte {
	return append(t.UTC().AppendFormat(append(buf, '"'), layout), '"')
}

// AppendJSON appends a row as an object that keeps the order of the columns.
func (f *Frame) AppendJSON(buf []byte, row int) []byte {
	w := jx.Writer{Buf: append(buf, '{')}
	for i, column := range f.Columns {
		if i > 0 {
			w.Comma()
		}
		w.FieldStart(column.Name)
		w.Buf = column.AppendJSON(w.Buf, row)
	}
	return append(w.Buf, '}')
}
