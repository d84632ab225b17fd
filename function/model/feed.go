package model

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// feed says which of the declared inputs fill one input tensor.
type feed struct {
	onnxfile.Port
	columns []int
	array   int // the one column that is an ARRAY, or -1
	width   int // values a row; 0 if that is as many as the array brings
}

const maxWidth = 1 << 20

// bind fits the declared inputs to a model's tensors. One tensor takes them in
// order, and several take them by name.
func bind(inputs []data.Field, ports []onnxfile.Port) ([]feed, error) {
	if len(ports) == 1 {
		f, err := newFeed(inputs, ports[0], sequence(len(inputs)))
		return []feed{f}, err
	}
	feeds := make([]feed, len(ports))
	used := make([]bool, len(inputs))
	for i, port := range ports {
		column := slices.IndexFunc(inputs, func(input data.Field) bool { return input.Name == port.Name })
		if column < 0 {
			column = slices.IndexFunc(inputs, func(input data.Field) bool { return plainName(input.Name) == plainName(port.Name) })
		}
		if column < 0 || used[column] {
			return nil, fmt.Errorf("no declared input is named %q; add it", port.Name)
		}
		used[column] = true
		var err error
		if feeds[i], err = newFeed(inputs, port, []int{column}); err != nil {
			return nil, err
		}
	}
	if spare := slices.Index(used, false); spare >= 0 {
		return nil, fmt.Errorf("it has no input named %q; remove that one", inputs[spare].Name)
	}
	return feeds, nil
}

var notWord = regexp.MustCompile(`[^\pL\pN]+`)

// plainName undoes what SQL and the exporters do to a name: "Body mass (index)"
// and "Body_mass__index_" both give body_mass_index.
func plainName(name string) string {
	return strings.Trim(notWord.ReplaceAllString(strings.ToLower(name), "_"), "_")
}

func newFeed(inputs []data.Field, port onnxfile.Port, columns []int) (feed, error) {
	if len(port.Shape) == 0 {
		port.Shape = []int64{-1, -1}
	}
	f := feed{Port: port, columns: columns, array: -1}
	for _, column := range columns {
		input := inputs[column]
		natural, ok := naturalKind(port.Element)
		if !ok {
			return f, fmt.Errorf("input %s is of a type that sluice cannot fill; export the model with float, integer, bool or string inputs", port)
		}
		if !fills(scalarKind(input.Type), port.Element) {
			return f, fmt.Errorf("%s is %s, which does not fit %s; declare it as %s", input.Name, input.Type, port, natural)
		}
		if input.Type.Kind == data.Array {
			if f.array >= 0 {
				return f, fmt.Errorf("two arrays go into %s; join them into one with ||", port)
			}
			f.array = column
		}
	}
	fixed, free := rowSize(port)
	switch {
	case free > 1 || fixed > maxWidth:
		return f, fmt.Errorf("a row of %s has too many free sizes or values; export the model with a fixed, smaller shape", port)
	case f.array >= 0 && free == 1:
	case f.array >= 0 && len(columns) <= fixed:
		f.width = fixed
	case f.array < 0 && (len(columns) == fixed || free == 1 && len(columns)%fixed == 0):
		f.width = len(columns)
	default:
		return f, fmt.Errorf("%s takes %d values a row, and %d are declared; list the features that the model was trained on, in their order", port, fixed, len(columns))
	}
	return f, nil
}

// batched is false for a plain vector, as from a network exported with one unbatched example.
func batched(port onnxfile.Port) bool { return len(port.Shape) != 1 || port.Shape[0] <= 1 }

// rowSize returns the product of a row's fixed sizes, and how many are free.
func rowSize(port onnxfile.Port) (fixed, free int) {
	fixed = 1
	for i, size := range port.Shape {
		switch {
		case i == 0 && batched(port):
		case size <= 0:
			free++
		default:
			fixed = int(min(int64(fixed)*min(size, maxWidth+1), maxWidth+1))
		}
	}
	return fixed, free
}

// fixedBatch returns how many rows each run must have, or 0 for any number.
func fixedBatch(feeds []feed) int {
	batch := 0
	for _, f := range feeds {
		if !batched(f.Port) || f.width == 0 {
			batch = max(batch, 1)
		} else {
			batch = max(batch, int(f.Shape[0]))
		}
	}
	return batch
}

// widthAt returns how many values a row brings.
func (f feed) widthAt(inputs []*data.Column, row int) int {
	if f.array < 0 {
		return len(f.columns)
	}
	start, end := inputs[f.array].Bounds(row)
	return len(f.columns) - 1 + end - start
}

// shape returns the tensor's shape for some rows of that width.
func (f feed) shape(rows, width int) []int64 {
	shape := slices.Clone(f.Shape)
	if batched(f.Port) {
		shape[0] = int64(rows)
	}
	if free := slices.IndexFunc(shape, func(size int64) bool { return size <= 0 }); free >= 0 {
		fixed, _ := rowSize(f.Port)
		shape[free] = int64(width / fixed)
	}
	return shape
}

// each visits the tensor's values in row-major order.
func (f feed) each(inputs []*data.Column, rows []int, visit func(column *data.Column, row int)) {
	for _, row := range rows {
		for _, index := range f.columns {
			column := inputs[index]
			if index != f.array {
				visit(column, row)
				continue
			}
			for i, end := column.Bounds(row); i < end; i++ {
				visit(column.Elem, i)
			}
		}
	}
}

// naturalKind is the declared type that suits an element best.
func naturalKind(element onnxfile.Element) (kind data.Kind, ok bool) {
	switch element {
	case onnxfile.Float32, onnxfile.Float64:
		return data.Double, true
	case onnxfile.Int64:
		return data.BigInt, true
	case onnxfile.Int32, onnxfile.Int16, onnxfile.Int8, onnxfile.Uint8:
		return data.Int, true
	case onnxfile.Bool:
		return data.Boolean, true
	case onnxfile.Text:
		return data.Varchar, true
	default:
		return 0, false
	}
}

// fills reports whether a declared input goes into a tensor with its meaning intact.
func fills(kind data.Kind, element onnxfile.Element) bool {
	natural, _ := naturalKind(element)
	switch kind {
	case data.Boolean:
		return natural != data.Varchar
	case data.Int, data.BigInt:
		return natural != data.Varchar && natural != data.Boolean
	case data.Decimal:
		return natural == data.Double
	default:
		return natural == kind
	}
}

// bounds returns the range of an element's finite values.
func bounds(element onnxfile.Element) (low, high float64) {
	switch element {
	case onnxfile.Float32:
		return -math.MaxFloat32, math.MaxFloat32
	case onnxfile.Int32:
		return math.MinInt32, math.MaxInt32
	case onnxfile.Int16:
		return math.MinInt16, math.MaxInt16
	case onnxfile.Int8:
		return math.MinInt8, math.MaxInt8
	case onnxfile.Uint8:
		return 0, math.MaxUint8
	default:
		return -math.MaxFloat64, math.MaxFloat64
	}
}

func sequence(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
