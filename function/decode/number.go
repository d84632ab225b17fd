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

// number is decimal text taken apart: ±whole.fraction × 10^exponent.
type number struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

// parseNumber reads digits with an optional sign, point and exponent.
func parseNumber(s []byte) (n number, ok bool) {
	n.negative, s = cutSign(s)
	n.whole, s = cutDigits(s, len(s))
	if len(s) > 0 && s[0] == '.' {
		n.fraction, s = cutDigits(s[1:], len(s))
	}
	if len(s) > 0 && s[0]|0x20 == 'e' {
		negative, rest := cutSign(s[1:])
		var digits []byte
		if digits, s = cutDigits(rest, len(rest)); len(digits) == 0 {
			return n, false
		}
		for _, digit := range digits {
			n.exponent = min(n.exponent*10+int(digit-'0'), 4*maxRecordBytes) // beyond any count of digits
		}
		if negative {
			n.exponent = -n.exponent
		}
	}
	return n, len(s) == 0 && len(n.whole)+len(n.fraction) > 0
}

func cutSign(s []byte) (negative bool, rest []byte) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

func cutDigits(s []byte, most int) (digits, rest []byte) {
	i := 0
	for i < len(s) && i < most && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}

// digit returns the i-th digit as written, and 0 outside them.
func (n *number) digit(i int) byte {
	if i >= 0 && i < len(n.whole) {
		return n.whole[i] - '0'
	}
	if i -= len(n.whole); i >= 0 && i < len(n.fraction) {
		return n.fraction[i] - '0'
	}
	return 0
}

// span returns the index of the first digit that is not 0, of the point, and of the end.
func (n *number) span() (first, point, end int) {
	point, end = len(n.whole)+n.exponent, len(n.whole)+len(n.fraction)
	for first < end && n.digit(first) == 0 {
		first++
	}
	if first == end {
		point = min(point, end) // 0e999 is a small number
	}
	return first, point, end
}

// scaled returns the number × 10^shift without its fraction, and whether it had none.
func (n *number) scaled(shift int) (v int64, whole, fits bool) {
	first, point, end := n.span()
	if first == end {
		return 0, true, true
	}
	const mostDigits = 19
	if point += shift; point-first > mostDigits {
		return 0, true, false
	}
	var magnitude uint64
	for i := first; i < point; i++ {
		magnitude = magnitude*10 + uint64(n.digit(i))
	}
	whole = true
	for i := max(point, first); i < end && whole; i++ {
		whole = n.digit(i) == 0
	}
	if n.negative {
		return -int64(magnitude), whole, magnitude <= 1<<63
	}
	return int64(magnitude), whole, magnitude < 1<<63
}

// appendPlain writes the number without an exponent, keeping its trailing zeros.
func (n *number) appendPlain(to []byte) ([]byte, error) {
	first, point, end := n.span()
	if point-first > maxDigits || end-point > maxDigits {
		return to, errOverDigits
	}
	if n.negative && first < end {
		to = append(to, '-')
	}
	for i := min(first, point-1); i < max(point, end); i++ {
		if i == point {
			to = append(to, '.')
		}
		to = append(to, '0'+n.digit(i))
	}
	return to, nil
}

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
	f, bits, format := v.float(), 64, byte('f')
	if math.IsInf(f, 0) {
		return append(to, "-Infinity"[oneIf(f > 0):]...)
	}
	if v.kind == single {
		bits = 32
	}
	if abs := math.Abs(f); abs >= 1e21 || abs < 1e-6 && abs > 0 {
		format = 'e'
	}
	return strconv.AppendFloat(to, f, format, -1, bits)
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

// shortDouble reads up to 15 plain digits, as most numbers are. Both sides of
// its division are exact, so it rounds as strconv does.
func shortDouble(s []byte) (float64, bool) {
	const mostDigits = 15
	negative, s := cutSign(s)
	if len(s) == 0 || len(s) > mostDigits {
		return 0, false
	}
	var digits int64
	places := 0
	for i, c := range s {
		switch {
		case c-'0' <= 9:
			digits = digits*10 + int64(c-'0')
		case c == '.' && places == 0 && i < len(s)-1:
			places = len(s) - 1 - i
		default:
			return 0, false
		}
	}
	f := float64(digits) / math.Pow10(places)
	if negative {
		f = -f
	}
	return f, true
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
	if f, ok := shortDouble(spelled); ok {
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
