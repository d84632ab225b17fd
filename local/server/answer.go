package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice-ml/sluice/local/server/wire"
)

// stallLimit is how long a client may read nothing before it is cut off, and
// gives up what its statement holds.
const stallLimit = 30 * time.Second

// answer takes the lines of a response. Its first error sticks.
type answer struct {
	write func(wire.Line) error
	flush func() error
	err   error
	begun bool
}

func answerTo(w http.ResponseWriter) *answer {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold live rows back
	control := http.NewResponseController(w)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return &answer{
		write: func(line wire.Line) error {
			_ = control.SetWriteDeadline(time.Now().Add(stallLimit)) // if the connection is gone, the write says so
			return encoder.Encode(line)
		},
		flush: func() error {
			// A live query may be silent for longer than the limit.
			defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // as above
			return control.Flush()
		},
	}
}

// add writes a line that may wait in a buffer.
func (a *answer) add(line wire.Line) error {
	if a.err == nil {
		a.begun, a.err = true, a.write(line)
	}
	return a.err
}

// send writes lines, and sends them with all that are waiting.
func (a *answer) send(lines ...wire.Line) error {
	for _, line := range lines {
		_ = a.add(line)
	}
	if a.err == nil && a.begun {
		a.err = a.flush()
	}
	return a.err
}

func (a *answer) warn(format string, args ...any) {
	_ = a.send(wire.Line{Warning: fmt.Sprintf(format, args...)}) // the error sticks
}

// list answers with a table of text.
func (a *answer) list(names []string, rows [][]string) error {
	var head wire.Line
	for _, name := range names {
		head.Columns = append(head.Columns, wire.Column{Name: name, Type: "VARCHAR"})
	}
	_ = a.add(head)
	for _, row := range rows {
		var line wire.Line
		for _, text := range row {
			value, _ := json.Marshal(text) // a string cannot fail
			line.Row = append(line.Row, value)
		}
		_ = a.add(line)
	}
	return a.send(wire.Line{Done: count(len(rows), "row")})
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
