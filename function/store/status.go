package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// Status is what the database knows of a pipeline.
type Status struct {
	Partitions []PartitionStatus

	DeadLetters int64 // waiting for a replay
	LastReason  string
}

// PartitionStatus holds a partition's progress and its counts since the pipeline began.
type PartitionStatus struct {
	data.Partition
	TopicID   string    `json:"-"`
	Position  *int64    `json:"position"`   // the first unsettled offset; nil for a source without offsets
	Settled   int64     `json:"-"`          // the offset after the last settled one
	WidestGap int64     `json:"widest_gap"` // between Position and Settled
	Stored    int64     `json:"stored"`
	Dead      int64     `json:"dead_letters"`
	Skipped   int64     `json:"skipped"`
	Failing   bool      `json:"failing"` // most of the recent records were dead letters
	UpdatedAt time.Time `json:"updated_at"`
}

// Status reads the pipeline's progress and counts, without fixtures' progress.
func (s *Store) Status(ctx context.Context) (status Status, err error) {
	err = s.read(ctx, func(ctx context.Context, tx *Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT topic, partition, p.topic_id, min(end_offset), coalesce(max(end_offset), 0), coalesce(max(gap), 0),
				stored, dead_letters, skipped, dead_share > 0.5, updated_at
			FROM sluice.partitions p LEFT JOIN `+rangesWithGaps+` ON r.topic_id = p.topic_id
			WHERE pipeline = $1 AND NOT fixture GROUP BY id ORDER BY topic, partition`, s.name)
		if status.Partitions, err = pgx.CollectRows(rows, pgx.RowToStructByPos[PartitionStatus]); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			SELECT count(*), coalesce((SELECT reason FROM sluice.dead_letters WHERE pipeline = $1 ORDER BY id DESC LIMIT 1), '')
			FROM sluice.dead_letters WHERE pipeline = $1`, s.name).Scan(&status.DeadLetters, &status.LastReason)
	})
	if err != nil {
		return status, fmt.Errorf("read the status: %w", err)
	}
	return status, nil
}

// read runs queries on the schema sluice. Where nothing has made it yet there
// is nothing to find, and looking must not make it.
func (s *Store) read(ctx context.Context, queries func(context.Context, *Tx) error) error {
	const undefinedTable = "42P01"
	if err := s.transact(ctx, nil, queries); !hasState(err, undefinedTable) {
		return err
	}
	return nil
}
