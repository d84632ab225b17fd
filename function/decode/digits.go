package decode

import (
	"math"
	"math/bits"
)

// mostDigits always fit 64 bits.
const mostDigits = 19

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

// plainDouble reads up to 19 digits without an exponent, as most numbers are
// written. It rounds as strconv does, and is quicker.
func plainDouble(s []byte) (float64, bool) {
	negative, s := cutSign(s)
	var digits uint64
	i := 0
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		digits = digits*10 + uint64(s[i]-'0')
	}
	count, divisor := i, uint64(1)
	if i < len(s) && s[i] == '.' {
		if i == 1 && digits == 0 {
			count = 0
		}
		for i++; i < len(s) && s[i]-'0' <= 9; i++ {
			digits, divisor, count = digits*10+uint64(s[i]-'0'), divisor*10, count+1
		}
	}
	if i < len(s) || count == 0 || count > mostDigits {
		return 0, false
	}
	f := divide(digits, divisor)
	if negative {
		f = -f
	}
	return f, true
}

// divide returns the double nearest to a ÷ b, where b is a power of ten.
func divide(a, b uint64) float64 {
	if a < 1<<53 {
		return float64(int64(a)) / float64(b) // both are exact
	}
	shiftA, shiftB := bits.LeadingZeros64(a), bits.LeadingZeros64(b)
	a <<= shiftA
	quotient, remainder := bits.Div64(a>>1, a<<63, b<<shiftB)
	// The quotient has ten bits to spare, so its last can stand for the remainder when it is rounded.
	return math.Ldexp(float64(quotient|min(remainder, 1)), shiftB-shiftA-63)
}
