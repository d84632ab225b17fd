package function

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/plan"
	"github.com/sluice-ml/sluice/function/store"
)

// Parts are what a Function works with. They stay the caller's to close.
type Parts struct {
	Models   map[string]model.Model // by their names in the pipeline
	Registry *decode.Registry       // nil if there is none

	// Store may be nil for a plain scoring pipeline, whose rows are then only
	// returned in the Result.
	Store *store.Store
}

// Function is a pipeline made ready to handle events.
type Function struct {
	sources []source
	topics  []string
	plan    *plan.Plan
	store   *store.Store
}

type source struct {
	*pipeline.Source
	decoder *decode.Decoder
}

// New compiles a pipeline. It does no I/O.
func New(p *pipeline.Pipeline, parts Parts) (*Function, error) {
	compiled, err := plan.Compile(p, parts.Models)
	if err != nil {
		return nil, err
	}
	f := &Function{plan: compiled, store: parts.Store}
	for _, declared := range p.Sources {
		decoder, err := decode.New(declared, parts.Registry)
		if err != nil {
			return nil, err
		}
		f.sources = append(f.sources, source{declared, decoder})
		for _, topic := range declared.Topics {
			if !slices.Contains(f.topics, topic) {
				f.topics = append(f.topics, topic)
			}
		}
	}
	return f, nil
}

// Topics lists the topics or subscriptions that the pipeline reads.
func (f *Function) Topics() []string { return f.topics }

// Plan returns the compiled statements.
func (f *Function) Plan() *plan.Plan { return f.plan }

// NeedsTicks reports whether a runtime must send events without records while
// its source is quiet, so that windows close.
func (f *Function) NeedsTicks() bool { return f.plan.NeedsTicks() }

// WithStore returns the same function on another store, such as a rehearsal's.
func (f *Function) WithStore(s *store.Store) *Function {
	other := *f
	other.store = s
	return &other
}

func (f *Function) decode(ctx context.Context, batch *data.Batch) error {
	for i := range batch.Records {
		// Settling such a record would lose it, as after a trigger on the wrong topic.
		if topic := batch.Records[i].Topic; (i == 0 || topic != batch.Records[i-1].Topic) && !slices.Contains(f.topics, topic) {
			return data.Permanentf("no stream reads the topic %q: the pipeline reads %s", topic, strings.Join(f.topics, ", "))
		}
	}
	for _, source := range f.sources {
		frame, err := source.decoder.Decode(ctx, batch)
		if err != nil {
			return fmt.Errorf("decode %s: %w", source.Name, err)
		}
		batch.Frames[source.Name] = frame
		if source.DedupColumn != "" {
			identify(batch, frame, frame.Column(source.DedupColumn))
		}
	}
	return nil
}

// identify makes a column's value what tells each record's repeats. A record
// without one keeps its message id.
func identify(batch *data.Batch, frame *data.Frame, column *data.Column) {
	batch.Records = slices.Clone(batch.Records)
	for row, origin := range frame.Origin {
		if record := &batch.Records[origin]; record.ID != "" && !column.Null[row] {
			record.ID = "column:" + string(column.AppendJSON(nil, row))
		}
	}
}

func (f *Function) insert(ctx context.Context, batch *data.Batch) (Result, error) {
	if f.store != nil {
		return f.store.Insert(ctx, batch, f.plan)
	}
	part := batch.Part(0, len(batch.Records))
	if err := f.plan.Preview(part); err != nil {
		return Result{}, err
	}
	return batch.Result(part), nil
}
