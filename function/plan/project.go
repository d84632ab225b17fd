package plan

import (
	"context"
	"slices"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// joinTable adds a table, a function or a subquery to the scope.
func (b *builder) joinTable(ctx context.Context, join pipeline.Join) error {
	lateral, err := b.resolve(ctx, join.Lateral)
	if err != nil {
		return err
	}
	on, err := b.resolve(ctx, join.On)
	if err != nil {
		return err
	}
	name := join.Relation.Name
	if _, isStream := b.streams[name.Name]; isStream && name.Schema == "" {
		return name.Pos.Errorf("%s is a stream, so the join needs a bound in time; write JOIN %[1]s WITHIN 1 HOUR ON …", name)
	}
	r := relation{alias: join.Relation.Alias, reads: []pipeline.Expr{lateral, on}}
	entry := markAt(name.Pos) + name.SQL() + " AS " + pipeline.Quote(r.alias)
	if lateral != nil {
		r.alias, entry = lateralAlias(lateral), "LATERAL "+b.render(lateral)
	}
	r.join = "CROSS JOIN " + entry
	b.scope.relations = append(b.scope.relations, r)
	from, inputs := b.from()
	described, err := b.describe(ctx, "SELECT "+pipeline.Quote(r.alias)+".*"+from, inputs)
	if err != nil {
		return err
	}
	joined := &b.scope.relations[len(b.scope.relations)-1]
	for _, c := range described.results {
		if lateral != nil {
			c.typ = b.declaredType(lateral[:lateral.Skip(1)], c.typ)
		} else if kept := b.plan.pipeline.Source(name.Name); kept != nil && name.Schema == "" {
			if i := slices.Index(pipeline.FieldNames(kept.Columns), c.name); i >= 0 && hasFields(kept.Columns[i].Type) {
				c.typ = kept.Columns[i].Type
			}
		}
		joined.columns = append(joined.columns, column{name: c.name, typ: c.typ})
	}
	if on != nil {
		if joined.join = "JOIN " + entry + " ON " + b.render(on); join.Left {
			joined.join = "LEFT " + joined.join
		}
	}
	return nil
}

// lateralAlias reads f(…) [WITH ORDINALITY] [[AS] alias], or a subquery with its alias.
func lateralAlias(e pipeline.Expr) string {
	open := max(0, e.Find("("))
	i := e.Skip(open)
	if e[i:].HasPrefix("with", "ordinality") {
		i += 2
	}
	if e.At(i).Is("as") {
		i++
	}
	if e.At(i).IsName() {
		return e[i].Value
	}
	if open > 0 {
		return e[open-1].Value
	}
	return "subquery" // PostgreSQL asks for an alias
}

// expand replaces * and alias.* by columns, and names the items that PostgreSQL would not.
func (b *builder) expand(items []pipeline.Item) ([]pipeline.Item, error) {
	var expanded []pipeline.Item
	for _, item := range items {
		e, before := item.Expr, len(expanded)
		if all := len(e) == 1 && e[0].Is("*"); !all && (len(e) != 3 || !e[1:].HasPrefix(".", "*")) {
			if item.Alias == "" {
				item.Alias = b.defaultName(e)
			}
			expanded = append(expanded, item)
			continue
		}
		for _, r := range b.scope.relations {
			for _, c := range r.columns {
				if (len(e) == 1 || e[0].Value == r.alias) && !pipeline.IsReserved(c.name) {
					expanded = append(expanded, pipeline.Item{Expr: qualified(e[0].Pos, r.alias, c.name), Alias: c.name})
				}
			}
		}
		if len(expanded) == before {
			return nil, e[0].Pos.Errorf("%s is not in FROM; use the name or alias of a stream or table that is", e[0].Value)
		}
	}
	return expanded, nil
}

func (b *builder) defaultName(e pipeline.Expr) string {
	if ref, found := b.scope.bare(e); found {
		return ref.name
	}
	if _, _, next := b.path(e, 0); next == len(e) && e[next-1].IsName() {
		return e[next-1].Value
	}
	if isCall(e, 0) && e.Skip(1) == len(e) {
		return e[0].Value
	}
	return ""
}

// selectList evaluates a query's items, and leaves the scope at their rows.
func (b *builder) selectList(ctx context.Context, items []pipeline.Item) ([]column, error) {
	items, err := b.expand(items)
	if err != nil {
		return nil, err
	}
	exprs := make([]pipeline.Expr, len(items))
	for i, item := range items {
		if exprs[i], err = b.resolve(ctx, item.Expr); err != nil {
			return nil, err
		}
	}
	columns, err := b.project(ctx, exprs)
	for i := range columns {
		if items[i].Alias != "" {
			columns[i].name = items[i].Alias
		}
	}
	return columns, err
}

const severalColumns = "an item of the select list stands for several columns; name each of them"

// project applies the scope's joins and filters and evaluates some expressions.
// If there is nothing to do, as in the main job, it adds no step.
func (b *builder) project(ctx context.Context, exprs []pipeline.Expr) ([]column, error) {
	columns := make([]column, len(exprs))
	var computed []pipeline.Expr
	var places []int
	for i, e := range exprs {
		if s := b.slotOf(e); s != nil {
			columns[i] = slotColumn("?column?", s)
			continue
		}
		if name := e.At(0); b.tx == nil && len(e) == 1 && name.IsName() && !isValueWord(name) && !slices.Contains(b.scope.names(), name.Value) &&
			name.Value != b.scope.relations[0].alias {
			return nil, name.Pos.Errorf("unknown column %s; %s", name.Value, pipeline.Suggest(name.Value, b.scope.names()))
		}
		computed, places = append(computed, e), append(places, i)
	}
	if len(computed) == 0 && !b.scope.pending() {
		return columns, nil
	}
	from, inputs := b.from(computed...)
	s, err := b.prepare(ctx, "SELECT "+b.renderAll(append([]pipeline.Expr{{symbol(rowNumber)}}, computed...))+from, inputs)
	if err != nil {
		return nil, err
	}
	if len(s.results) != 1+len(computed) {
		return nil, b.pos.Errorf(severalColumns)
	}
	for i, result := range s.results[1:] {
		result.slot.typ = b.declaredType(computed[i], result.typ)
		columns[places[i]] = slotColumn(result.name, result.slot)
	}
	made := &node{parent: b.scope.node}
	b.addStep(func(ctx context.Context, r *run, in *rows) error {
		replies, err := r.exec(ctx, request{statement: s, rows: in})
		if err != nil {
			return err
		}
		out := in.pick(replies[0].sortByFirst())
		for i, result := range s.results {
			out.columns[result.slot] = replies[0].columns[i]
		}
		r.rows[made] = out
		return nil
	})
	b.scope = &scope{node: made}
	return columns, nil
}

// isValueWord reports whether a word is a value by itself.
func isValueWord(t pipeline.Token) bool {
	return t.Is("null", "true", "false", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp",
		"current_user", "session_user", "user", "current_role", "current_schema", "current_catalog")
}

// materialize is project for the middle of a query: it keeps, as slots, the
// columns of joined tables that the rest of the query may read.
func (b *builder) materialize(ctx context.Context, exprs []pipeline.Expr) ([]*slot, error) {
	wanted := len(exprs)
	var relations []relation
	for _, r := range b.scope.relations {
		kept := relation{alias: r.alias}
		for _, c := range r.columns {
			if c.slot == nil && !mentions(b.used, r.alias, c.name) {
				continue
			}
			if kept.columns = append(kept.columns, c); c.slot == nil {
				exprs = append(exprs, qualified(b.pos, r.alias, c.name))
			}
		}
		relations = append(relations, kept)
	}
	columns, err := b.project(ctx, exprs)
	if err != nil {
		return nil, err
	}
	slots := make([]*slot, len(columns))
	for i, c := range columns {
		slots[i] = c.slot
	}
	rest := slots[wanted:]
	for _, r := range relations {
		for i := range r.columns {
			if r.columns[i].slot == nil {
				r.columns[i].slot, rest = rest[0], rest[1:]
			}
		}
	}
	b.scope = &scope{node: b.scope.node, relations: relations}
	return slots[:wanted], nil
}

// A sieve returns those of some rows that pass a scope's joins and filters.
type sieve func(ctx context.Context, r *run, in *rows, candidates []int) ([]int, error)

func (b *builder) survivors(ctx context.Context) (sieve, error) {
	var s *statement
	if b.scope.pending() {
		from, inputs := b.from()
		var err error
		if s, err = b.describe(ctx, "SELECT DISTINCT "+rowNumber+from+"\nORDER BY 1", inputs); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, r *run, in *rows, candidates []int) ([]int, error) {
		if s == nil || len(candidates) == 0 {
			return candidates, nil
		}
		replies, err := r.exec(ctx, request{statement: s, rows: in.pick(candidates)})
		if err != nil {
			return nil, err
		}
		return gather(candidates, indexes(replies[0].columns[0])), nil
	}, nil
}
