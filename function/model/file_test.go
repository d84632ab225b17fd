package model_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
)

func TestMistakesStopTheStart(t *testing.T) {
	wine := doubles(13) + " RETURNS "
	for _, c := range []struct{ signature, uri, with, want string }{
		{doubles(2) + " RETURNS INT", "forest.onnx", "", "takes 13 values a row, and 2 are declared|declared: (x0 DOUBLE, x1 DOUBLE) RETURNS INT|model:    (X float32[?, 13]) gives output_label int64[?]"},
		{wine + "INT", "text_labels.onnx", "", "declare RETURNS VARCHAR"},
		{wine + "DOUBLE", "forest.onnx", "", "declare RETURNS INT, and use PREDICT_PROBA"},
		{wine + "BOOLEAN", "forest.onnx", "", "declare RETURNS INT"},
		{wine + "DOUBLE", "components.onnx", "", "declare RETURNS ARRAY<DOUBLE>"},
		{wine + "DOUBLE", "torch_unbatched.onnx", "", "gives 3 values a row"},
		{wine + "INT", "torch_scores.onnx", "", "list CLASSES"},
		{wine + "INT", "torch_scores.onnx", "CLASSES = '0,1'", "gives 3 values a row"},
		{wine + "INT", "torch_scores.onnx", "CLASSES = 'a,b,c'", `"a", which is no INT`},
		{wine + "INT", "forest.onnx", "CLASSES = '20,10,0'", "its classes are 0, 10, 20"},
		{wine + "INT", "forest.onnx", "OUTPUT = 'class'", `no output named "class"|output_label`},
		{wine + "DATE", "forest.onnx", "", "cannot return DATE"},
		{doubles(10) + " RETURNS INT", "boosted.onnx", "", "declare RETURNS DOUBLE"},
		{doubles(10) + " RETURNS INT", "boosted.onnx", "CLASSES = '0,1'", "RETURNS says INT"},
		{"(sex VARCHAR, age INT) RETURNS INT", "columns.onnx", "", `no declared input is named "body_mass__index_"`},
		{"(sex VARCHAR, age INT, body_mass_index DOUBLE, city VARCHAR) RETURNS INT", "columns.onnx", "", `no input named "city"`},
		{"(sex VARCHAR, age DOUBLE, body_mass_index DOUBLE) RETURNS INT", "columns.onnx", "", "age is DOUBLE|declare it as BIGINT"},
		{"(a ARRAY<DOUBLE>, b ARRAY<DOUBLE>) RETURNS INT", "forest.onnx", "", "two arrays"},
		{wine + "INT", "absent.onnx", "", "no such file|set URI"},
		{wine + "INT", "forest.json", "", "not an ONNX file"},
		{wine + "INT", "s3://key:hunter2@bucket/m.onnx", "", "URI must be the path"},
		{wine + "INT", "http://user:hunter2%@127.0.0.1/predict", "", "not a valid URL"},
		{wine + "INT", "http://user:12/hunter2@127.0.0.1/predict", "", "not a valid URL"},
		{wine + "INT", "forest.onnx", "MISSING = true", "MISSING is not an option|MISSING_VALUES"},
		{wine + "INT", "forest.onnx", "MISSING_VALUES = 'perhaps'", "must be true or false"},
		{wine + "INT", "forest.onnx", `EXAMPLE = '{"x0": 1}'`, `needs a value of type DOUBLE for "x1"`},
		{wine + "INT", "http://127.0.0.1/predict", "TIMEOUT = 5", "must be a duration"},
		{wine + "INT", "http://127.0.0.1/predict", "CONCURRENCY = 0", "from 1 to 1024"},
		{wine + "INT", "http://127.0.0.1/predict", "PROTOCOL = 'grpc'", "'json' or 'mlflow' or 'oip'"},
		{wine + "INT", "http://127.0.0.1/predict", "AUTHORIZATION = 'hunter2\nHost: x'", "not a valid HTTP header"},
	} {
		var with []string
		if c.with != "" {
			with = append(with, c.with)
		}
		t.Run(c.want, func(t *testing.T) {
			_, err := model.Open(context.Background(), declare(t, c.signature, c.uri, with...), options(t))
			wantError(t, err, true, append(strings.Split(c.want, "|"), "pipeline.sql:1:")...)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error shows a secret: %v", err)
			}
		})
	}
}

func TestServersDoNotLoadONNXRuntime(t *testing.T) {
	openWith(t, declare(t, irisInputs+" RETURNS INT", "http://127.0.0.1:1/predict"), model.Options{ONNXRuntime: func() (string, error) {
		t.Error("ONNX Runtime was asked for")
		return "", errors.New("absent")
	}})
}

