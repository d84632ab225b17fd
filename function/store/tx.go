package store

import (
	"github.com/jackc/pgx/v5"
)

// Tx is a connection inside a transaction that the store begins and ends.
// Statements are unnamed and no session state is kept, so that poolers work.
type Tx struct {
	*pgx.Conn

	// Pipeline is the name under which progress and state are kept.
	Pipeline string

	closing pgx.Batch
}

// Defer queues a statement to share a round trip with COMMIT. It runs even if
// the part that queued it was rolled back, and its failure blames no record.
func (tx *Tx) Defer(sql string, args ...any) { tx.closing.Queue(sql, args...) }
