package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
)

// The conversions return a problem: an error that completes the sentence
// "field x holds 1.5, which …" and ends with a remedy.
var (
	errNotBoolean = errors.New("is not a BOOLEAN: write true or false, or declare the column VARCHAR")
	errNotBase64  = errors.New("is not base64, as BYTES are written in text: fix the producer, or declare the column VARCHAR")
	errNotUTF8    = errors.New("is not UTF-8: have the producer write UTF-8, or declare the column BYTES if the field is binary")
	errNUL        = errors.New("has a NUL character that PostgreSQL cannot store in text: remove it at the producer")
	errOverInt    = errors.New("is too large for an INT: declare the column BIGINT")
)

// appendScalar converts a value that is not null to a column's type.
func (r *reader) appendScalar(t *target, column *data.Column, v *value) (problem error) {
	var n int64
	switch t.kind {
	case data.Double:
		f, problem := r.toDouble(v)
		column.AppendFloat(f)
		return problem
	case data.Boolean:
		n, problem = toBoolean(v)
	case data.Int:
		if n, problem = r.toInteger(v); n < math.MinInt32 || n > math.MaxInt32 {
			problem = errOverInt
		}
	case data.BigInt:
		n, problem = r.toInteger(v)
	case data.Timestamp:
		n, problem = r.toTimestamp(v, t.strict)
	case data.Date:
		n, problem = r.toDate(v)
	case data.Decimal, data.Varchar, data.Bytes:
		return r.appendBytes(t.kind, column, v)
	case data.Array, data.Struct:
		return mismatch(v, "a value of type "+column.Type.String())
	}
	column.AppendInt(n)
	return problem
}

func (r *reader) appendBytes(to data.Kind, column *data.Column, v *value) (problem error) {
	start := len(column.Bytes)
	switch to {
	case data.Decimal:
		column.Bytes, problem = r.appendDecimal(column.Bytes, v)
	case data.Varchar:
		column.Bytes, problem = r.appendText(column.Bytes, v)
	default:
		column.Bytes, problem = appendBinary(column.Bytes, v)
	}
	if r.written += len(column.Bytes) - start; r.written > maxWrittenBytes {
		return errOverWritten
	}
	column.EndRow()
	return problem
}

// mismatch is the problem of a value of quite another type.
func mismatch(v *value, wanted string) error {
	declare := "VARCHAR"
	switch v.kind {
	case boolean:
		declare = "BOOLEAN"
	case object:
		declare = "STRUCT<…>, or VARCHAR to get its JSON"
	case array:
		declare = "ARRAY<…>, or VARCHAR to get its JSON"
	case binary:
		declare = "BYTES"
	default:
	}
	return fmt.Errorf("is not %s: fix the producer, or declare the column %s", wanted, declare)
}

func toBoolean(v *value) (int64, error) {
	switch v.kind {
	case boolean, integer:
		if v.n == 0 || v.n == 1 {
			return v.n, nil
		}
	case text, numeral:
		word := bytes.TrimSpace(v.bytes)
		for i, spelling := range [...]string{"false", "true", "0", "1", "f", "t", "no", "yes"} {
			if bytes.EqualFold(word, []byte(spelling)) {
				return int64(i % 2), nil
			}
		}
	default:
	}
	return 0, errNotBoolean
}

func appendBinary(to []byte, v *value) ([]byte, error) {
	switch v.kind {
	case binary:
		return append(to, v.bytes...), nil
	case text:
		decoded, err := base64.StdEncoding.AppendDecode(to, v.bytes)
		if err != nil {
			return to, errNotBase64
		}
		return decoded, nil
	default:
		return to, mismatch(v, "BYTES")
	}
}

// checkText refuses what PostgreSQL's text would.
func checkText(b []byte) error {
	if !utf8.Valid(b) {
		return errNotUTF8
	}
	if bytes.IndexByte(b, 0) >= 0 {
		return errNUL
	}
	return nil
}
