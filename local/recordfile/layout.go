package recordfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// layout is where a CSV file's table is, as its first rows show.
type layout struct {
	delimiter rune
	firstLine int      // of the header, or of the first row if there is none
	titled    bool     // text above the header is left out
	header    []string // nil if the file has none
	rows      []row    // below the header
}

type row struct {
	line  int
	cells []string
}

func findLayout(sample []byte, options Options) (layout, error) {
	candidates, err := delimiters(options.Delimiter)
	if err != nil {
		return layout{}, err
	}
	l := layout{firstLine: max(options.HeaderLine, 1)}
	if first, _, _ := bytes.Cut(sample, []byte{'\n'}); len(first) == len("sep=;") && bytes.HasPrefix(first, []byte("sep=")) {
		if l.firstLine = max(l.firstLine, 2); options.Delimiter == "" { // Excel's hint
			candidates = []rune{rune(first[len("sep=")])}
		}
	}
	best := -1.0
	for _, delimiter := range candidates {
		rows := sampleRows(sample, delimiter, l.firstLine)
		if score := regularity(rows); score > best {
			best, l.delimiter, l.rows = score, delimiter, rows
		}
	}
	switch {
	case options.HeaderLine != 0 && (len(l.rows) == 0 || l.rows[0].line != options.HeaderLine):
		return l, fmt.Errorf("--header-line %d: no row begins on that line", options.HeaderLine)
	case len(l.rows) == 0:
		l.firstLine = 1
		return l, nil
	case len(options.Columns) > 0 && options.HeaderLine == 0:
		return l, nil
	}
	at := 0
	if options.HeaderLine == 0 {
		at = findHeader(l.rows)
		if cell := slices.IndexFunc(l.rows[at].cells, isNumber); cell >= 0 {
			return l, errorAt(l.rows[at].line, "expected column names, but found the number %s: name the columns with --columns, or point at the header with --header-line",
				l.rows[at].cells[cell])
		}
	}
	for _, cell := range l.rows[at].cells {
		l.header = append(l.header, cleanName(cell))
	}
	l.firstLine, l.titled = l.rows[at].line, at > 0
	l.rows = slices.DeleteFunc(l.rows[at+1:], func(r row) bool { return repeatsHeader(r.cells, l.header) })
	return l, nil
}

// delimiters lists those to try. A comma is last, to lose a tie: it is also
// the decimal mark in files that use the others.
func delimiters(option string) ([]rune, error) {
	switch {
	case option == "":
		return []rune{'\t', ';', '|', ','}, nil
	case option == "tab", option == `\t`:
		return []rune{'\t'}, nil
	case utf8.RuneCountInString(option) != 1 || strings.ContainsAny(option, "\"\r\n"):
		return nil, fmt.Errorf("--delimiter %q: give one character, or the word tab", option)
	}
	return []rune(option), nil
}

// sampleRows returns the rows that are not blank, from a line on.
func sampleRows(sample []byte, delimiter rune, fromLine int) []row {
	reader := newRowReader(bytes.NewReader(sample), delimiter)
	var rows []row
	for {
		cells, err := reader.Read()
		var line int
		if parse := new(csv.ParseError); errors.As(err, &parse) {
			// A title may hold any quotes. In the table, the mistake is reported when it is reached.
			line, cells = parse.StartLine, []string{"?"}
		} else if err != nil {
			return rows
		} else {
			line, _ = reader.FieldPos(0)
		}
		if line >= fromLine && filled(cells) > 0 {
			rows = append(rows, row{line, cells})
		}
	}
}

// usualWidth returns the commonest number of cells, and how many rows have it.
func usualWidth(rows []row) (width, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		n := len(r.cells)
		if counts[n]++; counts[n] > count || counts[n] == count && n > width {
			width, count = n, counts[n]
		}
	}
	return width, count
}

// regularity scores a delimiter by how many rows it cuts alike, then by how
// many cells it makes. A single column is the last resort.
func regularity(rows []row) float64 {
	width, count := usualWidth(rows)
	if width < 2 {
		return float64(count) / float64(len(rows)+1)
	}
	if header := rows[findHeader(rows)]; slices.ContainsFunc(header.cells, isNumber) && len(rows[0].cells) == 1 {
		return 0 // one column of decimal commas
	}
	return float64(count) + 1 - 1/float64(width)
}

// findHeader returns the first row that spans the table. A title has fewer
// cells, or is padded with empty ones.
func findHeader(rows []row) int {
	width, _ := usualWidth(rows)
	fullest := 0
	for _, r := range rows {
		if len(r.cells) == width {
			fullest = max(fullest, filled(r.cells))
		}
	}
	for i, r := range rows {
		named := filled(r.cells)
		if strings.TrimSpace(r.cells[0]) == "" { // pandas leaves its index unnamed
			named++
		}
		if named >= fullest || named >= 3 && named == fullest-1 {
			return i
		}
	}
	return 0
}
