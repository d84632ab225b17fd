package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// A streamJoin keeps each side's recent rows in a table. A new row probes the
// other side's table and then waits in its own, so a pair is found once, by
// whichever of its rows comes second.
type streamJoin struct {
	name                 string
	left, right          joinSide
	before, after, grace int64
	outer                bool
	time                 timeline

	out     *node
	results []column // the left side's columns, then the right's
	late    *lateLog

	// A left join's rows that found no partner are listed in chunks as they expire.
	unmatched, nextChunk *statement
}

type joinSide struct {
	*stream
	alias  string
	stored []column
	table  string
	keys   []pipeline.Expr

	// keep is for how long after its time a row may still be needed.
	keep          int64
	arrive, prune *statement
}

// A join's state is kept under its statement's name, this, and its streams. The
// statement may have a table of its own, and several may insert into one table.
const joinInfix = " <- "

// chunkRows bounds the rows that the passing of time puts in memory at once.
const chunkRows = 20_000

// joinStream replaces the scope by the pairs of two streams.
func (b *builder) joinStream(ctx context.Context, q *pipeline.Query, made *stream) error {
	join := q.Select.Joins[0]
	other, err := b.stream(join.Relation.Name)
	if err != nil {
		return err
	}
	j := &streamJoin{
		name: q.Name + joinInfix + q.Select.From.Name.Name + ", " + join.Relation.Name.Name, outer: join.Left, out: &node{},
		left:   joinSide{stream: b.streams[q.Select.From.Name.Name], alias: q.Select.From.Alias},
		right:  joinSide{stream: other, alias: join.Relation.Alias},
		before: join.Within.Before.Microseconds(), after: join.Within.After.Microseconds(), grace: join.Within.Grace.Microseconds(),
	}
	j.time = timeline{left: &j.left.time, right: &j.right.time, delay: j.grace + j.after}
	made.time, made.lineage = j.time, other.lineage+"\n"+made.lineage
	if slices.Contains(b.joins, j.name) {
		return join.Pos.Errorf("another statement joins the same streams into %s; make this join a derived stream, and insert from that", q.Name)
	}
	b.joins = append(b.joins, j.name)

	b.scope.relations = append(b.scope.relations, relation{alias: j.right.alias, columns: other.columns})
	if err := b.joinKeys(ctx, j, join); err != nil {
		return err
	}
	if err := b.joinState(ctx, j, q); err != nil {
		return err
	}
	if err := b.joinStatements(ctx, j, b.render(join.On)); err != nil {
		return err
	}
	for i, c := range slices.Concat(j.left.stored, j.right.stored) {
		result := j.left.arrive.results[1+i].slot
		if hasFields(c.typ) {
			result.typ = c.typ
		}
		j.results = append(j.results, slotColumn(c.name, result))
	}
	split := len(j.left.stored)
	b.scope = &scope{node: j.out, relations: []relation{
		{alias: j.left.alias, columns: j.results[:split:split]}, {alias: j.right.alias, columns: j.results[split:]},
	}}
	b.program.steps = append(b.program.steps, step{pos: b.pos, run: j.apply})
	b.program.finishers = append(b.program.finishers, step{pos: b.pos, run: func(ctx context.Context, r *run, _ *rows) error {
		return j.finish(ctx, r, q.Pos)
	}})
	return nil
}

