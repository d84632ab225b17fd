package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// maxKeyBytes keeps a group's key within what every index on it can hold, so
// that a longer one fails where its record can still be blamed.
const maxKeyBytes = 2000

// stateStorage has a table of state vacuumed early and at full speed, since most
// of its rows are soon dead.
func stateStorage(fillFactor int) string {
	return fmt.Sprintf("WITH (fillfactor = %d, autovacuum_vacuum_scale_factor = 0.1, autovacuum_vacuum_cost_delay = 0)", fillFactor)
}

// replicaIdentity lets a table without a primary key be changed in a database
// that publishes all its tables.
func replicaIdentity(table string) string { return "ALTER TABLE " + table + " REPLICA IDENTITY FULL" }

func commas(parts ...[]string) string { return strings.Join(slices.Concat(parts...), ", ") }

func each[T any](items []T, spell func(int, T) string) []string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(i, item)
	}
	return parts
}

// bytewise spares text the cost of a language's order where only equality matters.
func (k groupKey) bytewise(value string) string {
	if k.slot.sqlType == "text" {
		return value + ` COLLATE "C"`
	}
	return value
}

// nullSafe wraps a key so that an index takes two nulls for equal, as GROUP BY
// does. Arrays compare that way in every version of PostgreSQL.
func (k groupKey) nullSafe(value string) []string {
	terms := []string{k.bytewise("(ARRAY[" + value + "])")}
	if strings.HasSuffix(k.slot.sqlType, "[]") { // wrapped, a null array is an empty one
		terms = append(terms, "("+value+" IS NULL)")
	}
	return terms
}

// keyTerms lists the null-safe keys of a table of state.
func (a *aggregation) keyTerms(prefix string) (terms []string) {
	for _, k := range a.keys {
		terms = append(terms, k.nullSafe(prefix+k.state)...)
	}
	return terms
}

func equal(left, right []string) []string {
	return each(left, func(i int, term string) string { return term + " = " + right[i] })
}

func and(conditions ...[]string) string {
	return strings.Join(append(slices.Concat(conditions...), "true"), " AND ")
}

func (a *aggregation) stateKeys() []string {
	return each(a.keys, func(_ int, k groupKey) string { return k.state })
}

// anyNull tests some columns for a null.
func anyNull(columns []string) string {
	return "(" + strings.Join(append(each(columns, func(_ int, c string) string { return c + " IS NULL" }), "false"), " OR ") + ")"
}

// identity lists the unique index of the groups of a window that is not a session.
func (a *aggregation) identity() []string {
	if a.window == nil {
		return append(a.keyTerms(""), "sluice_fixture")
	}
	return slices.Concat([]string{"sluice_closes"}, a.keyTerms(""), []string{"sluice_fixture"})
}

func (a *aggregation) tables() []madeTable {
	keys := each(a.keys, func(_ int, k groupKey) string { return k.state + " " + k.slot.sqlType })
	partials := each(a.partials, func(i int, p partial) string { return partialName(i) + " " + p.sqlType })
	own := []string{"sluice_fixture boolean"}
	if a.window != nil {
		own = append(own, "sluice_start timestamp", "sluice_end timestamp", "sluice_closes timestamp")
	}
	var limit []string
	if slices.ContainsFunc(a.keys, func(k groupKey) bool { return data.NewColumn(data.Field{Type: k.typ}, 0).Ends != nil }) {
		limit = []string{fmt.Sprintf("CONSTRAINT group_key_is_at_most_%d_bytes CHECK (pg_column_size(ROW(%s)) <= %[1]d)", maxKeyBytes, commas(a.stateKeys()))}
	}
	fillFactor, indexes := 50, fmt.Sprintf("CREATE UNIQUE INDEX ON %s (%s)", a.groups, commas(a.identity()))
	if a.window.isSession() {
		fillFactor = 100
		indexes = fmt.Sprintf("CREATE INDEX ON %[1]s (%[2]s); CREATE INDEX ON %[1]s (sluice_closes)", a.groups, commas(a.keyTerms(""), []string{"sluice_end"}))
	}
	tables := []madeTable{a.resultTable(), {name: a.groups, create: fmt.Sprintf("CREATE TABLE %s (%s) %s; %s; %s",
		a.groups, commas(own, keys, partials, limit), stateStorage(fillFactor), indexes, replicaIdentity(a.groups))}}
	if len(a.whole) == 0 {
		return tables
	}
	own = []string{"sluice_fixture boolean", "sluice_time timestamp", "sluice_first timestamp"}
	held := each(a.held, func(i int, h heldValue) string { return heldName(i) + " " + h.sqlType })
	return append(tables, madeTable{name: a.heldRows, create: fmt.Sprintf(
		"CREATE TABLE %[1]s (%[2]s, sluice_arrival bigint GENERATED ALWAYS AS IDENTITY) %[3]s; CREATE INDEX ON %[1]s (%[4]s); %[5]s",
		a.heldRows, commas(own, keys, held), stateStorage(100), commas(a.keyTerms(""), []string{"sluice_time"}), replicaIdentity(a.heldRows))})
}

