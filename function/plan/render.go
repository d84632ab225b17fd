package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// render writes an expression as PostgreSQL's SQL, with marks. It changes only
// what the pipeline language adds: STRUCT fields, `names` and the names of types.
func (b *builder) render(e pipeline.Expr) string {
	var text strings.Builder
	for i := 0; i < len(e); {
		token := e[i]
		if i > 0 && (token.Spaced || b.slots[e[i-1].Value] != nil) {
			text.WriteByte(' ')
		}
		if token.Pos.Line > 0 {
			text.WriteString(markAt(token.Pos))
		}
		sql, _, next := b.path(e, i)
		if next == i {
			sql, next = b.renderToken(e, i), i+1
		}
		text.WriteString(sql)
		i = next
	}
	return text.String()
}

func (b *builder) renderAll(exprs []pipeline.Expr) string {
	return joinEach(exprs, ", ", func(_ int, e pipeline.Expr) string { return b.render(e) })
}

func (b *builder) renderToken(e pipeline.Expr, i int) string {
	token := e[i]
	isType := e.At(i-1).Is("::") || e.At(i-1).Is("as") && e.At(i+1).Is(")", "[")
	switch {
	case token.Kind == pipeline.QuotedName:
		return pipeline.Quote(token.Value)
	case token.Is("$"):
		b.fail(token.Pos, "a query has no parameters such as %s; name a column", token.Text)
	case isType && token.Is("double") && !e.At(i+1).Is("precision"):
		return "double precision"
	case isType && token.Is("string"):
		return "text"
	case isType && token.Is("bytes"):
		return "bytea"
	}
	return token.Text
}

// path reads a column at e[i] with the fields and elements that are taken from
// it, as in items[1]->sku or address.city. Where PostgreSQL needs no help, next is i.
func (b *builder) path(e pipeline.Expr, i int) (sql string, typ data.Type, next int) {
	ref, found := b.scope.reference(e, i)
	if !found || !ref.shadows && !hasFields(ref.typ) || e.At(i-1).Is("as") {
		return "", data.Type{}, i
	}
	sql, typ, next = pipeline.Quote(ref.name), ref.typ, i+ref.length
	if ref.shadows || ref.length > 1 { // otherwise it may be a subquery's own column
		sql = pipeline.Quote(ref.alias) + "." + sql
	}
	for {
		switch name := e.At(next + 1); {
		case len(typ.Fields) > 0 && e.At(next).Is("->", ".") && name.IsName():
			names := pipeline.FieldNames(typ.Fields)
			field := slices.Index(names, name.Value)
			if field < 0 {
				b.fail(name.Pos, "this STRUCT has no field %s; %s", name.Value, pipeline.Suggest(name.Value, names))
				return sql, typ, next + 2
			}
			typ = typ.Fields[field].Type
			sql, next = fromJSON(sql, literal(name.Value), typ), next+2
		case typ.Kind == data.Array && typ.Elem.Kind == data.Struct && e.At(next).Is("[") && e.Inside(next).Find(":") < 0:
			sql, typ, next = "("+sql+")["+b.render(e.Inside(next))+"]", *typ.Elem, e.Skip(next)
		default:
			return sql, typ, next
		}
	}
}

func hasFields(t data.Type) bool {
	return len(t.Fields) > 0 || t.Kind == data.Array && hasFields(*t.Elem)
}

// declaredType recovers the fields of a STRUCT, which PostgreSQL knows only as jsonb.
func (b *builder) declaredType(e pipeline.Expr, described data.Type) data.Type {
	unnested := e.HasPrefix("unnest", "(") && e.Skip(1) == len(e)
	if unnested {
		e = e.Inside(1)
	}
	_, typ, next := b.path(e, 0)
	if unnested && typ.Kind == data.Array {
		typ = *typ.Elem
	}
	if next != len(e) || !hasFields(typ) || typ.Kind != described.Kind {
		return described
	}
	return typ
}

// fromJSON takes a field or an element from a jsonb value, as its declared type.
func fromJSON(object, key string, t data.Type) string {
	text := fmt.Sprintf("(%s ->> %s)", object, key)
	value := fmt.Sprintf("NULLIF(%s -> %s, 'null')", object, key)
	switch {
	case t.Kind == data.Struct, t.Kind == data.Array && t.Elem.Kind == data.Array:
		return value
	case t.Kind == data.Bytes:
		return "decode(" + text + ", 'base64')"
	case t.Kind == data.Array:
		return fmt.Sprintf("(CASE WHEN %[1]s IS NOT NULL THEN ARRAY(SELECT %[2]s FROM generate_series(0, jsonb_array_length(%[1]s) - 1) AS %[3]s) END)",
			value, fromJSON(value, "sluice_index", *t.Elem), "sluice_index")
	default:
		return "(" + text + "::" + SQLType(t) + ")"
	}
}

// literal writes a string from the pipeline file, whatever standard_conforming_strings is.
func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(text) + "'"
}

// isSubquery reports whether the bracket at e[i] holds a query of its own.
func isSubquery(e pipeline.Expr, i int) bool {
	return e.At(i).Is("(") && e.At(i+1).Is("select", "with", "values")
}

// refuseOver stops window functions, whose results would depend on the batches.
func (b *builder) refuseOver(e pipeline.Expr) {
	for i := 0; i < len(e); i++ {
		if isSubquery(e, i) {
			i = e.Skip(i) - 1
		} else if e[i:].HasPrefix(")", "over", "(") {
			b.fail(e[i+1].Pos, "OVER would see only one batch of the stream; use WINDOW with GROUP BY, or apply OVER when you read the table")
		}
	}
}
