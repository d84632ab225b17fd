package console

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/sluice-ml/sluice/local/server/wire"
)

const (
	// heldRows is how many rows of a finite answer are measured before any is printed.
	heldRows = 1000

	// widestColumn keeps one long value from padding all the others. It is still printed whole.
	widestColumn = 80
)

// table aligns rows. A live one prints each at once. When a column has to widen,
// the heading is printed again.
type table struct {
	out     io.Writer
	live    bool
	names   []string
	widths  []int
	numeric []bool
	held    [][]string
	headed  bool
}

func newTable(out io.Writer, columns []wire.Column, live bool) *table {
	t := &table{out: out, live: live}
	for _, column := range columns {
		numeric, usual := shape(column.Type)
		name := Printable(column.Name, "")
		width := runewidth.StringWidth(name)
		if live {
			width = max(width, usual)
		}
		t.names, t.widths, t.numeric = append(t.names, name), append(t.widths, width), append(t.numeric, numeric)
	}
	return t
}

// shape tells whether a type is aligned to the right, and how wide its values usually are.
func shape(sqlType string) (numeric bool, width int) {
	switch sqlType {
	case "INT", "BIGINT":
		return true, 6
	case "DOUBLE", "DECIMAL":
		return true, 10
	case "BOOLEAN":
		return false, len("false")
	case "TIMESTAMP":
		return false, len("2006-01-02T15:04:05.000")
	default:
		return false, 12
	}
}

func (t *table) add(row []json.RawMessage) error {
	cells := make([]string, len(row))
	for i, value := range row {
		cells[i] = Printable(cellText(value), "")
		if width := runewidth.StringWidth(cells[i]); width > t.widths[i] && width <= widestColumn {
			t.widths[i], t.headed = width, false
		}
	}
	t.held = append(t.held, cells)
	if t.live || len(t.held) == heldRows {
		return t.flush()
	}
	return nil
}

func cellText(value json.RawMessage) string {
	var text *string
	switch err := json.Unmarshal(value, &text); {
	case err != nil:
		return string(value)
	case text == nil:
		return "NULL"
	default:
		return *text
	}
}

func (t *table) flush() error {
	var text strings.Builder
	if !t.headed {
		t.headed = true
		rules := make([]string, len(t.widths))
		for i, width := range t.widths {
			rules[i] = strings.Repeat("-", width+2)
		}
		text.WriteString(t.line(t.names) + strings.Join(rules, "+") + "\n")
	}
	for _, cells := range t.held {
		text.WriteString(t.line(cells))
	}
	t.held = t.held[:0]
	_, err := io.WriteString(t.out, text.String())
	return err
}

func (t *table) line(cells []string) string {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		if t.numeric[i] {
			padded[i] = runewidth.FillLeft(cell, t.widths[i])
		} else {
			padded[i] = runewidth.FillRight(cell, t.widths[i])
		}
	}
	return strings.TrimRight(" "+strings.Join(padded, " | "), " ") + "\n"
}
