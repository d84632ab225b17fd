package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A stream is a source or a derived stream, as queries see it.
type stream struct {
	node    *node
	columns []column // its own, and then the ROW columns
	time    timeline

	// lineage spells out how its rows are made, to tell when state no longer fits.
	lineage string
}

// A builder turns a plan's queries into a program.
type builder struct {
	plan    *Plan
	tx      *store.Tx // nil while there is no database
	program *program

	streams   map[string]*stream // nil for one that cannot be built without a database
	slots     map[string]*slot   // by the value of the token that names them
	scorings  []*scoring
	joins     []string // the names under which joins of streams keep their state
	typeNames map[uint32]string

	// The rest is about the statement in hand.
	name    string
	pos     pipeline.Position
	tokens  pipeline.Expr
	scope   *scope
	used    []pipeline.Expr // every expression that it evaluates
	calls   []call
	called  map[string]*scoring
	results map[string]*slot // of calls, so that one in GROUP BY equals its twin in the select list
	mistake error
}

// newBuilder starts from the plan's sources and early scorings.
func (p *Plan) newBuilder(tx *store.Tx) *builder {
	b := &builder{
		plan: p, tx: tx, program: &program{plan: p, selected: map[string][]column{}}, scorings: slices.Clone(p.early),
		streams: map[string]*stream{}, slots: map[string]*slot{}, typeNames: map[uint32]string{},
	}
	maps.Copy(b.slots, p.slots)
	for _, s := range p.sources {
		if len(s.Key) == 0 {
			b.streams[s.Name] = &s.stream
		}
	}
	return b
}

func (b *builder) newSlot(typ data.Type, derive func(*rows) *data.Column) *slot {
	s := &slot{id: len(b.slots), typ: typ, sqlType: SQLType(typ), derive: derive}
	b.slots[s.expr()[0].Value] = s
	return s
}

// fail keeps the first mistake found while rendering, for describe to return.
func (b *builder) fail(pos pipeline.Position, format string, args ...any) {
	if b.mistake == nil {
		b.mistake = pos.Errorf(format, args...)
	}
}

func (b *builder) note(format string, args ...any) {
	b.program.notes = append(b.program.notes, Note{Name: b.name, Text: fmt.Sprintf(format, args...)})
}

func (b *builder) step(run stepFunc) step { return step{pos: b.pos, reads: b.scope.node, run: run} }

// addStep adds a step that computes. PostgreSQL's errors there, which become the
// reasons of dead letters, would not otherwise say which statement failed.
func (b *builder) addStep(compute stepFunc) {
	name := b.name
	b.program.steps = append(b.program.steps, b.step(func(ctx context.Context, r *run, in *rows) error {
		err := compute(ctx, r, in)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			refusal.Message = name + ": " + refusal.Message
		}
		return err
	}))
}

// addWrite adds a step that runs after every query has read its tables.
func (b *builder) addWrite(run stepFunc) { b.program.writes = append(b.program.writes, b.step(run)) }

// expressions lists everything that a query evaluates on its rows.
func expressions(q *pipeline.Query) []pipeline.Expr {
	s := &q.Select
	exprs := append([]pipeline.Expr{s.Where, s.Having}, s.GroupBy...)
	for _, item := range s.Items {
		exprs = append(exprs, item.Expr)
	}
	for _, join := range s.Joins {
		exprs = append(exprs, join.Lateral, join.On)
	}
	return exprs
}

// begin takes a query in hand, with its first stream as the scope.
func (b *builder) begin(q *pipeline.Query) (from *stream, err error) {
	b.name, b.pos, b.tokens, b.called, b.mistake = q.Name, q.Pos, q.Tokens, map[string]*scoring{}, nil
	b.used, b.results = expressions(q), map[string]*slot{}
	if b.calls, err = b.plan.callsIn(b.used); err != nil {
		return nil, err
	}
	for _, e := range b.used {
		b.refuseOver(e)
	}
	for _, c := range b.calls {
		b.used = append(b.used, c.args...)
	}
	if from, err = b.stream(q.Select.From.Name); err != nil {
		return nil, err
	}
	b.scope = &scope{node: from.node, relations: []relation{{alias: q.Select.From.Alias, columns: from.columns}}}
	return from, b.mistake
}

