package decode

import (
	endian "encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	errNoMessage = errors.New("its message indexes lead to no message")
	errBadWire   = errors.New("it is cut short or malformed")
)

func (r *reader) readProtobuf(messages []*protoMessage, into ref, f framed) error {
	indexes := f.payload
	if f.inHeader {
		indexes = f.afterID
	}
	m, rest := pickMessage(messages, indexes)
	if m == nil {
		return errNoMessage
	}
	if f.inHeader {
		rest = f.payload
	}
	return r.protoMessage(m, into, rest, 1)
}

// pickMessage follows a count and that many indexes. A count of 0 means the first message.
func pickMessage(messages []*protoMessage, b []byte) (m *protoMessage, rest []byte) {
	count, size := endian.Varint(b)
	if size <= 0 || len(messages) == 0 {
		return nil, nil
	}
	if b = b[size:]; count == 0 {
		return messages[0], b
	}
	for range count {
		index, size := endian.Varint(b)
		if size <= 0 || index < 0 || index >= int64(len(messages)) {
			return nil, nil
		}
		m, b = messages[index], b[size:]
		messages = m.nested
	}
	return m, b
}

// protoMessage reads a message, merging it into one that is already there.
// Its fields lie side by side in the tree, in the schema's order.
func (r *reader) protoMessage(m *protoMessage, into ref, b []byte, depth int) error {
	if r.at(into).kind != object || m.collapse != nil {
		r.addBlank(m, into)
	}
	if err := r.room(depth); err != nil {
		return err
	}
	first := r.at(into).first()
	for i := -1; len(b) > 0; {
		number, wire, size := protowire.ConsumeTag(b)
		if size < 0 {
			return errBadWire
		}
		b = b[size:]
		known := true
		if i++; i >= len(m.fields) || m.fields[i].number != number {
			i, known = m.index[number]
		}
		var err error
		if !known {
			size = protowire.ConsumeFieldValue(number, wire, b)
		} else if size, err = r.protoField(&m.fields[i], first, i, wire, b, depth); err != nil {
			return err
		}
		if size < 0 {
			return errBadWire
		}
		b = b[size:]
	}
	if m.collapse == nil {
		return nil
	}
	collapsed, err := m.collapse(r.values[first:][:len(m.fields)])
	if errors.Is(err, errPartial) {
		return nil
	}
	r.at(into).become(collapsed)
	return err
}

func (r *reader) addBlank(m *protoMessage, into ref) {
	first := ref(len(r.values))
	r.values = append(r.values, m.blank...)
	last := ref(len(r.values) - 1)
	for field := first; field < last; field++ {
		r.at(field).next = field + 1
	}
	if r.at(into).become(value{kind: object}); first <= last {
		r.at(into).n = span(first, last)
	}
}

// protoField reads the i-th field of a message, and returns its size or, as protowire does, a negative one.
func (r *reader) protoField(f *protoField, first ref, i int, wire protowire.Type, b []byte, depth int) (int, error) {
	into := first + ref(i)
	for _, rival := range f.rivals {
		r.at(first + ref(rival)).become(value{})
	}
	switch {
	case wire != f.wire && f.repeated && wire == protowire.BytesType && f.message == nil:
		return r.protoPacked(f, into, b, depth)
	case wire != f.wire:
		// Protobuf's own libraries would pass over it, and the column would get a wrong zero.
		return 0, fmt.Errorf("field %s is not written as a %s", r.at(into).name, f.kind)
	case f.repeated || f.isMap:
		if err := r.room(depth + 1); err != nil {
			return 0, err
		}
		into, depth = r.addTo(into, nil), depth+int(oneIf(f.repeated))
	}
	if f.message == nil {
		return r.protoScalar(f, r.at(into), b), nil
	}
	var content []byte
	var size int
	if wire == protowire.StartGroupType {
		content, size = protowire.ConsumeGroup(f.number, b)
	} else {
		content, size = protowire.ConsumeBytes(b)
	}
	if err := r.protoMessage(f.message, into, content, depth+1); err != nil || !f.isMap {
		return size, err
	}
	return size, r.nameByKey(r.at(into))
}

// nameByKey turns a map's entry into a member of an object.
func (r *reader) nameByKey(entry *value) error {
	key := r.at(entry.first())
	entry.name = key.bytes
	if key.kind != text {
		spelled, err := r.appendText(r.spare, key)
		if err != nil {
			return err
		}
		entry.name = r.keep(spelled)
	}
	entry.become(*r.at(key.next))
	return nil
}

func (r *reader) protoPacked(f *protoField, into ref, b []byte, depth int) (int, error) {
	packed, size := protowire.ConsumeBytes(b)
	for len(packed) > 0 {
		if err := r.room(depth + 1); err != nil {
			return 0, err
		}
		n := r.protoScalar(f, r.at(r.addTo(into, nil)), packed)
		if n < 0 {
			return n, nil
		}
		packed = packed[n:]
	}
	return size, nil
}

func (r *reader) protoScalar(f *protoField, v *value, b []byte) (size int) {
	var n uint64
	switch f.wire {
	case protowire.VarintType:
		n, size = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		n, size = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var n32 uint32
		n32, size = protowire.ConsumeFixed32(b)
		n = uint64(n32)
	default:
		v.bytes, size = protowire.ConsumeBytes(b)
	}
	v.kind, v.n = integer, int64(n)
	switch f.kind {
	case protoreflect.DoubleKind:
		v.kind = double
	case protoreflect.FloatKind:
		v.setFloat(single, float64(math.Float32frombits(uint32(n))))
	case protoreflect.StringKind:
		v.kind = text
	case protoreflect.BytesKind:
		v.kind = binary
	case protoreflect.BoolKind:
		v.kind, v.n = boolean, oneIf(n != 0)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		v.n = int64(int32(n))
	case protoreflect.Uint32Kind:
		v.n = int64(uint32(n))
	case protoreflect.Sint32Kind:
		v.n = protowire.DecodeZigZag(n & math.MaxUint32)
	case protoreflect.Sint64Kind:
		v.n = protowire.DecodeZigZag(n)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		if n > math.MaxInt64 {
			v.kind, v.bytes = numeral, r.keep(strconv.AppendUint(r.spare, n, 10))
		}
	case protoreflect.EnumKind:
		if v.n, v.bytes = int64(int32(n)), f.symbols[int32(n)]; v.bytes != nil {
			v.kind = text
		}
	default:
	}
	return size
}