// prepareMerge writes the statements that take a batch's rows into the state.
func (b *builder) prepareMerge(ctx context.Context, a *aggregation) (err error) {
	var keyReads []pipeline.Expr
	for _, k := range a.keys {
		keyReads = append(keyReads, k.expr)
	}
	keys := each(a.keys, func(_ int, k groupKey) string {
		return "(" + b.render(k.expr) + ")::" + k.slot.sqlType + " AS " + k.state
	})
	reads := slices.Clone(keyReads)
	for _, p := range a.partials {
		reads = append(reads, p.reads...)
	}

	// First the batch is reduced to a row for each key and stretch of time.
	grouped, values := slices.Clone(keys), each(a.partials, func(i int, p partial) string { return p.sql + " AS " + partialName(i) })
	if w := a.window; w != nil {
		reads, grouped = append(reads, w.first.expr(), w.last.expr()), append(grouped, w.last.name()+" AS sluice_last")
		if w.hops() {
			grouped = append(grouped, w.first.name()+" AS sluice_first")
		} else if w.isSession() {
			reads = append(reads, w.rowTime.expr())
			values = append(values, fmt.Sprintf("min(%[1]s) AS sluice_start, max(%[1]s) + %[2]s AS sluice_end", w.rowTime.name(), interval(w.gap)))
		}
	}
	from, inputs := b.from(reads...)
	reduced := "SELECT " + commas(grouped, values) + from + "\nGROUP BY " +
		commas(each(grouped, func(i int, _ string) string { return fmt.Sprint(i + 1) }), []string{"()"})
	sql := a.upsertGroups(reduced)
	if a.window.isSession() {
		sql = a.mergeSessions(reduced)
	}
	if a.merge, err = b.prepare(ctx, sql+"\nRETURNING ctid, "+anyNull(a.stateKeys()), inputs); err != nil || a.window == nil {
		return err
	}
	w := a.window
	if w.late, err = b.lateLog(ctx); err != nil {
		return err
	}
	if w.survivors, err = b.survivors(ctx); err != nil || len(a.whole) == 0 {
		return err
	}
	reads = append(slices.Clone(keyReads), w.rowTime.expr(), w.first.expr())
	for _, h := range a.held {
		reads = append(reads, h.reads...)
	}
	from, inputs = b.from(reads...)
	held := each(a.held, func(_ int, h heldValue) string { return "(" + h.sql + ")::" + h.sqlType })
	a.hold, err = b.prepare(ctx, "INSERT INTO "+a.heldRows+"\nSELECT "+
		commas([]string{paramFixture, w.rowTime.name(), w.first.name()}, keys, held)+from+"\nORDER BY "+rowNumber, inputs)
	return err
}

func (a *aggregation) partialNames() []string {
	return each(a.partials, func(i int, _ partial) string { return partialName(i) })
}

func (a *aggregation) mergedPartials() []string {
	return each(a.partials, func(i int, p partial) string {
		return fmt.Sprintf("%s(%s)::%s AS %[2]s", p.merge, partialName(i), p.sqlType)
	})
}

// inIndexOrder sorts groups, so that neighbours in an index are written one after the other.
func (a *aggregation) inIndexOrder(time string) string {
	terms := each(a.keys, func(_ int, k groupKey) string { return k.bytewise(k.state) })
	if a.window != nil && !a.window.isSession() {
		terms = append([]string{time}, terms...)
	}
	if len(terms) == 0 {
		return ""
	}
	return "\nORDER BY " + commas(terms)
}

