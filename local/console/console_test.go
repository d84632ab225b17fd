package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/local/console"
)

// printed returns what the console prints of an answer, with its notes in their places.
func printed(t *testing.T, printer console.Printer, answer string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	var text strings.Builder
	printer.Out, printer.Notes = &text, &text
	if err := console.Script(t.Context(), &console.Client{URL: server.URL}, &printer, ""); err != nil {
		fmt.Fprintln(&text, "failed:", err)
	}
	return text.String()
}

func TestAnswers(t *testing.T) {
	const head = `{"columns": [{"name": "word", "type": "VARCHAR"}, {"name": "n", "type": "BIGINT"}]`
	const rows = `{"row": ["東京", 9007199254740993]} {"row": ["a\n\u001b[2J\u202e", null]}`
	for name, c := range map[string]struct {
		printer      console.Printer
		answer, want string
	}{
		"wide and control characters": {answer: head + `}` + rows + `{"done": "2 rows"}`, want: `
 word             |                n
------------------+------------------
 東京             | 9007199254740993
 a\n\x1b[2J\u202e |             NULL
2 rows
`},
		"live rows are not held": {answer: head + `, "live": true} {"row": ["a", 1]} {"warning": "bad\u0007"} {"row": ["b", 2000000]}`, want: `
 word         |      n
--------------+--------
 a            |      1
Warning: bad\a
 word         |       n
--------------+---------
 b            | 2000000
`},
		"JSON": {printer: console.Printer{JSON: true}, answer: head + `}` + rows, want: `
{"word":"東京","n":9007199254740993}
{"word":"a\n\u001b[2J\u202e","n":null}
`},
		"rows before an error": {answer: head + `} {"row": ["a", 1]} {"error": "no\u001b"}`, want: `
 word | n
------+---
 a    | 1
failed: no\x1b
`},
		"a file is piped as it is": {answer: `{"text": "a\t'\u001b'\n"}`, want: "\na\t'\x1b'\n"},
		"but not shown so":         {printer: console.Printer{Terminal: true}, answer: `{"text": "a\t'\u001b'\n"}`, want: "\na\t'\\x1b'\n"},
		"cut short":                {answer: `{"row": [1`, want: "\nfailed: the answer broke off: unexpected EOF\n"},
	} {
		if diff := cmp.Diff(c.want[1:], printed(t, c.printer, c.answer)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAServerThatIsNotSluice(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	err := console.Script(t.Context(), &console.Client{URL: strings.TrimPrefix(server.URL, "http://")}, &console.Printer{}, "SHOW STREAMS")
	if err == nil || !strings.Contains(err.Error(), "check that --server names") {
		t.Errorf("got %v", err)
	}
}

func TestScriptsAsEditorsSaveThem(t *testing.T) {
	for _, saved := range []string{"'é'", "\uFEFF'é'", "\xff\xfe'\x00\xe9\x00'\x00"} {
		if got, err := console.Text([]byte(saved)); got != "'é'" || err != nil {
			t.Errorf("%q is read as %q, %v", saved, got, err)
		}
	}
	if _, err := console.Text([]byte("'\xe9'")); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("Latin-1 gave %v", err)
	}
}
