package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A publisher holds the statements that take groups, by address, from the state
// to the result.
type publisher struct {
	// A unique index does not hold for nulls, so rows with a null key have an
	// index and statements of their own. Each list retracts, then upserts.
	plainKeys, nullKeys []tracedStatement

	closing  *statement   // lists a chunk of the groups that close in a span of time
	discard  []*statement // drops closed groups
	identify *statement   // names a group
}

// resultKey lists the result's columns that tell its rows apart.
func (a *aggregation) resultKey() []string {
	key := each(a.keys, func(_ int, k groupKey) string { return k.name })
	if a.window != nil {
		return append([]string{a.start}, key...)
	}
	return key
}

// resultIndex spells a unique index of the result, as ON CONFLICT does too.
func (a *aggregation) resultIndex(nulls bool) string {
	var terms, names []string
	for _, k := range a.keys {
		name := pipeline.Quote(k.name)
		if names = append(names, name); nulls {
			terms = append(terms, k.nullSafe(name)...)
		} else {
			terms = append(terms, name)
		}
	}
	switch {
	case a.window.isSession(): // sessions that have merged are found by key
		terms = append(terms, pipeline.Quote(a.start))
	case a.window != nil:
		terms = append([]string{pipeline.Quote(a.start)}, terms...)
	case len(terms) == 0:
		terms = []string{"(true)"}
	}
	if nulls {
		return "(" + commas(terms) + ") WHERE " + anyNull(names)
	}
	return "(" + commas(terms) + ")"
}

func (a *aggregation) resultTable() madeTable {
	create := fmt.Sprintf("CREATE TABLE %s (%s)", a.target, declare(a.columns))
	if !a.final {
		create += " WITH (fillfactor = 70)"
	}
	if a.window.isSession() && len(a.keys) > 0 {
		create += fmt.Sprintf("; CREATE INDEX ON %s (%s)", a.target, pipeline.Quote(a.start))
	}
	create += "; CREATE UNIQUE INDEX ON " + a.target + " " + a.resultIndex(false)
	if len(a.keys) > 0 {
		create += "; CREATE UNIQUE INDEX ON " + a.target + " " + a.resultIndex(true)
	}
	return madeTable{name: a.target, create: create + "; " + replicaIdentity(a.target)}
}

const addressed = "sluice_group.ctid = ANY (" + paramAddresses + ")"

// heldBy selects from a group's held rows, up to some time.
func (a *aggregation) heldBy(list, until string) string {
	return fmt.Sprintf("SELECT %s FROM %s AS held WHERE %s AND held.sluice_fixture = %s AND sluice_time >= sluice_group.sluice_start AND sluice_time < %s",
		list, a.heldRows, and(equal(a.keyTerms("held."), a.keyTerms("sluice_group."))), paramFixture, until)
}

// groupScope writes a FROM in which the user's expressions can read a group.
func (b *builder) groupScope(a *aggregation) string {
	from := "\nFROM " + a.groups + " AS sluice_group"
	if a.window != nil {
		from += fmt.Sprintf("\nCROSS JOIN LATERAL (SELECT sluice_start AS %s, sluice_end AS %s) AS sluice_window", windowStart, windowEnd)
	}
	for _, r := range b.scope.relations {
		var columns []column
		var values []string
		for _, k := range a.keys {
			if ref, isColumn := b.scope.bare(k.expr); isColumn && ref.alias == r.alias {
				columns, values = append(columns, ref.column), append(values, k.state)
			}
		}
		from += aliased(r.alias, columns, func(i int, _ column) string { return values[i] })
	}
	if len(a.whole) == 0 {
		return from
	}
	held := a.heldBy("*", "sluice_group.sluice_end")
	if a.window.hops() { // a row may have been late for its first windows
		held += " AND sluice_first <= sluice_group.sluice_end"
	}
	return from + fmt.Sprintf("\nCROSS JOIN LATERAL (SELECT %s FROM (%s ORDER BY sluice_time, sluice_arrival OFFSET 0) AS held) AS sluice_whole",
		commas(each(a.whole, func(i int, sql string) string { return sql + " AS " + wholeName(i) })), held)
}

