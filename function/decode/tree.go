package decode

import "math"

// kind is how a format wrote a value.
type kind uint8

const (
	null    kind = iota
	boolean      // n is 0 or 1
	integer      // n
	double       // n holds the bits
	single       // a double that was written in 32 bits
	numeral      // bytes hold a JSON number
	text         // bytes, not yet known to be UTF-8
	binary       // bytes
	object       // n is the span of its members
	array        // n is the span of its elements
)

// meaning is what a schema adds to a kind: a logical type.
type meaning uint8

const (
	plain meaning = iota
	epochDays
	epochSeconds
	epochMillis
	epochMicros
	epochNanos
	dayMillis
	dayMicros
	dayNanos
	unscaled // a decimal's digits in two's complement, with value.scale
	encoded  // bytes that JSON wrote in base64
)

// ref is a value's place in its tree.
type ref int32

// none is the ref of no value. It reads as a null without members.
const none ref = 0

// value is a node of a record, whatever its format.
type value struct {
	name    []byte // within an object
	bytes   []byte
	n       int64
	next    ref // the following member or element
	scale   int16
	kind    kind
	meaning meaning
}

func (v *value) float() float64 { return math.Float64frombits(uint64(v.n)) }

func (v *value) setFloat(k kind, f float64) { v.kind, v.n = k, int64(math.Float64bits(f)) }

// first returns the first member or element.
func (v *value) first() ref {
	if v.kind < object {
		return none
	}
	return ref(v.n)
}

// tree holds one record. Every format parses into it, so that one set of rules
// converts values to columns. Its memory serves record after record.
type tree struct {
	values []value
	spare  []byte // holds bytes that the record lacks, such as unescaped text
}

func (t *tree) reset() {
	t.values = append(t.values[:0], value{})
	t.spare = t.spare[:0]
}

// at returns a value. The pointer is good until the next add.
func (t *tree) at(r ref) *value { return &t.values[r] }

// add returns a new null of that name.
func (t *tree) add(name []byte) ref {
	t.values = append(t.values, value{name: name})
	return ref(len(t.values) - 1)
}

// addTo returns a new null at the end of an object or array.
func (t *tree) addTo(parent ref, name []byte) ref {
	added := t.add(name)
	p := &t.values[parent]
	if first, last := ref(p.n), ref(p.n>>32); first == none {
		p.n = span(added, added)
	} else {
		t.values[last].next, p.n = added, span(first, added)
	}
	return added
}

// span packs an object's or array's ends into its n.
func span(first, last ref) int64 { return int64(first) | int64(last)<<32 }

// become gives a value another's content. It keeps its name and place.
func (v *value) become(other value) {
	other.name, other.next = v.name, v.next
	*v = other
}

// room refuses a record that has passed a limit.
func (t *tree) room(depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if len(t.values) > maxValues {
		return errTooMany
	}
	return nil
}

// keep adopts spare after an append, and returns what was appended.
func (t *tree) keep(grown []byte) []byte {
	kept := grown[len(t.spare):len(grown):len(grown)]
	t.spare = grown
	return kept
}

// member returns an object's last member of that name, or none.
func (t *tree) member(parent *value, name string) ref {
	found := none
	for m := parent.first(); m != none; m = t.at(m).next {
		if string(t.at(m).name) == name {
			found = m
		}
	}
	return found
}

// count returns the number of members or elements.
func (t *tree) count(parent *value) int {
	n := 0
	for m := parent.first(); m != none; m = t.at(m).next {
		n++
	}
	return n
}