func TestBadInputsAreRefusedAndSpareTheirBatch(t *testing.T) {
	rows, want := flowers(t)
	rows[0][1], rows[60][0], rows[61][3], rows[149][2] = nil, math.NaN(), math.Inf(-1), 1e39
	want[0], want[60], want[61], want[149] = nil, nil, nil, nil
	got := open(t, irisInputs+" RETURNS INT", irisPath(t, "iris.onnx")).predict(rows, false)
	wantValues(t, got.Values, want)
	wantRefused(t, got, map[int]string{
		0: "input sepal_width of model m is null", 60: "sepal_length of model m is NaN", 61: "is -Inf", 149: "is 1e+39, beyond the range of float32",
	})
}

func TestMissingValuesNeedAWayToBeSaid(t *testing.T) {
	m := open(t, columnsSignature, "columns.onnx", "MISSING_VALUES = true")
	wantRefused(t, m.predict([][]any{{"one", nil, 20.0}, {"one", 50.0, 20.0}}, false), map[int]string{0: "null, which int64 cannot express"})

	m = open(t, doubles(10)+" RETURNS DOUBLE", "lightgbm_regressor.onnx", "MISSING_VALUES = true")
	got := m.predict([][]any{slices.Repeat([]any{math.Inf(1)}, 10), slices.Repeat([]any{1e30}, 10)}, false)
	if wantRefused(t, got, nil); got.Values.Floats[0] != got.Values.Floats[1] {
		t.Errorf("an infinity does not score as a huge value: %v", got.Values.Floats)
	}

	// This model has no imputer, so a missing value makes its result NaN.
	m = open(t, doubles(3)+" RETURNS ARRAY<DOUBLE>", "three_targets.onnx", "MISSING_VALUES = true")
	wantRefused(t, m.predict([][]any{{1.0, nil, 2.0}}, false), map[int]string{0: "its result is NaN"})
}

func TestAnUnknownCategoryRefusesItsRowAlone(t *testing.T) {
	m, want := open(t, columnsSignature, "columns.onnx"), readExported(t, "testdata", "columns")
	wantRefused(t, m.predict([][]any{{"three", 50.0, 20.0}}, false), map[int]string{0: "not trained on"})

	byName(want.Rows)[17][0], want.Values[17], want.Probabilities[17] = "three", nil, nil
	got := m.predict(want.Rows, true)
	wantRefused(t, got, map[int]string{17: "not trained on"})
	wantValues(t, got.Values, want.Values)
	wantValues(t, got.Probabilities, want.Probabilities)
}

func TestArraysAndDecimalsFillATensor(t *testing.T) {
	want := readExported(t, "testdata", "forest")
	var rows [][]any
	for _, row := range want.Rows {
		rows = append(rows, []any{fmt.Sprint(row[0]), row[1:12], row[12]})
	}
	rows[3][1], rows[4][1], want.Values[3], want.Values[4] = []any{1.0}, append(make([]any, 1), want.Rows[4][2:12]...), nil, nil
	got := open(t, "(first DECIMAL, middle ARRAY<DOUBLE>, last INT) RETURNS INT", "forest.onnx").predict(rows, false)
	wantValues(t, got.Values, want.Values)
	wantRefused(t, got, map[int]string{3: "middle of model m has 1 values; send 11", 4: "has an element that is null"})
}

func TestOddTextScoresAloneAsItDoesAmongOthers(t *testing.T) {
	m := open(t, "(line VARCHAR) RETURNS VARCHAR", "text.onnx")
	rows := [][]any{{""}, {"?!"}, {"THE IRIS É 大 🌸"}, {"the iris"}, {strings.Repeat("wine ", 5000)}}
	together := m.predict(rows, true)
	wantRefused(t, together, nil)
	for row := range rows {
		wantValues(t, m.predict(rows[row:row+1], true).Probabilities, values(together.Probabilities)[row:row+1])
	}
}

func TestOutputPicksAnotherResult(t *testing.T) {
	want := readExported(t, "testdata", "forest")
	m := open(t, doubles(13)+" RETURNS ARRAY<DOUBLE>", "forest.onnx", "OUTPUT = 'output_probability'")
	wantValues(t, m.predict(want.Rows, false).Values, want.Probabilities)
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// replace puts a file in place at once, as a deployment does.
func replace(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path+".new", content, 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

func versionOf(files ...[]byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat(files...)))[:12]
}

