package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// Position is where reading a partition carries on.
type Position struct {
	Offset       int64  // the end of the first settled range; 0 means the earliest record
	NewestMillis int64  // the newest record time in that range
	TopicID      string // of the log that the progress was stored for; "" if unknown

	// Witnessed means that NewestMillis comes from records, and not only from
	// the clock of the worker that passed over them.
	Witnessed bool

	// Only Lambda leaves more ranges after the first.
	Settled, WidestGap int64 // the end of the last range; the widest gap before it
}

// rangesWithGaps holds the ranges of a partition p, each with the gap before it.
const rangesWithGaps = `LATERAL (
	SELECT *, coalesce(start_offset - lag(end_offset) OVER (PARTITION BY topic_id ORDER BY start_offset), 0) AS gap
	FROM sluice.progress WHERE partition_id = p.id) r`

// Position returns where to resume in the log with that id, or in the latest
// log if the id is "". Progress in only another log gives offset 0 and its id.
func (s *Store) Position(ctx context.Context, p data.Partition, topicID string) (position Position, found bool, err error) {
	if err := s.Migrate(ctx); err != nil {
		return position, false, err
	}
	err = s.transact(ctx, nil, func(ctx context.Context, tx *Tx) error {
		return tx.QueryRow(ctx, `
			SELECT end_offset, newest_ms, r.topic_id, first_ms > 0, max(end_offset) OVER log, max(gap) OVER log
			FROM sluice.partitions p, `+rangesWithGaps+`
			WHERE (pipeline, topic, partition) = ($1, $2, $3) AND NOT fixture
				AND (r.topic_id = p.topic_id OR (r.topic_id = $4 AND $4 <> '' AND p.topic_id <> ''))
			WINDOW log AS (PARTITION BY r.topic_id) ORDER BY r.topic_id = $4 DESC, start_offset LIMIT 1`, s.name, p.Topic, p.Index, topicID,
		).Scan(&position.Offset, &position.NewestMillis, &position.TopicID, &position.Witnessed, &position.Settled, &position.WidestGap)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return position, false, nil
	} else if err != nil {
		s.forget()
		return position, false, fmt.Errorf("read the progress of %s: %w", p, err)
	}
	if topicID != "" && position.TopicID != "" && position.TopicID != topicID {
		position.Offset = 0
	}
	return position, true, nil
}

// Start records a first position as the range [0, offset), unless the log has progress.
func (s *Store) Start(ctx context.Context, p data.Partition, topicID string, offset int64) error {
	return s.rewrite(ctx, data.Span{Partition: p, TopicID: topicID}, func(c *claim) ranges {
		if len(c.known) > 0 {
			return c.known
		}
		return ranges{passedOver(offset)}
	})
}

// Restart records that a partition's offsets have begun again, so that none is settled.
func (s *Store) Restart(ctx context.Context, p data.Partition, topicID string) error {
	return s.rewrite(ctx, data.Span{Partition: p, TopicID: topicID}, func(c *claim) ranges {
		if c.previousTopicID == topicID && topicID != "" && len(c.known) > 0 {
			return c.known // another worker has been here first
		}
		c.contradicted = true
		return ranges{passedOver(0)}
	})
}

// Rewind replaces a log's progress by [0, offset), as after the brokers have cut it short.
func (s *Store) Rewind(ctx context.Context, p data.Partition, topicID string, offset int64) error {
	return s.rewrite(ctx, data.Span{Partition: p, TopicID: topicID}, func(c *claim) ranges {
		c.contradicted = true
		return ranges{passedOver(offset)}
	})
}

// passedOver is the range [0, end) of records that were written by now and are not to be read.
func passedOver(end int64) offsetRange {
	now := time.Now()
	r := rangeOf(0, end, nil, now)
	if end > 0 {
		r.Newest = now.UnixMilli()
	}
	return r
}

func (s *Store) rewrite(ctx context.Context, span data.Span, next func(*claim) ranges) error {
	if err := s.Migrate(ctx); err != nil {
		return err
	}
	c := &claim{Span: span}
	lock := func(opening *pgx.Batch) { c.lock(opening, s.name, false) }
	err := s.transactLocked(ctx, false, lock, func(_ context.Context, tx *Tx) error {
		c.settle(tx, next(c), nil)
		return nil
	})
	if err != nil {
		s.forget()
		return fmt.Errorf("write the progress of %s: %w", span.Partition, err)
	}
	return nil
}