// joinKeys finds the equalities between the two sides, by which state is indexed.
func (b *builder) joinKeys(ctx context.Context, j *streamJoin, join pipeline.Join) error {
	if hasCall(join.On) {
		return join.Pos.Errorf("the ON of two streams cannot call a model; score in a derived stream, and join that")
	}
	for _, condition := range conjuncts(join.On) {
		sides := condition.Split("=")
		if len(sides) != 2 || slices.ContainsFunc([]string{"not", "is", "isnull", "notnull", "or", "any", "all", "some", "case"},
			func(word string) bool { return condition.Find(word) >= 0 }) {
			continue
		}
		if b.onlyAlias(sides[0]) == j.right.alias {
			slices.Reverse(sides)
		}
		if b.onlyAlias(sides[0]) == j.left.alias && b.onlyAlias(sides[1]) == j.right.alias {
			j.left.keys, j.right.keys = append(j.left.keys, sides[0]), append(j.right.keys, sides[1])
		}
	}
	common := joinEach(j.left.keys, ", ", func(i int, key pipeline.Expr) string {
		return "COALESCE(" + b.render(key) + ", " + b.render(j.right.keys[i]) + ")"
	})
	from, inputs := b.from(join.On)
	described, err := b.describe(ctx, "SELECT "+common+from+"\nWHERE "+b.render(join.On), inputs)
	if err != nil {
		return err
	}
	if len(j.left.keys) == 0 {
		return join.Pos.Errorf("a join of two streams needs an equality between them; write ON %s.id = %s.id", j.left.alias, j.right.alias)
	}
	for i, result := range described.results { // equal values hash alike only in one type
		j.left.keys[i], j.right.keys[i] = cast(j.left.keys[i], result.slot.sqlType), cast(j.right.keys[i], result.slot.sqlType)
	}
	return nil
}

// onlyAlias returns the one relation that an expression reads, or "".
func (b *builder) onlyAlias(e pipeline.Expr) string {
	alias := ""
	for i := range e {
		if ref, found := b.scope.reference(e, i); found && alias != "" && ref.alias != alias {
			return ""
		} else if found {
			alias = ref.alias
		}
	}
	return alias
}

// joinState makes the two tables, with only the columns that something reads.
func (b *builder) joinState(ctx context.Context, j *streamJoin, q *pipeline.Query) error {
	j.left.table, j.left.keep = b.stateTable(j.name, "left"), j.after
	j.right.table, j.right.keep = b.stateTable(j.name, "right"), j.before
	if j.outer { // a left row's partners must last until it expires
		j.right.keep += j.after
	}
	var tables []madeTable
	for _, side := range []*joinSide{&j.left, &j.right} {
		for _, c := range side.columns {
			inherited := side == &j.left && pipeline.IsReserved(c.name) && mentions(b.downstream(q), "", c.name)
			if inherited || c.name == pipeline.RowTime || mentions(b.used, side.alias, c.name) {
				if c.typ.Kind == data.Array && c.typ.Elem.Kind == data.Array {
					return q.Pos.Errorf("a join cannot keep %s, an array of arrays; select to_jsonb(%[1]s) in a derived stream, and join that", c.name)
				}
				side.stored = append(side.stored, c)
			}
		}
		// No column is in both indexes, so the planner cannot take one for the other.
		tables = append(tables, madeTable{name: side.table, create: fmt.Sprintf(
			"CREATE TABLE %[1]s (sluice_key bigint, sluice_expires timestamp, sluice_fixture boolean, %[2]s) %[3]s;"+
				"CREATE INDEX ON %[1]s (sluice_key, rowtime); CREATE INDEX ON %[1]s (sluice_expires);%[4]s",
			side.table, declare(side.stored), stateStorage(100), replicaIdentity(side.table))})
	}
	// The select list may change, as long as it reads the same columns.
	meaning := fmt.Sprintln(j.left.lineage, j.right.lineage, q.Select.Joins[0].On.Canonical(), j.before, j.after, j.grace, j.outer)
	return b.make(ctx, j.name, meaning, tables...)
}

// downstream lists the expressions of the queries that read a derived stream, however indirectly.
func (b *builder) downstream(q *pipeline.Query) (exprs []pipeline.Expr) {
	names := []string{q.Name}
	for _, other := range b.plan.pipeline.Queries {
		if slices.ContainsFunc(other.Reads, func(name string) bool { return slices.Contains(names, name) }) {
			names, exprs = append(names, other.Name), append(exprs, expressions(other)...)
		}
	}
	return exprs
}