func TestAReplacedFileIsPickedUpAndABrokenOneIsNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.onnx")
	replace(t, path, fixture(t, "forest.onnx"))
	var log bytes.Buffer
	options := options(t)
	options.Log = slog.New(slog.NewTextHandler(&log, nil))
	m := openWith(t, declare(t, doubles(13)+" RETURNS INT", path), options)
	serves := func(name string) {
		t.Helper()
		want := readExported(t, "testdata", name)
		got := m.predict(want.Rows, true)
		wantValues(t, got.Values, want.Values)
		if version := versionOf(fixture(t, name+".onnx")); got.Version != version {
			t.Errorf("version %s, want %s", got.Version, version)
		}
	}
	serves("forest")

	next := fixture(t, "doubles.onnx")
	unknownOperator := bytes.ReplaceAll(next, []byte("ArgMax"), []byte("ArgMux"))
	// The last three load, but give text, take other inputs, or have no probabilities.
	broken := [][]byte{{}, next[:len(next)/2], unknownOperator, fixture(t, "text_labels.onnx"), fixture(t, "boosted.onnx"), fixture(t, "ridge.onnx")}
	for _, content := range broken {
		replace(t, path, content)
		serves("forest")
		serves("forest")
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	serves("forest")
	if got := strings.Count(log.String(), "the old model keeps serving"); got != len(broken)+1 {
		t.Errorf("%d refusals are logged, want %d:\n%s", got, len(broken)+1, &log)
	}
	replace(t, path, next)
	serves("doubles")
	wantText(t, log.String(), "model replaced")
}

func TestEachBatchIsScoredByTheVersionThatItNames(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.onnx")
	files := [][]byte{fixture(t, "forest.onnx"), fixture(t, "doubles.onnx")}
	forest := readExported(t, "testdata", "forest")
	want := map[string][]any{
		versionOf(files[0]): slices.Repeat(forest.Values, 60),
		versionOf(files[1]): slices.Repeat(readExported(t, "testdata", "doubles").Values, 60),
	}
	replace(t, path, files[0])
	m := open(t, doubles(13)+" RETURNS INT", path)
	var callers sync.WaitGroup
	for i := range 20 {
		replace(t, path, files[i%2])
		callers.Go(func() {
			if got, err := m.try(slices.Repeat(forest.Rows, 60), i%3 == 0); err != nil || !slices.Equal(values(got.Values), want[got.Version]) {
				t.Errorf("version %s gave other rows: %v", got.Version, err)
			}
		})
		m.predict(nil, false)
	}
	callers.Wait()
}

func TestWeightsInASecondFileBelongToTheVersion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "torch_scores.onnx")
	graph, weights := fixture(t, "torch_scores.onnx"), fixture(t, "torch_scores.onnx.data")
	replace(t, path, graph)
	decl := declare(t, doubles(13)+" RETURNS ARRAY<DOUBLE>", path)
	_, err := model.Open(context.Background(), decl, options(t))
	wantError(t, err, true, "torch_scores.onnx.data", "copy all that the exporter wrote")

	replace(t, path+".data", weights)
	m, want := openWith(t, decl, options(t)), readExported(t, "testdata", "torch_scores")
	if got := model.Files(m.Model); !slices.Equal(got, []string{path, path + ".data"}) {
		t.Errorf("its files are %q", got)
	}
	if err := os.Truncate(path+".data", 0); err != nil { // as cp does first
		t.Fatal(err)
	}
	got := m.predict(want.Rows, false)
	wantValues(t, got.Values, want.Values)
	zeros := make([]byte, len(weights))
	replace(t, path+".data", zeros)
	wantValues(t, m.predict(want.Rows, false).Values, want.Values) // half of a new model does not serve
	replace(t, path, graph)
	if next := m.predict(want.Rows, false); got.Version != versionOf(graph, weights) || next.Version != versionOf(graph, zeros) {
		t.Errorf("versions %s and %s are not the hashes of both files", got.Version, next.Version)
	}

	replace(t, path, bytes.ReplaceAll(graph, []byte("torch_scores.onnx.data"), []byte("../ch_scores.onnx.data")))
	_, err = model.Open(context.Background(), decl, options(t))
	wantError(t, err, true, "outside the model's folder")
}

func TestInspect(t *testing.T) {
	of := func(kind data.Kind) data.Type { return data.Type{Kind: kind} }
	for name, want := range map[string]model.Signature{
		"text_labels":         {Features: 13, Returns: of(data.Varchar), Classes: []string{"class_0", "class_1", "class_2"}},
		"lightgbm_classifier": {Features: 13, Returns: of(data.Int), Classes: []string{"0", "1", "2"}},
		"xgboost_regressor":   {Features: 10, Returns: of(data.Double)},
		"torch_unbatched":     {Features: 13, Returns: data.ArrayOf(of(data.Double))},
		"text":                {Inputs: []data.Field{{Name: "x", Type: of(data.Varchar)}}, Returns: of(data.Varchar), Classes: []string{"digits", "iris", "wine"}},
		"columns": {Returns: of(data.Int), Classes: []string{"0", "1"}, Inputs: []data.Field{
			{Name: "age", Type: of(data.BigInt)}, {Name: "sex", Type: of(data.Varchar)}, {Name: "body_mass_index", Type: of(data.Double)},
		}},
	} {
		got, err := model.Inspect(context.Background(), name+".onnx", model.Options{Dir: "testdata"})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got)\n%s", name, err, diff)
		}
	}
}
