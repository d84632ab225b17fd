package plan

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A scoring is one run of a model on a node's rows, shared by all that name it.
type scoring struct {
	*boundModel
	node   *node
	inputs []*slot

	values, probabilities, version *slot
	refusals                       *slot // the reason, for a row that the model refused

	// certain is set if some query uses every row's prediction, so that a refused
	// row is known to be a dead letter before the transaction.
	certain bool
}

// boundModel is a model with what the whole pipeline asks of it.
type boundModel struct {
	model.Model
	declared           *pipeline.Model
	wantsProbabilities bool
	classes            []call // the calls that name a class outright
}

func (b *builder) newScoring(m *pipeline.Model, inputs []*slot) *scoring {
	text := data.Type{Kind: data.Varchar}
	s := &scoring{
		boundModel: b.plan.models[m.Name], node: b.scope.node, inputs: inputs, values: b.newSlot(m.Returns, nil),
		probabilities: b.newSlot(data.ArrayOf(data.Type{Kind: data.Double}), nil), refusals: b.newSlot(text, nil),
	}
	s.version = b.newSlot(text, func(r *rows) *data.Column {
		c, version := data.NewColumn(data.Field{Type: text}, r.len()), r.prediction(s).Version
		for range r.len() {
			c.AppendString(version)
		}
		return c
	})
	b.scorings = append(b.scorings, s)
	return s
}

// findScoring returns a run of the model on these inputs, here or upstream.
func (b *builder) findScoring(m *pipeline.Model, inputs []*slot) *scoring {
	for n := b.scope.node; n != nil; n = n.parent {
		for _, s := range b.scorings {
			if s.node == n && s.declared == m && slices.Equal(s.inputs, inputs) {
				return s
			}
		}
	}
	return nil
}

// score has a model run on the scope's rows, and has a row that it refuses
// blamed unless the query's joins and filters would drop that row.
func (b *builder) score(ctx context.Context, m *pipeline.Model, inputs []*slot) (*scoring, error) {
	s := b.findScoring(m, inputs)
	if s == nil {
		s = b.newScoring(m, inputs)
		b.note("run the model %s", m.Name)
		b.addStep(func(ctx context.Context, r *run, in *rows) error {
			err := s.run(ctx, in)
			if err == nil {
				r.report(s, in)
			}
			return err
		})
	}
	survivors, err := b.survivors(ctx)
	if err != nil {
		return nil, err
	}
	b.addStep(func(ctx context.Context, r *run, in *rows) error {
		reasons := in.inherit(s.refusals)
		if reasons == nil {
			return nil
		}
		refused, err := survivors(ctx, r, in, in.where(func(row int) bool { return !reasons.Null[row] }))
		if err != nil || len(refused) == 0 {
			return err
		}
		blame := &store.BlameError{Stage: data.StagePredict, Frame: in.frame(nil)}
		for _, row := range refused {
			blame.Refusals = append(blame.Refusals, data.Refusal{Row: row, Reason: string(reasons.BytesAt(row))})
		}
		return blame
	})
	return s, nil
}

func (s *scoring) run(ctx context.Context, in *rows) error {
	inputs := make([]*data.Column, len(s.inputs))
	for i, input := range s.inputs {
		inputs[i] = convert(in.column(input), s.declared.Inputs[i])
	}
	prediction, err := s.Predict(ctx, inputs, s.wantsProbabilities)
	if err != nil {
		return fmt.Errorf("predict: %w", err)
	}
	for _, c := range s.classes {
		if class, _ := c.literalClass(); len(prediction.Classes) > 0 && !slices.Contains(prediction.Classes, class) {
			return c.class[0].Pos.Errorf("the model %s has no class %s; %s", s.declared.Name, class, pipeline.Suggest(class, prediction.Classes))
		}
	}
	in.predictions[s], in.columns[s.values], in.columns[s.probabilities] = &prediction, prediction.Values, prediction.Probabilities
	if refused := prediction.Refused; len(refused) > 0 {
		reasons := data.NewColumn(data.Field{Type: s.refusals.typ}, in.len())
		for _, refusal := range append(slices.Clip(refused), data.Refusal{Row: in.len()}) {
			for reasons.Len() < refusal.Row {
				reasons.AppendNull()
			}
			if reasons.Len() == refusal.Row && refusal.Row < in.len() {
				reasons.AppendString(refusal.Reason)
			}
		}
		in.columns[s.refusals] = reasons
	}
	return nil
}

// probabilityOf derives the probability of a fixed class, or of each row's own.
// A class that the model does not have gives null.
func (s *scoring) probabilityOf(fixed string, chosen *slot) func(*rows) *data.Column {
	return func(r *rows) *data.Column {
		all, classes := r.column(s.probabilities), r.prediction(s).Classes
		picked := data.NewColumn(data.Field{Type: data.Type{Kind: data.Double}}, r.len())
		index := slices.Index(classes, fixed)
		var choices *data.Column
		if chosen != nil {
			choices = r.column(chosen)
		}
		var name []byte
		for row := range r.len() {
			if choices != nil {
				name = appendText(name[:0], choices, row)
				index = slices.IndexFunc(classes, func(class string) bool { return !choices.Null[row] && class == string(name) })
			}
			if start, end := all.Bounds(row); index >= 0 && start+index < end {
				picked.AppendFrom(all.Elem, start+index)
			} else {
				picked.AppendNull()
			}
		}
		return picked
	}
}

// converts reports whether convert can turn one type into another.
func converts(from, to data.Type) bool {
	switch to.Kind {
	case data.Array:
		return from.Kind == data.Array && converts(*from.Elem, *to.Elem)
	case data.Double:
		return slices.Contains([]data.Kind{data.Double, data.Decimal, data.BigInt, data.Int, data.Boolean}, from.Kind)
	case data.BigInt:
		return from.Kind == data.BigInt || from.Kind == data.Int || from.Kind == data.Boolean
	case data.Int:
		return from.Kind == data.Int || from.Kind == data.Boolean
	default:
		return from.Kind == to.Kind
	}
}

func convert(c *data.Column, to data.Field) *data.Column {
	converted := *c
	converted.Field = to
	switch {
	case to.Type.Kind == data.Array:
		converted.Elem = convert(c.Elem, data.Field{Name: to.Name, Type: *to.Type.Elem})
	case to.Type.Kind == data.Double && c.Type.Kind != data.Double:
		converted = data.Column{Field: to, Null: c.Null, Floats: make([]float64, c.Len())}
		for row := range c.Len() {
			if c.Type.Kind != data.Decimal {
				converted.Floats[row] = float64(c.Ints[row])
			} else if !c.Null[row] {
				converted.Floats[row], _ = strconv.ParseFloat(string(c.BytesAt(row)), 64) // too large is infinite, which the model refuses
			}
		}
	}
	return &converted
}
