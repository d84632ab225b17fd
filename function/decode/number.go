package decode

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

var (
	errFraction   = errors.New("is not a whole number: declare the column DOUBLE or DECIMAL")
	errOverBigInt = errors.New("is too large for a BIGINT: declare the column DECIMAL")
	errOverDouble = errors.New("is too large for a DOUBLE: declare the column DECIMAL or VARCHAR")
	errOverDigits = fmt.Errorf("has over %d digits before or after its point, which is the limit: declare the column DOUBLE or VARCHAR", maxDigits)
	errComma      = errors.New("is not a number: write it with a decimal point and no thousands separator, or declare the column VARCHAR")
	errNoScale    = errors.New("is not a number: if it is a Connect decimal without its schema, " +
		"set decimal.format=NUMERIC on the converter or decimal.handling.mode=string on Debezium")
)

// spell returns a value as decimal text, which parseNumber has yet to check.
func (r *reader) spell(v *value) ([]byte, error) {
	switch {
	case v.kind == numeral:
		return v.bytes, nil
	case v.kind == integer:
		return strconv.AppendInt(r.digits[:0], v.n, 10), nil
	case v.kind == double || v.kind == single:
		return appendFloat(r.digits[:0], v), nil
	case v.meaning == unscaled:
		return r.spellUnscaled(v, int64(v.scale))
	case v.kind == text && v.meaning != encoded:
		return bytes.TrimSpace(v.bytes), nil
	case r.isVariableDecimal(v):
		scale, problem := r.toInteger(r.at(r.member(v, "scale")))
		if problem != nil || scale < -maxDigits || scale > maxDigits {
			return nil, errOverDigits
		}
		return r.spellUnscaled(r.at(r.member(v, "value")), scale)
	default:
		return nil, mismatch(v, "a number")
	}
}

// isVariableDecimal knows Debezium's VariableScaleDecimal by its members, as there may be no schema.
func (r *reader) isVariableDecimal(v *value) bool {
	if v.kind != object || r.count(v) != 2 {
		return false
	}
	scale, digits := r.at(r.member(v, "scale")).kind, r.at(r.member(v, "value")).kind
	return (scale == numeral || scale == integer) && (digits == text || digits == binary)
}

// spellUnscaled spells big-endian two's complement ÷ 10^scale.
func (r *reader) spellUnscaled(v *value, scale int64) ([]byte, error) {
	if len(v.bytes) > 2*maxDigits {
		return nil, errOverDigits
	}
	raw, problem := appendBinary(r.digits[:0], v)
	if problem != nil || len(raw) == 0 {
		return nil, errors.New("is not a decimal's bytes, as its schema says: fix the producer")
	}
	var digits []byte
	if len(raw) <= 8 {
		digits = strconv.AppendInt(r.digits[:0], signed(raw), 10)
	} else {
		n := new(big.Int).SetBytes(raw)
		if raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		digits = n.Append(r.digits[:0], 10)
	}
	return strconv.AppendInt(append(digits, 'e'), -scale, 10), nil
}

// signed reads 1 to 8 bytes of big-endian two's complement.
func signed(raw []byte) int64 {
	n := int64(int8(raw[0]))
	for _, b := range raw[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func appendFloat(to []byte, v *value) []byte {
	f, size, format := v.float(), 64, byte('f')
	if math.IsInf(f, 0) {
		return append(to, "-Infinity"[oneIf(f > 0):]...)
	}
	if v.kind == single {
		size = 32
	}
	if abs := math.Abs(f); abs >= 1e21 || abs < 1e-6 && abs > 0 {
		format = 'e'
	}
	return strconv.AppendFloat(to, f, format, -1, size)
}

// nonFinite reads the words that Java, Python and PostgreSQL write.
func nonFinite(s []byte) (float64, bool) {
	negative, word := cutSign(s)
	switch {
	case bytes.EqualFold(s, []byte("nan")):
		return math.NaN(), true
	case bytes.EqualFold(word, []byte("infinity")), bytes.EqualFold(word, []byte("inf")):
		return math.Inf(1 - 2*int(oneIf(negative))), true
	default:
		return 0, false
	}
}

func notNumber(v *value, spelled []byte) error {
	if _, ok := nonFinite(spelled); ok {
		return errFraction
	}
	if digits := bytes.Trim(spelled, "+-0123456789,.' "); len(digits) == 0 && bytes.ContainsAny(spelled, ",' ") {
		return errComma
	}
	if _, problem := appendBinary(nil, v); problem == nil && bytes.HasSuffix(spelled, []byte("=")) {
		return errNoScale
	}
	return mismatch(v, "a number")
}

func (r *reader) toDouble(v *value) (float64, error) {
	spelled := v.bytes
	switch v.kind {
	case double, single:
		return v.float(), nil
	case integer:
		return float64(v.n), nil
	case numeral:
	default:
		var problem error
		if spelled, problem = r.spell(v); problem != nil {
			return 0, problem
		}
	}
	if f, ok := plainDouble(spelled); ok {
		return f, nil
	}
	if v.kind != numeral {
		// strconv would also take hexadecimal and underscores.
		if _, ok := parseNumber(spelled); !ok {
			if f, ok := nonFinite(spelled); ok {
				return f, nil
			}
			return 0, notNumber(v, spelled)
		}
	}
	f, err := strconv.ParseFloat(string(spelled), 64)
	if err != nil {
		return 0, errOverDouble
	}
	return f, nil
}

func (r *reader) toInteger(v *value) (int64, error) {
	if v.kind == integer {
		return v.n, nil
	}
	if f := v.float(); (v.kind == double || v.kind == single) && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return int64(f), nil
	}
	spelled, problem := r.spell(v)
	if problem != nil {
		return 0, problem
	}
	n, ok := parseNumber(spelled)
	if !ok {
		return 0, notNumber(v, spelled)
	}
	switch i, whole, fits := n.scaled(0); {
	case !fits:
		return 0, errOverBigInt
	case !whole:
		return 0, errFraction
	default:
		return i, nil
	}
}

func (r *reader) appendDecimal(to []byte, v *value) ([]byte, error) {
	spelled, problem := r.spell(v)
	if problem != nil {
		return to, problem
	}
	if n, ok := parseNumber(spelled); ok {
		return n.appendPlain(to)
	}
	f, ok := nonFinite(spelled)
	if !ok {
		return to, notNumber(v, spelled)
	}
	var special value
	special.setFloat(double, f)
	return appendFloat(to, &special), nil
}
