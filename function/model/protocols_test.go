package model_test

import (
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
)

// expecting serves metadata, and gives one reply to one exact request.
func expecting(t *testing.T, metadata, request, reply string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			answer(w, http.StatusOK, metadata)
			return
		}
		if body, _ := io.ReadAll(r.Body); string(body) != request {
			t.Errorf("request %s\nwant    %s", body, request)
		}
		answer(w, http.StatusOK, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// listed is metadata in the manner of Triton.
const listed = `{"name":"m","platform":"onnxruntime_onnx",
	"inputs":[{"name":"Flag","datatype":"FP32","shape":[-1]},{"name":"V","datatype":"INT32","shape":[-1,2]}],
	"outputs":[{"name":"label","datatype":"BYTES","shape":[-1]},{"name":"probabilities","datatype":"FP32","shape":[-1,2]}]}`

func TestRequestsAndRepliesOnTheWire(t *testing.T) {
	for name, c := range map[string]struct {
		signature, path          string
		with                     []string
		rows                     [][]any
		metadata, request, reply string
	}{
		"a record": {
			signature: `("Note" VARCHAR, x DOUBLE, gap DOUBLE, ok BOOLEAN, day DATE, v ARRAY<INT>) RETURNS VARCHAR`, path: "/score",
			with:    []string{"OUTPUT = 'label'", "PROBABILITIES = 'p'", "MISSING_VALUES = true"},
			rows:    [][]any{{"a \"b\"\n大", 5.0, math.NaN(), 1.0, 1.0, []any{1.0, nil}}},
			request: `{"Note":"a \"b\"\n大","x":5.0,"gap":null,"ok":true,"day":"1970-01-02","v":[1,null]}`,
			reply:   `{"took":{"ms":NaN},"p":[0.25,0.75],"label":"NaN \"Infinity\""}`,
		},
		"scores from MLflow": {
			signature: "(a INT, b DOUBLE) RETURNS VARCHAR", path: "/invocations", rows: [][]any{{1.0, 1e21}},
			request: `{"dataframe_split":{"columns":["a","b"],"data":[[1,1e+21]]}}`,
			reply:   `{"predictions":[[0.25,0.75]]}`,
		},
		"tensors that the server lists": {
			signature: "(v ARRAY<BIGINT>, flag BOOLEAN) RETURNS VARCHAR", path: "/v2/models/m/versions/3", rows: [][]any{{[]any{7.0, 8.0}, 1.0}},
			metadata: listed,
			request: `{"outputs":[{"name":"label"},{"name":"probabilities"}],"inputs":[{"name":"Flag","datatype":"FP32","shape":[1],"data":[1]},` +
				`{"name":"V","datatype":"INT32","shape":[1,2],"data":[7,8]}]}`,
			reply: `{"outputs":[{"data":[[0.25,0.75]],"name":"probabilities","shape":[1,2]},{"name":"label","shape":[1],"data":["NaN \"Infinity\""]}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := open(t, c.signature, expecting(t, c.metadata, c.request, c.reply)+c.path, append(c.with, `CLASSES = 'no, NaN "Infinity"'`)...)
			got := m.predict(c.rows, true)
			wantValues(t, got.Values, []any{`NaN "Infinity"`})
			wantValues(t, got.Probabilities, []any{[]any{0.25, 0.75}})
		})
	}
}

func TestWhatAServerListsIsCheckedAndInspected(t *testing.T) {
	uri := expecting(t, listed, "", "") + "/v2/models/m/infer"
	err := open(t, "(v ARRAY<DOUBLE>, flag BOOLEAN) RETURNS VARCHAR", uri).Check(context.Background(), false)
	wantError(t, err, false, "declared: (v ARRAY<DOUBLE>, flag BOOLEAN)", "model:    (Flag float32[?], V int32[?, 2])")

	m := open(t, "(v ARRAY<BIGINT>, flag BOOLEAN) RETURNS VARCHAR", uri)
	wantRefused(t, m.predict([][]any{{[]any{1.0, 3e9}, 1.0}}, false), map[int]string{0: "is 3000000000, beyond the range of int32"})
	wantError(t, m.Check(context.Background(), true), true, "list them as CLASSES")

	got, err := model.Inspect(context.Background(), uri, model.Options{})
	want := model.Signature{Returns: data.Type{Kind: data.Varchar}, Inputs: []data.Field{
		{Name: "flag", Type: data.Type{Kind: data.Double}}, {Name: "v", Type: data.ArrayOf(data.Type{Kind: data.Int})},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}
}

func TestAReplyOfSeveralFieldsNeedsOutput(t *testing.T) {
	m := open(t, doubling, expecting(t, "", `{"x":1.0}`, `{"id":7,"class":1}`))
	_, err := m.try([][]any{{1.0}}, false)
	wantError(t, err, false, "name it as OUTPUT")
}