func (a *aggregation) upsertGroups(reduced string) string {
	own := []string{paramFixture}
	if w := a.window; w != nil {
		own = append(own, "sluice_last - "+interval(w.size), "sluice_last", "sluice_last")
	}
	if w := a.window; w.hops() { // Each stretch counts towards all its windows, and not each row.
		byWindow := commas(a.stateKeys(), []string{"sluice_last"})
		reduced = fmt.Sprintf("SELECT %[1]s, %[2]s FROM (\nSELECT %[3]s, generate_series(sluice_first, sluice_last, %[4]s) AS sluice_last FROM (\n%[5]s) AS stretch"+
			") AS hop GROUP BY %[1]s", byWindow, commas(a.mergedPartials()), commas(a.stateKeys(), a.partialNames()), interval(w.advance), reduced)
	}
	set := each(a.partials, func(i int, p partial) string {
		return partialName(i) + " = " + p.combine("stored."+partialName(i), "excluded."+partialName(i))
	})
	return fmt.Sprintf("INSERT INTO %s AS stored\nSELECT %s FROM (\n%s) AS reduced%s\nON CONFLICT (%s) DO UPDATE SET %s",
		a.groups, commas(own, a.stateKeys(), a.partialNames()), reduced, a.inIndexOrder("sluice_last"), commas(a.identity()), commas(set))
}

// mergeSessions replaces the sessions that new rows touch with what they form
// together: a session begins where no earlier piece of its key reaches. A key's
// sessions lie apart, so one index range holds all that its new rows can touch: it
// stops at the first session that outlasts them, however many later ones are open.
func (a *aggregation) mergeSessions(reduced string) string {
	keys := a.stateKeys()
	piece := commas(keys, []string{"sluice_start", "sluice_end"}, a.partialNames())
	order := "ORDER BY sluice_start"
	if len(a.keys) > 0 {
		order = "PARTITION BY " + commas(each(a.keys, func(_ int, k groupKey) string { return k.bytewise(k.state) })) + " " + order
	}
	sameKey := fmt.Sprintf("%s AS stored WHERE %s AND sluice_fixture = %s", a.groups, and(equal(a.keyTerms("stored."), a.keyTerms("fresh."))), paramFixture)
	spans := "SELECT " + commas(keys, []string{"min(sluice_start) AS first_start, max(sluice_end) AS last_end"}) +
		" FROM sluice_fresh GROUP BY " + commas(keys, []string{"()"})
	return fmt.Sprintf(`WITH sluice_fresh AS (
%[1]s),
spans AS MATERIALIZED (SELECT *, coalesce((SELECT sluice_end FROM %[3]s AND sluice_end >= last_end ORDER BY 1 LIMIT 1), last_end) AS reach
  FROM (%[10]s) AS fresh),
near AS (SELECT found.* FROM spans AS fresh, LATERAL (
  SELECT ctid, %[5]s FROM %[3]s AND sluice_end BETWEEN first_start AND reach OFFSET 0) AS found),
pieces AS (SELECT *, sluice_start > max(sluice_end) OVER (%[6]s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS begins
  FROM (SELECT NULL::tid AS address, %[5]s FROM sluice_fresh UNION ALL TABLE near) AS both_kinds),
numbered AS (SELECT *, count(*) FILTER (WHERE begins) OVER (%[6]s) AS session FROM pieces),
merged AS (SELECT min(sluice_start) AS sluice_start, max(sluice_end) AS sluice_end, %[8]s, array_agg(address) FILTER (WHERE address IS NOT NULL) AS replaces
  FROM numbered GROUP BY %[9]s HAVING bool_or(address IS NULL)),
replaced AS (DELETE FROM %[2]s WHERE ctid = ANY (ARRAY(SELECT unnest(replaces) FROM merged)))
INSERT INTO %[2]s SELECT %[4]s, sluice_start, sluice_end, sluice_end + %[7]s, %[11]s FROM merged`,
		reduced, a.groups, sameKey, paramFixture, piece, order, interval(a.window.gap),
		commas(keys, a.mergedPartials()), commas(keys, []string{"session"}), spans, commas(keys, a.partialNames()))
}

// A touch lists groups that a part has changed: their addresses, and whether each
// has a null key. A later part may move a group, and then lists it again.
type touch struct {
	of     *aggregation
	groups reply
}

func (a *aggregation) apply(ctx context.Context, r *run, in *rows) (err error) {
	if a.window != nil {
		if in, err = a.window.place(ctx, r, in, r.clock.statement(a.name).Closed); err != nil || in.len() == 0 {
			return err
		}
	}
	requests := []request{{statement: a.merge, rows: in}}
	if a.hold != nil {
		requests = append(requests, request{statement: a.hold, rows: in})
	}
	replies, err := r.exec(ctx, requests...)
	if err == nil && !a.final {
		r.touched = append(r.touched, touch{of: a, groups: replies[0]})
	}
	return err
}
