package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// wiring is how a declaration fits an ONNX graph.
type wiring struct {
	feeds   []feed
	outputs []onnxfile.Port // the result, then the probabilities if they are apart from it
	classes []string        // nil unless probabilities are wanted
}

func (s *settings) wire(graph *onnxfile.Graph, probabilities bool) (wiring, error) {
	feeds, err := bind(s.decl.Inputs, graph.Inputs)
	if err != nil {
		return wiring{}, err
	}
	result, err := findOutput(graph.Outputs, s.output)
	if err != nil {
		return wiring{}, err
	}
	if err := s.checkResult(result); err != nil {
		return wiring{}, err
	}
	w := wiring{feeds: feeds, outputs: []onnxfile.Port{result}}
	if !probabilities {
		return w, nil
	}
	scores := result
	if s.probabilities != "" {
		if scores, err = findOutput(graph.Outputs, s.probabilities); err != nil {
			return w, err
		}
	} else if i := slices.IndexFunc(graph.Outputs, holdsProbabilities); i >= 0 {
		scores = graph.Outputs[i]
	}
	if scores.Name != result.Name {
		w.outputs = append(w.outputs, scores)
	}
	for _, classes := range [][]string{s.classes, scores.Classes, result.Classes} {
		if classes != nil {
			w.classes = classes
			break
		}
	}
	if natural, _ := naturalKind(scores.Element); natural != data.Double {
		return w, errors.New("it has no output of probabilities; remove PREDICT_PROBA, or name that output as PROBABILITIES")
	}
	if w.classes == nil {
		return w, errors.New("it names no classes, so it has no probabilities; remove PREDICT_PROBA, or list them as CLASSES if it is a classifier")
	}
	return w, nil
}

func holdsProbabilities(port onnxfile.Port) bool {
	return strings.Contains(strings.ToLower(port.Name), "prob")
}

// findOutput returns the first output if no name is given.
func findOutput(outputs []onnxfile.Port, name string) (onnxfile.Port, error) {
	i := slices.IndexFunc(outputs, func(port onnxfile.Port) bool { return name == "" || port.Name == name })
	if i < 0 {
		return onnxfile.Port{}, fmt.Errorf("it has no output named %q; name one that it has", name)
	}
	return outputs[i], nil
}

func (s *settings) checkResult(port onnxfile.Port) error {
	natural, declared := naturalType(port), s.decl.Returns
	have, want := scalarKind(natural), scalarKind(declared)
	whole := []data.Kind{data.Boolean, data.Int, data.BigInt}
	alike := have == want || slices.Contains(whole, have) && slices.Contains(whole, want)
	switch {
	case have == 0:
		return fmt.Errorf("sluice cannot read output %s; name another as OUTPUT", port)
	case s.classes != nil && port.Classes != nil && !slices.Equal(s.classes, port.Classes):
		return fmt.Errorf("its classes are %s; remove CLASSES", strings.Join(port.Classes, ", "))
	case s.labels != nil && have == data.Double: // a score for each class
		return nil
	case !alike,
		natural.Kind == data.Array && declared.Kind != data.Array,
		want == data.Boolean && port.Classes != nil && !slices.Equal(port.Classes, []string{"0", "1"}):
		remedy := "declare RETURNS " + natural.String()
		if natural.Kind == data.Array && have == data.Double {
			remedy += ", or list CLASSES to get the one with the best score"
		} else if port.Classes != nil && want == data.Double {
			remedy += ", and use PREDICT_PROBA for a probability"
		}
		return fmt.Errorf("output %s is no %s; %s", port.Name, declared, remedy)
	}
	return nil
}

// naturalType is the RETURNS that suits an output best, or the zero Type.
func naturalType(port onnxfile.Port) data.Type {
	kind, ok := naturalKind(port.Element)
	if !ok {
		return data.Type{}
	}
	// Nine characters are always within 32 bits.
	if kind == data.BigInt && port.Classes != nil && !slices.ContainsFunc(port.Classes, func(class string) bool { return len(class) > 9 }) {
		kind = data.Int
	}
	if fixed, _ := rowSize(port); fixed > 1 && len(port.Shape) > 1 {
		return data.ArrayOf(data.Type{Kind: kind})
	}
	return data.Type{Kind: kind}
}

// sideBySide shows the declaration above what the model has.
func (s *settings) sideBySide(inputs, outputs []onnxfile.Port) string {
	list := func(ports []onnxfile.Port) string {
		texts := make([]string, len(ports))
		for i, port := range ports {
			texts[i] = port.String()
		}
		return strings.Join(texts, ", ")
	}
	return fmt.Sprintf("\n  declared: %s\n  model:    (%s) gives %s", s.declaration(), list(inputs), list(outputs))
}