func (s *joinSide) list() string {
	return joinEach(s.stored, ", ", func(_ int, c column) string { return pipeline.Quote(s.alias) + "." + pipeline.Quote(c.name) })
}

func (b *builder) joinStatements(ctx context.Context, j *streamJoin, on string) (err error) {
	left, right := pipeline.Quote(j.left.alias), pipeline.Quote(j.right.alias)
	// OFFSET 0 keeps the probe a lookup for each row, whatever the statistics say.
	probe := func(of *joinSide, when string) string {
		return fmt.Sprintf("LATERAL (SELECT * FROM %s AS %s WHERE %s.sluice_key = %s.sluice_key AND %[2]s.sluice_fixture = %[5]s AND %s AND (%s) OFFSET 0) AS %[2]s",
			of.table, pipeline.Quote(of.alias), left, right, paramFixture, when, on)
	}
	rightPartners := probe(&j.right, fmt.Sprintf("%s.rowtime BETWEEN %s.rowtime - %s AND %[2]s.rowtime + %[4]s", right, left, interval(j.before), interval(j.after)))
	leftPartners := probe(&j.left, fmt.Sprintf("%s.rowtime BETWEEN %s.rowtime - %s AND %[2]s.rowtime + %[4]s", left, right, interval(j.after), interval(j.before)))
	joins := map[*joinSide]string{&j.left: "CROSS JOIN " + rightPartners, &j.right: "CROSS JOIN " + leftPartners}
	if j.outer { // If idleness has already ended a new row's wait, it is given up at once.
		joins[&j.left] = fmt.Sprintf("LEFT JOIN %s ON true\nWHERE %s.rowtime IS NOT NULL OR %s.rowtime + %s < %s",
			rightPartners, right, left, interval(j.after), paramFrom)
	}
	pairs := j.left.list() + ", " + j.right.list()
	expiring := fmt.Sprintf("sluice_expires >= %s AND sluice_expires < %s AND sluice_fixture = %s", paramFrom, paramTo, paramFixture)
	for _, side := range []*joinSide{&j.left, &j.right} {
		var inputs []*slot
		for _, c := range side.stored {
			if !slices.Contains(inputs, c.slot) {
				inputs = append(inputs, c.slot)
			}
		}
		key, alias := "ROW("+b.renderAll(side.keys)+")", pipeline.Quote(side.alias)
		side.arrive, err = b.prepare(ctx, fmt.Sprintf(`WITH sluice_new AS (
SELECT %[1]s, CASE WHEN %[2]s IS NOT NULL THEN hash_record_extended(%[2]s, 0) END AS sluice_key, %[3]s
FROM %[4]s),
sluice_kept AS (INSERT INTO %[5]s SELECT sluice_key, rowtime + %[6]s, %[7]s, %[3]s FROM sluice_new AS %[8]s)
SELECT %[1]s, %[9]s FROM sluice_new AS %[8]s
%[10]s`, rowNumber, key, side.list(), inputRows(inputs)+aliased(side.alias, side.stored, func(_ int, c column) string { return c.slot.name() }),
			side.table, interval(side.keep), paramFixture, alias, pairs, joins[side]), inputs)
		if err != nil {
			return err
		}
		if side.prune, err = b.prepare(ctx, "DELETE FROM "+side.table+" WHERE "+expiring, nil); err != nil {
			return err
		}
	}
	if j.late, err = b.lateLog(ctx); err != nil || !j.outer {
		return err
	}
	j.unmatched, err = b.prepare(ctx, fmt.Sprintf(
		"SELECT %d, %s FROM (SELECT * FROM %s WHERE %s) AS %s\nLEFT JOIN %s ON true\nWHERE %s.rowtime IS NULL ORDER BY %[5]s.sluice_expires",
		noRecord, pairs, j.left.table, expiring, left, rightPartners, right), nil)
	if err != nil {
		return err
	}
	j.nextChunk, err = b.prepare(ctx, fmt.Sprintf("SELECT sluice_expires FROM %s WHERE %s ORDER BY 1 OFFSET %d LIMIT 1", j.left.table, expiring, chunkRows), nil)
	return err
}

