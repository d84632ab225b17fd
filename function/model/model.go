// Package model scores columns with an ONNX file or a model server.
package model

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"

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

// Open checks a declaration and loads its model. It does no network I/O, and
// its errors are permanent.
func Open(ctx context.Context, decl *pipeline.Model, options Options) (Model, error) {
	place, err := locate(decl.URI, options.Dir)
	if err != nil {
		return nil, decl.Pos.Errorf("model %s: %w", decl.Name, err)
	}
	settings, err := readSettings(decl)
	if err != nil {
		return nil, err
	}
	var model Model
	if place.server != nil {
		model, err = openServer(settings, place.server)
	} else {
		model, err = openFile(ctx, settings, place.file, options)
	}
	if err != nil {
		return nil, decl.Pos.Errorf("model %s: %w", decl.Name, err)
	}
	return model, nil
}

// place is where a URI points: to a file or to a server.
type place struct {
	file   string
	server *url.URL
}

// locate never repeats a URI in an error, since it may hold a password.
func locate(uri, dir string) (place, error) {
	path := strings.TrimPrefix(uri, "file://")
	scheme, _, hasScheme := strings.Cut(path, ":")
	switch {
	case strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"):
		server, err := url.Parse(uri)
		if err != nil || server.Host == "" || strings.Contains(server.EscapedPath()+server.Fragment, "@") {
			return place{}, errors.New("URI is not a valid URL; write http://HOST:PORT/PATH, and percent-encode any password")
		}
		return place{server: server}, nil
	case path == "" || hasScheme && !strings.Contains(scheme, "/"):
		return place{}, errors.New("URI must be the path of an ONNX file, or a server's URL that starts with http:// or https://")
	case filepath.IsAbs(path):
		return place{file: path}, nil
	default:
		return place{file: filepath.Join(dir, path)}, nil
	}
}
