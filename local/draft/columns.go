package draft

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// column is a field of the sampled rows. Its kind is 0 while nothing tells its type.
type column struct {
	data.Field
	values []decode.Value // those that are not null
}

// group gathers the members of objects by name, in order of appearance. Names
// are lowered, as the decoder matches any case, unless one object has two that differ in no other way.
func group(objects []decode.Value) []*column {
	keepCase := map[string]bool{}
	for _, object := range objects {
		spelling := map[string]string{}
		for _, member := range object.Members {
			lower := strings.ToLower(member.Name)
			if other, ok := spelling[lower]; ok && other != member.Name {
				keepCase[lower] = true
			}
			spelling[lower] = member.Name
		}
	}
	var columns []*column
	byName := map[string]*column{}
	for _, object := range objects {
		for _, member := range object.Members {
			name := strings.ToLower(member.Name)
			if keepCase[name] {
				name = member.Name
			}
			if byName[name] == nil {
				byName[name] = &column{Field: data.Field{Name: name}}
				columns = append(columns, byName[name])
			}
			if member.Kind != 0 {
				byName[name].values = append(byName[name].values, member)
			}
		}
	}
	return columns
}

func (d *drafter) inferColumns(rows []decode.Value) []*column {
	return slices.DeleteFunc(group(rows), func(c *column) bool {
		if c.Name == "__deleted" { // the decoder acts on it
			return true
		}
		if !isName(c.Name) || pipeline.IsReserved(c.Name) {
			d.doubt("The field %.80q is left out, as no column can have that name.", c.Name)
			return true
		}
		c.Type = typeOf(c.values, 0)
		return false
	})
}

func isName(name string) bool {
	return name != "" && len(name) <= maxNameLength && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// Past these, an object is more likely a map or a document, and is kept as JSON in a VARCHAR.
const (
	maxStructDepth  = 4
	maxStructFields = 50
)

// typeOf returns the type that nearly all of the values fit. VARCHAR fits any.
func typeOf(values []decode.Value, depth int) data.Type {
	if len(values) == 0 {
		return data.Type{}
	}
	byKind := map[data.Kind][]decode.Value{}
	for _, v := range values {
		byKind[v.Kind] = append(byKind[v.Kind], v)
	}
	text := data.Type{Kind: data.Varchar}
	if mostly(len(byKind[data.BigInt])+len(byKind[data.Double])+len(byKind[data.Decimal]), len(values)) {
		for _, kind := range []data.Kind{data.Double, data.Decimal, data.BigInt} {
			if byKind[kind] != nil {
				return data.Type{Kind: kind}
			}
		}
	}
	for kind, some := range byKind {
		switch {
		case !mostly(len(some), len(values)):
		case kind != data.Array && kind != data.Struct:
			return data.Type{Kind: kind}
		case depth == maxStructDepth:
		case kind == data.Array:
			return arrayOf(some, depth)
		default:
			return structOf(some, depth)
		}
	}
	return text
}

func arrayOf(arrays []decode.Value, depth int) data.Type {
	var elements []decode.Value
	for _, array := range arrays {
		elements = append(elements, array.Members...)
	}
	element := typeOf(slices.DeleteFunc(elements, func(v decode.Value) bool { return v.Kind == 0 }), depth+1)
	// PostgreSQL's arrays of arrays must be rectangular.
	if element.Kind == 0 || element.Kind == data.Array {
		return data.Type{Kind: data.Varchar}
	}
	return data.ArrayOf(element)
}

func structOf(objects []decode.Value, depth int) data.Type {
	fields := group(objects)
	if len(fields) == 0 || len(fields) > maxStructFields || slices.ContainsFunc(fields, func(c *column) bool { return !isName(c.Name) }) {
		return data.Type{Kind: data.Varchar}
	}
	t := data.Type{Kind: data.Struct}
	for _, field := range fields {
		if field.Type = typeOf(field.values, depth+1); field.Type.Kind == 0 {
			field.Type.Kind = data.Varchar
		}
		t.Fields = append(t.Fields, field.Field)
	}
	return t
}

// dropUnknown leaves out the fields that were always null, and that neither a choice nor the model has typed.
func (d *drafter) dropUnknown() error {
	d.columns = slices.DeleteFunc(d.columns, func(c *column) bool {
		switch {
		case c.Type.Kind != 0:
			return false
		case d.format == pipeline.Delimited: // its place counts
			c.Type.Kind = data.Varchar
			return false
		default:
			d.doubt("The field %q is left out, as it is null throughout the sample and so has no type.", c.Name)
			return true
		}
	})
	if len(d.columns) == 0 {
		return errors.New("the sampled records have no field with a value: name a file of fuller ones with --sample")
	}
	return nil
}

// column returns the one of that name or, failing that, of a name that differs only in case and punctuation.
func (d *drafter) column(name string) *column {
	for _, same := range []func(*column) bool{
		func(c *column) bool { return c.Name == name },
		func(c *column) bool { return c.Name == strings.ToLower(name) },
		func(c *column) bool { return letters(name) != "" && letters(c.Name) == letters(name) },
	} {
		if i := slices.IndexFunc(d.columns, same); i >= 0 {
			return d.columns[i]
		}
	}
	return nil
}

func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func names(columns []*column) string {
	var all []string
	for _, c := range columns {
		all = append(all, c.Name)
	}
	return strings.Join(all, ",")
}
