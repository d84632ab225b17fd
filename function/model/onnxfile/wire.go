package onnxfile

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of onnx.proto.
const (
	modelGraph = 7

	graphNode        = 1
	graphInitializer = 5
	graphInput       = 11
	graphOutput      = 12
	graphValueInfo   = 13

	nodeInput     = 1
	nodeOutput    = 2
	nodeOperator  = 4
	nodeAttribute = 5
	nodeDomain    = 7

	attributeName    = 1
	attributeString  = 4
	attributeGraph   = 6
	attributeInts    = 8
	attributeStrings = 9
	attributeType    = 20

	valueName = 1
	valueType = 2

	typeTensor     = 1
	tensorElement  = 1
	tensorShape    = 2
	shapeDimension = 1
	dimensionValue = 1

	initializerName     = 8
	initializerRawData  = 9
	initializerExternal = 13
	initializerLocation = 14

	entryKey   = 1
	entryValue = 2
)

// Values of an attribute's type.
const (
	stringAttribute  = 3
	intsAttribute    = 7
	stringsAttribute = 8
)

// message is an encoded protobuf message. It is read in place, since decoding
// the millions of numbers in a forest would cost more than loading the forest.
type message []byte

type field struct {
	number protowire.Number
	varint uint64
	body   message // nil unless the field has a length
	whole  []byte  // with its tag
}

// fields stops at the first malformed field.
func (m message) fields() iter.Seq[field] {
	return func(yield func(field) bool) {
		for rest := m; len(rest) > 0; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			f := field{number: number, whole: rest[:size]}
			_, _, tag := protowire.ConsumeTag(rest)
			switch kind {
			case protowire.BytesType:
				f.body, _ = protowire.ConsumeBytes(rest[tag:])
			case protowire.VarintType:
				f.varint, _ = protowire.ConsumeVarint(rest[tag:])
			}
			if !yield(f) {
				return
			}
			rest = rest[size:]
		}
	}
}

func (m message) wellFormed() bool {
	size := 0
	for f := range m.fields() {
		size += len(f.whole)
	}
	return size == len(m)
}

// all returns the values of a repeated message or string.
func (m message) all(number protowire.Number) []message {
	var bodies []message
	for f := range m.fields() {
		if f.number == number {
			bodies = append(bodies, f.body)
		}
	}
	return bodies
}

// first returns the zero field if there is none of that number.
func (m message) first(number protowire.Number) field {
	for f := range m.fields() {
		if f.number == number {
			return f
		}
	}
	return field{}
}

func (m message) text(number protowire.Number) string { return string(m.first(number).body) }

func (m message) texts(number protowire.Number) []string {
	var texts []string
	for _, body := range m.all(number) {
		texts = append(texts, string(body))
	}
	return texts
}

// ints reads a repeated integer, packed or not.
func (m message) ints(number protowire.Number) []int64 {
	var ints []int64
	for f := range m.fields() {
		if f.number == number && f.body == nil {
			ints = append(ints, int64(f.varint))
		}
		for packed := f.body; f.number == number && len(packed) > 0; {
			value, size := protowire.ConsumeVarint(packed)
			if size < 0 {
				break
			}
			ints, packed = append(ints, int64(value)), packed[size:]
		}
	}
	return ints
}

func (m message) with(number protowire.Number, body []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), body)
}

func (m message) withText(number protowire.Number, text string) message {
	return m.with(number, []byte(text))
}

func (m message) withInt(number protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), value)
}
