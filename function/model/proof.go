package model

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/sluice-ml/sluice/function/data"
)

// refusesAllError is the outage of a model that takes no row at all.
type refusesAllError struct{ refusal *refusal }

func (e refusesAllError) Error() string {
	return fmt.Sprintf("it refuses every row that was tried: %s; check that it works and takes the declared inputs, "+
		"and if so give it a row that it accepts as EXAMPLE", e.refusal)
}

// candidate is a row that the model may take.
type candidate struct {
	inputs []*data.Column
	row    int
	madeUp bool
}

// prove looks for a row that the model takes now. Without one, a refusal says
// nothing about the record.
func (s *scorer) prove(ctx context.Context, b *backend, batch []*data.Column, rows []int) error {
	var first *refusal
	for _, c := range s.candidates(b, batch, rows) {
		if c.inputs[0].Len() == 1 && len(s.screen(b, c.inputs)) > 0 {
			continue // an example, or a row that an earlier model took, may not fit this one
		}
		_, refused, err := s.ask(ctx, b, c.inputs, []int{c.row})
		switch {
		case c.madeUp && errors.As(err, new(*statusError)):
			return fmt.Errorf("%w (this was a made-up row; EXAMPLE gives a real one)", err)
		case err != nil:
			return err
		case refused == nil:
			s.remember(c.inputs, c.row)
			return nil
		case first == nil || refused.certain:
			first = refused
		}
	}
	if first == nil {
		first = &refusal{reason: "no row fits its inputs"}
	}
	return refusesAllError{first}
}

// candidates puts the likeliest first.
func (s *scorer) candidates(b *backend, batch []*data.Column, rows []int) []candidate {
	var candidates []candidate
	if accepted := s.accepted.Load(); accepted != nil {
		candidates = append(candidates, candidate{inputs: *accepted})
	}
	if s.example != nil {
		candidates = append(candidates, candidate{inputs: s.example})
	}
	// A short batch is tried whole. A long one is sampled, so that each retry tries other rows.
	const sample = 16
	for i := range min(sample, len(rows)) {
		if len(rows) > sample {
			i = rand.IntN(len(rows))
		}
		candidates = append(candidates, candidate{inputs: batch, row: rows[i]})
	}
	for _, digit := range []int{1, 0} {
		candidates = append(candidates, candidate{inputs: madeUpRow(s.decl.Inputs, b.feeds, digit), madeUp: true})
	}
	return candidates
}

func (s *scorer) remember(inputs []*data.Column, row int) {
	kept := make([]*data.Column, len(inputs))
	for i, column := range inputs {
		kept[i] = column.Take([]int{row})
	}
	s.accepted.Store(&kept)
}
