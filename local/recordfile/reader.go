// Package recordfile streams the records of a file as people save it: lines,
// JSON, JSON Lines or CSV, with any line ending and with or without a
// byte-order mark.
package recordfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Format is how a file holds its records.
type Format string

// The formats. Auto goes by the file's extension and its first line.
const (
	Auto      Format = "auto"
	Lines     Format = "lines" // each line that is not blank, unchanged
	JSON      Format = "json"  // values one after another; an array stands for its elements
	JSONLines Format = "jsonl" // one value a line
	CSV       Format = "csv"   // each row as a JSON object, named by the header
)

const (
	// MaxRecordBytes is the size of the largest record that is read.
	MaxRecordBytes = 16 << 20

	// bufferBytes is also how much of a CSV file is studied for its layout.
	bufferBytes = 256 << 10
)

var errTooLarge = fmt.Errorf("a record is larger than %d MiB: check for a quote or a bracket that is never closed", MaxRecordBytes>>20)

// Options say what cannot be told from a file. The zero value is ready to use,
// and a command embeds it to get the flags that error messages name.
type Options struct {
	Format     Format   `enum:"auto,lines,json,jsonl,csv" default:"auto" help:"How the file holds its records: ${enum}."`
	Delimiter  string   `placeholder:"CHAR" help:"CSV: the character between cells, or 'tab'. Found out by default."`
	HeaderLine int      `placeholder:"N" help:"CSV: the line that names the columns. Found out by default."`
	Columns    []string `placeholder:"NAME" help:"CSV: the column names of a file without a header."`
	Decimal    string   `placeholder:"point|comma" help:"CSV: the decimal mark. Found out by default."`
	Text       []string `placeholder:"COLUMN" help:"CSV: columns to keep as text, whatever they look like."`
}

// Record is one record of a file. Its Value is valid until the next call of Next.
type Record struct {
	Value []byte
	Line  int // where it begins, from 1
}

// Reader reads a file's records in order.
type Reader struct {
	name    string
	format  Format
	input   *bufio.Reader
	meter   *meter
	file    io.Closer
	next    func() (Record, error)
	columns []string
	notes   []string
}

// Open reads the file at path. The caller closes the reader.
func Open(path string, options Options) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	reader, err := NewReader(file, path, options)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	reader.file = file
	return reader, nil
}

// NewReader reads from source. The name is for messages, and its extension
// hints at the format.
func NewReader(source io.Reader, name string, options Options) (*Reader, error) {
	text := transform.NewReader(source, transform.Chain(unicode.BOMOverride(transform.Nop), &lineEnds{}))
	r := &Reader{name: name, format: cmp.Or(options.Format, Auto), meter: &meter{source: text}}
	r.input = bufio.NewReaderSize(r.meter, bufferBytes)
	if err := r.start(options); err != nil {
		return nil, r.explain(err)
	}
	return r, nil
}

func (r *Reader) start(options Options) error {
	first, err := firstLine(r.input)
	if err != nil {
		return err
	}
	if r.format == Auto {
		if err := refuseBinary(first); err != nil {
			return err
		}
		r.format = guessFormat(r.name, first, options)
	}
	switch r.format {
	case Lines:
		r.next = (&lineReader{input: r.input}).next
	case JSONLines:
		r.next = (&lineReader{input: r.input}).nextJSON
	case JSON:
		r.next = (&jsonReader{input: r.input, line: 1}).next
	case CSV:
		table, err := newCSVReader(r.input, options)
		if err != nil {
			return err
		}
		r.next, r.columns, r.notes = table.next, table.names(), table.notes
	default:
		return fmt.Errorf("unknown format %q: use lines, json, jsonl or csv", r.format)
	}
	return nil
}

