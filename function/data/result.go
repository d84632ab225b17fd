package data

import "time"

// Result says what became of an event. Each record is counted once: as stored,
// duplicate, skipped or a dead letter.
type Result struct {
	Stored      int // went through every statement
	Duplicates  int // settled by an earlier delivery
	Skipped     int // tombstones and deletes in a stream
	DeadLetters []DeadLetter

	Outputs     []Output
	Predictions []Predictions

	// Restarted lists the partitions whose offsets were found to have begun again.
	Restarted []Partition

	// Gaps holds the unsettled offsets just before each partition's records.
	Gaps []Span

	Decode, Predict, Insert time.Duration
}

// Stage is where a record was refused.
type Stage string

// The stages, as sluice.dead_letters spells them.
const (
	StageDecode  Stage = "decode"
	StagePredict Stage = "predict"
	StageInsert  Stage = "insert"
)

// DeadLetter is a refused record and why.
type DeadLetter struct {
	Record
	Stage  Stage
	Reason string
}

// Output is what one statement wrote to a table.
type Output struct {
	Table string
	Count int
	Key   []string // the columns by which a row replaces an earlier one; nil if rows are only added
	Rows  *Frame   // always set for a traced event, else only where it costs nothing
}

// Predictions are one model's answers for the rows that were stored.
type Predictions struct {
	Model  string
	Values *Column
}
