// Package wire is what POST /sql takes and answers.
package wire

import "encoding/json"

// Request is the body of POST /sql.
type Request struct {
	SQL string `json:"sql"`

	// From is where live queries start: Latest, the default, or Earliest.
	From string `json:"from,omitempty"`
}

// The values of From.
const (
	Earliest = "earliest"
	Latest   = "latest"
)

// Line is one line of the answer. Each statement ends with Done, and the first
// that fails ends the whole answer with Error.
type Line struct {
	Columns []Column `json:"columns,omitempty"`

	// Live comes with Columns when rows go on until a limit or the client ends
	// them. No record that is produced after this line is missed.
	Live bool `json:"live,omitempty"`

	Row     []json.RawMessage `json:"row,omitempty"`
	Text    string            `json:"text,omitempty"`
	From    string            `json:"from,omitempty"` // what SET chose, for the client to send from now on
	Warning string            `json:"warning,omitempty"`
	Done    string            `json:"done,omitempty"`
	Error   string            `json:"error,omitempty"`
}

// Column describes one value of each row.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}