// Next returns the next record, or io.EOF after the last. Any other error
// names the file, the line and a remedy, and ends the reading.
func (r *Reader) Next() (Record, error) {
	record, err := r.next()
	r.meter.sinceRecord = 0
	switch {
	case err == io.EOF: //nolint:errorlint // only a bare EOF is the end
		return Record{}, io.EOF
	case err != nil:
		return Record{}, r.explain(err)
	case len(record.Value) > MaxRecordBytes:
		return Record{}, r.explain(lineError{record.Line, errTooLarge})
	}
	return record, nil
}

// Format is the format being read; never Auto.
func (r *Reader) Format() Format { return r.format }

// Columns names a CSV file's columns in order.
func (r *Reader) Columns() []string { return r.columns }

// Notes tell the user what was left out or assumed, such as a title above the header.
func (r *Reader) Notes() []string { return r.notes }

// Close closes the file that Open opened.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

type lineError struct {
	line int
	error
}

func errorAt(line int, format string, args ...any) error {
	return lineError{line, fmt.Errorf(format, args...)}
}

func (e lineError) Unwrap() error { return e.error }

func (r *Reader) explain(err error) error {
	if at := (lineError{}); errors.As(err, &at) {
		return fmt.Errorf("%s:%d: %w", r.name, at.line, at.error)
	}
	return fmt.Errorf("%s: %w", r.name, err)
}

// firstLine looks at the first line that is not blank. It waits for no more
// than that, since the input may be a person at a keyboard.
func firstLine(input *bufio.Reader) ([]byte, error) {
	for want := 1; ; want = input.Buffered() + 1 {
		_, err := input.Peek(want)
		seen, _ := input.Peek(input.Buffered())
		line, _, whole := bytes.Cut(bytes.TrimLeft(seen, " \t\n"), []byte{'\n'})
		if whole || errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func refuseBinary(first []byte) error {
	for _, magic := range []string{"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b", "PAR1\x15", "Obj\x01"} {
		if bytes.HasPrefix(first, []byte(magic)) {
			return errors.New("this is a spreadsheet, an archive or another binary file: unpack it, or save it as CSV or JSON Lines")
		}
	}
	return nil
}

func guessFormat(name string, first []byte, options Options) Format {
	extension := strings.ToLower(filepath.Ext(name))
	switch {
	case extension == ".csv", extension == ".tsv",
		options.Delimiter != "", options.HeaderLine != 0, options.Decimal != "", len(options.Columns)+len(options.Text) > 0:
		return CSV
	case extension == ".json", opensDocument(first):
		return JSON
	case extension == ".jsonl", extension == ".ndjson":
		return JSONLines
	}
	return Lines
}

// opensDocument reports whether a line begins JSON that is not one record a
// line: an array of objects, or a value that goes on below.
func opensDocument(line []byte) bool {
	if len(line) == 0 || line[0] != '[' && line[0] != '{' {
		return false
	}
	if line[0] == '[' && bytes.HasPrefix(bytes.TrimSpace(line[1:]), []byte{'{'}) {
		return true
	}
	return errors.Is(json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// meter stops a record that never ends before it fills the memory.
type meter struct {
	source      io.Reader
	sinceRecord int
}

func (m *meter) Read(p []byte) (int, error) {
	if m.sinceRecord > MaxRecordBytes+bufferBytes {
		return 0, errTooLarge
	}
	n, err := m.source.Read(p)
	m.sinceRecord += n
	return n, err
}

// lineEnds turns CRLF and CR into LF.
type lineEnds struct{ afterCR bool }

func (l *lineEnds) Reset() { l.afterCR = false }

func (l *lineEnds) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	for read < len(src) {
		if l.afterCR {
			l.afterCR = false
			if src[read] == '\n' {
				read++
				continue
			}
		}
		if written == len(dst) {
			return written, read, transform.ErrShortDst
		}
		run := src[read:min(len(src), read+len(dst)-written)]
		if cr := bytes.IndexByte(run, '\r'); cr >= 0 {
			run, l.afterCR = run[:cr+1], true
		}
		read += len(run)
		written += copy(dst[written:], run)
		if l.afterCR {
			dst[written-1] = '\n'
		}
	}
	return written, read, nil
}