func (b *builder) preparePublisher(ctx context.Context, a *aggregation) (err error) {
	if a.plainKeys, err = b.prepareWrites(ctx, a, false); err != nil {
		return err
	}
	if len(a.keys) > 0 {
		if a.nullKeys, err = b.prepareWrites(ctx, a, true); err != nil {
			return err
		}
	}
	identity := each(a.keys, func(_ int, k groupKey) string { return k.state + " AS " + pipeline.Quote(k.name) })
	if a.window != nil {
		identity = append([]string{"sluice_start AS " + pipeline.Quote(a.start)}, identity...)
	}
	groups := a.groups + " AS sluice_group"
	if a.identify, err = b.describe(ctx, "SELECT "+commas(identity)+" FROM "+groups+" WHERE "+addressed, nil); err != nil || a.window == nil {
		return err
	}
	a.closing, err = b.prepare(ctx, fmt.Sprintf(
		"SELECT ctid, %s FROM %s WHERE sluice_closes > %s AND sluice_closes <= %s AND sluice_fixture = %s ORDER BY sluice_closes LIMIT %d",
		anyNull(a.stateKeys()), groups, paramFrom, paramTo, paramFixture, chunkRows), nil)
	if err != nil {
		return err
	}
	discards := []string{"DELETE FROM " + groups + " WHERE " + addressed}
	if len(a.whole) > 0 {
		until := "sluice_group.sluice_end"
		if a.window.hops() { // the rest are in later windows too
			until = "sluice_group.sluice_start + " + interval(a.window.advance)
		}
		discards = slices.Insert(discards, 0, fmt.Sprintf("DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT found.ctid FROM %s, LATERAL (%s OFFSET 0) AS found WHERE %s))",
			a.heldRows, groups, a.heldBy("ctid", until), addressed))
	}
	for _, sql := range discards {
		s, err := b.prepare(ctx, sql, nil)
		if err != nil {
			return err
		}
		a.discard = append(a.discard, s)
	}
	return nil
}

func (b *builder) prepareWrites(ctx context.Context, a *aggregation, nulls bool) (writes []tracedStatement, _ error) {
	from, having := b.groupScope(a), "true"
	if a.having != nil {
		having = "(" + b.render(a.having) + ")"
	}
	if !a.final && (a.having != nil || a.window.isSession()) {
		retract, err := b.prepareTraced(ctx, a.retraction(from, having, nulls), commas([]string{"true AS " + pipeline.DeletedColumn},
			each(a.resultKey(), func(_ int, name string) string { return pipeline.Quote(name) })), nil)
		if err != nil {
			return nil, err
		}
		writes = append(writes, retract)
	}
	names := columnNames(a.columns)
	values := each(a.items, func(i int, e pipeline.Expr) string { return "(" + b.render(e) + ")::" + a.columns[i].slot.sqlType })
	upsert, err := b.prepareTraced(ctx, fmt.Sprintf("INSERT INTO %s (%s)\nSELECT %s%s\nWHERE %s AND %s%s\nON CONFLICT %s %s",
		a.target, quoteNames(names), commas(values), from, addressed, having, a.inIndexOrder("sluice_start"),
		a.resultIndex(nulls), overwrite(names, a.resultKey())), quoteNames(names), nil)
	return append(writes, upsert), err
}

// retraction deletes a group's row if it no longer passes HAVING, and the rows
// of the sessions that it has swallowed.
func (a *aggregation) retraction(from, having string, nulls bool) string {
	var conditions, shown []string
	for _, k := range a.keys {
		name := "shown." + pipeline.Quote(k.name)
		if shown = append(shown, name); nulls {
			conditions = append(conditions, equal(k.nullSafe(name), k.nullSafe("sluice_group."+k.state))...)
		} else {
			conditions = append(conditions, name+" = sluice_group."+k.state)
		}
	}
	if nulls {
		conditions = append(conditions, anyNull(shown))
	}
	start, stale := "shown."+pipeline.Quote(a.start), having+" IS NOT TRUE"
	list := "shown.ctid"
	if a.window.isSession() {
		conditions = append(conditions, start+" >= sluice_group.sluice_start", start+" < sluice_group.sluice_end")
		list, stale = list+", "+start+" AS sluice_shown", "(sluice_shown > sluice_start OR "+stale+")"
	} else if a.window != nil {
		conditions = append(conditions, start+" = sluice_group.sluice_start")
	}
	return fmt.Sprintf("DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT sluice_found.ctid%[2]s\n"+
		"CROSS JOIN LATERAL (SELECT %[3]s FROM %[1]s AS shown WHERE %[4]s OFFSET 0) AS sluice_found\nWHERE %[5]s AND %[6]s))",
		a.target, from, list, and(conditions), addressed, stale)
}

