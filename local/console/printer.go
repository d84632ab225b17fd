package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice-ml/sluice/local/server/wire"
)

// Printer writes answers. Rows and text go to Out, and remarks to Notes, so
// that a script's output can be piped.
type Printer struct {
	Out, Notes io.Writer
	JSON       bool // an object a row, in place of tables
	Terminal   bool // Out is one, so text must not hold control characters

	columns []wire.Column
	table   *table
}

// Print writes one line of an answer.
func (p *Printer) Print(line wire.Line) error {
	switch {
	case line.Columns != nil:
		p.columns = line.Columns
		if !p.JSON {
			p.table = newTable(p.Out, line.Columns, line.Live)
			if line.Live {
				return p.table.flush()
			}
		}
	case line.Row != nil && len(line.Row) != len(p.columns):
		return fmt.Errorf("the server sent %d values for %d columns", len(line.Row), len(p.columns))
	case line.Row != nil && p.JSON:
		return p.object(line.Row)
	case line.Row != nil:
		return p.table.add(line.Row)
	case line.Text != "":
		if p.Terminal {
			line.Text = Printable(line.Text, "\n\r\t")
		}
		_, err := fmt.Fprintln(p.Out, strings.TrimSuffix(line.Text, "\n"))
		return err
	case line.Warning != "":
		_, err := fmt.Fprintln(p.Notes, "Warning:", Printable(line.Warning, ""))
		return err
	case line.Done != "":
		if err := p.End(); err != nil {
			return err
		}
		_, err := fmt.Fprintln(p.Notes, Printable(line.Done, ""))
		return err
	}
	return nil
}

// End writes the rows that are still held, as after an answer that was cut short.
func (p *Printer) End() error {
	held := p.table
	p.table, p.columns = nil, nil
	if held == nil {
		return nil
	}
	return held.flush()
}

func (p *Printer) object(row []json.RawMessage) error {
	members := make([][]byte, len(row))
	for i, value := range row {
		name, err := json.Marshal(p.columns[i].Name)
		if err != nil {
			return err
		}
		members[i] = append(append(name, ':'), value...)
	}
	_, err := fmt.Fprintf(p.Out, "{%s}\n", bytes.Join(members, []byte{','}))
	return err
}

// Printable escapes the characters, other than those to keep, with which a
// record could move the cursor or reorder the screen.
func Printable(text, keep string) string {
	var safe strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
