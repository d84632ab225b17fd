package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// maxReason bounds a reason in bytes, as PostgreSQL's details can quote a whole row.
const maxReason = 2000

// DeadLetter is a row of sluice.dead_letters. Its Replay is the row's id, so
// its Record can go to Handle as it is.
type DeadLetter struct {
	data.DeadLetter
	Fixture   bool
	CreatedAt time.Time
}

// DeadLetterQuery selects dead letters in the order of their ids.
type DeadLetterQuery struct {
	After  int64 // only greater ids
	Limit  int
	Newest bool       // the last ones, newest first
	Stage  data.Stage // "" for all
	IDs    []int64    // nil for all
}

// pageBytes ends a page early, so that large records cannot fill the memory.
const pageBytes = 16 << 20

// DeadLetters returns a page of the pipeline's dead letters.
func (s *Store) DeadLetters(ctx context.Context, query DeadLetterQuery) (letters []DeadLetter, err error) {
	order := "id"
	if query.Newest {
		order = "id DESC"
	}
	err = s.read(ctx, func(ctx context.Context, tx *Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT id, topic, partition, "offset", stage, reason, key, value, headers, timestamp_ms, message_id, fixture, created_at
			FROM (
				SELECT *, sum(length(value)) OVER (ORDER BY `+order+` ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
				FROM sluice.dead_letters WHERE pipeline = $1 AND id > $2 AND $3 IN ('', stage) AND ($4::bigint[] IS NULL OR id = ANY ($4))
				ORDER BY `+order+` LIMIT $5
			) page WHERE coalesce(before, 0) < $6 ORDER BY `+order,
			s.name, query.After, query.Stage, query.IDs, query.Limit, pageBytes)
		letters, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (l DeadLetter, err error) {
			err = row.Scan(&l.Replay, &l.Topic, &l.Partition, &l.Offset, &l.Stage, &l.Reason,
				&l.Key, &l.Value, &l.Headers, &l.Millis, &l.ID, &l.Fixture, &l.CreatedAt)
			return l, err
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read dead letters: %w", err)
	}
	return letters, nil
}

// claimDeadLetters leaves out the replayed records that another replay has
// settled. The partition's lock keeps the others as they are until COMMIT.
func (c *claim) claimDeadLetters(ctx context.Context, tx *Tx, batch *data.Batch) error {
	var ids []int64
	for _, record := range batch.Records[c.first:c.end] {
		ids = append(ids, record.Replay)
	}
	rows, _ := tx.Query(ctx, "SELECT id, message_id FROM sluice.dead_letters WHERE pipeline = $1 AND id = ANY ($2)", tx.Pipeline, ids)
	waiting := map[int64]string{}
	var id int64
	var messageID string
	if _, err := pgx.ForEachRow(rows, []any{&id, &messageID}, func() error { waiting[id] = messageID; return nil }); err != nil {
		return fmt.Errorf("claim dead letters: %w", err)
	}
	var identified []int // by a column that could not be decoded before
	for i, id := range ids {
		if claimed, ok := waiting[id]; !ok {
			batch.MarkDuplicate(c.first + i)
		} else if claimed != storable(batch.Records[c.first+i].ID) {
			identified = append(identified, c.first+i)
		}
		delete(waiting, id)
	}
	if len(identified) == 0 {
		return nil
	}
	return c.claimMessageIDs(ctx, tx, batch, identified)
}

// writeDeadLetters adds the new dead letters. Of the replayed ones, those refused
// again get their new reason and the others leave.
func writeDeadLetters(ctx context.Context, tx *Tx, batch *data.Batch, letters []data.DeadLetter) error {
	cured := map[int64]bool{}
	for i := range batch.Records {
		if id := batch.Records[i].Replay; id != 0 {
			cured[id] = true
		}
	}
	var fresh [][]any
	for _, l := range letters {
		reason := storable(l.Reason[:min(len(l.Reason), maxReason)])
		if l.Replay != 0 {
			delete(cured, l.Replay)
			tx.Defer("UPDATE sluice.dead_letters SET stage = $3, reason = $4, message_id = $5 WHERE pipeline = $1 AND id = $2",
				tx.Pipeline, l.Replay, l.Stage, reason, storable(l.ID))
			continue
		}
		var headers []byte
		if len(l.Headers) > 0 {
			headers, _ = json.Marshal(l.Headers) // strings and bytes cannot fail
		}
		fresh = append(fresh, []any{
			tx.Pipeline, l.Topic, l.Partition, l.Offset, string(l.Stage), reason, l.Key, l.Value, headers, l.Millis, storable(l.ID), batch.Fixture,
		})
	}
	if len(cured) > 0 {
		tx.Defer("DELETE FROM sluice.dead_letters WHERE pipeline = $1 AND id = ANY ($2)", tx.Pipeline, slices.Collect(maps.Keys(cured)))
	}
	if len(fresh) == 0 {
		return nil
	}
	columns := strings.Fields("pipeline topic partition offset stage reason key value headers timestamp_ms message_id fixture")
	if _, err := tx.CopyFrom(ctx, pgx.Identifier{"sluice", "dead_letters"}, columns, pgx.CopyFromRows(fresh)); err != nil {
		return fmt.Errorf("write dead letters: %w", err)
	}
	return nil
}

// storable replaces what a text column cannot hold.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
