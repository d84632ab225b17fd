package decode

import (
	endian "encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/google/uuid"
)

var errCutShort = errors.New("it is cut short")

func (r *reader) readAvro(t *avroType, into ref, input []byte) error {
	rest, err := r.avroValue(t, into, input, 0)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes are left over", len(rest))
	}
	return err
}

func cutAvroLong(b []byte) (int64, []byte, error) {
	n, size := endian.Varint(b)
	if size <= 0 {
		return 0, nil, errCutShort
	}
	return n, b[size:], nil
}

func cutAvroBytes(b []byte) (content, rest []byte, err error) {
	n, b, err := cutAvroLong(b)
	if err != nil || n < 0 || n > int64(len(b)) {
		return nil, nil, errCutShort
	}
	return b[:n], b[n:], nil
}

func cutAvroChoice(b []byte, of int) (int, []byte, error) {
	n, b, err := cutAvroLong(b)
	if err == nil && (n < 0 || n >= int64(of)) {
		err = fmt.Errorf("it picks number %d of a union or enum of %d", n, of)
	}
	return int(n), b, err
}

func (r *reader) avroValue(t *avroType, into ref, b []byte, depth int) (rest []byte, err error) {
	var choice int
	if t.kind == avroUnion { // which cannot hold another
		if choice, b, err = cutAvroChoice(b, len(t.types)); err != nil {
			return nil, err
		}
		t = t.types[choice]
	}
	v := r.at(into)
	v.meaning, v.scale = t.meaning, t.scale
	switch {
	case t.kind == avroNull:
	case t.kind == avroLong:
		v.kind = integer
		v.n, b, err = cutAvroLong(b)
	case t.kind == avroDouble && len(b) >= 8:
		v.kind, v.n, b = double, int64(endian.LittleEndian.Uint64(b)), b[8:]
	case t.kind == avroFloat && len(b) >= 4:
		v.setFloat(single, float64(math.Float32frombits(endian.LittleEndian.Uint32(b))))
		b = b[4:]
	case t.kind == avroString:
		v.kind = text
		v.bytes, b, err = cutAvroBytes(b)
	case t.kind == avroBytes:
		v.kind = binary
		v.bytes, b, err = cutAvroBytes(b)
	case t.kind == avroBoolean && len(b) >= 1:
		if v.kind, v.n, b = boolean, int64(b[0]), b[1:]; v.n > 1 {
			err = fmt.Errorf("it has %d for a boolean", v.n)
		}
	case t.kind == avroFixed && len(b) >= t.size:
		v.kind, v.bytes, b = binary, b[:t.size], b[t.size:]
	case t.kind == avroUUID && len(b) >= t.size:
		v.kind, v.bytes, b = text, r.keep(append(r.spare, uuid.UUID(b).String()...)), b[t.size:]
	case t.kind == avroEnum:
		if choice, b, err = cutAvroChoice(b, len(t.names)); err == nil {
			v.kind, v.bytes = text, t.names[choice]
		}
	case t.kind == avroRecord:
		v.kind = object
		return r.avroFields(t, into, b, depth+1)
	case t.kind == avroArray:
		v.kind = array
		return r.avroBlocks(t, into, b, depth+1)
	case t.kind == avroMap:
		v.kind = object
		return r.avroBlocks(t, into, b, depth+1)
	default:
		err = errCutShort
	}
	return b, err
}

func (r *reader) avroFields(t *avroType, into ref, b []byte, depth int) (rest []byte, err error) {
	if err := r.room(depth); err != nil {
		return nil, err
	}
	for i, field := range t.types {
		if b, err = r.avroValue(field, r.addTo(into, t.names[i]), b, depth); err != nil {
			return nil, err
		}
	}
	// A pipeline that declares a field's former name goes on reading it.
	for _, alias := range t.aliases {
		if r.decoder.declared[alias.lower] {
			content := *r.at(r.member(r.at(into), string(alias.field)))
			r.at(r.addTo(into, alias.name)).become(content)
		}
	}
	return b, nil
}

// avroBlocks reads an array's elements or a map's entries.
func (r *reader) avroBlocks(t *avroType, into ref, b []byte, depth int) (rest []byte, err error) {
	for {
		var count int64
		if count, b, err = cutAvroLong(b); err != nil || count == 0 {
			return b, err
		}
		if count < 0 { // the block's size in bytes follows
			if _, b, err = cutAvroLong(b); err != nil {
				return nil, err
			}
		}
		for range max(count, -count) {
			var name []byte
			if err = r.room(depth); err == nil && t.kind == avroMap {
				name, b, err = cutAvroBytes(b)
			}
			if err == nil {
				b, err = r.avroValue(t.types[0], r.addTo(into, name), b, depth)
			}
			if err != nil {
				return nil, err
			}
		}
	}
}
