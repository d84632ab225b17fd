package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// readExample makes a row of the option EXAMPLE.
func readExample(inputs []data.Field, text string) ([]*data.Column, error) {
	object, ok := readJSON(text).(map[string]any)
	if !ok {
		return nil, errors.New(`must be a JSON object with a value for each input, such as '{"amount": 12.5}'`)
	}
	row := make([]*data.Column, len(inputs))
	for i, input := range inputs {
		row[i] = data.NewColumn(withoutDecimals(input), 1)
		if !appendValue(row[i], object[input.Name]) {
			return nil, fmt.Errorf("needs a value of type %s for %q", input.Type, input.Name)
		}
		delete(object, input.Name)
	}
	if len(object) > 0 {
		return nil, fmt.Errorf("has %q, which the model does not take; remove it", slices.Sorted(maps.Keys(object))[0])
	}
	return row, nil
}

// madeUpRow has the same digit in every input. An array is as long as its tensor needs.
func madeUpRow(inputs []data.Field, feeds []feed, digit int) []*data.Column {
	row := make([]*data.Column, len(inputs))
	for i, input := range inputs {
		length := 1
		for _, f := range feeds {
			if f.array == i && f.width > 0 {
				length = f.width - len(f.columns) + 1
			}
		}
		row[i] = data.NewColumn(withoutDecimals(input), 1)
		appendMadeUp(row[i], digit, length)
	}
	return row
}

func appendMadeUp(column *data.Column, digit, length int) {
	switch column.Type.Kind {
	case data.Array:
		for range length {
			appendMadeUp(column.Elem, digit, 1)
		}
		column.EndRow()
	case data.Struct:
		column.AppendString("{}")
	case data.Varchar, data.Bytes, data.Decimal:
		column.AppendString(fmt.Sprint(digit))
	case data.Double:
		column.AppendFloat(float64(digit))
	default:
		column.AppendInt(int64(digit))
	}
}

// readJSON returns nil for text that is not JSON.
func readJSON(text string) any {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// appendValue adds a value from readJSON, and reports whether it is of the column's type.
func appendValue(column *data.Column, value any) bool {
	switch kind := column.Type.Kind; value := value.(type) {
	case bool:
		return kind == data.Boolean && appendInt(column, oneIf(value))
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return appendInt(column, whole)
		}
		number, err := value.Float64()
		return err == nil && appendFloat(column, number)
	case string:
		return appendTime(column, value) || appendText(column, value)
	case []any:
		if kind != data.Array || slices.ContainsFunc(value, func(v any) bool { return !appendValue(column.Elem, v) }) {
			return false
		}
		column.EndRow()
		return true
	case map[string]any:
		object, err := json.Marshal(value)
		if err != nil || kind != data.Struct {
			return false
		}
		column.AppendBytes(object)
		return true
	default:
		return false
	}
}

func appendTime(column *data.Column, text string) bool {
	if day, err := time.Parse(time.DateOnly, text); err == nil && column.Type.Kind == data.Date {
		column.AppendInt(day.Unix() / (24 * 60 * 60))
		return true
	}
	if moment, err := time.Parse(data.TimestampLayout, text); err == nil && column.Type.Kind == data.Timestamp {
		column.AppendInt(moment.UnixMicro())
		return true
	}
	return false
}
