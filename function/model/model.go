// Package model scores columns with an ONNX file or a model server.
package model

import (
	"context"
	"log/slog"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Model is an open model. It is safe for concurrent use.
type Model interface {
	// Predict scores one row for each row of the inputs, which have the declared
	// order and types and are left unchanged. An error is never a row's fault.
	Predict(ctx context.Context, inputs []*data.Column, probabilities bool) (Prediction, error)

	// Check reports whether the model can be reached and can give what is asked.
	Check(ctx context.Context, probabilities bool) error

	Close() error
}

// Prediction has one row for each input row. A refused row is null.
type Prediction struct {
	Values *data.Column // of the declared result type

	// Probabilities is an ARRAY<DOUBLE> in the order of Classes. Both are set
	// only when probabilities were asked for.
	Probabilities *data.Column
	Classes       []string

	Version string
	Refused []data.Refusal // in row order
}

// Options is what a model needs from its surroundings.
type Options struct {
	Dir string // where a relative file name starts

	// ONNXRuntime returns the path of the shared library. It is called only
	// for a model that is a file.
	ONNXRuntime func() (string, error)

	Log *slog.Logger
}

// Open checks a declaration and loads its model. It does no network I/O.
func Open(_ context.Context, decl *pipeline.Model, _ Options) (Model, error) {
	return nil, decl.Pos.Errorf("model %s cannot be opened yet", decl.Name)
}
