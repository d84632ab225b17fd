package plan

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// A partial is an aggregate whose value for a group can be merged with another.
type partial struct {
	sql     string // over a batch's rows
	reads   []pipeline.Expr
	merge   string // the aggregate that combines values
	sqlType string
}

// A heldValue is an argument of an aggregate that needs all of a window's rows.
// It is evaluated as its row arrives, so that its failure is that record's.
type heldValue struct {
	sql     string
	reads   []pipeline.Expr
	sqlType string
}

func partialName(i int) string { return "sluice_p" + strconv.Itoa(i+1) }
func heldName(i int) string    { return "sluice_h" + strconv.Itoa(i+1) }
func wholeName(i int) string   { return "sluice_w" + strconv.Itoa(i+1) }

// combine merges a stored value with a new one. Either may be null.
func (p partial) combine(stored, added string) string {
	return fmt.Sprintf(map[string]string{
		"sum":      "coalesce(%[1]s + %[2]s, %[1]s, %[2]s)",
		"min":      "least(%s, %s)",
		"max":      "greatest(%s, %s)",
		"bool_and": "least(%s, %s)",
		"bool_or":  "greatest(%s, %s)",
	}[p.merge], stored, added)
}

// An aggregateCall is name([DISTINCT] args [ORDER BY …]) [WITHIN GROUP (ORDER BY …)] [FILTER (WHERE …)].
type aggregateCall struct {
	name                pipeline.Expr
	distinct            bool
	args, order, within []pipeline.Expr
	filter              pipeline.Expr
}

// readAggregate reads a call whose name is e[start:open].
func readAggregate(e pipeline.Expr, start, open int) (c aggregateCall, next int) {
	c.name, next = e[start:open], e.Skip(open)
	inside := e.Inside(open)
	if c.distinct = inside.At(0).Is("distinct"); c.distinct || inside.At(0).Is("all") {
		inside = inside[1:]
	}
	if i := inside.Find("order", "by"); i >= 0 {
		inside, c.order = inside[:i], inside[i+2:].Split(",")
	}
	c.args = inside.Split(",")
	if e[next:].HasPrefix("within", "group", "(", "order", "by") {
		c.within, next = e.Inside(next + 2)[2:].Split(","), e.Skip(next+2)
	}
	if e[next:].HasPrefix("filter", "(", "where") {
		c.filter, next = e.Inside(next + 1)[1:], e.Skip(next+1)
	}
	return c, next
}

// splitAggregates rewrites the select list and HAVING to read a group's state.
func (b *builder) splitAggregates(ctx context.Context, a *aggregation) (err error) {
	var called, aggregates []string
	for _, e := range append(slices.Clip(a.items), a.having) {
		for i, token := range e {
			if token.IsName() && e.At(i+1).Is("(") {
				called = append(called, token.Value)
			}
		}
	}
	err = b.tx.QueryRow(ctx, "SELECT ARRAY(SELECT DISTINCT proname::text FROM pg_proc WHERE prokind = 'a' AND proname = ANY ($1::text[]::name[]))", called).
		Scan(&aggregates)
	for i := 0; err == nil && i < len(a.items); i++ {
		a.items[i], err = b.overState(ctx, a, a.items[i], aggregates, false)
	}
	if err == nil {
		a.having, err = b.overState(ctx, a, a.having, aggregates, false)
	}
	return err
}

// overState replaces aggregates and computed keys by columns of the state. A key
// that is a plain column keeps its name. A subquery's aggregates are its own.
func (b *builder) overState(ctx context.Context, a *aggregation, e pipeline.Expr, aggregates []string, inSubquery bool) (out pipeline.Expr, _ error) {
	state := func(sql string) {
		out = append(out, pipeline.Token{Kind: pipeline.Symbol, Text: " " + sql + " "})
	}
	for i := 0; i < len(e); {
		open := i + 1
		if e.At(open).Is(".") {
			open += 2
		}
		switch key, length := b.keyAt(a, e, i); {
		case length > 0 && (!inSubquery || b.slotOf(e[i:i+length]) != nil):
			state(key)
			i += length
		case isSubquery(e, i):
			inner, err := b.overState(ctx, a, e.Inside(i), nil, true)
			if err != nil {
				return nil, err
			}
			out, i = slices.Concat(out, e[i:i+1], inner, pipeline.Expr{symbol(")")}), e.Skip(i)
		case !inSubquery && e.At(open).Is("(") && e[open-1].IsName() && slices.Contains(aggregates, e[open-1].Value):
			call, next := readAggregate(e, i, open)
			sql, err := b.addAggregate(ctx, a, call)
			if err != nil {
				return nil, err
			}
			state(sql)
			i = next
		default:
			out, i = append(out, e[i]), i+1
		}
	}
	return out, nil
}

// keyAt finds the longest computed key at e[i].
func (b *builder) keyAt(a *aggregation, e pipeline.Expr, i int) (state string, length int) {
	for _, k := range a.keys {
		if _, isColumn := b.scope.bare(k.expr); isColumn {
			continue
		}
		n := b.match(e, i, k.expr)
		// In a + b * 2, the tokens a + b are no expression. Such a key counts only between delimiters.
		whole := k.expr.Skip(1) == len(k.expr) || !slices.ContainsFunc(k.expr, func(t pipeline.Token) bool { return !t.IsName() && !t.Is(".", "->") })
		if n > length && (whole || !b.columnsAreKeys(a, k.expr)) {
			state, length = k.state, n
		}
	}
	return state, length
}

