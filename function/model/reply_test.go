package model

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// FuzzReply wants a reply that is taken to hold the numbers that encoding/json finds in it.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		`{"predictions":[1,2.5]}`, `{"predictions":[1e400,-0]}`, `{"predictions":[NaN,1]}`, `{"predictions":[9007199254740993,1E2]}`,
		`{"predictions":[1,2],"predictions":[3,4]}`, `{"note":"NaN\"","predictions":[0.1,7]}`, `{"predictions":[1,`, `[1,2]`,
	} {
		f.Add([]byte(seed))
	}
	double := data.Type{Kind: data.Double}
	s := &settings{decl: &pipeline.Model{Inputs: []data.Field{{Name: "x", Type: double}}, Returns: double}}
	m := &serverModel{scorer: newScorer(s, 1), url: &url.URL{}}
	d, err := m.mlflowDialect(context.Background(), false)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		out, err := d.reply(body, 2)
		if err != nil {
			return
		}
		got, err := s.read(out, []int{0, 1}, nil)
		var members map[string]json.RawMessage
		var want []float64
		if errors.Join(err, json.Unmarshal(body, &members), json.Unmarshal(members["predictions"], &want)) == nil && !slices.Equal(got.values.Floats, want) {
			t.Errorf("got %v, want %v", got.values.Floats, want)
		}
	})
}
