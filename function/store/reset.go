package store

import (
	"context"
	"fmt"
)

// Reset makes the pipeline start again from the earliest record. It drops the
// dead letters of Kafka, which that would add again, and through dropState whatever
// else the pipeline has made. Those of Pub/Sub stay, as each is the only copy, and
// so do rows in the user's own tables.
func (s *Store) Reset(ctx context.Context, dropState func(context.Context, *Tx) error) error {
	if err := s.Migrate(ctx); err != nil {
		return err
	}
	defer s.forget()
	err := s.transactLocked(ctx, true, nil, func(ctx context.Context, tx *Tx) error {
		const partitions = "(SELECT id FROM sluice.partitions WHERE pipeline = $1)"
		// An empty range stays where there was progress, or the group's offsets would apply.
		tx.Defer(`DELETE FROM sluice.progress WHERE start_offset > (
			SELECT min(start_offset) FROM sluice.progress r WHERE r.partition_id = progress.partition_id AND r.topic_id = progress.topic_id
		) AND partition_id IN `+partitions, s.name)
		tx.Defer("UPDATE sluice.progress SET start_offset = 0, end_offset = 0, newest_ms = 0, first_ms = 0 WHERE partition_id IN "+partitions, s.name)
		tx.Defer("DELETE FROM sluice.message_ids WHERE partition_id IN "+partitions, s.name)
		tx.Defer("UPDATE sluice.partitions SET stored = 0, dead_letters = 0, skipped = 0 WHERE pipeline = $1", s.name)
		tx.Defer("DELETE FROM sluice.dead_letters WHERE pipeline = $1 AND message_id = ''", s.name)
		// Marked statements are run again where their object is gone.
		tx.Defer(`UPDATE sluice.pipelines SET statements = ARRAY(SELECT $2 || ltrim(hash, $2) FROM unnest(statements) hash) WHERE name = $1`,
			s.name, runAgainMark)
		return dropState(ctx, tx)
	})
	if err != nil {
		return fmt.Errorf("reset %s: %w", s.name, err)
	}
	return nil
}

// runAgainMark goes before the hash of a statement that has been run once.
const runAgainMark = "?"
