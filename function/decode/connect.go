package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-faster/jx"
)

// envelope is a Kafka Connect record less its payload. A record that begins and
// ends with these bytes, and has one JSON value between them, is valid JSON
// with the same schema. So the schema, most of the record, is parsed once.
type envelope struct {
	before, after []byte
	shape         *shape
}

// The bounds of a reader's known envelopes.
const (
	maxEnvelopes     = 64
	maxEnvelopeBytes = 4 << 20
)

// readJSON reads plain JSON or a Connect envelope's payload.
func (r *reader) readJSON(input []byte) (ref, error) {
	input = bytes.TrimPrefix(input, []byte(byteOrderMark))
	for i := range r.envelopes {
		known := &r.envelopes[i]
		rest, ok := bytes.CutPrefix(input, known.before)
		if !ok {
			continue
		}
		payload, ok := bytes.CutSuffix(rest, known.after)
		if !ok {
			continue
		}
		root, err := r.parseRecordJSON(payload)
		if err != nil {
			r.values = r.values[:root]
			break
		}
		r.hasSchema = true
		return root, r.apply(known.shape, root, 0)
	}

	root, err := r.parseRecordJSON(input)
	if err != nil {
		return none, explainJSON(input, err)
	}
	if !r.isEnvelope(root) {
		return root, nil
	}
	learned, err := r.learnEnvelope(input)
	if err != nil {
		return none, err
	}
	r.hasSchema = true
	payload := r.member(r.at(root), "payload")
	return payload, r.apply(learned.shape, payload, 0)
}

// isEnvelope reports whether a value is exactly a schema and a payload.
func (r *reader) isEnvelope(root ref) bool {
	second := r.at(r.at(root).first()).next
	if second == none || r.at(second).next != none || r.member(r.at(root), "payload") == none {
		return false
	}
	schema := r.member(r.at(root), "schema")
	return schema != none && (r.at(schema).kind == null || r.at(r.member(r.at(schema), "type")).kind == text)
}

// learnEnvelope compiles a valid envelope's schema, and remembers it in place of the oldest.
func (r *reader) learnEnvelope(input []byte) (envelope, error) {
	input = bytes.Clone(input)
	var schema connectSchema
	var learned envelope
	r.tokens.ResetBytes(input)
	err := r.tokens.ObjBytes(func(d *jx.Decoder, key []byte) error {
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		if string(key) == "schema" {
			return json.Unmarshal(raw, &schema)
		}
		start := cap(input) - cap(raw) // raw is a slice of input
		learned.before, learned.after = bytes.Clone(input[:start]), bytes.Clone(input[start+len(raw):])
		return nil
	})
	if err == nil {
		learned.shape, err = schema.shape()
	}
	if err != nil {
		return learned, fmt.Errorf("the record's schema is not one of Kafka Connect's (%s): fix its producer", printable(err))
	}

	r.envelopes = slices.Insert(r.envelopes, 0, learned)
	size := 0
	for i, known := range r.envelopes {
		if size += len(known.before) + len(known.after); i == maxEnvelopes || size > maxEnvelopeBytes {
			r.envelopes = slices.Delete(r.envelopes, i, len(r.envelopes))
			break
		}
	}
	return learned, nil
}

// connectSchema is a schema as JsonConverter writes it.
type connectSchema struct {
	Type       string
	Name       string
	Field      string
	Default    json.RawMessage
	Parameters connectParameters
	Fields     []connectSchema
	Items      *connectSchema
	Keys       *connectSchema
	Values     *connectSchema
}

type connectParameters struct{ Scale json.Number }

func (p connectParameters) scale() (int16, error) {
	scale, err := p.Scale.Int64()
	if err != nil || scale < -maxDigits || scale > maxDigits {
		return 0, fmt.Errorf("a Decimal's scale is %q, not a whole number within %d of 0", p.Scale, maxDigits)
	}
	return int16(scale), nil
}

func (c *connectSchema) shape() (_ *shape, err error) {
	s := &shape{meaning: connectMeaning(c.Name)}
	switch {
	case s.meaning == unscaled:
		s.scale, err = c.Parameters.scale()
	case c.Type == "bytes":
		s.meaning = encoded
	case c.Items != nil:
		s.each, err = c.Items.shape()
	case c.Values != nil && c.Keys != nil && c.Keys.Type == "string": // other maps are arrays of pairs
		s.each, err = c.Values.shape()
	}
	if err != nil {
		return nil, err
	}
	for i := range c.Fields {
		field := &c.Fields[i]
		of, err := field.shape()
		if err != nil {
			return nil, err
		}
		s.addField(field.Field, of, field.Default)
	}
	return s.orNil(), nil
}
