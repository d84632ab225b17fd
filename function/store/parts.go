package store

import (
	"context"
	"errors"

	"github.com/sluice-ml/sluice/function/data"
)

// Deferred constraints would be checked only at COMMIT, past every savepoint,
// so each part ends by checking them.
const (
	beginPart = "SET CONSTRAINTS ALL DEFERRED; SAVEPOINT part"
	keepPart  = "SET CONSTRAINTS ALL IMMEDIATE; RELEASE part; " + beginPart
	dropPart  = "ROLLBACK TO part"
)

// ApplyInParts finds and rejects the records that a statement refuses, and
// writes the others in order. Parts halve on a failure and double on a success,
// so a lone bad record costs few tries and many bad ones cost small tries.
func ApplyInParts(ctx context.Context, tx *Tx, batch *data.Batch, program Program) ([]*data.Part, error) {
	if _, err := tx.Exec(ctx, beginPart); err != nil {
		return nil, err
	}
	tx.searching = true
	var parts []*data.Part
	for from, size := 0, len(batch.Records); from < len(batch.Records); {
		to := min(from+size, len(batch.Records))
		part := nextPart(batch, parts, from, to)
		err := program.Apply(ctx, tx, part)
		if err == nil {
			_, err = tx.Exec(ctx, keepPart)
		}
		if err == nil {
			parts, from, size = append(parts, part), to, 2*(to-from)
			continue
		}
		if size, err = blame(batch, from, to, err); err != nil {
			return nil, err
		}
		if _, err := tx.Exec(ctx, dropPart); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func nextPart(batch *data.Batch, written []*data.Part, from, to int) *data.Part {
	part := batch.Part(from, to)
	if len(written) > 0 {
		part.Carry = written[len(written)-1].Carry
	}
	return part
}

// blame rejects what an error pins on records in [from, to), and returns the
// size of the part to try next. It returns an error that no record is to blame for.
func blame(batch *data.Batch, from, to int, err error) (size int, _ error) {
	if named, ok := errors.AsType[*BlameError](err); ok && !data.IsPermanent(err) {
		for _, refusal := range named.Refusals {
			if record := named.Frame.Origin[refusal.Row]; record >= from && record < to && batch.Live(record) {
				batch.Reject(record, named.Stage, refusal.Reason)
				size = max(size, record+1-from)
			}
		}
		if size == 0 {
			return 0, err
		}
		return size, nil
	}
	fault := recordFault(err)
	switch {
	case fault == nil || (to-from == 1 && !batch.Live(from)):
		return 0, err
	case to-from == 1:
		batch.Reject(from, data.StageInsert, reasonOf(fault))
		return 1, nil
	default:
		return (to - from) / 2, nil
	}
}
