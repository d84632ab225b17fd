package model

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/sluice-ml/sluice/function/data"
)

// fileModel runs an ONNX file in this process, and follows the file when it is replaced.
type fileModel struct {
	*scorer
	path    string
	options Options

	watching sync.Mutex // held to look at the file and to load it
	seen     stamps

	using   sync.RWMutex // held for reading while a batch is scored
	session *session     // set under both locks; nil once closed
}

var errClosed = errors.New("it is closed")

func openFile(ctx context.Context, s *settings, path string, options Options) (Model, error) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	m := &fileModel{scorer: newScorer(s, runtime.GOMAXPROCS(0)), path: path, options: options, seen: stamps{}}
	var err error
	if m.session, err = m.load(context.WithoutCancel(ctx), m.seen, false); err != nil {
		return nil, err
	}
	return m, nil
}

// Files lists what a model was read from: the ONNX file, then any files of
// weights. It is nil for a server.
func Files(model Model) []string {
	m, ok := model.(*fileModel)
	if !ok {
		return nil
	}
	m.watching.Lock()
	defer m.watching.Unlock()
	weights := slices.DeleteFunc(slices.Sorted(maps.Keys(m.seen)), func(path string) bool { return path == m.path })
	return append([]string{m.path}, weights...)
}

func (m *fileModel) Predict(ctx context.Context, inputs []*data.Column, probabilities bool) (Prediction, error) {
	if err := m.Check(ctx, probabilities); err != nil {
		return Prediction{}, err
	}
	m.using.RLock()
	defer m.using.RUnlock()
	if m.session == nil {
		return Prediction{}, m.explain(errClosed)
	}
	prediction, err := m.predict(ctx, m.session.backend(probabilities), inputs)
	return prediction, m.explain(err)
}

func (m *fileModel) explain(err error) error {
	if errors.As(err, new(misfit)) {
		return m.decl.Pos.Errorf("model %s: %s does not fit: %w", m.decl.Name, m.path, err)
	}
	if err != nil {
		return fmt.Errorf("model %s: %w", m.decl.Name, err)
	}
	return nil
}

// Check loads the file again if it has changed, or if probabilities are wanted for the first time.
func (m *fileModel) Check(ctx context.Context, probabilities bool) error {
	ctx = context.WithoutCancel(ctx) // a caller that gives up must not get a good file refused
	m.watching.Lock()
	defer m.watching.Unlock()
	if m.session == nil {
		return m.explain(errClosed)
	}
	if m.seen.changed() {
		if err := m.reload(ctx, m.session.classes != nil); err != nil {
			m.options.Log.Error("the new model file is refused; the old model keeps serving",
				"model", m.decl.Name, "version", m.session.version, "error", err)
		}
	}
	if probabilities && m.session.classes == nil {
		if err := m.reload(ctx, true); err != nil {
			return m.decl.Pos.Errorf("model %s: %w", m.decl.Name, err)
		}
	}
	return nil
}

func (m *fileModel) reload(ctx context.Context, probabilities bool) error {
	m.seen = stamps{}
	fresh, err := m.load(ctx, m.seen, probabilities)
	if err != nil {
		return err
	}
	if old := m.session; fresh.version != old.version {
		// An old graph with new weights would load, and answer as neither model does.
		if stale := fresh.files.sharedWith(old.files); stale != "" {
			release(fresh.runtime)
			return fmt.Errorf("%s is still the old model's; replace it too", stale)
		}
		m.options.Log.Info("model replaced", "model", m.decl.Name, "version", fresh.version, "was", old.version)
	}
	m.swap(fresh)
	return nil
}

// swap waits for the batches that use the old session.
func (m *fileModel) swap(fresh *session) {
	m.using.Lock()
	defer m.using.Unlock()
	if m.session != nil {
		release(m.session.runtime)
	}
	m.session = fresh
}

func (m *fileModel) Close() error {
	m.watching.Lock()
	defer m.watching.Unlock()
	m.swap(nil)
	return nil
}
