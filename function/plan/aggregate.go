package plan

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// The names of a window's bounds.
const (
	windowStart = "windowstart"
	windowEnd   = "windowend"
)

// An aggregation maintains a table. A batch's rows are first merged into a table
// of open groups, where a failure can be blamed on a record. Only after the last
// part are the groups that changed, or closed, published as the user's columns.
type aggregation struct {
	name   string
	pos    pipeline.Position
	target string
	window *window // nil if the groups never close
	final  bool

	keys     []groupKey
	partials []partial
	held     []heldValue // what aggregates that cannot merge keep of each row
	whole    []string    // those aggregates, over the held values

	// The user's expressions, rewritten to read a group's state.
	items   []pipeline.Expr
	having  pipeline.Expr
	columns []column // of the result
	start   string   // the result's column for the window's start

	groups, heldRows string // the tables of state
	merge, hold      *statement
	publisher
}

// A groupKey is one expression of GROUP BY.
type groupKey struct {
	expr   pipeline.Expr
	state  string // its column in the tables of state
	column        // its column in the result
}

func (b *builder) aggregate(ctx context.Context, q *pipeline.Query, from *stream) error {
	a := &aggregation{name: q.Name, pos: q.Pos, target: q.Target.SQL(), final: q.Select.Final}
	if q.Select.Window != nil {
		a.window = b.newWindow(q.Select.Window, from.time)
	}
	noGroups := q.Pos.Errorf("a table is made by GROUP BY or an aggregate; to keep every row, write CREATE STREAM %s WITH (STORE = true) AS", q.Target)
	if q.Select.GroupBy == nil && !slices.ContainsFunc(b.used, func(e pipeline.Expr) bool { return e.Find("(") >= 0 }) {
		return noGroups
	}
	items, err := b.groupedItems(ctx, a, &q.Select)
	if err != nil {
		return err
	}
	if err := b.describeResult(ctx, a, items); err != nil {
		return err
	}
	if err := b.splitAggregates(ctx, a); err != nil {
		return err
	}
	if len(a.keys)+len(a.partials)+len(a.whole) == 0 {
		return noGroups
	}
	if len(a.partials) == 0 { // an upsert has to set something
		a.partials = []partial{{sql: "count(*)", merge: "sum", sqlType: "bigint"}}
	}
	a.groups, a.heldRows = b.stateTable(a.name, "groups"), b.stateTable(a.name, "rows")
	if err := b.make(ctx, a.name, from.lineage, a.tables()...); err != nil {
		return err
	}
	if err := b.prepareMerge(ctx, a); err != nil {
		return err
	}
	if err := b.preparePublisher(ctx, a); err != nil {
		return err
	}
	b.addStep(a.apply)
	b.program.finishers = append(b.program.finishers, step{pos: b.pos, run: a.finish})
	return nil
}

// groupedItems resolves the keys, and returns the select list with every key and
// the window's start in it, since together they identify a row.
func (b *builder) groupedItems(ctx context.Context, a *aggregation, s *pipeline.Select) ([]pipeline.Item, error) {
	items, err := b.expand(s.Items)
	if err != nil {
		return nil, err
	}
	for i := range items {
		if items[i].Expr, err = b.resolve(ctx, items[i].Expr); err != nil {
			return nil, err
		}
	}
	if a.having, err = b.resolve(ctx, s.Having); err != nil {
		return nil, err
	}
	var added []pipeline.Item
	if a.window != nil && itemNamed(items, windowStart) < 0 {
		added = append(added, pipeline.Item{Expr: pipeline.Expr{nameToken(b.pos, windowStart)}})
		if itemNamed(items, windowEnd) < 0 {
			added = append(added, pipeline.Item{Expr: pipeline.Expr{nameToken(b.pos, windowEnd)}})
		}
	}
	for _, written := range s.GroupBy {
		e, err := b.groupExpr(ctx, written, items)
		if err != nil {
			return nil, err
		}
		isBound := a.window != nil && len(e) == 1 && e[0].IsName() && (e[0].Value == windowStart || e[0].Value == windowEnd)
		if isBound || slices.ContainsFunc(a.keys, func(k groupKey) bool { return b.same(k.expr, e) }) {
			continue
		}
		a.keys = append(a.keys, groupKey{expr: e, state: "sluice_k" + strconv.Itoa(len(a.keys)+1)})
		if !slices.ContainsFunc(items, func(item pipeline.Item) bool { return b.same(item.Expr, e) }) {
			name := b.defaultName(written)
			if name == "" {
				return nil, written[0].Pos.Errorf("this key tells the table's rows apart; add it to the select list, with a name")
			}
			added = append(added, pipeline.Item{Expr: e, Alias: name})
		}
	}
	return append(added, items...), nil
}