// columnsAreKeys reports whether an expression can be computed from plain keys.
// If not, PostgreSQL has checked that its tokens always stand for the whole key.
func (b *builder) columnsAreKeys(a *aggregation, e pipeline.Expr) bool {
	for i := range e {
		ref, isColumn := b.scope.reference(e, i)
		if b.slots[e[i].Value] != nil || isColumn && !slices.ContainsFunc(a.keys, func(k groupKey) bool { return b.same(e[i:i+ref.length], k.expr) }) {
			return false
		}
	}
	return true
}

// typeOfSQL asks for the type of an expression over the scope's rows.
func (b *builder) typeOfSQL(ctx context.Context, sql string, reads []pipeline.Expr) (string, error) {
	from, inputs := b.from(reads...)
	described, err := b.describe(ctx, "SELECT "+sql+from, inputs)
	if err != nil {
		return "", err
	}
	return described.results[0].slot.sqlType, nil
}

// addAggregate returns a call's value in terms of the state that it adds.
func (b *builder) addAggregate(ctx context.Context, a *aggregation, c aggregateCall) (string, error) {
	name := c.name[0].Value
	if len(c.name) > 1 || c.distinct || len(c.args) != 1 || c.order != nil || c.within != nil {
		return b.addWhole(ctx, a, c)
	}
	reads := []pipeline.Expr{c.filter}
	if !c.args[0][0].Is("*") {
		reads = append(reads, c.args[0])
	}
	add := func(function, argument, merge string) (string, error) {
		p := partial{sql: function + "(" + argument + ")", reads: reads, merge: merge}
		if c.filter != nil {
			p.sql += " FILTER (WHERE " + b.render(c.filter) + ")"
		}
		if i := slices.IndexFunc(a.partials, func(other partial) bool { return plain(other.sql) == plain(p.sql) }); i >= 0 {
			return partialName(i), nil
		}
		var err error
		p.sqlType, err = b.typeOfSQL(ctx, p.sql, reads)
		a.partials = append(a.partials, p)
		return partialName(len(a.partials) - 1), err
	}
	argument := b.render(c.args[0])
	switch name {
	case "count":
		return add(name, argument, "sum")
	case "sum", "min", "max", "bool_and", "bool_or":
		return add(name, argument, name)
	case "avg":
		result, err := b.typeOfSQL(ctx, "avg("+argument+")", reads)
		if err != nil {
			return "", err
		}
		count, err := add("count", argument, "sum")
		if err != nil {
			return "", err
		}
		if result == "double precision" { // a sum of reals would lose digits
			argument = "(" + argument + ")::double precision"
		}
		sum, err := add("sum", argument, "sum")
		return fmt.Sprintf("(%s::%s / nullif(%s, 0))", sum, result, count), err
	default:
		return b.addWhole(ctx, a, c)
	}
}

// addWhole has an aggregate computed from a window's held rows.
func (b *builder) addWhole(ctx context.Context, a *aggregation, c aggregateCall) (_ string, err error) {
	if a.window == nil {
		return "", c.name[0].Pos.Errorf("this aggregate needs all of a group's rows, and without a window they never end; " +
			"add a WINDOW clause, or use COUNT, SUM, MIN, MAX or AVG without DISTINCT")
	}
	hold := func(e, filter pipeline.Expr) string {
		if err != nil || len(e) == 1 && (e[0].Kind == pipeline.String || e[0].Kind == pipeline.Number || e[0].Is("*", "null")) {
			return b.render(e)
		}
		h := heldValue{sql: "(" + b.render(e) + ")", reads: []pipeline.Expr{e, filter}}
		if filter != nil {
			h.sql = "CASE WHEN " + b.render(filter) + " THEN " + h.sql + " END"
		}
		if i := slices.IndexFunc(a.held, func(other heldValue) bool { return plain(other.sql) == plain(h.sql) }); i >= 0 {
			return heldName(i)
		}
		h.sqlType, err = b.typeOfSQL(ctx, h.sql, h.reads)
		a.held = append(a.held, h)
		return heldName(len(a.held) - 1)
	}
	list := func(exprs []pipeline.Expr) string {
		return joinEach(exprs, ", ", func(_ int, e pipeline.Expr) string {
			end := len(e)
			for _, word := range []string{"asc", "desc", "using", "nulls"} {
				if i := e.Find(word); i > 0 {
					end = min(end, i)
				}
			}
			return hold(e[:end], c.filter) + " " + b.render(e[end:])
		})
	}
	sql := b.render(c.name) + "("
	if c.distinct {
		sql += "DISTINCT "
	}
	switch {
	case c.within != nil: // its direct arguments are the same for the whole group
		sql += b.renderAll(c.args) + ") WITHIN GROUP (ORDER BY " + list(c.within)
	case c.order != nil:
		sql += list(c.args) + " ORDER BY " + list(c.order)
	default:
		sql += list(c.args)
	}
	if sql += ")"; c.filter != nil {
		sql += " FILTER (WHERE " + hold(c.filter, nil) + ")"
	}
	a.whole = append(a.whole, sql)
	return wholeName(len(a.whole) - 1), err
}
