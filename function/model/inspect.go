package model

import (
	"context"
	"os"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// Signature is what a model says about itself. A server that says nothing gives the zero value.
type Signature struct {
	// Inputs lists the inputs of a model that takes each apart, under names that need no quotes.
	Inputs []data.Field

	// Features is set in place of Inputs for a model with one numeric tensor,
	// which keeps no names. It counts a row's values, and is -1 if the model does not say.
	Features int

	Returns data.Type
	Classes []string
}

// Inspect describes the model at a path or URI. It does not need ONNX Runtime.
func Inspect(ctx context.Context, uri string, options Options) (Signature, error) {
	place, err := locate(uri, options.Dir)
	if err != nil {
		return Signature{}, err
	}
	if place.server != nil {
		return inspectServer(ctx, place.server)
	}
	graph, _, err := parseFile(place.file, os.ReadFile)
	if err != nil {
		return Signature{}, err
	}
	return signatureOf(graph.Inputs, graph.Outputs), nil
}

func signatureOf(inputs, outputs []onnxfile.Port) Signature {
	var signature Signature
	if len(outputs) > 0 {
		result := outputs[0]
		if len(inputs) > 0 && !batched(inputs[0]) {
			result.Shape = append([]int64{1}, result.Shape...)
		}
		signature.Returns, signature.Classes = naturalType(result), result.Classes
	}
	for _, port := range inputs {
		kind, _ := naturalKind(port.Element)
		fixed, free := rowSize(port)
		if len(inputs) == 1 && kind != data.Varchar {
			if signature.Features = fixed; free > 0 || len(port.Shape) == 0 {
				signature.Features = -1
			}
			break
		}
		field := data.Field{Name: plainName(port.Name), Type: data.Type{Kind: kind}}
		if fixed > 1 || free > 0 {
			field.Type = data.ArrayOf(field.Type)
		}
		signature.Inputs = append(signature.Inputs, field)
	}
	return signature
}
