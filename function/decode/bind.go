package decode

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
)

// target is a declared column, field or element.
type target struct {
	name   string
	kind   data.Kind
	elem   *target
	fields *binder     // of a STRUCT
	row    *data.Frame // where a STRUCT's fields are converted before they become JSON
	strict bool        // only TIMESTAMP_FORMAT will do
}

func newTarget(field data.Field) target {
	t := target{name: field.Name, kind: field.Type.Kind}
	switch t.kind {
	case data.Array:
		elem := newTarget(data.Field{Name: field.Name, Type: *field.Type.Elem})
		t.elem = &elem
	case data.Struct:
		t.fields, t.row = newBinder(field.Type.Fields), data.NewFrame(field.Type.Fields, 1)
	default:
	}
	return t
}

// binder matches the members of objects to declared fields.
type binder struct {
	targets []target
	exact   map[string]int
	folded  map[string]int
	recent  []match // by position, since a writer keeps its order of fields
	found   []ref   // by target
}

// match is the target that a member's name leads to.
type match struct {
	name   []byte
	target int // -1 if none is declared
	exact  bool
}

// The bounds of binder.recent.
const (
	maxRecent     = 4096
	maxRecentName = 256
)

func newBinder(fields []data.Field) *binder {
	b := &binder{exact: map[string]int{}, folded: map[string]int{}, found: make([]ref, len(fields))}
	for i, field := range fields {
		b.targets = append(b.targets, newTarget(field))
		b.exact[field.Name], b.folded[strings.ToLower(field.Name)] = i, i
	}
	return b
}

func (b *binder) lookUp(position int, name []byte) (target int, exact bool) {
	if target, exact = b.exact[string(name)]; !exact {
		var ok bool
		if target, ok = b.folded[string(bytes.ToLower(name))]; !ok {
			target = -1
		}
	}
	if position == len(b.recent) && position < maxRecent {
		b.recent = append(b.recent, match{target: -1})
	}
	if position < len(b.recent) && len(name) <= maxRecentName {
		b.recent[position] = match{append(b.recent[position].name[:0], name...), target, exact}
	}
	return target, exact
}

// find fills found with an object's members, and reports whether any is
// declared. The exact name beats one in another case, and the last of a name wins.
func (b *binder) find(t *tree, parent *value) (matched bool, err error) {
	clear(b.found)
	position := 0
	for m := parent.first(); m != none; m = t.at(m).next {
		name := t.at(m).name
		var target int
		var exact bool
		if position < len(b.recent) && string(b.recent[position].name) == string(name) {
			target, exact = b.recent[position].target, b.recent[position].exact
		} else {
			target, exact = b.lookUp(position, name)
		}
		position++
		if target < 0 {
			continue
		}
		if rival := b.found[target]; !exact && rival != none && !bytes.Equal(t.at(rival).name, name) {
			declared := b.targets[target].name
			if string(t.at(rival).name) == declared {
				continue
			}
			if b.found[target] = t.member(parent, declared); b.found[target] != none {
				continue
			}
			return false, fmt.Errorf("the fields %s and %s could both be %s: declare the one you mean, in double quotes",
				quote(t.at(rival).name), quote(name), declared)
		}
		b.found[target], matched = m, true
	}
	return matched, nil
}

// appendFound converts what find has found into one row of the columns.
func (r *reader) appendFound(b *binder, columns []*data.Column) error {
	for i := range b.targets {
		if err := r.appendValue(&b.targets[i], columns[i], r.at(b.found[i])); err != nil {
			return within(b.targets[i].name, err)
		}
	}
	return nil
}

func (r *reader) appendValue(t *target, column *data.Column, v *value) error {
	var problem error
	switch {
	case v.kind == null:
		column.AppendNull()
	case v.kind >= text && r.isUnavailable(v):
		problem = errUnavailable
	case t.kind == data.Array && v.kind == array:
		return r.appendArray(t, column, v)
	case t.kind == data.Struct && v.kind == object:
		return r.appendStruct(t, column, v)
	case (t.kind == data.Array || t.kind == data.Struct) && v.kind == text:
		// JSON within text, as in a DELIMITED field or from a jsonb column.
		inner := r.add(nil)
		if r.parseJSON(inner, v.bytes) == nil && r.at(inner).kind != text {
			return r.appendValue(t, column, r.at(inner))
		}
		fallthrough
	default:
		problem = r.appendScalar(t, column, v)
	}
	if problem != nil {
		return &misfit{value: r.show(v), problem: problem}
	}
	return nil
}

func (r *reader) appendArray(t *target, column *data.Column, v *value) error {
	for i, e := 0, v.first(); e != none; i, e = i+1, r.at(e).next {
		if err := r.appendValue(t.elem, column.Elem, r.at(e)); err != nil {
			return within("["+strconv.Itoa(i)+"]", err)
		}
	}
	column.EndRow()
	return nil
}

func (r *reader) appendStruct(t *target, column *data.Column, v *value) error {
	if _, err := t.fields.find(&r.tree, v); err != nil {
		return err
	}
	for _, field := range t.row.Columns {
		field.Truncate(0)
	}
	if err := r.appendFound(t.fields, t.row.Columns); err != nil {
		return err
	}
	start := len(column.Bytes)
	column.Bytes = t.row.AppendJSON(column.Bytes, 0)
	// Missing fields are written as nulls, so an array of empty objects could grow a thousandfold.
	if r.written += len(column.Bytes) - start; r.written > maxWrittenBytes {
		return &misfit{value: r.show(v), problem: errOverWritten}
	}
	column.EndRow()
	return nil
}
