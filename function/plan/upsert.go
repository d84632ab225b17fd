package plan

import (
	"context"
	"slices"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// upsertTarget is an INSERT that still lacks its ON CONFLICT.
type upsertTarget struct {
	table   *store.Table
	columns []column
	values  []string
	inputs  []*slot
	insert  string
}

// An upsert gives the result of applying its rows one by one. PostgreSQL refuses
// to update a row twice in a statement, so the nth row of each key goes in round n.
type upsert struct {
	write tracedStatement

	// repeats lists the rows of each key that occurs more than once. If it is nil,
	// a repeat fails the statement, and the store splits the batch.
	repeats *statement

	// overwrites is set if an update only copies values, so that rows between a
	// key's first and last have no effect; complete, if the first has none either.
	overwrites, complete bool
}

// maxRounds is how many statements share a round trip.
const maxRounds = 1000

func (b *builder) upsert(ctx context.Context, q *pipeline.Query, target upsertTarget) (err error) {
	b.scope = &scope{node: b.scope.node}
	names := columnNames(target.columns)
	sql := target.insert + "\n" + b.render(q.Conflict)
	var u upsert
	if u.write, err = b.prepareTraced(ctx, sql, quoteNames(names), target.inputs); err != nil {
		return err
	}
	var key []string
	if update := q.Conflict.Find("do", "update", "set"); update >= 0 {
		if key, err = b.findRepeats(ctx, &u, q.Conflict[2:update], target); err != nil {
			return err
		}
		var copied []string
		copied, u.overwrites = copiedColumns(q.Conflict[update+3:])
		u.complete = u.overwrites && !slices.ContainsFunc(names, func(name string) bool {
			return !slices.Contains(copied, name) && !slices.Contains(key, name)
		})
	}
	b.addWrite(func(ctx context.Context, r *run, in *rows) error {
		rounds, err := u.rounds(ctx, r, in)
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(rounds, maxRounds) {
			replies, err := r.exec(ctx, chunk...)
			if err != nil {
				return target.table.Explain(err, names)
			}
			r.outputReplies(data.Output{Table: q.Name, Key: key}, replies...)
		}
		return nil
	})
	return nil
}

// findRepeats prepares the search for repeated keys, which is PostgreSQL's since
// only it knows when two are equal. It returns the key, if that is plain columns.
func (b *builder) findRepeats(ctx context.Context, u *upsert, conflict pipeline.Expr, target upsertTarget) (key []string, err error) {
	var parts []pipeline.Expr
	filter := ""
	if conflict.HasPrefix("on", "constraint") {
		err = b.tx.QueryRow(ctx, `
			SELECT ARRAY(SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
			WHERE conrelid = $1 AND conname = $2)`, target.table.OID, conflict.At(2).Value).Scan(&key)
		for _, name := range key {
			parts = append(parts, pipeline.Expr{nameToken(b.pos, name)})
		}
	} else {
		parts = conflict.Inside(0).Split(",")
		if where := conflict.Find("where"); where >= 0 {
			filter = " AND (" + b.render(conflict[where+1:]) + ")"
		}
		for _, part := range parts {
			key = append(key, part.At(0).Value)
		}
	}
	names := columnNames(target.columns)
	for _, c := range target.table.Columns {
		if !slices.Contains(names, c.Name) && mentions(append(parts, conflict), "", c.Name) {
			return nil, err // a default or a generated column decides
		}
	}
	if err != nil || slices.ContainsFunc(parts, func(e pipeline.Expr) bool { return e.Find(".") >= 0 || len(e) > 1 && e[1].IsName() }) {
		return nil, err // a qualified name, a collation or an operator class
	}
	stored := aliased("sluice_stored", target.columns, func(i int, c column) string {
		if c.typ.Kind == data.Varchar { // a cast to the column's size would cut a long key down to another
			return target.values[i]
		}
		return "(" + target.values[i] + ")::" + target.table.Column(c.name).SQLType
	})
	u.repeats, err = b.prepare(ctx, "SELECT array_agg("+rowNumber+")\nFROM "+inputRows(target.inputs)+stored+
		"\nWHERE ROW("+b.renderAll(parts)+") IS NOT NULL"+filter+"\nGROUP BY "+b.renderAll(parts)+" HAVING count(*) > 1", target.inputs)
	if slices.ContainsFunc(parts, func(e pipeline.Expr) bool { return len(e) > 1 }) {
		key = nil
	}
	return key, err
}

// copiedColumns reads a SET list that is only of the form a = EXCLUDED.a.
func copiedColumns(set pipeline.Expr) (names []string, only bool) {
	for _, e := range set.Split(",") {
		if len(e) != 5 || !e[1:].HasPrefix("=", "excluded", ".") || e[0].Value != e[4].Value {
			return nil, false
		}
		names = append(names, e[0].Value)
	}
	return names, true
}

func (u *upsert) rounds(ctx context.Context, r *run, in *rows) ([]request, error) {
	const skipped = -1
	roundOf := make([]int, in.len())
	if u.repeats != nil && in.len() > 1 {
		replies, err := r.exec(ctx, request{statement: u.repeats, rows: in})
		if err != nil {
			return nil, err
		}
		keys := replies[0].columns[0]
		for key := range keys.Len() {
			start, end := keys.Bounds(key)
			repeats := keys.Elem.Ints[start:end]
			slices.Sort(repeats)
			round := 0
			for n, row := range repeats {
				if n < len(repeats)-1 && (u.complete || u.overwrites && n > 0) {
					roundOf[row] = skipped
				} else {
					roundOf[row], round = round, round+1
				}
			}
		}
	}
	picks := make([][]int, slices.Max(roundOf)+1)
	for row, round := range roundOf {
		if round != skipped {
			picks[round] = append(picks[round], row)
		}
	}
	requests := make([]request, len(picks))
	for i := range picks {
		requests[i] = request{statement: u.write.choose(r), rows: in.pick(picks[i])}
	}
	return requests, nil
}
