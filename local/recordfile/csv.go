package recordfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// csvReader turns rows into JSON objects.
type csvReader struct {
	input   *bufio.Reader // which rows reads without a buffer of its own
	rows    *csv.Reader
	skipped int      // lines above the first that rows reads
	header  []string // trimmed; nil if the file has none
	columns []column
	notes   []string
	object  []byte
}

func newCSVReader(input *bufio.Reader, options Options) (*csvReader, error) {
	sample, err := input.Peek(bufferBytes)
	if err == nil { // the last line may be cut
		if end := bytes.LastIndexByte(sample, '\n'); end >= 0 {
			sample = sample[:end+1]
		}
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	layout, err := findLayout(sample, options)
	if err != nil {
		return nil, err
	}
	r := &csvReader{input: input, skipped: layout.firstLine - 1, header: layout.header}
	if r.columns, err = findColumns(layout, options); err != nil {
		return nil, err
	}
	if layout.titled {
		r.notes = append(r.notes, fmt.Sprintf("the header is on line %d, and the lines above it are left out", layout.firstLine))
	}
	for _, c := range r.columns {
		if c.note != "" {
			r.notes = append(r.notes, c.note)
		}
	}
	for range r.skipped {
		if _, err := input.ReadSlice('\n'); err != nil {
			return nil, err
		}
	}
	r.rows = newRowReader(input, layout.delimiter)
	r.rows.ReuseRecord = true
	if layout.header != nil {
		if _, err := r.rows.Read(); err != nil {
			return nil, r.explain(err)
		}
	}
	return r, nil
}

func newRowReader(input io.Reader, delimiter rune) *csv.Reader {
	rows := csv.NewReader(input)
	rows.Comma, rows.FieldsPerRecord = delimiter, -1
	rows.TrimLeadingSpace = delimiter != '\t' && delimiter != ' '
	return rows
}

func (r *csvReader) names() []string {
	var names []string
	for _, c := range r.columns {
		if c.kind != unused {
			names = append(names, c.name)
		}
	}
	return names
}

func (r *csvReader) next() (Record, error) {
	for {
		cells, err := r.rows.Read()
		if err != nil {
			return Record{}, r.explain(err)
		}
		if filled(cells) == 0 || repeatsHeader(cells, r.header) {
			continue
		}
		line, _ := r.rows.FieldPos(0)
		line += r.skipped
		if err := r.encode(cells); err != nil {
			return Record{}, lineError{line, err}
		}
		return Record{Value: r.object, Line: line}, nil
	}
}

func (r *csvReader) explain(err error) error {
	if parse := new(csv.ParseError); errors.As(err, &parse) {
		return errorAt(parse.StartLine+r.skipped, `%w: put the whole cell in quotes, and write a quote inside it as ""`, parse.Err)
	}
	return err
}

func (r *csvReader) encode(cells []string) error {
	if len(cells) < len(r.columns) || filled(cells[len(r.columns):]) > 0 {
		return fmt.Errorf("the row has %d cells for %d columns: correct or remove it, and quote any cell that holds %q",
			len(cells), len(r.columns), r.rows.Comma)
	}
	if r.isTotals(cells) {
		return fmt.Errorf("the last row looks like totals: remove it, or take it as a record with --text %q", r.columns[0].name)
	}
	r.object = append(r.object[:0], '{')
	for i := range r.columns {
		c := &r.columns[i]
		if c.kind == unused && strings.TrimSpace(cells[i]) == "" {
			continue
		}
		if len(r.object) > 1 {
			r.object = append(r.object, ',')
		}
		r.object = c.appendValue(append(r.object, c.key...), cells[i])
	}
	r.object = append(r.object, '}')
	if slices.ContainsFunc(cells, notUTF8) {
		return errNotUTF8
	}
	return nil
}

func (r *csvReader) isTotals(cells []string) bool {
	label := strings.TrimRight(cells[0], ": ")
	isLabel := func(word string) bool { return strings.EqualFold(label, word) }
	if len(r.columns) < 2 || r.columns[0].kind == verbatim || !slices.ContainsFunc([]string{"total", "totals", "grand total", "sum"}, isLabel) {
		return false
	}
	rest, err := r.input.Peek(256)
	return errors.Is(err, io.EOF) && len(bytes.Trim(rest, " \n"+string(r.rows.Comma))) == 0
}

func notUTF8(text string) bool { return !utf8.ValidString(text) }

// filled counts the cells that are not blank.
func filled(cells []string) int {
	count := 0
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

// repeatsHeader finds where two files were joined. In a single column, the same
// word may well be a value.
func repeatsHeader(cells, header []string) bool {
	return len(header) > 1 && slices.EqualFunc(cells, header, func(cell, name string) bool { return cleanName(cell) == name })
}

func cleanName(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, byteOrderMark)) }
