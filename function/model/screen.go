package model

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// screen finds the rows that a model must not see, each with its first reason.
func (s *scorer) screen(b *backend, inputs []*data.Column) map[int]string {
	reasons := map[int]string{}
	refuse := func(row, input int, fault string) {
		if _, refused := reasons[row]; !refused {
			reasons[row] = fmt.Sprintf("input %s of model %s %s", s.decl.Inputs[input].Name, s.decl.Name, fault)
		}
	}
	elements := make([]onnxfile.Element, len(inputs)) // 0 where no tensor is filled
	for _, f := range b.feeds {
		for _, column := range f.columns {
			elements[column] = f.Element
		}
	}
	for i, column := range inputs {
		check := valueCheck{element: elements[i], missingValues: s.missingValues, overJSON: b.overJSON}
		check.run(column, func(row int, fault string) { refuse(row, i, fault) })
	}
	for _, f := range b.feeds {
		if f.array < 0 {
			continue
		}
		fixed, _ := rowSize(f.Port)
		others := len(f.columns) - 1
		for row := range inputs[f.array].Len() {
			switch width := f.widthAt(inputs, row); {
			case f.width > 0 && width != f.width:
				refuse(row, f.array, fmt.Sprintf("has %d values; send %d", width-others, f.width-others))
			case width == 0 || width%fixed != 0:
				refuse(row, f.array, fmt.Sprintf("has %d values; send as many as fill %s", width-others, f.Port))
			}
		}
	}
	return reasons
}

// valueCheck judges the values of one input.
type valueCheck struct {
	element       onnxfile.Element
	missingValues bool
	overJSON      bool
}

func (c valueCheck) run(column *data.Column, refuse func(row int, fault string)) {
	const remedy = "; give it a value with coalesce(), or set MISSING_VALUES = true if the model takes missing values"
	natural, _ := naturalKind(c.element)
	canBeMissing := natural == 0 || natural == data.Double || natural == data.Varchar
	for row, null := range column.Null {
		switch {
		case !null:
		case !c.missingValues:
			refuse(row, "is null"+remedy)
		case !canBeMissing:
			refuse(row, fmt.Sprintf("is null, which %s cannot express; give it a value with coalesce()", c.element))
		}
	}
	low, high := bounds(c.element)
	tooLarge := func(row int) {
		refuse(row, fmt.Sprintf("is %s, beyond the range of %s; correct or scale the value", column.AppendJSON(nil, row), c.element))
	}
	for row, v := range column.Floats {
		switch {
		case low <= v && v <= high:
		case !math.IsNaN(v) && !math.IsInf(v, 0):
			tooLarge(row)
		case !c.missingValues:
			refuse(row, fmt.Sprintf("is %v; correct the value, or set MISSING_VALUES = true if the model takes it", v))
		case c.overJSON && !math.IsNaN(v):
			refuse(row, fmt.Sprintf("is %v, which JSON cannot carry to the server; correct the value", v))
		}
	}
	for row, v := range column.Ints {
		if float64(v) < low || float64(v) > high {
			tooLarge(row)
		}
	}
	if column.Elem != nil {
		c.run(column.Elem, func(element int, fault string) {
			row, _ := slices.BinarySearch(column.Ends, element+1)
			refuse(row, "has an element that "+fault)
		})
	}
}

// withoutDecimals gives the field that asDoubles gives.
func withoutDecimals(field data.Field) data.Field {
	if field.Type.Kind == data.Decimal {
		field.Type = data.Type{Kind: data.Double}
	} else if scalarKind(field.Type) == data.Decimal {
		field.Type = data.ArrayOf(data.Type{Kind: data.Double})
	}
	return field
}

// asDoubles turns a DECIMAL into what every model computes with.
func asDoubles(column *data.Column) *data.Column {
	if scalarKind(column.Type) != data.Decimal {
		return column
	}
	doubles := &data.Column{Field: withoutDecimals(column.Field), Null: column.Null}
	if column.Elem != nil {
		doubles.Elem, doubles.Ends = asDoubles(column.Elem), column.Ends
		return doubles
	}
	doubles.Floats = make([]float64, column.Len())
	for row, null := range column.Null {
		if !null {
			// Digits always parse. Too many give an infinity, which screen refuses.
			doubles.Floats[row], _ = strconv.ParseFloat(string(column.BytesAt(row)), 64)
		}
	}
	return doubles
}
