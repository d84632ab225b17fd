package cli

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sluice-ml/sluice/local/console"
)

// terminal is where a command reads and writes.
type terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printable puts text on one line, and keeps a record's part in it from steering the terminal.
func printable(text string) string { return console.Printable(strings.ReplaceAll(text, "\n", " "), "") }
