package model_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// exported is what the training library answered for some rows; testdata/generate.py writes it.
type exported struct {
	Rows          [][]any
	Values        []any
	Classes       []string
	Probabilities []any
}

func readExported(t testing.TB, dir, name string) exported {
	t.Helper()
	var e exported
	text, err := os.ReadFile(filepath.Join(dir, name+".json"))
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	if err != nil || len(e.Rows) == 0 {
		t.Fatalf("%d rows: %v", len(e.Rows), err)
	}
	return e
}

const columnsSignature = "(sex VARCHAR, age INT, body_mass_index DOUBLE) RETURNS INT"

// byName puts the rows of the model "columns" in the order of columnsSignature, which is not the file's.
func byName(rows [][]any) [][]any {
	for _, row := range rows {
		row[0], row[1] = row[1], row[0]
	}
	return rows
}

type exportCase struct {
	name, signature string
	with            []string
}

func checkExports(t *testing.T, dir string, cases []exportCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := readExported(t, dir, c.name)
			if c.name == "columns" {
				byName(want.Rows)
			}
			options := options(t)
			options.Dir = dir
			m := openWith(t, declare(t, c.signature, c.name+".onnx", c.with...), options)
			wantValues(t, m.predict(want.Rows, false).Values, want.Values)
			for row := range want.Rows { // ONNX Runtime has other code for a single row
				wantValues(t, m.predict(want.Rows[row:row+1], false).Values, want.Values[row:row+1])
			}
			if want.Probabilities == nil {
				wantError(t, m.Check(context.Background(), true), true, "remove PREDICT_PROBA")
				return
			}
			got := m.predict(want.Rows, true)
			wantValues(t, got.Values, want.Values)
			wantValues(t, got.Probabilities, want.Probabilities)
			if !slices.Equal(got.Classes, want.Classes) {
				t.Errorf("classes %q, want %q", got.Classes, want.Classes)
			}
		})
	}
}

func libraryExports() []exportCase {
	wine, diabetes, gaps := doubles(13)+" RETURNS ", doubles(10)+" RETURNS ", []string{"MISSING_VALUES = true"}
	return []exportCase{
		{"text_labels", wine + "VARCHAR", nil},
		{"doubles", wine + "INT", nil},
		{"forest", wine + "BIGINT", nil},
		{"forest_no_zipmap", wine + "VARCHAR", nil},
		{"forest_booleans", wine + "BOOLEAN", nil},
		{"forest_two_names", wine + "VARCHAR", nil},
		{"forest_two_numbers", wine + "INT", nil},
		{"perceptron", wine + "VARCHAR", nil},
		{"neighbours", wine + "INT", nil},
		{"svc_calibrated", wine + "INT", nil},
		{"svc_binary", wine + "INT", nil},
		{"linear_svc", wine + "INT", nil},
		{"ridge", wine + "INT", nil},
		{"ridge_binary", wine + "INT", nil},
		{"hinge", wine + "INT", nil},
		{"clusters", wine + "INT", nil},
		{"outliers", wine + "INT", nil},
		{"components", wine + "ARRAY<DOUBLE>", nil},
		{"boosted", diabetes + "DOUBLE", nil},
		{"imputed", diabetes + "DOUBLE", gaps},
		{"three_targets", doubles(3) + " RETURNS ARRAY<DOUBLE>", nil},
		{"columns", columnsSignature, nil},
		{"text", "(line VARCHAR) RETURNS VARCHAR", nil},
		{"xgboost_classifier", wine + "INT", gaps},
		{"xgboost_binary", wine + "INT", gaps},
		{"xgboost_regressor", diabetes + "DOUBLE", gaps},
		{"lightgbm_classifier", wine + "INT", gaps},
		{"lightgbm_regressor", diabetes + "DOUBLE", gaps},
	}
}

func TestExportsAnswerAsTheirLibrariesDo(t *testing.T) {
	checkExports(t, "testdata", libraryExports())
}

func TestPyTorchExportsAnswerAsPyTorchDoes(t *testing.T) {
	checkExports(t, "testdata", []exportCase{
		{"torch_scores", doubles(13) + " RETURNS ARRAY<DOUBLE>", nil},
		{"torch_unbatched", doubles(13) + " RETURNS ARRAY<DOUBLE>", nil},
		{"torch_batch_of_8", doubles(13) + " RETURNS VARCHAR", []string{"CLASSES = 'class_0, class_1, class_2'"}},
	})

	logits := open(t, doubles(13)+" RETURNS VARCHAR", "torch_scores.onnx", "CLASSES = 'class_0,class_1,class_2'")
	want := readExported(t, "testdata", "torch_batch_of_8")
	wantValues(t, logits.predict(want.Rows, false).Values, want.Values)
	wantError(t, logits.Check(context.Background(), true), true, "not probabilities", "Softmax")
}

func TestIrisAnswersAsScikitLearnDoes(t *testing.T) {
	m := open(t, irisInputs+" RETURNS INT", irisPath(t, "iris.onnx"))
	rows, want := flowers(t)
	wantValues(t, m.predict(rows, false).Values, want)
	if got := os.Getenv("ORT_DISABLE_TELEMETRY"); got != "1" {
		t.Errorf("ORT_DISABLE_TELEMETRY is %q", got)
	}
	wantError(t, m.Check(context.Background(), true), true, "not probabilities")

	var callers sync.WaitGroup
	for _, copies := range []int{0, 7, 20, 33} {
		callers.Go(func() {
			got, err := m.try(slices.Repeat(rows, copies), false)
			if err != nil || !slices.Equal(values(got.Values), slices.Repeat(want, copies)) {
				t.Errorf("%d copies were scored wrongly: %v", copies, err)
			}
		})
	}
	callers.Wait()
}

func TestNoAllocationARow(t *testing.T) {
	const rows = 20_000
	for name, signature := range map[string]string{"text_labels": doubles(13) + " RETURNS VARCHAR", "columns": columnsSignature} {
		m, sample := open(t, signature, name+".onnx"), readExported(t, "testdata", name).Rows
		if name == "columns" {
			byName(sample)
		}
		inputs := m.columns(slices.Repeat(sample, rows/len(sample)))
		allocations := testing.AllocsPerRun(1, func() {
			if _, err := m.Predict(context.Background(), inputs, true); err != nil {
				t.Error(err)
			}
		})
		if allocations > rows/10 {
			t.Errorf("%s: %v allocations for %d rows", name, allocations, rows)
		}
	}
}

func BenchmarkPredict(b *testing.B) {
	run := func(name string, m subject, rows [][]any, probabilities bool) {
		inputs := m.columns(rows)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := m.Predict(context.Background(), inputs, probabilities); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(rows)), "ns/row")
		})
	}
	rows, _ := flowers(b)
	iris := open(b, irisInputs+" RETURNS INT", irisPath(b, "iris.onnx"))
	run("iris/1", iris, rows[:1], false)
	run("iris/15000", iris, slices.Repeat(rows, 100), false)
	forest, wine := open(b, doubles(13)+" RETURNS INT", "forest.onnx"), readExported(b, "testdata", "forest").Rows
	run("forest/labels", forest, slices.Repeat(wine, 400), false)
	run("forest/probabilities", forest, slices.Repeat(wine, 400), true)
}
