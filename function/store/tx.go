package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Tx is a connection inside a transaction that the store begins and ends.
// Statements are unnamed and no session state is kept, so that poolers work.
type Tx struct {
	*pgx.Conn

	// Pipeline is the name under which progress and state are kept.
	Pipeline string

	searching bool // for the records that a statement has refused
	closing   pgx.Batch
	deferred  []string
}

// Defer queues a statement to share a round trip with COMMIT. It runs even if
// the part that queued it was rolled back, and its failure blames no record.
func (tx *Tx) Defer(sql string, args ...any) { tx.closing.Queue(sql, args...) }

func (tx *Tx) deferOnce(key, sql string, args ...any) {
	if !slices.Contains(tx.deferred, key) {
		tx.deferred = append(tx.deferred, key)
		tx.Defer(sql, args...)
	}
}

// bracket holds the statements around a unit of work.
type bracket struct {
	begin    string
	commit   []string
	rollback string
}

var (
	// The level is stated because each statement must see what the previous
	// holder of a lock committed, whatever the server's default.
	transaction = bracket{"BEGIN ISOLATION LEVEL READ COMMITTED", []string{"COMMIT"}, "ROLLBACK"}

	rehearsedTransaction = bracket{
		"SAVEPOINT batch",
		[]string{"SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED", "RELEASE batch"},
		"ROLLBACK TO batch; RELEASE batch",
	}
)

var errOverdue = errors.New("the database took longer than --transaction-timeout")

// transact runs work in a transaction, within the store's time-out. The opening
// statements, if any, share a round trip with BEGIN.
func (s *Store) transact(ctx context.Context, opening *pgx.Batch, work func(context.Context, *Tx) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, errOverdue)
	defer cancel()
	conn, around, release, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	defer func() {
		if err == nil {
			return
		}
		rollBack(ctx, conn, around.rollback)
		if errors.Is(context.Cause(ctx), errOverdue) {
			err = fmt.Errorf("%w: %w", errOverdue, err)
		} else if conn.IsClosed() {
			err = fmt.Errorf("the connection to the database was lost: %w", err)
		}
	}()

	var begin pgx.Batch
	begin.Queue(around.begin)
	if opening != nil {
		begin.QueuedQueries = append(begin.QueuedQueries, opening.QueuedQueries...)
	}
	if err := conn.SendBatch(ctx, &begin).Close(); err != nil {
		return err
	}
	tx := &Tx{Conn: conn, Pipeline: s.name}
	if err := work(ctx, tx); err != nil {
		return err
	}
	for _, sql := range around.commit {
		tx.Defer(sql)
	}
	return conn.SendBatch(ctx, &tx.closing).Close()
}

// rollBack closes a connection that it cannot roll back, which has the same effect.
func rollBack(ctx context.Context, conn *pgx.Conn, sql string) {
	if conn.PgConn().TxStatus() == 'I' {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if _, err := conn.Exec(ctx, sql); err != nil {
		_ = conn.Close(ctx)
	}
}
