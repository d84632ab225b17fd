package decode

import (
	"errors"
	"fmt"
)

// action is what a record asks for.
type action uint8

const (
	upsert action = iota
	remove
	truncate
	ignore
)

// unwrap returns the row within a change event of Debezium's, flattened or not.
// Any other value is its own row. The row of a delete is the old one, if any.
func (r *reader) unwrap(root ref) (ref, action, error) {
	if r.at(root).kind == null {
		return none, remove, nil
	}
	var op, before, after, source ref
	deleted := false
	for m := r.at(root).first(); m != none; m = r.at(m).next {
		switch v := r.at(m); string(v.name) {
		case "op":
			op = m
		case "before":
			before = m
		case "after":
			after = m
		case "source":
			source = m
		case "__deleted":
			n, _ := toBoolean(v)
			deleted = deleted || n == 1
		case "__op":
			deleted = deleted || string(v.bytes) == "d"
		}
	}
	if deleted {
		return root, remove, nil
	}
	if r.at(op).kind != text || r.decoder.wholeEvents {
		return root, upsert, nil
	}
	// A row may have a column called op, or even before and after, but these would not be objects.
	hasRow := r.at(before).kind == object || r.at(after).kind == object
	if !hasRow && r.member(r.at(source), "connector") == none || before == none && after == none && source == none {
		return root, upsert, nil
	}
	switch code := r.at(op).bytes; string(code) {
	case "c", "u", "r":
		if r.at(after).kind != object {
			return none, ignore, fmt.Errorf("the change event's field after holds %s, which is not a row: "+
				"flatten the events with Debezium's own transformation for this database", r.show(r.at(after)))
		}
		return after, upsert, nil
	case "d":
		return before, remove, nil
	case "t":
		return none, truncate, nil
	case "m":
		return none, ignore, nil
	default:
		return root, upsert, nil
	}
}

const (
	unavailable       = "__debezium_unavailable_value"
	unavailableBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
)

var (
	errUnavailable = errors.New("is Debezium's stand-in for a large value that an update left unchanged: " +
		"set REPLICA IDENTITY FULL on the source table, or leave the column out")
	errTruncate = errors.New("the source table was truncated, and one record cannot remove every key: " +
		"empty the table by hand, or reset the pipeline and take a new snapshot")
)

// isUnavailable knows the stand-in as text, as bytes, as a map's key and as an array of its bytes.
func (r *reader) isUnavailable(v *value) bool {
	switch v.kind {
	case object:
		return string(r.at(v.first()).name) == unavailable
	case array:
		e := v.first()
		for i := range len(unavailable) {
			if !r.at(e).isNumber() {
				return false
			}
			if n, _ := r.toInteger(r.at(e)); n != int64(unavailable[i]) {
				return false
			}
			e = r.at(e).next
		}
		return e == none
	default:
		return string(v.bytes) == unavailable || string(v.bytes) == unavailableBase64
	}
}
