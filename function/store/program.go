// Package store writes a batch to PostgreSQL exactly once: its rows, its dead
// letters and its progress commit together or not at all.
package store

import (
	"context"

	"github.com/sluice-ml/sluice/function/data"
)

// Plan is a pipeline's statements before they have met the database.
type Plan interface {
	// Exclusive reports whether only one batch of the pipeline may be written at
	// a time, as aggregates, stream joins and upserts need.
	Exclusive() bool

	// Bind checks the statements against the catalog and makes the tables that
	// they own. It runs after the pipeline's plain DDL, one process at a time,
	// before the first batch and again after any failed one.
	Bind(ctx context.Context, tx *Tx) (Program, error)
}

// Program is a bound plan. It is immutable, as batches may run concurrently.
type Program interface {
	// Apply runs every statement on a part. That is the whole batch unless a
	// record is refused; then the work is rolled back and done again on smaller
	// parts, in order, until the record is found. A record is blamed only for a
	// *BlameError or a listed SQLSTATE, and never for a permanent error.
	Apply(ctx context.Context, tx *Tx, part *data.Part) error

	// Finish runs once after the last part, also for a batch without records.
	// Its part has no rows and takes what it writes. It blames no record.
	Finish(ctx context.Context, tx *Tx, part *data.Part) error
}

// BlameError names the rows that a statement cannot take.
type BlameError struct {
	Stage    data.Stage
	Frame    *data.Frame
	Refusals []data.Refusal
}

func (e *BlameError) Error() string { return e.Refusals[0].Reason }
