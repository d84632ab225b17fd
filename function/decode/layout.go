package decode

import (
	"bytes"
	"slices"
)

// layout is a JSON text less its scalars. A producer writes the same names in
// the same order, record after record. A text that has these bytes, with a valid
// scalar in each gap, is valid JSON of the same structure, so only the scalars
// need reading. Any other text goes to the tokenizer.
type layout struct {
	skeleton []value // the tree, with nulls in the gaps
	gaps     []gap
	tail     []byte
}

type gap struct {
	before []byte // since the last scalar
	into   ref
}

// layouts are the latest that a reader has learned.
type layouts struct {
	known  []layout
	misses int
	debt   int // what misses have cost, less what hits have saved
	pause  int // records to read without layouts
}

const (
	maxLayouts      = 8
	maxLayoutBytes  = 64 << 10
	maxLayoutValues = 4096

	// Where layouts keep changing, as with arrays of any length, trying them
	// only costs. So few are learned, and after many misses they get a rest.
	learnEvery = 8
	missCost   = 4
	maxDebt    = 64 * missCost
	pauseFor   = 2048
)

// parseRecordJSON is parseJSON into a new value, through a known layout where one fits.
func (r *reader) parseRecordJSON(input []byte) (ref, error) {
	const first = 1 // a skeleton's refs count from an empty tree
	l := &r.layouts
	if l.pause = max(l.pause-1, 0); l.pause > 0 || len(r.values) != first {
		root := r.add(nil)
		return root, r.parseJSON(root, input)
	}
	for i := range l.known {
		if r.fill(&l.known[i], input) {
			if l.debt = max(l.debt-1, 0); i > 0 {
				l.known[i-1], l.known[i] = l.known[i], l.known[i-1]
			}
			return first, nil
		}
		r.values = r.values[:first]
	}
	err := r.parseJSON(r.add(nil), input)
	if err == nil {
		l.missed(input, r.values[first:])
	}
	return first, err
}

// missed takes valid JSON of an unknown layout, and may learn it in place of the least used.
func (l *layouts) missed(input []byte, values []value) {
	if l.debt += missCost; l.debt > maxDebt {
		l.debt, l.pause = 0, pauseFor
	}
	due := len(l.known) < maxLayouts || l.misses%learnEvery == 0
	if l.misses++; due && len(input) <= maxLayoutBytes && len(values) <= maxLayoutValues {
		l.known = append(l.known[:min(len(l.known), maxLayouts-1)], newLayout(input, values))
	}
}

// newLayout takes valid JSON and its values, which the tree holds in the order of the text.
func newLayout(input []byte, values []value) layout {
	l := layout{skeleton: slices.Clone(values)}
	rest := bytes.Clone(input)
	for i := range l.skeleton {
		v := &l.skeleton[i]
		if v.name = bytes.Clone(v.name); v.kind >= object {
			continue
		}
		v.become(value{})
		start, end := nextScalar(rest)
		l.gaps, rest = append(l.gaps, gap{rest[:start], ref(1 + i)}), rest[end:]
	}
	l.tail = rest
	return l
}

// nextScalar finds in valid JSON the next scalar that is not a name.
func nextScalar(b []byte) (start, end int) {
	const space = " \t\r\n"
	for {
		start = len(b) - len(bytes.TrimLeft(b[end:], space+"{}[],:"))
		if b[start] != '"' {
			return start, start + max(numberSize(b[start:]), wordSize(b[start:], new(value)))
		}
		size, _ := stringSize(b[start:])
		if end = start + size; !bytes.HasPrefix(bytes.TrimLeft(b[end:], space), []byte(":")) {
			return start, end
		}
	}
}

// fill reads a text of that layout into the tree, and reports whether it was one.
func (r *reader) fill(l *layout, b []byte) bool {
	if len(l.gaps) > 0 && !bytes.HasPrefix(b, l.gaps[0].before) {
		return false
	}
	r.values = append(r.values, l.skeleton...)
	for i := range l.gaps {
		g := &l.gaps[i]
		if len(b) <= len(g.before) || string(b[:len(g.before)]) != string(g.before) {
			return false
		}
		b = b[len(g.before):]
		var size int
		switch v := r.at(g.into); {
		case b[0] == '"':
			size = r.fillString(v, b)
		case b[0] <= '9':
			size = numberSize(b)
			v.kind, v.bytes = numeral, b[:size]
		default:
			size = wordSize(b, v)
		}
		if size == 0 {
			return false
		}
		b = b[size:]
	}
	return bytes.Equal(b, l.tail)
}

func (r *reader) fillString(v *value, b []byte) int {
	size, escaped := stringSize(b)
	if size == 0 {
		return 0
	}
	if v.kind, v.bytes = text, b[1:size-1]; escaped {
		r.tokens.ResetBytes(b[:size])
		grown, err := r.tokens.StrAppend(r.spare)
		if err != nil {
			return 0
		}
		v.bytes = r.keep(grown)
	}
	return size
}

// stringSize measures the string that begins b, with its quotes. It leaves
// escapes to be checked. Like the two below, it returns 0 if there is none.
func stringSize(b []byte) (size int, escaped bool) {
	for i := 1; i < len(b) && b[i] >= ' '; i++ {
		switch b[i] {
		case '"':
			return i + 1, escaped
		case '\\':
			i, escaped = i+1, true
		}
	}
	return 0, false
}

func numberSize(b []byte) int {
	digits := func(from int) (end int, ok bool) {
		for end = from; end < len(b) && b[end]-'0' <= 9; {
			end++
		}
		return end, end > from
	}
	first := int(oneIf(b[0] == '-'))
	end, ok := digits(first)
	ok = ok && (b[first] != '0' || end == first+1)
	if ok && end < len(b) && b[end] == '.' {
		end, ok = digits(end + 1)
	}
	if ok && end+1 < len(b) && b[end]|0x20 == 'e' {
		end, ok = digits(end + 1 + int(oneIf(b[end+1] == '-' || b[end+1] == '+')))
	}
	if !ok {
		return 0
	}
	return end
}

func wordSize(b []byte, v *value) int {
	switch {
	case bytes.HasPrefix(b, []byte("null")):
		return len("null")
	case bytes.HasPrefix(b, []byte("true")):
		v.kind, v.n = boolean, 1
		return len("true")
	case bytes.HasPrefix(b, []byte("false")):
		v.kind = boolean
		return len("false")
	default:
		return 0
	}
}
