package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	maxReplyValues = 1 << 20
	maxReplyDepth  = 16
)

// reply reads a server's JSON straight into tensors.
type reply struct {
	*jsontext.Decoder
	settings *settings
	out      outputs
	widths   [2]int // of the first row's value and probabilities
}

// pythonNumbers matches strings, to pass over them, and the words that Python writes in place of numbers.
var pythonNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

func (s *settings) newReply(body []byte, probabilities bool) *reply {
	if bytes.Contains(body, []byte("NaN")) || bytes.Contains(body, []byte("Infinity")) {
		body = pythonNumbers.ReplaceAllFunc(body, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return []byte("null")
		})
	}
	r := &reply{Decoder: jsontext.NewDecoder(bytes.NewBuffer(body)), settings: s}
	if probabilities && s.probabilities != "" {
		r.out.probabilities = &tensor{}
	}
	return r
}

// finish makes sure that the whole body was read.
func (r *reply) finish(err error) (outputs, error) {
	if err == nil {
		if _, end := r.ReadToken(); !errors.Is(end, io.EOF) {
			err = errors.New("more follows the JSON")
		}
	}
	if errors.As(err, new(*jsontext.SyntacticError)) || errors.Is(err, io.EOF) {
		err = errors.New("the JSON is not valid") // the decoder's own message quotes the body
	}
	return r.out, err
}

// readRow reads one row's answer: a value, an array, or an object that holds one.
func (r *reply) readRow() error {
	if r.PeekKind() != '{' {
		return r.readPart(0, &r.out.values)
	}
	found := 0
	err := r.readObject(func(name string) error {
		switch s := r.settings; {
		case name == s.probabilities && r.out.probabilities != nil:
			return r.readPart(1, r.out.probabilities)
		case name == s.output || s.output == "" && name != s.probabilities:
			if found++; found == 1 {
				return r.readPart(0, &r.out.values)
			}
		}
		return r.SkipValue()
	})
	if err == nil && found != 1 {
		return errors.New("no single field holds the result; name it as OUTPUT")
	}
	return err
}

// readPart insists on rows of one width, or values would slip from one row to the next.
func (r *reply) readPart(part int, into *tensor) error {
	before := into.len()
	if err := r.readValues(into, part == 1); err != nil {
		return err
	}
	if before == 0 && r.widths[part] == 0 {
		r.widths[part] = into.len()
	}
	if width := into.len() - before; width == 0 || width != r.widths[part] {
		return errors.New("a row's result is empty, or not as long as the others")
	}
	return nil
}

// readValues reads a value, or nested arrays of them in row-major order.
func (r *reply) readValues(into *tensor, scores bool) error {
	if into.len() >= maxReplyValues || r.StackDepth() > maxReplyDepth {
		return misfitf("it has over %d values or %d levels; lower BATCH_SIZE", maxReplyValues, maxReplyDepth)
	}
	if r.PeekKind() == '[' {
		return r.readArray(func() error { return r.readValues(into, scores) })
	}
	token, err := r.ReadToken()
	if err != nil {
		return err
	}
	switch kind := token.Kind(); {
	case kind == '"':
		into.texts = append(into.texts, token.String())
	case kind == 't' || kind == 'f':
		into.ints = append(into.ints, oneIf(token.Bool()))
	case kind == '0':
		digits := token.String()
		if whole, err := strconv.ParseInt(digits, 10, 64); err == nil {
			into.ints = append(into.ints, whole)
			break
		}
		number, _ := strconv.ParseFloat(digits, 64) // an infinity if out of range, which is refused later
		into.widen()
		into.floats = append(into.floats, number)
	case kind == 'n' && (scores || scalarKind(r.settings.decl.Returns) == data.Double):
		into.widen()
		into.floats = append(into.floats, math.NaN()) // as servers write it
	default:
		return fmt.Errorf("a result is %s", kind)
	}
	if len(into.floats) > 0 {
		into.widen()
	}
	if len(into.texts) > 0 && len(into.texts) < into.len() {
		return errors.New("the results mix text and numbers")
	}
	return nil
}

func (r *reply) readArray(item func() error) error { return r.readList('[', ']', item) }

func (r *reply) readObject(member func(name string) error) error {
	return r.readList('{', '}', func() error {
		name, err := r.ReadToken()
		if err != nil {
			return err
		}
		return member(name.String())
	})
}

func (r *reply) readList(open, end jsontext.Kind, item func() error) error {
	token, err := r.ReadToken()
	if err == nil && token.Kind() != open {
		err = fmt.Errorf("%s stands where %s should", token.Kind(), open)
	}
	for err == nil && r.PeekKind() != end {
		err = item()
	}
	if err == nil {
		_, err = r.ReadToken()
	}
	return err
}
