package model_test

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/testkit"
)

const irisInputs = "(sepal_length DOUBLE, sepal_width DOUBLE, petal_length DOUBLE, petal_width DOUBLE)"

// doubles declares that many inputs.
func doubles(n int) string {
	inputs := make([]string, n)
	for i := range inputs {
		inputs[i] = fmt.Sprintf("x%d DOUBLE", i)
	}
	return "(" + strings.Join(inputs, ", ") + ")"
}

// declare parses CREATE MODEL m with that signature, URI and further options.
func declare(t testing.TB, signature, uri string, with ...string) *pipeline.Model {
	t.Helper()
	text := fmt.Sprintf("CREATE MODEL m %s WITH (%s);\n", signature, strings.Join(append([]string{"URI = '" + uri + "'"}, with...), ", ")) +
		"CREATE STREAM s (x INT) WITH (KAFKA_TOPIC = 's');\nINSERT INTO t (x) SELECT x FROM s;"
	p, err := pipeline.Parse("pipeline.sql", []byte(text), func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	return p.Models[0]
}

func options(t testing.TB) model.Options {
	return model.Options{Dir: "testdata", ONNXRuntime: func() (string, error) { return testkit.ONNXRuntime(t), nil }}
}

// subject is an open model with its declaration.
type subject struct {
	model.Model
	t    testing.TB
	decl *pipeline.Model
}

func open(t testing.TB, signature, uri string, with ...string) subject {
	t.Helper()
	return openWith(t, declare(t, signature, uri, with...), options(t))
}

func openWith(t testing.TB, decl *pipeline.Model, options model.Options) subject {
	t.Helper()
	m, err := model.Open(context.Background(), decl, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return subject{m, t, decl}
}

func (s subject) columns(rows [][]any) []*data.Column {
	columns := data.NewFrame(s.decl.Inputs, len(rows)).Columns
	for _, row := range rows {
		for i, column := range columns {
			appendAny(column, row[i])
		}
	}
	return columns
}

func appendAny(column *data.Column, value any) {
	switch v := value.(type) {
	case nil:
		column.AppendNull()
	case string:
		column.AppendString(v)
	case []any:
		for _, element := range v {
			appendAny(column.Elem, element)
		}
		column.EndRow()
	case float64:
		if column.Type.Kind == data.Double {
			column.AppendFloat(v)
		} else {
			column.AppendInt(int64(v))
		}
	}
}

func (s subject) try(rows [][]any, probabilities bool) (model.Prediction, error) {
	return s.Predict(context.Background(), s.columns(rows), probabilities)
}

func (s subject) predict(rows [][]any, probabilities bool) model.Prediction {
	s.t.Helper()
	p, err := s.try(rows, probabilities)
	if err != nil {
		s.t.Fatal(err)
	}
	return p
}

// values returns a column as encoding/json would read it.
func values(column *data.Column) []any {
	all := make([]any, column.Len())
	for row := range all {
		if err := json.Unmarshal(column.AppendJSON(nil, row), &all[row]); err != nil {
			panic(err)
		}
	}
	return all
}

// wantValues allows for float32, in which most models compute.
func wantValues(t testing.TB, got *data.Column, want []any) {
	t.Helper()
	if diff := cmp.Diff(want, values(got), cmpopts.EquateApprox(1e-4, 1e-4)); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in: %s", part, got)
		}
	}
}

func wantError(t testing.TB, err error, permanent bool, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	if data.IsPermanent(err) != permanent {
		t.Errorf("permanent should be %v: %v", permanent, err)
	}
	wantText(t, err.Error(), parts...)
}

// wantRefused checks that just these rows are refused, each for a reason with that text.
func wantRefused(t testing.TB, p model.Prediction, want map[int]string) {
	t.Helper()
	if len(p.Refused) != len(want) {
		t.Fatalf("refused %v, want %v", p.Refused, want)
	}
	for _, refusal := range p.Refused {
		part, ok := want[refusal.Row]
		if !ok || !p.Values.Null[refusal.Row] {
			t.Errorf("row %d is refused wrongly, or is not null: %s", refusal.Row, refusal.Reason)
		}
		wantText(t, refusal.Reason, part)
	}
}

func irisPath(t testing.TB, name string) string {
	return filepath.Join(testkit.Root(t), "local", "examples", "iris", name)
}

// flowers returns the 150 rows and scikit-learn's prediction for each.
func flowers(t testing.TB) (rows [][]any, predictions []any) {
	t.Helper()
	file, err := iris.Files.Open("iris.csv")
	if err != nil {
		t.Fatal(err)
	}
	lines, err := csv.NewReader(file).ReadAll()
	if err != nil || len(lines) != 151 {
		t.Fatalf("%d lines: %v", len(lines), err)
	}
	for _, line := range lines[1:] {
		row := make([]any, len(line))
		for i, text := range line {
			if row[i], err = strconv.ParseFloat(text, 64); err != nil {
				t.Fatal(err)
			}
		}
		rows, predictions = append(rows, row[:4:4]), append(predictions, row[5])
	}
	return rows, predictions
}
