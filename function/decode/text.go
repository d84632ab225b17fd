package decode

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-faster/jx"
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

func appendQuoted(to, s []byte) []byte {
	w := jx.Writer{Buf: to}
	w.ByteStr(s)
	return w.Buf
}

func appendBase64(to, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(to, '"'), b), '"')
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
