package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/examples"
	"github.com/sluice-ml/sluice/local/stack"
)

// ServeModel answers the tutorial's POST /predict from iris.onnx until ctx
// ends. It stands in for the tutorial's api-with-model.
func ServeModel(ctx context.Context, addr, onnxRuntime string) error {
	dir, remove, err := stack.TempDir("sluice-demo-")
	if err != nil {
		return err
	}
	defer remove() //nolint:errcheck // only a copy of the examples is left
	if err := os.CopyFS(dir, examples.Files); err != nil {
		return err
	}
	declaration := &pipeline.Model{Name: "iris", URI: "iris.onnx", Returns: data.Type{Kind: data.Int}}
	for _, name := range []string{"sepal_length", "sepal_width", "petal_length", "petal_width"} {
		declaration.Inputs = append(declaration.Inputs, data.Field{Name: name, Type: data.Type{Kind: data.Double}})
	}
	iris, err := model.Open(ctx, declaration, model.Options{
		Dir: filepath.Join(dir, "iris"), ONNXRuntime: func() (string, error) { return onnxRuntime, nil }, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer iris.Close()

	mux := http.NewServeMux()
	mux.Handle("POST /predict", predictor{iris, declaration.Inputs})
	server := &http.Server{Addr: addr, Handler: mux, ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve the model: %w", err)
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

type predictor struct {
	model  model.Model
	inputs []data.Field
}

func (p predictor) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	columns, err := p.read(w, request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	prediction, err := p.model.Predict(request.Context(), columns, false)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case len(prediction.Refused) > 0:
		http.Error(w, prediction.Refused[0].Reason, http.StatusUnprocessableEntity)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"iris_class":%d}`, prediction.Values.Ints[0])
	}
}

func (p predictor) read(w http.ResponseWriter, request *http.Request) ([]*data.Column, error) {
	var features map[string]any
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 1<<16)).Decode(&features); err != nil {
		return nil, err
	}
	columns := make([]*data.Column, len(p.inputs))
	for i, input := range p.inputs {
		value, isNumber := features[input.Name].(float64)
		if !isNumber {
			return nil, errors.New(input.Name + " must be a number")
		}
		columns[i] = data.NewColumn(input, 1)
		columns[i].AppendFloat(value)
	}
	return columns, nil
}
