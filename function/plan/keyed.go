package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A keyed table holds the latest row of each key of a topic.
type keyed struct {
	source         *source
	name           string
	deleted        *slot
	upsert, remove tracedStatement

	// A removed key keeps its record's place too, in a table of state.
	noteRemoval, expireRemovals *statement
}

// isLater compares two places. Offsets order a partition's records, unless they have begun again.
const isLater = `(excluded.sluice_time > old.sluice_time OR CASE WHEN excluded.sluice_partition = old.sluice_partition
	THEN excluded.sluice_offset > old.sluice_offset OR (excluded.sluice_time, excluded.sluice_offset) = (old.sluice_time, old.sluice_offset)
	ELSE excluded.sluice_time = old.sluice_time END)`

// keep makes a keyed table, and has it written after every join has read it.
func (b *builder) keep(ctx context.Context, s *source) (err error) {
	table := pipeline.Name{Name: s.Name}
	b.name, b.pos, b.tokens, b.scope = table.String(), s.Pos, nil, nil
	own := s.declared[:len(s.declared)-1]
	k := &keyed{source: s, name: b.name, deleted: s.declared[len(own)].slot}

	// A row keeps its record's place, so that a replay cannot undo a later change.
	place := []column{
		slotColumn("sluice_partition", columnNamed(s.columns, pipeline.RowPartition).slot),
		slotColumn("sluice_offset", columnNamed(s.columns, pipeline.RowOffset).slot),
		slotColumn("sluice_time", b.newSlot(data.Type{Kind: data.Timestamp}, s.writeTimes)),
	}
	columns, key := slices.Concat(own, place), quoteNames(s.Key)
	removal := append(slices.DeleteFunc(slices.Clone(own), func(c column) bool { return !slices.Contains(s.Key, c.name) }), place...)
	removals := b.stateTable(k.name, "removed")
	err = b.make(ctx, k.name, "",
		madeTable{name: table.SQL(), create: fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) WITH (fillfactor = 90)", table.SQL(), declare(columns), key)},
		madeTable{name: removals, create: fmt.Sprintf(
			"CREATE TABLE %[1]s (%[2]s, sluice_noted timestamptz DEFAULT now(), PRIMARY KEY (%[3]s)); CREATE INDEX ON %[1]s (sluice_noted)",
			removals, declare(removal), key)})
	if err != nil {
		return err
	}

	sent := append(slices.Clip(columns), slotColumn(pipeline.DeletedColumn, k.deleted))
	var inputs []*slot
	for _, c := range sent {
		inputs = append(inputs, c.slot)
	}
	latest := fmt.Sprintf("(SELECT DISTINCT ON (%[1]s) sluice_sent.* FROM %[2]s%[3]s\nORDER BY %[1]s, sluice_time DESC, %[4]s DESC) AS excluded",
		key, inputRows(inputs), aliased("sluice_sent", sent, func(_ int, c column) string { return c.slot.name() }), rowNumber)
	keyOf := func(alias string) string {
		return joinEach(s.Key, ", ", func(_ int, name string) string { return alias + "." + pipeline.Quote(name) })
	}
	sameKey := "(" + keyOf("old") + ") = (" + keyOf("excluded") + ")"
	upsert := func(into string, names []string, where string, defaults ...string) string {
		return fmt.Sprintf("INSERT INTO %s AS old (%s)\nSELECT %[2]s FROM %s\nWHERE %s\nON CONFLICT (%s) %s\nWHERE %s",
			into, quoteNames(names), latest, where, key, overwrite(append(names, defaults...), s.Key), isLater)
	}
	current := fmt.Sprintf("NOT %s AND NOT EXISTS (SELECT FROM %s AS old WHERE %s AND NOT %s)", pipeline.DeletedColumn, removals, sameKey, isLater)
	if k.upsert, err = b.prepareTraced(ctx, upsert(table.SQL(), columnNames(columns), current), quoteNames(columnNames(own)), inputs); err != nil {
		return err
	}
	k.remove, err = b.prepareTraced(ctx, fmt.Sprintf("DELETE FROM %s AS old USING %s\nWHERE %s AND %s AND %s",
		table.SQL(), latest, pipeline.DeletedColumn, sameKey, isLater), keyOf("old")+asDeleted, inputs)
	if err != nil {
		return err
	}
	if k.noteRemoval, err = b.prepare(ctx, upsert(removals, columnNames(removal), pipeline.DeletedColumn, "sluice_noted"), inputs); err != nil {
		return err
	}
	// A dead letter may be an older record of the key, however long it waits for its replay.
	k.expireRemovals, err = b.prepare(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %[1]s
WHERE sluice_noted < least(now(), (SELECT created_at FROM sluice.dead_letters WHERE pipeline = %[2]s ORDER BY id LIMIT 1)) - interval '%[3]d days'
ORDER BY sluice_noted LIMIT 1000 + 2 * %[4]s))`, removals, literal(b.tx.Pipeline), store.RedeliveryDays, paramLastRow), nil)
	b.program.writes = append(b.program.writes, step{pos: s.Pos, reads: s.node, run: k.apply})
	b.program.finishers = append(b.program.finishers, step{pos: s.Pos, run: k.finish})
	return err
}

// asDeleted ends a RETURNING list for rows that have left their table.
const asDeleted = ", true AS " + pipeline.DeletedColumn

// overwrite is the action of an ON CONFLICT that replaces a row.
func overwrite(names, key []string) string {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(key, name) })
	if len(names) == 0 {
		return "DO NOTHING"
	}
	return "DO UPDATE SET " + joinEach(names, ", ", func(_ int, name string) string {
		return pipeline.Quote(name) + " = excluded." + pipeline.Quote(name)
	})
}

// writeTimes derives the records' own times, made to rise within a Kafka
// partition, so that one order serves both within partitions and across them.
func (s *source) writeTimes(r *rows) *data.Column {
	times := make([]int64, r.len())
	var previous *data.Record
	for row, origin := range r.origin {
		record := &r.batch.Records[origin]
		times[row] = recordMicros(r.batch, record)
		if !s.PubSub && previous != nil && previous.Partition == record.Partition && previous.Topic == record.Topic {
			times[row] = max(times[row], times[row-1])
		}
		previous = record
	}
	return intColumn(data.Timestamp, times)
}

// apply writes a whole batch at once. A part of one is only tried, to find a bad
// record, since the joins of the parts after it must not see its rows.
func (k *keyed) apply(ctx context.Context, r *run, in *rows) error {
	if !isWhole(r.part) {
		_, err := r.exec(ctx, slices.Concat([]request{savepoint}, k.requests(r, in), []request{rollBack, release})...)
		return err
	}
	r.kept = append(r.kept, k.source)
	return k.write(ctx, r, in)
}

func (k *keyed) finish(ctx context.Context, r *run, _ *rows) error {
	batch := r.part.Batch
	if frame := batch.Frames[k.source.Name]; frame == nil || frame.Len() == 0 || slices.Contains(r.kept, k.source) {
		return nil
	}
	if in := sourceRows(batch.Part(0, len(batch.Records)), k.source); in != nil {
		return k.write(ctx, r, in)
	}
	return nil
}

func (k *keyed) write(ctx context.Context, r *run, in *rows) error {
	replies, err := r.exec(ctx, k.requests(r, in)...)
	r.outputReplies(data.Output{Table: k.name, Key: k.source.Key}, replies[:min(2, len(replies))]...)
	return err
}

// requests begins with the one or two that change the table.
func (k *keyed) requests(r *run, in *rows) []request {
	statements := []*statement{k.upsert.choose(r)}
	if slices.Contains(in.column(k.deleted).Ints, 1) {
		statements = append(statements, k.remove.choose(r), k.noteRemoval, k.expireRemovals)
	}
	var requests []request
	for _, s := range statements {
		requests = append(requests, request{statement: s, rows: in})
	}
	return requests
}

// isWhole reports whether a part has every live row of its batch.
func isWhole(part *data.Part) bool {
	for name, frame := range part.Batch.Frames {
		live := 0
		for _, record := range frame.Origin {
			if part.Batch.Live(record) {
				if live++; live > part.Frames[name].Len() {
					return false
				}
			}
		}
	}
	return true
}