func itemNamed(items []pipeline.Item, name string) int {
	return slices.IndexFunc(items, func(item pipeline.Item) bool {
		return len(item.Expr) == 1 && item.Expr[0].IsName() && item.Expr[0].Value == name
	})
}

// groupExpr reads an entry of GROUP BY, which may name an item by number or alias.
func (b *builder) groupExpr(ctx context.Context, e pipeline.Expr, items []pipeline.Item) (pipeline.Expr, error) {
	first := e[0]
	switch {
	case len(e) == 1 && first.Kind == pipeline.Number:
		n, _ := strconv.Atoi(first.Value)
		if n < 1 || n > len(items) {
			return nil, first.Pos.Errorf("the select list has no item %s; give a number from 1 to %d", first.Value, len(items))
		}
		return items[n-1].Expr, nil
	case len(e) == 1 && first.IsName() && !slices.Contains(b.scope.names(), first.Value):
		if i := slices.IndexFunc(items, func(item pipeline.Item) bool { return item.Alias == first.Value }); i >= 0 {
			return items[i].Expr, nil
		}
	case e.HasPrefix("rollup", "("), e.HasPrefix("cube", "("), e.HasPrefix("grouping", "sets"):
		return nil, first.Pos.Errorf("a table has one grouping; write a statement for each")
	case first.Is("(") && e.Skip(0) == len(e) && !isSubquery(e, 0):
		if inner := e.Inside(0); len(inner) == 0 || inner.Find(",") >= 0 {
			return nil, first.Pos.Errorf("GROUP BY takes a plain list; remove these parentheses")
		}
	}
	return b.resolve(ctx, e)
}

// match returns how many tokens at e[i] spell the key, however each names its columns.
func (b *builder) match(e pipeline.Expr, i int, key pipeline.Expr) int {
	start := i
	for k := 0; k < len(key); {
		mine, isColumn := b.scope.reference(e, i)
		theirs, isKeyColumn := b.scope.reference(key, k)
		switch {
		case isColumn != isKeyColumn, i >= len(e):
			return 0
		case isColumn && mine.alias == theirs.alias && mine.name == theirs.name:
			i, k = i+mine.length, k+theirs.length
		case !isColumn && e[i].Kind == key[k].Kind && e[i].Value == key[k].Value:
			i, k = i+1, k+1
		default:
			return 0
		}
	}
	return i - start
}

func (b *builder) same(e, key pipeline.Expr) bool { return b.match(e, 0, key) == len(e) }

// describeResult has PostgreSQL check the query as the user wrote it, and name its columns.
func (b *builder) describeResult(ctx context.Context, a *aggregation, items []pipeline.Item) error {
	grouping, own := []string{"()"}, b.scope.relations
	if a.window != nil {
		grouping = []string{windowStart, windowEnd}
		b.scope.relations = append(slices.Clip(own), relation{
			join: fmt.Sprintf("CROSS JOIN (SELECT NULL::timestamp AS %s, NULL::timestamp AS %s) AS sluice_window", windowStart, windowEnd),
		})
	}
	for _, item := range items {
		a.items = append(a.items, item.Expr)
	}
	places := make([]int, len(a.keys))
	for i, k := range a.keys {
		places[i] = slices.IndexFunc(a.items, func(e pipeline.Expr) bool { return b.same(e, k.expr) })
		grouping = append(grouping, strconv.Itoa(places[i]+1))
	}
	from, inputs := b.from(append(slices.Clip(a.items), a.having)...)
	b.scope.relations = own
	sql := "SELECT " + b.renderAll(a.items) + from + "\nGROUP BY " + commas(grouping)
	if a.having != nil {
		sql += "\nHAVING " + b.render(a.having)
	}
	described, err := b.describe(ctx, sql, inputs)
	if err != nil {
		return err
	}
	a.columns = described.results
	for i, item := range items {
		if item.Alias != "" {
			a.columns[i].name = item.Alias
		}
	}
	if len(a.columns) != len(items) {
		return b.pos.Errorf(severalColumns)
	}
	for i, place := range places {
		a.keys[i].column = a.columns[place]
	}
	if a.window != nil {
		a.start = a.columns[itemNamed(items, windowStart)].name
	}
	return b.checkNames(columnNames(a.columns))
}
