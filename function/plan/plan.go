// Package plan compiles a pipeline's queries into steps: model calls, SQL
// statements and COPYs. PostgreSQL evaluates every expression and keeps all state.
//
// Rows live in Go as columns. A step that needs PostgreSQL sends the columns that
// it reads as array parameters, and gets back row numbers and what it computed.
// A query of bare columns and model calls has no such step, only its COPY.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// Plan is a compiled pipeline. It is safe for concurrent use.
type Plan struct {
	pipeline *pipeline.Pipeline
	models   map[string]*boundModel
	sources  []*source
	slots    map[string]*slot // those of the sources and the early scorings

	// early holds the scorings of source columns, which need no transaction.
	early []*scoring

	preview       *program
	needsDatabase error
}

// A source is a declared stream or table, with its slots.
type source struct {
	*pipeline.Source
	stream
	declared []column
}

// Compile checks what can be checked of a pipeline without a database.
func Compile(p *pipeline.Pipeline, models map[string]model.Model) (*Plan, error) {
	plan := &Plan{pipeline: p, models: map[string]*boundModel{}}
	for _, m := range p.Models {
		plan.models[m.Name] = &boundModel{Model: models[m.Name], declared: m}
	}
	b := plan.newBuilder(nil)
	for _, s := range p.Sources {
		plan.sources = append(plan.sources, b.source(s))
	}
	for _, q := range p.Queries {
		if err := b.findEarly(q); err != nil {
			return nil, err
		}
	}
	plan.slots, plan.early = b.slots, b.scorings

	b = plan.newBuilder(nil)
	for _, q := range p.Queries {
		if err := b.query(context.Background(), q); errors.Is(err, errNeedsDatabase) {
			plan.needDatabase(q.Pos)
			b.postpone(q)
		} else if err != nil {
			return nil, err
		}
	}
	for _, s := range p.Sources {
		if len(s.Key) > 0 {
			plan.needDatabase(s.Pos)
		}
	}
	plan.preview = b.program
	return plan, nil
}

func (p *Plan) needDatabase(pos pipeline.Position) {
	if p.needsDatabase == nil {
		p.needsDatabase = pos.Errorf("%w; give a database with --database or DATABASE_URL", errNeedsDatabase)
	}
}

// postpone notes a stream whose columns are not known yet.
func (b *builder) postpone(q *pipeline.Query) {
	if q.Kind == pipeline.CreateStreamAs {
		b.streams[q.Target.Name] = nil
	}
}

func (b *builder) source(declared *pipeline.Source) *source {
	s := &source{Source: declared}
	for _, field := range declared.Columns {
		s.declared = append(s.declared, slotColumn(field.Name, b.newSlot(field.Type, nil)))
	}
	s.stream = stream{node: &node{}, columns: slices.Clone(s.declared), lineage: declared.Name + " " + declared.Timestamp}
	for _, field := range pipeline.RowColumns() {
		value := b.newSlot(field.Type, rowColumn(field))
		if i := slices.Index(columnNames(s.declared), declared.Timestamp); field.Name == pipeline.RowTime && i >= 0 {
			value = s.declared[i].slot
		}
		s.columns = append(s.columns, slotColumn(field.Name, value))
	}
	s.time = b.sourceTimeline(s)
	if len(declared.Key) == 0 {
		b.streams[s.Name] = &s.stream
	} else {
		s.declared = append(s.declared, slotColumn(pipeline.DeletedColumn, b.newSlot(data.Type{Kind: data.Boolean}, nil)))
	}
	return s
}

// findEarly notes what a query asks of models, and which calls read only a source.
func (b *builder) findEarly(q *pipeline.Query) error {
	_, err := b.begin(q)
	if err != nil && !errors.Is(err, errNeedsDatabase) {
		return err
	}
	b.postpone(q)
	for _, c := range b.calls {
		m := b.plan.models[c.model.Name]
		m.wantsProbabilities = m.wantsProbabilities || c.function.Is(predictProba)
		if _, isLiteral := c.literalClass(); isLiteral {
			m.classes = append(m.classes, c)
		}
		if err != nil || joinsStreams(q) {
			continue
		}
		var inputs []*slot
		for n, arg := range c.inputsAmong(b.calls) {
			if s := b.slotOf(arg); s != nil && converts(s.typ, c.model.Inputs[n].Type) {
				inputs = append(inputs, s)
			}
		}
		if len(inputs) < len(c.args) {
			continue
		}
		s := b.findScoring(c.model, inputs)
		if s == nil {
			s = b.newScoring(c.model, inputs)
		}
		s.certain = s.certain || q.Select.Where == nil && q.Select.Joins == nil
	}
	return nil
}

func joinsStreams(q *pipeline.Query) bool {
	return slices.ContainsFunc(q.Select.Joins, func(j pipeline.Join) bool { return j.Within != nil })
}