func (j *streamJoin) apply(ctx context.Context, r *run, _ *rows) error {
	state := r.clock.statement(j.name)
	var requests []request
	for _, side := range []*joinSide{&j.right, &j.left} { // so that a new left row sees the new right ones
		in := r.rows[side.node]
		if in.len() == 0 {
			continue
		}
		times, own := in.column(rowTime(side.columns)).Ints, side.time.watermarks(in, j.grace)
		var late []lateRow
		onTime := in.where(func(row int) bool {
			watermark := max(own(row), state.Pruned)
			if times[row] < watermark {
				late = append(late, lateRow{row: row, at: times[row], watermark: watermark})
			}
			return times[row] >= watermark
		})
		if err := j.late.write(ctx, r, in, late); err != nil {
			return err
		}
		requests = append(requests, request{statement: side.arrive, rows: in.pick(onTime), from: state.Closed})
	}
	if len(requests) == 0 {
		return nil
	}
	replies, err := r.exec(ctx, requests...)
	if err != nil {
		return err
	}
	for i, answer := range replies {
		for n, row := range answer.columns[0].Ints {
			answer.columns[0].Ints[n] = int64(requests[i].rows.origin[row])
		}
	}
	pairs := replies[0]
	for _, more := range replies[1:] {
		for i, c := range more.columns {
			for row := range c.Len() {
				pairs.columns[i].AppendFrom(c, row)
			}
		}
	}
	r.rows[j.out] = j.rowsOf(r.part.Batch, pairs)
	return nil
}

// rowsOf reads pairs whose first column is the record that completed each.
func (j *streamJoin) rowsOf(batch *data.Batch, pairs reply) *rows {
	out := newRows(batch, pairs.sortByFirst())
	for i, c := range j.results {
		out.columns[c.slot] = pairs.columns[1+i]
	}
	return out
}

// finish gives up the left rows whose wait is over, and prunes both tables.
func (j *streamJoin) finish(ctx context.Context, r *run, pos pipeline.Position) error {
	before, inputs := r.clock.statement(j.name), j.time.inputs(r.clock)
	end := shift(inputs.newest, j.after+1) // of the last row's wait
	after := statementClock{
		Closed: max(before.Closed, min(shift(inputs.assumed, -j.grace), end)),
		Pruned: max(before.Pruned, shift(inputs.certain, -j.grace)),
	}
	reach := after
	if r.part.Batch.Flush {
		after = statementClock{Closed: max(before.Closed, end), Pruned: max(before.Pruned, shift(inputs.newest, 1))}
		reach = statementClock{Closed: forever, Pruned: forever}
	}
	r.clock.Statements[j.name] = after
	for from := before.Closed; j.outer && from < reach.Closed; {
		replies, err := r.exec(ctx, request{statement: j.nextChunk, from: from, to: reach.Closed})
		if err != nil {
			return err
		}
		to := reach.Closed
		if cut := replies[0].columns[0]; cut.Len() > 0 {
			to = cut.Ints[0] + 1
		}
		if replies, err = r.exec(ctx, request{statement: j.unmatched, from: from, to: to}); err != nil {
			return err
		}
		r.rows = map[*node]*rows{j.out: j.rowsOf(r.part.Batch, replies[0])}
		if err := r.flow(ctx); isValueError(err) {
			return pos.Errorf("a row that found no partner in this LEFT JOIN is refused further on, and its record is already stored: %w; "+
				"allow for the right side's nulls there, as with COALESCE", err)
		} else if err != nil {
			return err
		}
		from = to
	}
	if reach.Pruned <= before.Pruned {
		return nil
	}
	_, err := r.exec(ctx,
		request{statement: j.left.prune, from: before.Pruned, to: reach.Pruned},
		request{statement: j.right.prune, from: before.Pruned, to: reach.Pruned})
	return err
}
