package model

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ml/sluice/function/data"
)

// appendJSON writes one screened value. A missing one is null.
func appendJSON(body []byte, column *data.Column, row int) []byte {
	kind := column.Type.Kind
	if column.Null[row] || kind == data.Double && math.IsNaN(column.Floats[row]) {
		return append(body, "null"...)
	}
	switch kind {
	case data.Double:
		// With "5" for 5.0, pandas would type a column by the rows that share its batch.
		start := len(body)
		if body = strconv.AppendFloat(body, column.Floats[row], 'g', -1, 64); !bytes.ContainsAny(body[start:], ".e") {
			body = append(body, ".0"...)
		}
		return body
	case data.Array:
		body = append(body, '[')
		for i, end := column.Bounds(row); i < end; i++ {
			body = append(appendJSON(body, column.Elem, i), ',')
		}
		return closeList(body, ']')
	default:
		return column.AppendJSON(body, row)
	}
}

func appendQuoted[Text []byte | string](body []byte, text Text) []byte {
	body, _ = jsontext.AppendQuote(body, text) // the text is UTF-8
	return body
}

// closeList ends a list whose items each end in a comma.
func closeList(body []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(body, []byte{','}), bracket)
}

func (s *settings) quotedInputs() []string {
	names := make([]string, len(s.decl.Inputs))
	for i, input := range s.decl.Inputs {
		names[i] = string(appendQuoted(nil, input.Name))
	}
	return names
}