// finish publishes the groups that changed, and closes the windows that are final.
func (a *aggregation) finish(ctx context.Context, r *run, _ *rows) error {
	var changed []reply
	for _, t := range r.touched {
		if t.of == a {
			changed = append(changed, t.groups)
		}
	}
	if err := a.publish(ctx, r, changed...); err != nil || a.window == nil {
		return err
	}
	w, flush := a.window, r.part.Batch.Flush
	from := r.clock.statement(a.name).Closed
	to := max(from, w.closedThrough(r.clock, flush))
	r.clock.Statements[a.name] = statementClock{Closed: to, Pruned: to}
	if flush {
		to = forever
	}
	for more := to > from && (w.isSession() || w.endAfter(from) <= to); more; {
		replies, err := r.exec(ctx, request{statement: a.closing, from: from, to: to})
		if err != nil || replies[0].count == 0 {
			return err
		}
		closed := replies[0]
		if a.final {
			if err := a.publish(ctx, r, closed); err != nil {
				return err
			}
		}
		var discards []request
		for _, s := range a.discard {
			discards = append(discards, request{statement: s, addresses: append(addressesOf(false, closed), addressesOf(true, closed)...)})
		}
		if _, err := r.exec(ctx, discards...); err != nil {
			return err
		}
		more = closed.count == chunkRows
	}
	return nil
}

// addressesOf picks the groups with a null key, or those without.
func addressesOf(nulls bool, groups ...reply) (addresses [][]byte) {
	for _, listed := range groups {
		for row, hasNull := range listed.columns[1].Ints {
			if nulls == (hasNull != 0) {
				addresses = append(addresses, listed.columns[0].BytesAt(row))
			}
		}
	}
	return addresses
}

func (a *aggregation) publish(ctx context.Context, r *run, groups ...reply) error {
	for i, writes := range [][]tracedStatement{a.plainKeys, a.nullKeys} {
		addresses := addressesOf(i == 1, groups...)
		if len(addresses) == 0 {
			continue
		}
		try := func(addresses [][]byte) ([]reply, error) {
			requests := []request{savepoint}
			for _, write := range writes {
				requests = append(requests, request{statement: write.choose(r), addresses: addresses})
			}
			return r.exec(ctx, append(requests, release)...)
		}
		replies, err := try(addresses)
		if isValueError(err) {
			return a.nameGroup(ctx, r, addresses, err, try)
		} else if err != nil {
			return err
		}
		r.outputReplies(data.Output{Table: a.name, Key: append([]string{}, a.resultKey()...)}, replies...)
	}
	return nil
}

// nameGroup searches for the group whose result fails, and stops the pipeline.
func (a *aggregation) nameGroup(ctx context.Context, r *run, addresses [][]byte, failure error, try func([][]byte) ([]reply, error)) error {
	for failed := true; ; {
		if failed {
			if _, err := r.exec(ctx, rollBack, release); err != nil {
				return err
			}
		}
		if len(addresses) == 1 {
			break
		}
		half := len(addresses) / 2
		_, err := try(addresses[:half])
		switch failed = err != nil; {
		case !failed:
			addresses = addresses[half:]
		case isValueError(err):
			addresses, failure = addresses[:half], err
		default:
			return err
		}
	}
	replies, err := r.exec(ctx, request{statement: a.identify, addresses: addresses})
	if err != nil {
		return err
	}
	group := []byte("{}")
	if replies[0].count > 0 {
		group = (&data.Frame{Columns: replies[0].columns}).AppendJSON(nil, 0)
	}
	return a.pos.Errorf("the result of the group %s in %s fails, which is no record's fault: %w; guard the expression, as with NULLIF, and then %s",
		group, a.name, failure, rebuild)
}

// isValueError reports whether a statement failed for the values that it met.
func isValueError(err error) bool {
	if _, blamed := errors.AsType[*store.BlameError](err); blamed {
		return true
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && !data.IsPermanent(err) &&
		slices.ContainsFunc([]string{"21", "22", "23", "54", "P0"}, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
}
