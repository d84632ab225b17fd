package decode

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/sluice-ml/sluice/function/data"
)

// appendText writes any value as a VARCHAR. Objects and arrays become JSON.
func (r *reader) appendText(to []byte, v *value) ([]byte, error) {
	switch {
	case v.meaning == unscaled:
		return r.appendDecimal(to, v)
	case v.meaning.isTime() && v.isNumber():
		return r.appendTime(to, v)
	}
	switch v.kind {
	case text, binary:
		start := len(to)
		if v.meaning != encoded {
			to = append(to, v.bytes...)
		} else if decoded, problem := appendBinary(to, v); problem == nil {
			to = decoded
		} else {
			return to, problem
		}
		return to, checkText(to[start:])
	case boolean:
		return strconv.AppendBool(to, v.n != 0), nil
	case integer:
		return strconv.AppendInt(to, v.n, 10), nil
	case double, single:
		return appendFloat(to, v), nil
	case numeral:
		return append(to, v.bytes...), nil
	default:
		return r.appendJSON(to, v)
	}
}

// appendJSON writes a value as JSON that PostgreSQL's jsonb accepts.
func (r *reader) appendJSON(to []byte, v *value) (_ []byte, problem error) {
	switch {
	case v.kind == null:
		return append(to, "null"...), nil
	case v.kind >= object:
		return r.appendMembersJSON(to, v)
	case v.meaning == unscaled:
		return r.appendDecimal(to, v)
	case v.kind == text:
		return appendQuoted(to, v.bytes), checkText(v.bytes)
	case v.kind == binary:
		return appendBase64(to, v.bytes), nil
	case v.meaning.isTime() || (v.kind == double || v.kind == single) && !isFinite(v.float()):
		to, problem = r.appendText(append(to, '"'), v)
		return append(to, '"'), problem
	default:
		return r.appendText(to, v)
	}
}

func (r *reader) appendMembersJSON(to []byte, v *value) (_ []byte, problem error) {
	brackets, start := "[]", len(to)
	if v.kind == object {
		brackets = "{}"
	}
	to = append(to, brackets[0])
	for m := v.first(); m != none; m = r.at(m).next {
		member := r.at(m)
		if len(to)-start > maxWrittenBytes {
			return to, errOverWritten
		}
		if m != v.first() {
			to = append(to, ',')
		}
		if v.kind == object {
			if problem = checkText(member.name); problem != nil {
				return to, problem
			}
			to = append(appendQuoted(to, member.name), ':')
		}
		if to, problem = r.appendJSON(to, member); problem != nil {
			return to, problem
		}
	}
	return append(to, brackets[1]), nil
}

// appendRowJSON writes the first row of a STRUCT's fields.
func appendRowJSON(to []byte, fields []*data.Column) []byte {
	to = append(to, '{')
	for i, field := range fields {
		if i > 0 {
			to = append(to, ',')
		}
		to = append(appendQuoted(to, []byte(field.Name)), ':')
		to = appendCellJSON(to, field, 0)
	}
	return append(to, '}')
}

// appendCellJSON writes what Column.JSON stands for, without its allocations.
func appendCellJSON(to []byte, c *data.Column, row int) []byte {
	if c.Null[row] {
		return append(to, "null"...)
	}
	switch c.Type.Kind {
	case data.Boolean:
		return strconv.AppendBool(to, c.Ints[row] != 0)
	case data.Double:
		var v value
		if v.setFloat(double, c.Floats[row]); isFinite(c.Floats[row]) {
			return appendFloat(to, &v)
		}
		return append(appendFloat(append(to, '"'), &v), '"')
	case data.Decimal:
		if _, special := nonFinite(c.BytesAt(row)); special {
			return appendQuoted(to, c.BytesAt(row))
		}
		return append(to, c.BytesAt(row)...)
	case data.Varchar:
		return appendQuoted(to, c.BytesAt(row))
	case data.Bytes:
		return appendBase64(to, c.BytesAt(row))
	case data.Date:
		return time.UnixMicro(c.Ints[row]*microsPerDay).UTC().AppendFormat(to, `"`+time.DateOnly+`"`)
	case data.Timestamp:
		return time.UnixMicro(c.Ints[row]).UTC().AppendFormat(to, `"`+data.TimestampLayout+`"`)
	case data.Struct:
		return append(to, c.BytesAt(row)...)
	case data.Array:
		to = append(to, '[')
		start, end := c.Bounds(row)
		for i := start; i < end; i++ {
			if i > start {
				to = append(to, ',')
			}
			to = appendCellJSON(to, c.Elem, i)
		}
		return append(to, ']')
	default:
		return strconv.AppendInt(to, c.Ints[row], 10)
	}
}

func appendQuoted(to, s []byte) []byte {
	w := jx.Writer{Buf: to}
	w.ByteStr(s)
	return w.Buf
}

func appendBase64(to, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(to, '"'), b), '"')
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
