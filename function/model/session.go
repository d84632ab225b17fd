package model

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// session is one version of an ONNX file, loaded.
type session struct {
	wiring
	settings *settings
	runtime  *ort.DynamicAdvancedSession
	version  string
	files    stamps
	batch    int // the rows that each run must have, or 0
	chunk    int
}

func parseFile(path string, read func(string) ([]byte, error)) (*onnxfile.Graph, []byte, error) {
	file, err := read(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; set URI to an ONNX file, by its path from the pipeline file", err)
	}
	graph, err := onnxfile.Parse(file)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w; export the model to ONNX, as docs/models.md shows", path, err)
	}
	return graph, file, nil
}

// load reads a file, notes what it read in seen, and tries the model on one row.
func (m *fileModel) load(ctx context.Context, seen stamps, probabilities bool) (*session, error) {
	graph, file, err := parseFile(m.path, seen.read)
	if err != nil {
		return nil, err
	}
	doesNotFit := func(err error) error {
		return fmt.Errorf("%s does not fit: %w%s", m.path, err, m.sideBySide(graph.Inputs, graph.Outputs))
	}
	s := &session{settings: m.settings, files: seen}
	if s.wiring, err = m.wire(graph, probabilities); err != nil {
		return nil, doesNotFit(err)
	}
	s.batch, s.chunk = fixedBatch(s.feeds), chunkRows(graph, s.feeds)

	hash := sha256.New()
	hash.Write(file)
	weights := map[string][]byte{}
	model, outputs, err := graph.Extract(s.outputs, func(name string) (content []byte, err error) {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q is outside the model's folder", name)
		}
		if weights[name] == nil {
			weights[name], err = seen.read(filepath.Join(filepath.Dir(m.path), name))
			hash.Write(weights[name])
		}
		return weights[name], err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w; copy all that the exporter wrote", m.path, err)
	}
	s.version = hex.EncodeToString(hash.Sum(nil))[:12]

	if err := startRuntime(m.options.ONNXRuntime); err != nil {
		return nil, err
	}
	if s.runtime, err = newSession(model, s.feeds, outputs); err != nil {
		return nil, fmt.Errorf("%s: ONNX Runtime %s cannot load it: %s; export it again, for an opset that this version runs",
			m.path, ort.GetVersion(), plainMessage(err))
	}
	err = m.prove(ctx, s.backend(probabilities), nil, nil)
	if all, ok := errors.AsType[refusesAllError](err); err != nil && (!ok || !all.refusal.certain) { // no category can be made up
		release(s.runtime)
		return nil, doesNotFit(err)
	}
	return s, nil
}

// chunkRows keeps a run's tensors small enough to stay in the processor's cache.
func chunkRows(graph *onnxfile.Graph, feeds []feed) int {
	if graph.Uses("TfIdfVectorizer") {
		return 32 // each row grows as wide as the vocabulary
	}
	width := 0
	for _, f := range feeds {
		width += f.width
	}
	return min(1024, 1+(64<<10)/max(width, 1))
}

func (s *session) backend(probabilities bool) *backend {
	b := &backend{feeds: s.feeds, chunk: max(s.chunk, s.batch), version: s.version}
	if slices.ContainsFunc(s.feeds, func(f feed) bool { return f.width == 0 }) {
		b.chunk = 1 // rows of different lengths may have results of different lengths
	}
	if probabilities {
		b.classes = s.classes
	}
	b.score = func(_ context.Context, inputs []*data.Column, rows []int) (answer, error) {
		tensors := make([]tensor, len(s.outputs))
		size := s.batch
		if size == 0 {
			size = len(rows)
		}
		for part := range slices.Chunk(rows, size) {
			if err := s.run(inputs, part, size, tensors); err != nil {
				return answer{}, err
			}
		}
		out := outputs{values: tensors[0]}
		if len(tensors) > 1 {
			out.probabilities = &tensors[1]
		}
		return s.settings.read(out, rows, b.classes)
	}
	return b
}

// run scores some rows, padded to size, and adds their outputs to tensors.
func (s *session) run(inputs []*data.Column, rows []int, size int, tensors []tensor) error {
	wanted := len(rows)
	if wanted < size {
		rows = slices.Concat(rows, slices.Repeat(rows[:1], size-wanted))
	}
	values := make([]ort.Value, len(s.feeds)+len(s.outputs))
	defer release(values...)
	in, out := values[:len(s.feeds)], values[len(s.feeds):]
	for i, f := range s.feeds {
		value, err := inputValue(f, inputs, rows)
		if err != nil {
			return err
		}
		in[i] = value
	}
	if err := s.runtime.Run(in, out); err != nil {
		if strings.Contains(err.Error(), "Unknown Category") {
			return &refusal{reason: "a category is one that it was not trained on, and its encoder lacks handle_unknown='ignore'", certain: true}
		}
		return &refusal{reason: plainMessage(err)}
	}
	for i, value := range out {
		shape := value.GetShape()
		if size > 1 && (len(shape) == 0 || shape[0] != int64(size)) {
			return misfitf("output %s has the shape %v for %d rows; export a model that answers each row", s.outputs[i].Name, shape, size)
		}
		if err := tensors[i].appendOutput(s.outputs[i], value); err != nil {
			return err
		}
		if wanted < size {
			tensors[i].truncate(tensors[i].len() - (size-wanted)*int(shape.FlattenedSize())/size)
		}
	}
	return nil
}
