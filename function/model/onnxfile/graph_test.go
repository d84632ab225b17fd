package onnxfile_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

func read(t testing.TB, name string) []byte {
	t.Helper()
	file, err := os.ReadFile("../testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func parse(t *testing.T, file []byte) *onnxfile.Graph {
	t.Helper()
	graph, err := onnxfile.Parse(file)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func TestExtractKeepsOnlyWhatIsWanted(t *testing.T) {
	graph := parse(t, read(t, "text_labels.onnx"))
	if !graph.Uses("ZipMap") {
		t.Fatal("the file has no ZipMap")
	}
	for outputs, wantNormalizer := range map[int]bool{1: false, 2: true} {
		file, names, err := graph.Extract(graph.Outputs[:outputs], nil)
		if err != nil {
			t.Fatal(err)
		}
		cut := parse(t, file)
		if len(names) != outputs || len(cut.Outputs) != outputs || cut.Uses("ZipMap") || cut.Uses("Normalizer") != wantNormalizer || !cut.Uses("Scaler") {
			t.Errorf("wrong nodes or outputs are kept for %d outputs: %v", outputs, cut.Outputs)
		}
	}
}

// FuzzGraph wants any file that parses to give, once cut down, another that parses.
func FuzzGraph(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"columns.onnx", "perceptron.onnx", "torch_scores.onnx"} {
		file := read(f, name)
		for range 100 {
			damaged := slices.Clone(file)
			damaged[random.IntN(len(file))] = byte(random.Uint32())
			f.Add(damaged)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		graph, err := onnxfile.Parse(file)
		if err != nil {
			return
		}
		cut, names, err := graph.Extract(graph.Outputs, func(string) ([]byte, error) { return make([]byte, 2048), nil })
		if err == nil && len(parse(t, cut).Outputs) != len(names) {
			t.Errorf("outputs were lost")
		}
	})
}
