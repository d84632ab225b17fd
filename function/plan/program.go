package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A program is a plan that is bound to a database. It implements store.Program.
type program struct {
	plan *Plan

	// Every step comes before every write, so that a join sees its table as it
	// was before the batch.
	steps, writes []step

	// finishers run once a batch, in the order of the file.
	finishers []step

	notes    []Note
	selected map[string][]column // each derived stream's select list
}

type stepFunc func(ctx context.Context, r *run, in *rows) error

// A step is skipped if it reads a node that has no rows.
type step struct {
	pos   pipeline.Position
	reads *node
	run   stepFunc
}

// A run is one call of Apply or Finish.
type run struct {
	program *program
	tx      *store.Tx
	part    *data.Part
	rows    map[*node]*rows
	carried
	tuned bool
}

// carried passes from one part of a batch to the next, unless it is rolled back.
type carried struct {
	clock   *clock
	touched []touch
	kept    []*source // the keyed tables that have all of the batch's rows
}

func (p *program) begin(ctx context.Context, tx *store.Tx, part *data.Part) (r *run, err error) {
	r = &run{program: p, tx: tx, part: part, rows: map[*node]*rows{}}
	if earlier, ok := part.Carry.(carried); ok {
		r.carried = carried{clock: earlier.clock.clone(), touched: slices.Clip(earlier.touched), kept: slices.Clip(earlier.kept)}
	} else if p.plan.NeedsTicks() {
		r.clock, err = loadClock(ctx, tx, part.Batch, p.plan.sources)
	}
	return r, err
}

func (p *program) Apply(ctx context.Context, tx *store.Tx, part *data.Part) error {
	r, err := p.begin(ctx, tx, part)
	if err != nil {
		return err
	}
	for _, s := range p.plan.sources {
		if in := sourceRows(part, s); in != nil {
			if r.rows[s.node] = in; r.clock != nil && len(s.Key) == 0 {
				if err := s.time.observe(r.clock, in); err != nil {
					return err
				}
			}
		}
	}
	for _, s := range p.plan.early {
		if in := r.rows[s.node]; in != nil {
			r.report(s, in)
		}
	}
	if err := r.flow(ctx); err != nil {
		return err
	}
	part.Carry = r.carried
	return nil
}

// sourceRows returns a source's rows in a part, with their early predictions.
func sourceRows(part *data.Part, s *source) *rows {
	frame := part.Frames[s.Name]
	if frame == nil || frame.Len() == 0 {
		return nil
	}
	decoded, _ := part.Batch.Scratch.(map[*node]*rows)
	in := decoded[s.node].within(frame.Origin)
	for i, c := range s.declared {
		in.columns[c.slot] = frame.Columns[i]
	}
	return in
}

// flow takes the rows that the run has through every step downstream of them.
func (r *run) flow(ctx context.Context) error {
	if err := r.each(ctx, r.program.steps); err != nil {
		return err
	}
	return r.each(ctx, r.program.writes)
}

func (r *run) each(ctx context.Context, steps []step) error {
	for _, s := range steps {
		if in := r.rows[s.reads]; s.reads == nil || in.len() > 0 {
			if err := s.run(ctx, r, in); data.IsPermanent(err) {
				return err
			} else if err != nil {
				return fmt.Errorf("%s: %w", s.pos, err)
			}
		}
	}
	return nil
}

func (p *program) Finish(ctx context.Context, tx *store.Tx, part *data.Part) error {
	if len(p.finishers) == 0 {
		return nil
	}
	r, err := p.begin(ctx, tx, part)
	if err != nil {
		return err
	}
	if err := r.each(ctx, p.finishers); err != nil {
		return err
	}
	return r.clock.save(tx, part.Batch.Fixture)
}

func (r *run) tracing() bool { return r.part.Batch.Trace || r.tx == nil }

func (r *run) report(s *scoring, in *rows) {
	r.part.Predictions = append(r.part.Predictions, data.Predictions{Model: s.declared.Name, Values: in.column(s.values)})
}

func (r *run) output(o data.Output) { r.part.Outputs = append(r.part.Outputs, o) }

// outputReplies reports what some statements wrote, with the rows that they returned.
func (r *run) outputReplies(o data.Output, replies ...reply) {
	for _, answer := range replies {
		if o.Count, o.Rows = answer.count, nil; len(answer.columns) > 0 {
			o.Rows = &data.Frame{Columns: answer.columns, Origin: slices.Repeat([]int{noRecord}, answer.count)}
		}
		if answer.count > 0 {
			r.output(o)
		}
	}
}
