package recordfile

import "strings"

// appendNumber appends a cell as a JSON number, digit for digit, and reports
// whether it is one. Thousands may be grouped by the other mark or by a
// no-break space. A leading zero or plus sign makes a code, not a number.
func appendNumber(buf []byte, value string, mark byte) ([]byte, bool) {
	if rest, negative := cutAny(value, "-", "−"); negative {
		buf, value = append(buf, '-'), rest
	}
	whole, value := cutDigits(value)
	if len(whole) > 1 && whole[0] == '0' {
		return buf, false
	}
	buf = append(buf, whole...)

	separator := ","
	if mark == ',' {
		separator = "."
	}
	for whole != "" && whole != "0" && len(whole) <= 3 {
		rest, grouped := cutAny(value, separator, "\u00a0", "\u202f")
		if !grouped {
			break
		}
		var group string
		if group, value = cutDigits(rest); len(group) != 3 {
			return buf, false
		}
		buf = append(buf, group...)
	}

	if value != "" && value[0] == mark {
		var fraction string
		if fraction, value = cutDigits(value[1:]); fraction == "" {
			return buf, false
		}
		if whole == "" {
			buf = append(buf, '0')
		}
		buf = append(append(buf, '.'), fraction...)
	} else if whole == "" {
		return buf, false
	}

	if rest, scaled := cutAny(value, "e", "E"); scaled {
		rest, _ = cutAny(rest, "+", "-")
		exponent, rest := cutDigits(rest)
		return append(buf, value...), exponent != "" && len(exponent) <= 3 && rest == ""
	}
	return buf, value == ""
}

func isNumber(cell string) bool {
	cell = strings.TrimSpace(cell)
	_, point := appendNumber(nil, cell, '.')
	_, comma := appendNumber(nil, cell, ',')
	return point || comma
}

func cutDigits(s string) (digits, rest string) {
	n := 0
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return s[:n], s[n:]
}

func cutAny(s string, prefixes ...string) (rest string, found bool) {
	for _, prefix := range prefixes {
		if rest, found = strings.CutPrefix(s, prefix); found {
			break
		}
	}
	return rest, found
}
