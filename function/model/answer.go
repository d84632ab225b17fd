package model

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
)

// tensor is an output in row-major order. One of its slices is in use.
type tensor struct {
	ints   []int64
	floats []float64
	texts  []string
}

func (t *tensor) len() int { return len(t.ints) + len(t.floats) + len(t.texts) }

func (t *tensor) truncate(n int) {
	t.ints, t.floats, t.texts = t.ints[:min(n, len(t.ints))], t.floats[:min(n, len(t.floats))], t.texts[:min(n, len(t.texts))]
}

// widen makes floats of whole numbers.
func (t *tensor) widen() {
	t.floats, t.ints = appendConverted(t.floats, t.ints), nil
}

// outputs is what a model gave for some rows, as it gave it.
type outputs struct {
	values        tensor
	probabilities *tensor // nil unless the model has an output for them
	version       string
}

// answer is outputs in the declared types.
type answer struct {
	rows                  []int
	values, probabilities *data.Column
	version               string
}

// refusal says that a model will not take some rows. It becomes a dead letter
// once it is down to one row and the model has been seen to take another.
type refusal struct {
	reason string

	// certain spares that proof, for a message that only a row's value can cause.
	certain bool
}

func (r *refusal) Error() string { return r.reason }

// misfit says that what a model gave is not what was declared.
type misfit struct{ error }

func misfitf(format string, args ...any) error { return misfit{fmt.Errorf(format, args...)} }

// read checks and converts outputs. classes is nil unless probabilities are wanted.
func (s *settings) read(out outputs, rows []int, classes []string) (answer, error) {
	a := answer{rows: rows, version: out.version}
	width := out.values.len() / len(rows)
	if width == 0 || width*len(rows) != out.values.len() {
		return a, misfitf("it gave %d values for %d rows; it must answer each row", out.values.len(), len(rows))
	}
	if i := slices.IndexFunc(out.values.floats, notFinite); i >= 0 {
		return a, &refusal{reason: fmt.Sprintf("its result is %v", out.values.floats[i])}
	}
	var err error
	if s.labels != nil && width > 1 && width == s.labels.Len() && out.values.texts == nil {
		out.values.widen()
		a.values = bestClasses(out.values.floats, s.labels)
	} else if a.values, err = s.readValues(out.values, len(rows), width); err != nil {
		return a, err
	}
	if classes != nil {
		scores := out.values
		if out.probabilities != nil {
			scores = *out.probabilities
		}
		a.probabilities, err = s.readProbabilities(scores, len(rows), len(classes))
	}
	return a, err
}

func notFinite(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }

func bestClasses(scores []float64, labels *data.Column) *data.Column {
	best := data.NewColumn(labels.Field, len(scores)/labels.Len())
	for row := range slices.Chunk(scores, labels.Len()) {
		best.AppendFrom(labels, slices.Index(row, slices.Max(row)))
	}
	return best
}

func (s *settings) readValues(t tensor, rows, width int) (*data.Column, error) {
	field := s.result()
	if field.Type.Kind != data.Array && width > 1 {
		return nil, misfitf("it gives %d values a row, and RETURNS says %s; declare an ARRAY, or name %[1]d CLASSES to get the best one", width, field.Type)
	}
	values := data.NewColumn(data.Field{Name: field.Name, Type: data.Type{Kind: scalarKind(field.Type)}}, t.len())
	stray := errors.Join(appendAll(values, t.ints, appendInt), appendAll(values, t.floats, appendFloat), appendAll(values, t.texts, appendText))
	if stray != nil {
		return nil, misfitf("%w, and RETURNS says %s; declare the type that it gives", stray, field.Type)
	}
	if field.Type.Kind != data.Array {
		return values, nil
	}
	return arraysOf(values, rows), nil
}

func (s *settings) readProbabilities(t tensor, rows, classes int) (*data.Column, error) {
	if t.widen(); len(t.floats) != rows*classes {
		return nil, misfitf("it gave %d probabilities for %d rows of %d classes; check PROBABILITIES and CLASSES, or remove PREDICT_PROBA if the model has none", len(t.floats), rows, classes)
	}
	const tolerance = 0.01 // a server may round
	for row := range slices.Chunk(t.floats, classes) {
		sum := 0.0
		for _, p := range row {
			sum += p
		}
		if notFinite(sum) {
			return nil, &refusal{reason: "its probabilities are NaN"}
		}
		if math.Abs(sum-1) > tolerance+0.001*float64(classes) || slices.Min(row) < -tolerance {
			return nil, misfitf("it gives scores such as %.3g, which are not probabilities; remove PREDICT_PROBA, "+
				"or export a model that has them (CalibratedClassifierCV around an SVC, a Softmax after a network)", row[:min(classes, 5)])
		}
	}
	field := data.Field{Name: s.decl.Name, Type: data.Type{Kind: data.Double}}
	return arraysOf(&data.Column{Field: field, Null: make([]bool, len(t.floats)), Floats: t.floats}, rows), nil
}

// arraysOf cuts elements into rows of equal length.
func arraysOf(elements *data.Column, rows int) *data.Column {
	arrays := &data.Column{
		Field: data.Field{Name: elements.Name, Type: data.ArrayOf(elements.Type)},
		Null:  make([]bool, rows), Elem: elements, Ends: make([]int, rows),
	}
	for row := range rows {
		arrays.Ends[row] = (row + 1) * (elements.Len() / rows)
	}
	return arrays
}

func appendAll[T any](column *data.Column, values []T, add func(*data.Column, T) bool) error {
	for _, v := range values {
		if !add(column, v) {
			if _, isText := any(v).(string); isText {
				return errors.New("it gave text") // which may be anything, a secret too
			}
			return fmt.Errorf("it gave %v", v)
		}
	}
	return nil
}

// appendInt, appendFloat and appendText add a value if the column's type can hold it.
func appendInt(column *data.Column, v int64) bool {
	switch kind := column.Type.Kind; {
	case kind == data.Double:
		column.AppendFloat(float64(v))
	case kind == data.BigInt, kind == data.Int && v == int64(int32(v)), kind == data.Boolean && (v == 0 || v == 1):
		column.AppendInt(v)
	default:
		return false
	}
	return true
}

func appendFloat(column *data.Column, v float64) bool {
	if column.Type.Kind == data.Double {
		column.AppendFloat(v)
		return true
	}
	return v == math.Trunc(v) && math.Abs(v) <= 1<<53 && appendInt(column, int64(v))
}

func appendText(column *data.Column, v string) bool {
	if column.Type.Kind != data.Varchar || !utf8.ValidString(v) || strings.ContainsRune(v, 0) {
		return false
	}
	column.AppendString(v)
	return true
}

type number interface {
	int8 | uint8 | int16 | int32 | int64 | float32 | float64
}

func appendConverted[To, From number](to []To, from []From) []To {
	to = slices.Grow(to, len(from))
	for _, v := range from {
		to = append(to, To(v))
	}
	return to
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// excerpt makes another program's message fit on one line of ours.
func excerpt(message string) string {
	const limit = 300
	message = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, message)
	if message = strings.Join(strings.Fields(message), " "); len(message) > limit {
		return strings.ToValidUTF8(message[:limit], "") + "…"
	}
	return message
}
