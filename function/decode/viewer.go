package decode

import (
	"cmp"
	"context"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Viewer reads records that describe themselves, as JSON does or through a
// registry, when no columns are declared. It is not safe for concurrent use.
// An error blames the record unless IsOutage says otherwise.
type Viewer struct{ reader *reader }

// NewViewer returns a viewer. The registry may be nil.
func NewViewer(registry *Registry) *Viewer {
	d := &Decoder{source: &pipeline.Source{Format: pipeline.JSON}, registry: registry}
	return &Viewer{d.newReader()}
}

// row returns nil for a tombstone, a delete or any other record without a new row.
func (w *Viewer) row(ctx context.Context, record *data.Record) (*value, error) {
	row, action, err := w.reader.readRow(ctx, record)
	if err != nil || len(w.reader.schemas) > maxSchemas {
		clear(w.reader.schemas) // so that the registry is asked again
	}
	if err != nil || action != upsert {
		return nil, err
	}
	return w.reader.at(row), nil
}

// JSON returns a record's row without its envelope, with dates and decimals
// spelled out. It returns nil for a tombstone or a delete.
func (w *Viewer) JSON(ctx context.Context, record *data.Record) ([]byte, error) {
	row, err := w.row(ctx, record)
	if row == nil {
		return nil, err
	}
	written, problem := w.reader.appendJSON(make([]byte, 0, len(record.Value)), row)
	if problem != nil {
		return nil, &misfit{path: "of the record", value: "a value", problem: problem}
	}
	return written, nil
}

// Value is a record's row, or a part of it, as its writer typed it.
type Value struct {
	Name    string
	Kind    data.Kind // 0 for a null
	Text    string    // of a scalar other than BYTES
	Members []Value   // of a STRUCT or an ARRAY
}

// Sample returns a record's row and its format. The row is a null for a tombstone or a delete.
func (w *Viewer) Sample(ctx context.Context, record *data.Record) (Value, pipeline.Format, error) {
	row, err := w.row(ctx, record)
	if row == nil {
		return Value{}, "", err
	}
	return w.describe(row), cmp.Or(w.reader.format, pipeline.JSON), nil
}

func (w *Viewer) describe(v *value) Value {
	r := w.reader
	described := Value{Name: string(v.name), Kind: w.kindOf(v)}
	switch described.Kind {
	case 0, data.Bytes:
	case data.Struct, data.Array:
		for m := v.first(); m != none; m = r.at(m).next {
			described.Members = append(described.Members, w.describe(r.at(m)))
		}
	default:
		spelled, _ := r.appendText(nil, v) // a column of any type would refuse it, and say why
		described.Text = string(spelled)
	}
	return described
}

func (w *Viewer) kindOf(v *value) data.Kind {
	switch {
	case v.kind == null, v.kind >= text && w.reader.isUnavailable(v):
		return 0
	case v.meaning == unscaled, w.reader.isVariableDecimal(v):
		return data.Decimal
	case v.meaning == epochDays:
		return data.Date
	case v.meaning >= dayMillis && v.meaning.isTime():
		return data.Varchar
	case v.meaning.isTime():
		return data.Timestamp
	case v.meaning == encoded:
		return data.Bytes
	case v.kind == numeral:
		if n, _ := parseNumber(v.bytes); len(n.whole)+int(oneIf(n.negative)) < len(v.bytes) {
			return data.Double
		} else if _, _, fits := n.scaled(0); !fits {
			return data.Decimal
		}
		return data.BigInt
	default:
		return [...]data.Kind{
			boolean: data.Boolean, integer: data.BigInt, double: data.Double, single: data.Double,
			text: data.Varchar, binary: data.Bytes, object: data.Struct, array: data.Array,
		}[v.kind]
	}
}
