package recordfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// jsonReader cuts a stream into values. It only follows quotes and brackets,
// and leaves the grammar to encoding/json, whose Decoder knows no line numbers.
type jsonReader struct {
	input     *bufio.Reader
	line      int
	arrayLine int // where the array being read began; 0 outside one
	value     []byte
	compact   bytes.Buffer
}

func (r *jsonReader) next() (Record, error) {
	if err := r.skipToValue(); err != nil {
		return Record{}, err
	}
	first := r.line
	if err := r.readValue(); err != nil {
		return Record{}, lineError{first, err}
	}
	record := Record{Value: r.value, Line: first}
	if err := checkJSON(record); err != nil || r.line == first {
		return record, err
	}
	r.compact.Reset()
	err := json.Compact(&r.compact, r.value)
	return Record{Value: r.compact.Bytes(), Line: first}, err
}

func (r *jsonReader) skipToValue() error {
	for {
		c, _, err := r.input.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && r.arrayLine != 0:
			return errorAt(r.arrayLine, "the array that begins here has no closing ]: the file may have been cut short")
		case err != nil:
			return err
		case c == '\n':
			r.line++
		case c == ' ', c == '\t', c == ',', c == '\ufeff':
		case c == '[' && r.arrayLine == 0:
			r.arrayLine = r.line
		case c == ']' && r.arrayLine != 0:
			r.arrayLine = 0
		default:
			return r.input.UnreadRune()
		}
	}
}

// readValue reads to the end of the value, or of the input.
func (r *jsonReader) readValue() error {
	r.value = r.value[:0]
	depth, quoted, escaped := 0, false, false
	for {
		c, err := r.input.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if depth == 0 && !quoted && len(r.value) > 0 && endsScalar(c) {
			return r.input.UnreadByte()
		}
		r.value = append(r.value, c)
		switch {
		case c == '\n':
			r.line++
			if quoted { // never valid: stop near the mistake
				return nil
			}
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			if depth--; depth <= 0 {
				return nil
			}
		}
	}
}

func endsScalar(c byte) bool { return c == ',' || c == ']' || c == ' ' || c == '\t' || c == '\n' }

func checkJSON(record Record) error {
	if !utf8.Valid(record.Value) {
		return lineError{record.Line, errNotUTF8}
	}
	if jx.Valid(record.Value) || json.Valid(record.Value) { // jx is quicker; encoding/json explains better
		return nil
	}
	err := json.Unmarshal(record.Value, new(json.RawMessage))
	line, near := record.Line, record.Value
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		at := max(int(syntax.Offset)-1, 0)
		line += bytes.Count(near[:at], []byte{'\n'})
		near, _, _ = bytes.Cut(near[max(bytes.LastIndexByte(near[:at], '\n')+1, at-20):], []byte{'\n'})
	}
	return errorAt(line, "not JSON near %.40q (%w): correct it, or use --format lines to take each line as it is", bytes.TrimSpace(near), err)
}

var errNotUTF8 = errors.New("the text is not UTF-8: save the file as UTF-8")

// appendString appends text, which is valid UTF-8, as a JSON string.
func appendString(buf []byte, text string) []byte {
	w := jx.Writer{Buf: buf}
	w.Str(text)
	return w.Buf
}