// NeedsDatabase reports whether Preview would refuse the pipeline.
func (p *Plan) NeedsDatabase() bool { return p.needsDatabase != nil }

// NeedsTicks reports whether empty events must be sent while the stream is quiet.
func (p *Plan) NeedsTicks() bool {
	return slices.ContainsFunc(p.pipeline.Queries, func(q *pipeline.Query) bool { return q.Select.Window != nil || joinsStreams(q) })
}

// Grouped reports whether the pipeline maintains a table of aggregates.
func (p *Plan) Grouped() bool {
	return slices.ContainsFunc(p.pipeline.Queries, func(q *pipeline.Query) bool { return q.Kind == pipeline.CreateTableAs })
}

// Exclusive implements store.Plan.
func (p *Plan) Exclusive() bool {
	return slices.ContainsFunc(p.sources, func(s *source) bool { return len(s.Key) > 0 }) || p.Grouped() ||
		slices.ContainsFunc(p.pipeline.Queries, func(q *pipeline.Query) bool { return q.Conflict != nil || joinsStreams(q) })
}

// Probabilities reports whether the pipeline asks a model for probabilities.
func (p *Plan) Probabilities(name string) bool {
	return p.models[name] != nil && p.models[name].wantsProbabilities
}

// Predict runs the models whose inputs are source columns. It comes before
// Preview or the transaction, on a batch that has its frames.
func (p *Plan) Predict(ctx context.Context, batch *data.Batch) error {
	decoded := map[*node]*rows{}
	for _, s := range p.sources {
		frame := batch.Frames[s.Name]
		if frame == nil || frame.Len() == 0 {
			continue
		}
		in := newRows(batch, frame.Origin)
		for i, c := range s.declared {
			in.columns[c.slot] = frame.Columns[i]
		}
		decoded[s.node] = in
	}
	batch.Scratch = decoded
	for _, s := range p.early {
		in := decoded[s.node]
		if in == nil {
			continue
		}
		if err := s.run(ctx, in); err != nil {
			return err
		}
		for _, refusal := range in.prediction(s).Refused {
			if s.certain {
				batch.Reject(in.origin[refusal.Row], data.StagePredict, refusal.Reason)
			}
		}
	}
	return nil
}

// Preview fills a part's outputs with no database.
func (p *Plan) Preview(part *data.Part) error {
	for p.needsDatabase == nil {
		err := p.preview.Apply(context.Background(), nil, part)
		blame, ok := errors.AsType[*store.BlameError](err)
		if !ok {
			return err
		}
		for _, refusal := range blame.Refusals {
			part.Batch.Reject(blame.Frame.Origin[refusal.Row], blame.Stage, refusal.Reason)
		}
		*part = *part.Batch.Part(0, len(part.Batch.Records))
	}
	return p.needsDatabase
}

// Bind implements store.Plan.
func (p *Plan) Bind(ctx context.Context, tx *store.Tx) (store.Program, error) { return p.bind(ctx, tx) }

func (p *Plan) bind(ctx context.Context, tx *store.Tx) (*program, error) {
	b := p.newBuilder(tx)
	for _, s := range p.sources {
		if len(s.Key) > 0 {
			if err := b.keep(ctx, s); err != nil {
				return nil, err
			}
		}
	}
	for _, q := range p.pipeline.Queries {
		if err := b.query(ctx, q); err != nil {
			return nil, err
		}
	}
	return b.program, nil
}

// Columns returns a derived stream's select list. The transaction may be nil
// unless NeedsDatabase.
func (p *Plan) Columns(ctx context.Context, tx *store.Tx, name string) (fields []data.Field, err error) {
	bound, err := p.preview, p.needsDatabase
	if tx != nil {
		bound, err = p.bind(ctx, tx)
	}
	if err != nil {
		return nil, err
	}
	for _, c := range bound.selected[name] {
		fields = append(fields, data.Field{Name: c.name, Type: c.typ})
	}
	return fields, nil
}

// Note is one step of the statement that defines or inserts into Name.
type Note struct{ Name, Text string }

// Explain binds the plan and lists its steps, with their SQL.
func (p *Plan) Explain(ctx context.Context, tx *store.Tx) ([]Note, error) {
	bound, err := p.bind(ctx, tx)
	if err != nil {
		return nil, err
	}
	var notes []Note
	for _, s := range p.early {
		from := p.sources[slices.IndexFunc(p.sources, func(from *source) bool { return from.node == s.node })]
		inputs := strings.Join(pipeline.FieldNames(s.declared.Inputs), ", ")
		notes = append(notes, Note{Name: from.Name, Text: fmt.Sprintf("run the model %s (%s) before the transaction", s.declared.Name, inputs)})
	}
	return append(notes, bound.notes...), nil
}
