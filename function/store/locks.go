package store

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/jackc/pgx/v5"
)

// Advisory locks are (lockClass, key): key 0 guards set-up, and any other a pipeline.
const (
	lockClass = 0x736c7569 // "slui"
	setupLock = 0
)

func (s *Store) lockKey() int32 { return int32(crc32.ChecksumIEEE([]byte(s.name))>>1) | 1 }

// transactLocked is transact under the pipeline's lock. A shared lock excludes
// nobody, but marks the transaction as this pipeline's for endOverdue. The
// claims are queued anew for each try.
func (s *Store) transactLocked(
	ctx context.Context, exclusive bool, claims func(*pgx.Batch), work func(context.Context, *Tx) error,
) error {
	giveUp := time.Now().Add(2 * s.timeout)
	for {
		var opening pgx.Batch
		opening.Queue("SELECT sluice.lock_pipeline($1, $2, $3)", lockClass, s.lockKey(), exclusive)
		if claims != nil {
			claims(&opening)
		}
		err := s.transact(ctx, &opening, work)
		if !hasState(err, lockNotAvailable) || time.Now().After(giveUp) {
			return err
		}
		if err := s.endOverdue(ctx); err != nil {
			return err
		}
	}
}

// endOverdue ends this pipeline's transactions that are past their deadline. A
// worker frozen in the middle of a COPY keeps its locks despite any server
// time-out; once ended, it wakes to an error and its batch is a repeat.
func (s *Store) endOverdue(ctx context.Context) error {
	return s.transact(ctx, nil, func(_ context.Context, tx *Tx) error {
		tx.Defer(`
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start < clock_timestamp() - $1::interval
				AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = $2 AND objid IN ($3, $4))`,
			s.timeout, lockClass, setupLock, s.lockKey())
		return nil
	})
}
