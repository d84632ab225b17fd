package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-faster/jx"
)

const byteOrderMark = "\xef\xbb\xbf"

var errNotJSON = errors.New("not JSON")

// parseJSON reads one whole JSON text into a value.
func (r *reader) parseJSON(into ref, input []byte) error {
	r.tokens.ResetBytes(input)
	if err := r.jsonValue(into, 0); err != nil {
		return err
	}
	if r.tokens.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a second value, cut short
		return errNotJSON
	}
	return nil
}

func (r *reader) jsonValue(into ref, depth int) (err error) {
	v := r.at(into)
	switch r.tokens.Next() {
	case jx.Number:
		// The digits are kept, since only the column knows how exact they must stay.
		v.kind = numeral
		v.bytes, err = r.tokens.Raw()
	case jx.String:
		var grown []byte
		grown, err = r.tokens.StrAppend(r.spare)
		v.kind, v.bytes = text, r.keep(grown)
	case jx.Bool:
		var b bool
		b, err = r.tokens.Bool()
		v.kind, v.n = boolean, oneIf(b)
	case jx.Null:
		err = r.tokens.Null()
	case jx.Object:
		v.kind = object
		err = r.jsonMembers(into, depth+1)
	case jx.Array:
		v.kind = array
		err = r.jsonElements(into, depth+1)
	default:
		err = errNotJSON
	}
	return err
}

func (r *reader) jsonMembers(parent ref, depth int) error {
	members, err := r.tokens.ObjIter()
	if err != nil {
		return err
	}
	for members.Next() {
		if err := r.room(depth); err != nil {
			return err
		}
		if err := r.jsonValue(r.addTo(parent, members.Key()), depth); err != nil {
			return err
		}
	}
	return members.Err()
}

func (r *reader) jsonElements(parent ref, depth int) error {
	elements, err := r.tokens.ArrIter()
	if err != nil {
		return err
	}
	for elements.Next() {
		if err := r.room(depth); err != nil {
			return err
		}
		if err := r.jsonValue(r.addTo(parent, nil), depth); err != nil {
			return err
		}
	}
	return elements.Err()
}

// explainJSON turns a failure of parseJSON into a reason. The standard library
// words it, being better at that than the fast tokenizer.
func explainJSON(input []byte, err error) error {
	if isLimit(err) {
		return err
	}
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(input, new(json.RawMessage)), &syntax) {
		return fmt.Errorf("the record is not valid JSON (%w): fix its producer", err)
	}
	if len(bytes.TrimSpace(input)) == 0 {
		return errors.New("the record is empty, which is neither JSON nor a tombstone: have its producer leave out blank lines")
	}
	at := max(int(syntax.Offset)-1, 0)
	// At the end of its input, the library blames a space of its own making.
	if at == len(input)-1 && (strings.HasPrefix(syntax.Error(), "unexpected end") || strings.Contains(syntax.Error(), "' '")) {
		return fmt.Errorf("the record's JSON is cut short after %s: fix its producer, which must send each value whole",
			quote(input[max(len(input)-quotedBytes/2, 0):]))
	}
	remedy := "fix its producer, or set VALUE_FORMAT to what it writes"
	if rest := input[at:]; bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Infinity")) {
		remedy = "JSON has no bare NaN or Infinity, so write null or put the word in quotes"
	}
	return fmt.Errorf("the record is not valid JSON (%w at byte %d, near %s): %s",
		syntax, syntax.Offset, quote(input[max(at-quotedBytes/2, 0):]), remedy)
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
