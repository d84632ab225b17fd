package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/data"
)

// backend is a file or a server, made ready for one call of Predict.
type backend struct {
	feeds    []feed // nil if no tensors are filled
	overJSON bool
	chunk    int      // the most rows in one call of score
	classes  []string // nil unless probabilities are wanted
	version  string   // unless score says

	// score returns a *refusal if the rows may be to blame.
	score func(ctx context.Context, inputs []*data.Column, rows []int) (answer, error)
}

// scorer is what files and servers share: it screens a batch, scores it in
// chunks, and tells a bad row from a bad model.
type scorer struct {
	*settings
	slots chan struct{} // bounds the calls of score, over all batches

	accepted atomic.Pointer[[]*data.Column] // one row that the model has taken
}

func newScorer(s *settings, concurrency int) *scorer {
	return &scorer{settings: s, slots: make(chan struct{}, concurrency)}
}

// job is one batch being scored.
type job struct {
	*scorer
	backend *backend
	inputs  []*data.Column
	rows    []int // those that passed the screen

	mu      sync.Mutex
	answers []answer
	reasons map[int]string
}

func (s *scorer) predict(ctx context.Context, b *backend, inputs []*data.Column) (Prediction, error) {
	if !slices.EqualFunc(inputs, s.decl.Inputs, func(c *data.Column, f data.Field) bool { return c.Type.Kind == f.Type.Kind }) {
		return Prediction{}, data.Permanentf("the columns given are not those of %s", s.declaration())
	}
	j := &job{scorer: s, backend: b}
	for _, column := range inputs {
		j.inputs = append(j.inputs, asDoubles(column))
	}
	j.reasons = s.screen(b, j.inputs)
	j.rows = sequence(inputs[0].Len())
	if len(j.reasons) > 0 {
		j.rows = slices.DeleteFunc(j.rows, func(row int) bool { return j.reasons[row] != "" })
	}
	if err := j.run(ctx); err != nil {
		return Prediction{}, err
	}
	return j.prediction(), nil
}

func (j *job) run(ctx context.Context) error {
	chunks := slices.Collect(slices.Chunk(j.rows, j.backend.chunk))
	if len(chunks) == 1 {
		return j.settle(ctx, chunks[0], false)
	}
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range min(cap(j.slots), len(chunks)) {
		workers.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(chunks)); i = next.Add(1) - 1 {
				if err := j.settle(ctx, chunks[i], false); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// settle gives each row an answer or a reason. proven says that the model was
// seen to work after it had refused these rows among others.
func (j *job) settle(ctx context.Context, rows []int, proven bool) error {
	a, refused, err := j.ask(ctx, j.backend, j.inputs, rows)
	if refused != nil && !refused.certain && (len(rows) == 1 || !proven) {
		if err := j.prove(ctx, j.backend, j.inputs, j.rows); err != nil {
			return err
		}
		if proven = true; len(rows) == 1 {
			// The refusal may have come in an outage that ended before the proof.
			a, refused, err = j.ask(ctx, j.backend, j.inputs, rows)
		}
	}
	if err != nil {
		return err
	}
	if half := len(rows) / 2; refused != nil && half > 0 {
		if err := j.settle(ctx, rows[:half], proven); err != nil {
			return err
		}
		return j.settle(ctx, rows[half:], proven)
	}
	if refused == nil && j.accepted.Load() == nil {
		j.remember(j.inputs, rows[0])
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if refused != nil {
		j.reasons[rows[0]] = fmt.Sprintf("model %s refused this record and takes others: %s; correct the record or the model", j.decl.Name, refused)
	} else {
		j.answers = append(j.answers, a)
	}
	return nil
}

func (s *scorer) ask(ctx context.Context, b *backend, inputs []*data.Column, rows []int) (answer, *refusal, error) {
	if err := ctx.Err(); err != nil {
		return answer{}, nil, err
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return answer{}, nil, ctx.Err()
	}
	a, err := b.score(ctx, inputs, rows)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return a, refused, nil
	}
	return a, nil, err
}

// prediction puts the answers in row order, with nulls for the refused rows.
func (j *job) prediction() Prediction {
	slices.SortFunc(j.answers, func(a, b answer) int { return cmp.Compare(a.rows[0], b.rows[0]) })
	p := Prediction{Classes: j.backend.classes}
	p.Values = j.join(j.result(), func(a answer) *data.Column { return a.values })
	if p.Classes != nil {
		field := data.Field{Name: j.decl.Name, Type: data.ArrayOf(data.Type{Kind: data.Double})}
		p.Probabilities = j.join(field, func(a answer) *data.Column { return a.probabilities })
	}
	for _, row := range slices.Sorted(maps.Keys(j.reasons)) {
		p.Refused = append(p.Refused, data.Refusal{Row: row, Reason: j.reasons[row]})
	}
	versions := map[string]bool{} // two, while a server is being replaced
	for _, a := range j.answers {
		versions[cmp.Or(a.version, j.backend.version)] = true
	}
	p.Version = cmp.Or(strings.Join(slices.Sorted(maps.Keys(versions)), ","), j.backend.version)
	return p
}

func (j *job) join(field data.Field, of func(answer) *data.Column) *data.Column {
	if len(j.answers) == 1 && len(j.reasons) == 0 {
		return of(j.answers[0])
	}
	total := j.inputs[0].Len()
	joined := data.NewColumn(field, total)
	if len(j.answers) > 0 && joined.Elem != nil {
		joined.Elem = data.NewColumn(joined.Elem.Field, total*of(j.answers[0]).Ends[0])
	}
	for _, a := range j.answers {
		column := of(a)
		for i, row := range a.rows {
			for joined.Len() < row {
				joined.AppendNull()
			}
			joined.AppendFrom(column, i)
		}
	}
	for joined.Len() < total {
		joined.AppendNull()
	}
	return joined
}
