package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// A column is a name that expressions can use. Only a joined table's has no slot.
type column struct {
	name string
	typ  data.Type
	slot *slot
}

func slotColumn(name string, s *slot) column { return column{name: name, typ: s.typ, slot: s} }

func columnNames(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

func columnNamed(columns []column, name string) column {
	return columns[slices.Index(columnNames(columns), name)]
}

func quoteNames(names []string) string {
	return joinEach(names, ", ", func(_ int, name string) string { return pipeline.Quote(name) })
}

// A relation is an entry of FROM.
type relation struct {
	alias   string
	columns []column

	// join is the clause that brings it in, unless its columns are slots.
	join  string
	reads []pipeline.Expr // the expressions in that clause
}

// A scope is a query's FROM and WHERE so far: the rows of a node, with the joins
// and filters that the next statement has to apply to them.
type scope struct {
	node      *node
	relations []relation
	filters   []pipeline.Expr
}

// pending reports whether the node's rows are not yet the query's.
func (s *scope) pending() bool {
	return len(s.filters) > 0 || slices.ContainsFunc(s.relations, func(r relation) bool { return r.join != "" })
}

func (s *scope) names() []string {
	var names []string
	for _, r := range s.relations {
		for _, c := range r.columns {
			if !strings.HasPrefix(c.name, pipeline.ReservedPrefix) && !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	return names
}

// A reference is a column as an expression names it, in so many tokens.
type reference struct {
	column
	alias  string
	length int

	// shadows is set for a bare ROW column that a later relation has too.
	shadows bool
}

// reference reads the column that is named at e[i], if just one is. A bare ROW
// column is the first relation's.
func (s *scope) reference(e pipeline.Expr, i int) (ref reference, found bool) {
	if !e.At(i).IsName() || e.At(i-1).Is(".", "::") || e.At(i+1).Is("(") {
		return reference{}, false
	}
	name, relations, length := e[i].Value, s.relations, 1
	if r := slices.IndexFunc(relations, func(r relation) bool { return r.alias == name }); r >= 0 && e.At(i+1).Is(".") {
		name, relations, length = e.At(i+2).Value, relations[r:r+1], 3
	}
	matches := 0
	for _, r := range relations {
		for _, c := range r.columns {
			if c.name != name || !e.At(i+length-1).IsName() {
				continue
			}
			if matches++; matches == 1 {
				ref = reference{column: c, alias: r.alias, length: length}
			}
		}
	}
	ref.shadows = matches > 1 && pipeline.IsReserved(name)
	return ref, matches == 1 || ref.shadows
}

// bare returns the column that an expression consists of.
func (s *scope) bare(e pipeline.Expr) (reference, bool) {
	ref, found := s.reference(e, 0)
	return ref, found && ref.length == len(e)
}

func nameToken(pos pipeline.Position, name string) pipeline.Token {
	return pipeline.Token{Kind: pipeline.QuotedName, Pos: pos, Text: pipeline.Quote(name), Value: name, Spaced: true}
}

func symbol(text string) pipeline.Token {
	return pipeline.Token{Kind: pipeline.Symbol, Text: text, Value: text}
}

func qualified(pos pipeline.Position, alias, name string) pipeline.Expr {
	return pipeline.Expr{nameToken(pos, alias), symbol("."), nameToken(pos, name)}
}

func cast(e pipeline.Expr, sqlType string) pipeline.Expr {
	return slices.Concat(pipeline.Expr{symbol("(")}, e, pipeline.Expr{symbol(")"), symbol("::" + sqlType)})
}

// name is the slot's column in a statement's input.
func (s *slot) name() string { return pipeline.ReservedPrefix + strconv.Itoa(s.id) }

// expr names the slot in an expression, in a way that no file can.
func (s *slot) expr() pipeline.Expr {
	return pipeline.Expr{{Kind: pipeline.Symbol, Text: s.name(), Value: mark + s.name(), Spaced: true}}
}

// slotOf returns the slot that an expression consists of, or nil.
func (b *builder) slotOf(e pipeline.Expr) *slot {
	if ref, found := b.scope.bare(e); found {
		return ref.slot
	}
	if len(e) == 1 && e[0].Kind == pipeline.Symbol {
		return b.slots[e[0].Value]
	}
	return nil
}

// mentions reports whether the expressions may read a column. It errs towards yes.
func mentions(exprs []pipeline.Expr, alias, name string) bool {
	for _, e := range exprs {
		whole := len(e) == 1 && e[0].Is("*")
		for i, token := range e {
			if token.IsName() && token.Value == name {
				return true
			}
			whole = whole || token.IsName() && token.Value == alias && (!e.At(i+1).Is(".") || e.At(i+2).Is("*"))
		}
		if whole && !pipeline.IsReserved(name) {
			return true
		}
	}
	return false
}

// rowNumber numbers a statement's input rows from 0.
const rowNumber = pipeline.ReservedPrefix + "row"

// inputRows is a subquery that turns the array parameters back into rows. Unlike
// unnest in FROM, unnest in a select list does not first copy them.
func inputRows(inputs []*slot) string {
	text := "(SELECT generate_series(0, " + paramLastRow + ") AS " + rowNumber
	for i, input := range inputs {
		text += fmt.Sprintf(", unnest($%d)::%s AS %s", firstInput+i, input.sqlType, input.name())
	}
	return text + ") AS sluice_input"
}

// from writes the scope's FROM and WHERE for a statement that evaluates these
// expressions, and lists the slots that it must be sent.
func (b *builder) from(exprs ...pipeline.Expr) (string, []*slot) {
	exprs = slices.Concat(exprs, b.scope.filters)
	for _, r := range b.scope.relations {
		exprs = append(exprs, r.reads...)
	}
	var inputs []*slot
	send := func(s *slot) string {
		if !slices.Contains(inputs, s) {
			inputs = append(inputs, s)
		}
		return s.name()
	}
	for _, token := range slices.Concat(exprs...) {
		if s := b.slots[token.Value]; s != nil {
			send(s)
		}
	}
	var text strings.Builder
	for _, r := range b.scope.relations {
		if r.join != "" {
			text.WriteString("\n" + r.join)
			continue
		}
		used := slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return !mentions(exprs, r.alias, c.name) })
		text.WriteString(aliased(r.alias, used, func(_ int, c column) string { return send(c.slot) }))
	}
	if len(b.scope.filters) > 0 {
		text.WriteString("\nWHERE " + joinEach(b.scope.filters, " AND ", func(_ int, e pipeline.Expr) string { return "(" + b.render(e) + ")" }))
	}
	return "\nFROM " + inputRows(inputs) + text.String(), inputs
}

// aliased gives values the names that the user's expressions know them by. The
// planner folds it away.
func aliased(alias string, columns []column, value func(int, column) string) string {
	list := joinEach(columns, ", ", func(i int, c column) string { return value(i, c) + " AS " + pipeline.Quote(c.name) })
	return "\nCROSS JOIN LATERAL (SELECT " + list + ") AS " + pipeline.Quote(alias)
}

// conjuncts splits a condition at its outermost ANDs.
func conjuncts(e pipeline.Expr) []pipeline.Expr {
	if e.At(0).Is("(") && e.Skip(0) == len(e) && !e.At(1).Is("select", "with", "values") {
		return conjuncts(e.Inside(0))
	}
	var parts []pipeline.Expr
	start, cases, between := 0, 0, false
	for i := 0; i < len(e); i = e.Skip(i) {
		switch {
		case e.At(i - 1).Is("."):
		case e[i].Is("case"):
			cases++
		case e[i].Is("end"):
			cases--
		case cases > 0:
		case e[i].Is("or"):
			return []pipeline.Expr{e}
		case e[i].Is("between"):
			between = true
		case e[i].Is("and") && between:
			between = false
		case e[i].Is("and"):
			parts, start = append(parts, e[start:i]), i+1
		}
	}
	if len(e) == 0 {
		return nil
	}
	return append(parts, e[start:])
}
