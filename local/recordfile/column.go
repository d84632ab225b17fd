package recordfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type kind uint8

const (
	text     kind = iota
	verbatim      // text that the user has named, spaces and all
	number
	boolean
	unused // no name and no values, as after a trailing delimiter
)

// column is a CSV column. Its kind comes from the first rows, so that a column
// of postcodes is text throughout. A cell that does not fit stays text.
type column struct {
	name string
	key  []byte // "name":
	kind kind
	mark byte // a number's decimal mark
	note string
}

func (c *column) appendValue(buf []byte, cell string) []byte {
	value := cell
	if c.kind != verbatim {
		value = strings.TrimSpace(cell)
	}
	if value == "" {
		return append(buf, "null"...)
	}
	if c.kind == number {
		if extended, ok := appendNumber(buf, value, c.mark); ok {
			return extended
		}
	}
	if c.kind == boolean && isBoolean(value) {
		return append(buf, strings.ToLower(value)...)
	}
	if (c.kind == number || c.kind == boolean) && isMissing(value) {
		return append(buf, "null"...)
	}
	return appendString(buf, value)
}

func isBoolean(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

func isMissing(value string) bool {
	switch value {
	case "", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", `\N`:
		return true
	}
	return false
}

func findColumns(l layout, options Options) ([]column, error) {
	mark, known := map[string]byte{"": 0, "point": '.', ".": '.', "comma": ',', ",": ','}[options.Decimal]
	if !known {
		return nil, fmt.Errorf("--decimal %q: use point or comma", options.Decimal)
	}
	names := l.header
	if len(options.Columns) > 0 {
		names = options.Columns
	}
	for _, name := range options.Text {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("--text %s: no such column; the file has %s", name, strings.Join(names, ", "))
		}
	}
	columns, surveys := make([]column, len(names)), make([]survey, len(names))
	seen := map[string]bool{}
	for i, name := range names {
		c := &columns[i]
		c.name = cmp.Or(name, fmt.Sprintf("column_%d", i+1))
		switch {
		case notUTF8(name):
			return nil, lineError{l.firstLine, errNotUTF8}
		case seen[c.name]:
			return nil, errorAt(l.firstLine, "two columns are named %q: rename one, or point at the header with --header-line", c.name)
		}
		seen[c.name] = true
		c.key = append(appendString(nil, c.name), ':')
		if c.kind = verbatim; !slices.Contains(options.Text, name) {
			surveys[i] = surveyColumn(l.rows, i)
			c.kind = surveys[i].kind()
		}
		if s := surveys[i]; c.kind == number && s.word != "" {
			c.note = fmt.Sprintf("the column %q is mostly numbers, but %.40q on line %d is not, and stays text", c.name, s.word, s.wordLine)
		}
		if name == "" && surveys[i].values == 0 {
			c.kind = unused
		}
	}
	for len(columns) > 0 && columns[len(columns)-1].kind == unused {
		columns = columns[:len(columns)-1]
	}
	if options.HeaderLine == 0 && l.header != nil {
		if err := refuseSecondHeader(l, columns); err != nil {
			return nil, err
		}
	}
	return columns, chooseMarks(columns, surveys, mark, l.delimiter)
}

// refuseSecondHeader stops at a first row that has words in every column of
// numbers: it holds units, or is the real header.
func refuseSecondHeader(l layout, columns []column) error {
	if len(l.rows) == 0 || len(l.rows[0].cells) < len(columns) {
		return nil
	}
	first, words := l.rows[0], 0
	for i, c := range columns {
		switch value := strings.TrimSpace(first.cells[i]); {
		case c.kind != number || isMissing(value):
		case isNumber(value):
			return nil
		default:
			words++
		}
	}
	if words == 0 {
		return nil
	}
	return errorAt(first.line, "this row has words where the rows below have numbers: remove it if it holds units, use --header-line %d if it is the header, or --header-line %d if it is a record",
		first.line, l.firstLine)
}

// survey counts what a column's first cells look like.
type survey struct {
	values, numbers, booleans int
	codes                     bool   // digits that a number would change, as in 007
	points, commas            int    // numbers that only this decimal mark explains
	ambiguous, word           string // the first that either mark explains, and that neither does
	ambiguousLine, wordLine   int
}

func surveyColumn(rows []row, index int) survey {
	var s survey
	var scratch [64]byte
	for _, r := range rows {
		if index >= len(r.cells) {
			continue
		}
		value := strings.TrimSpace(r.cells[index])
		if isMissing(value) {
			continue
		}
		s.values++
		_, point := appendNumber(scratch[:0], value, '.')
		_, comma := appendNumber(scratch[:0], value, ',')
		comma = comma && (point || strings.Contains(value, ",")) // 192.168.100.200 is no number
		if point || comma {
			s.numbers++
		} else if s.word == "" {
			s.word, s.wordLine = value, r.line
		}
		switch {
		case point && comma:
			if s.ambiguous == "" && strings.ContainsAny(value, ".,") {
				s.ambiguous, s.ambiguousLine = value, r.line
			}
		case point:
			s.points++
		case comma:
			s.commas++
		case isBoolean(value):
			s.booleans++
		case strings.Trim(value, "0123456789") == "":
			s.codes = true
		}
	}
	return s
}

func (s survey) kind() kind {
	switch {
	case s.values > 0 && s.booleans == s.values:
		return boolean
	case !s.codes && s.numbers*2 > s.values, s.values == 0:
		return number
	}
	return text
}

// chooseMarks settles each column's decimal mark: the given one, or the one
// that the column shows, or the one that the rest of the file shows.
func chooseMarks(columns []column, surveys []survey, given byte, delimiter rune) error {
	var file survey
	for i, c := range columns {
		if c.kind == number {
			file.points += surveys[i].points
			file.commas += surveys[i].commas
		}
	}
	for i := range columns {
		c, s := &columns[i], surveys[i]
		c.mark = cmp.Or(given, s.mark(), file.mark())
		if c.mark != 0 || c.kind != number {
			continue
		}
		if strings.Contains(s.ambiguous, ",") || s.ambiguous != "" && delimiter == ';' {
			return errorAt(s.ambiguousLine, "%s in column %q may have a decimal mark or a thousands separator: say which with --decimal point or --decimal comma", s.ambiguous, c.name)
		}
		c.mark = '.'
	}
	return nil
}

func (s survey) mark() byte {
	switch {
	case s.points > s.commas:
		return '.'
	case s.commas > s.points:
		return ','
	}
	return 0
}
