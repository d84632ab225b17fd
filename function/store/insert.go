package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// Insert runs the plan on the batch's new records and commits their rows, dead
// letters and progress together. After an error the batch must be built anew.
func (s *Store) Insert(ctx context.Context, batch *data.Batch, plan Plan) (data.Result, error) {
	program, err := s.Bind(ctx, plan)
	if err != nil {
		return data.Result{}, err
	}
	result, err := s.write(ctx, batch, plan, program, applyWhole)
	if _, blamed := errors.AsType[*BlameError](err); blamed || recordFault(err) != nil {
		result, err = s.write(ctx, batch, plan, program, ApplyInParts)
	}
	if err == nil {
		return result, nil
	}
	s.forget()
	if hasState(err, sequenceLimit) {
		err = sequenceExhausted(err)
	}
	return data.Result{}, err
}

// An applier runs a program on a batch, and returns the parts that it wrote.
type applier func(context.Context, *Tx, *data.Batch, Program) ([]*data.Part, error)

func (s *Store) write(ctx context.Context, batch *data.Batch, plan Plan, program Program, apply applier) (result data.Result, err error) {
	claims := claimsOf(batch)
	if batch.Fixture && s.rehearsal != nil {
		for _, c := range claims {
			c.TopicID += "/rehearsal"
		}
	}
	lock := func(opening *pgx.Batch) {
		for _, c := range claims {
			c.lock(opening, s.name, batch.Fixture)
		}
	}
	err = s.transactLocked(ctx, plan.Exclusive(), lock, func(ctx context.Context, tx *Tx) error {
		if err := s.guard(ctx, tx); err != nil {
			return err
		}
		for _, c := range claims {
			if err := c.markDuplicates(ctx, tx, batch); err != nil {
				return err
			}
		}
		parts, err := apply(ctx, tx, batch, program)
		if err != nil {
			return err
		}
		last := nextPart(batch, parts, 0, 0)
		if err := program.Finish(ctx, tx, last); err != nil {
			return err
		}
		result = batch.Result(append(parts, last)...)
		return settle(ctx, tx, batch, claims, &result)
	})
	return result, err
}

func settle(ctx context.Context, tx *Tx, batch *data.Batch, claims []*claim, result *data.Result) error {
	outcomes := batch.Outcomes()
	for _, c := range claims {
		c.settle(tx, c.advance(batch), outcomes[c.first:c.end])
		if c.restarted() {
			result.Restarted = append(result.Restarted, c.Partition)
		}
		if from := c.known.gapBefore(c.From); from < c.From && c.byOffset(batch) && !c.restarted() {
			result.Gaps = append(result.Gaps, data.Span{Partition: c.Partition, From: from, To: c.From})
		}
	}
	return writeDeadLetters(ctx, tx, batch, result.DeadLetters)
}

func applyWhole(ctx context.Context, tx *Tx, batch *data.Batch, program Program) ([]*data.Part, error) {
	part := batch.Part(0, len(batch.Records))
	return []*data.Part{part}, program.Apply(ctx, tx, part)
}
