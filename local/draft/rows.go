package draft

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// readRows finds the records' format, and returns the rows of those that have it.
func (d *drafter) readRows(ctx context.Context) ([]decode.Value, error) {
	viewer := decode.NewViewer(d.Registry)
	var rows []decode.Value
	var others [][]byte
	var refusal error // of the first record that is, or means to be, of a format with fields
	for i := range d.Records {
		record := &d.Records[i]
		row, format, err := viewer.Sample(ctx, record)
		switch {
		case decode.IsOutage(err):
			return nil, err
		case err == nil && row.Kind == 0:
		case err == nil && row.Kind == data.Struct:
			rows, d.format = append(rows, row), format
		case err == nil && format != pipeline.JSON:
			row.Name = d.onlyName()
			rows, d.format = append(rows, decode.Value{Members: []decode.Value{row}}), format
		default:
			others = append(others, record.Value)
			if refusal == nil && (bytes.HasPrefix(record.Value, []byte("{")) || !isText(record.Value)) {
				refusal = err
			}
		}
	}
	switch {
	case len(rows) == 0 && len(others) == 0:
		return nil, errors.New("the sample has no rows to learn from: produce some records first, or name a file of them with --sample")
	case len(rows) >= len(others):
		return rows, nil
	case refusal != nil:
		return nil, fmt.Errorf("most of the sample cannot be read: %w", refusal)
	}
	return d.readLines(others), nil
}

func isText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// onlyName names the column of a record that is one value.
func (d *drafter) onlyName() string {
	if len(d.Signature.Inputs) == 1 {
		return d.Signature.Inputs[0].Name
	}
	return "value"
}

// readLines takes text as DELIMITED if nearly every line has as many fields, some of them numbers, and else as RAW.
func (d *drafter) readLines(lines [][]byte) (rows []decode.Value) {
	for _, delimiter := range "\t;|," {
		if rows = split(lines, delimiter); mostly(len(rows), len(lines)) && slices.ContainsFunc(rows[len(rows)-1].Members, isNumber) {
			d.format, d.delimiter = pipeline.Delimited, delimiter
			d.doubt("Delimited records have no names, so the columns are numbered. Rename them as you like, but keep their order.")
			return rows
		}
	}
	d.format, rows = pipeline.Raw, nil
	for _, line := range lines {
		rows = append(rows, decode.Value{Members: []decode.Value{cell(d.onlyName(), string(line))}})
	}
	return rows
}

// split returns the lines that have the commonest number of fields above one.
func split(lines [][]byte, delimiter rune) (commonest []decode.Value) {
	byCount := map[int][]decode.Value{}
	for _, line := range lines {
		reader := csv.NewReader(bytes.NewReader(line))
		reader.Comma, reader.LazyQuotes = delimiter, true
		fields, err := reader.Read()
		if err != nil || len(fields) < 2 {
			continue
		}
		var row decode.Value
		for i, field := range fields {
			row.Members = append(row.Members, cell(fmt.Sprint("column_", i+1), field))
		}
		if byCount[len(fields)] = append(byCount[len(fields)], row); len(byCount[len(fields)]) > len(commonest) {
			commonest = byCount[len(fields)]
		}
	}
	return commonest
}

// A leading zero marks a code, such as a postcode, which must stay text.
var (
	wholeNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})$`)
	fraction    = regexp.MustCompile(`^-?((0|[1-9]\d*)\.\d+([eE][-+]?\d+)?|\d+[eE][-+]\d+)$`)
)

// cell types text by its looks.
func cell(name, text string) decode.Value {
	v := decode.Value{Name: name, Text: strings.TrimSpace(text)}
	switch {
	case v.Text == "":
		return v
	case wholeNumber.MatchString(v.Text):
		v.Kind = data.BigInt
	case fraction.MatchString(v.Text):
		v.Kind = data.Double
	case strings.EqualFold(v.Text, "true"), strings.EqualFold(v.Text, "false"):
		v.Kind = data.Boolean
	}
	v.Kind = cmp.Or(v.Kind, data.Varchar)
	return v
}

func isNumber(v decode.Value) bool { return isNumeric(v.Kind) }

func isNumeric(k data.Kind) bool {
	return k == data.Int || k == data.BigInt || k == data.Double || k == data.Decimal
}

// mostly leaves room for the few bad records that any topic has.
func mostly(some, all int) bool { return some > 0 && some*10 >= all*9 }