func (b *builder) stream(name pipeline.Name) (*stream, error) {
	s, known := b.streams[name.Name]
	switch {
	case known && name.Schema == "" && s == nil:
		return nil, errNeedsDatabase
	case known && name.Schema == "":
		return s, nil
	case slices.Contains(b.plan.pipeline.Tables, name.String()):
		return nil, name.Pos.Errorf("%s is not a stream that is defined before this; read a stream here, and JOIN tables to it without WITHIN", name)
	default:
		return nil, name.Pos.Errorf("unknown stream %s; %s", name, pipeline.Suggest(name.Name, slices.Sorted(maps.Keys(b.streams))))
	}
}

func (b *builder) query(ctx context.Context, q *pipeline.Query) error {
	from, err := b.begin(q)
	if err != nil {
		return err
	}
	made := &stream{time: from.time, lineage: from.lineage + "\n" + q.Canonical}
	for i, join := range q.Select.Joins {
		switch {
		case slices.ContainsFunc(b.scope.relations, func(r relation) bool { return r.alias == join.Relation.Alias }):
			err = join.Pos.Errorf("%s is in FROM twice; give one another name with AS", join.Relation.Alias)
		case join.Within == nil:
			err = b.joinTable(ctx, join)
		case i > 0 || join.Lateral != nil:
			err = join.Pos.Errorf("WITHIN joins two streams, as the first join of a statement; make a derived stream of what comes before it")
		default:
			err = b.joinStream(ctx, q, made)
		}
		if err != nil {
			return err
		}
	}
	if err := b.where(ctx, q.Select.Where); err != nil {
		return err
	}
	if q.Kind == pipeline.CreateTableAs {
		return b.aggregate(ctx, q, made)
	}
	// The ROW columns are those of the first relation, under the slots that a join has given them.
	inherited := slices.DeleteFunc(slices.Clone(b.scope.relations[0].columns), func(c column) bool { return !pipeline.IsReserved(c.name) })
	columns, err := b.selectList(ctx, q.Select.Items)
	if err != nil {
		return err
	}
	if q.Kind == pipeline.InsertSelect {
		return b.insert(ctx, q, columns)
	}
	made.node = b.scope.node
	return b.derive(ctx, q, made, columns, inherited)
}

// where adds the conditions that name no model first, so that they keep rows
// from being blamed for what a model refuses.
func (b *builder) where(ctx context.Context, condition pipeline.Expr) error {
	parts := conjuncts(condition)
	b.scope.filters = slices.DeleteFunc(slices.Clone(parts), hasCall)
	for _, part := range slices.DeleteFunc(parts, func(e pipeline.Expr) bool { return !hasCall(e) }) {
		resolved, err := b.resolve(ctx, part)
		if err != nil {
			return err
		}
		b.scope.filters = append(b.scope.filters, resolved)
	}
	return nil
}

// derive makes a stream of a query's columns.
func (b *builder) derive(ctx context.Context, q *pipeline.Query, made *stream, columns, inherited []column) error {
	for _, c := range columns {
		passesThrough := slices.ContainsFunc(inherited, func(row column) bool { return row.name == c.name && row.slot == c.slot })
		if pipeline.IsReserved(c.name) && !passesThrough {
			return q.Pos.Errorf("a derived stream inherits %s and cannot redefine it; give the column another name with AS", c.name)
		}
	}
	if err := b.checkNames(columnNames(columns)); err != nil {
		return err
	}
	made.columns = append(slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return pipeline.IsReserved(c.name) }), inherited...)
	b.streams[q.Target.Name], b.program.selected[q.Name] = made, columns
	if q.Store {
		return b.store(ctx, q, columns)
	}
	if !slices.ContainsFunc(b.plan.pipeline.Queries, func(other *pipeline.Query) bool { return slices.Contains(other.Reads, q.Name) }) {
		b.addWrite(func(_ context.Context, r *run, in *rows) error {
			if r.tracing() {
				r.output(data.Output{Table: q.Name, Count: in.len(), Rows: in.frame(columns)})
			}
			return nil
		})
	}
	return nil
}

func (b *builder) checkNames(names []string) error {
	for i, name := range names {
		if name == "?column?" {
			return b.pos.Errorf("column %d has no name; give it one with AS", i+1)
		}
		if slices.Contains(names[:i], name) {
			return b.pos.Errorf("two columns are named %s; give one another name with AS", name)
		}
	}
	return nil
}
