// Package msk reads the events in which Lambda delivers records from Amazon MSK
// or a self-managed Kafka cluster.
//
// The structs of aws-lambda-go will not do: they merge a tombstone with an empty
// value, lack the schema registry's fields, and allocate for every string.
package msk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"

	"github.com/go-faster/jx"
	"github.com/segmentio/asm/base64"

	"github.com/sluice-ml/sluice/function/data"
)

// ErrNotKafka is returned for JSON that is some other kind of event.
var ErrNotKafka = errors.New(`not a Kafka event: expected an object whose "records" maps "topic-partition" to a list of records`)

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Reader reads one event after another into the same memory. Its zero value is ready.
type Reader struct {
	json    jx.Decoder
	records []data.Record
	headers []data.Header
	bytes   []byte            // every key, value and header value
	names   map[string]string // topics and header keys, so that each is allocated once
	topic   string            // the last topic that was found legal
}

// Read returns an event's records in the order given. They are valid until the next call.
func (r *Reader) Read(payload []byte) ([]data.Record, error) {
	r.json.ResetBytes(payload)
	r.records, r.headers = r.records[:0], r.headers[:0]
	r.bytes = slices.Grow(r.bytes[:0], len(payload))
	r.names = map[string]string{}

	if r.json.Next() != jx.Object {
		return nil, ErrNotKafka
	}
	found := false
	err := r.object(func(name []byte) error {
		switch string(name) {
		case "eventSource":
			return r.source()
		case "records":
			found = true
			return r.partitions()
		default:
			return r.json.Skip()
		}
	})
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("the event is cut short: %w", err)
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrNotKafka
	case r.json.Skip() != io.EOF: //nolint:errorlint // only a bare EOF means that nothing follows
		return nil, errors.New("text follows the end of the event: give each event a file of its own")
	}
	return r.records, nil
}

func (r *Reader) source() error {
	source, err := r.json.StrBytes()
	if err != nil {
		return fmt.Errorf("eventSource: %w", err)
	}
	if !isKafka(source) {
		return fmt.Errorf("eventSource is %.40q: %w", source, ErrNotKafka)
	}
	return nil
}

func (r *Reader) partitions() error {
	if r.json.Next() != jx.Object {
		return ErrNotKafka
	}
	return r.object(func(partition []byte) error {
		return r.array(func(i int) error {
			if err := r.record(); err != nil {
				return fmt.Errorf("records[%.260q][%d]: %w", partition, i, err)
			}
			return nil
		})
	})
}

func (r *Reader) record() error {
	record := data.Record{Partition: -1, Offset: -1}
	firstHeader := len(r.headers)
	err := r.object(func(name []byte) error {
		if r.json.Next() == jx.Null {
			return r.json.Null()
		}
		if err := r.field(name, &record); err != nil {
			return fmt.Errorf("%.40s: %w", name, err)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case record.Topic == "" || record.Partition < 0 || record.Offset < 0 || record.Offset == math.MaxInt64:
		return errors.New("a record needs a topic, and a partition and an offset of 0 or more")
	}
	if len(r.headers) > firstHeader {
		record.Headers = slices.Clip(r.headers[firstHeader:])
	}
	r.records = append(r.records, record)
	return nil
}

func (r *Reader) field(name []byte, record *data.Record) (err error) {
	switch string(name) {
	case "topic":
		record.Topic, err = r.topicName()
	case "partition":
		record.Partition, err = whole(r.json.Int32())
	case "offset":
		record.Offset, err = whole(r.json.Int64())
	case "timestamp":
		record.Millis, err = whole(r.json.Int64())
		record.Millis = max(record.Millis, 0) // Kafka says -1 for none
	case "key":
		record.Key, err = r.content()
	case "value":
		record.Value, err = r.content()
	case "headers":
		err = r.array(func(int) error { return r.object(r.header) })
	case "valueSchemaMetadata":
		err = r.object(r.schemaMetadata)
	default:
		err = r.json.Skip()
	}
	return err
}

func whole[N int32 | int64](n N, err error) (N, error) {
	if err != nil {
		return 0, fmt.Errorf("write it as a whole number, without quotes (%w)", err)
	}
	return n, nil
}

func (r *Reader) topicName() (string, error) {
	name, err := r.json.StrBytes()
	if err != nil {
		return "", err
	}
	if string(name) != r.topic {
		if !legalTopic.Match(name) {
			return "", fmt.Errorf("%.60q is not a name that Kafka allows", name)
		}
		r.topic = r.intern(name)
	}
	return r.topic, nil
}

// content reads a key or a value. It is base64, except that AWS does not promise
// so for the JSON that its schema registry integration makes of a record.
func (r *Reader) content() ([]byte, error) {
	start := len(r.bytes)
	if r.json.Next() == jx.Object {
		object, err := r.json.Raw()
		r.bytes = append(r.bytes, bytes.TrimSpace(object)...)
		return r.since(start), err
	}
	text, err := r.json.StrBytes()
	if err != nil {
		return nil, err
	}
	if len(text) > 0 && text[0] == '{' {
		r.bytes = append(r.bytes, text...)
		return r.since(start), nil
	}
	room := slices.Grow(r.bytes, len(text))
	n, err := base64.StdEncoding.Decode(room[start:start+len(text)], text)
	if err != nil {
		return nil, errors.New("it is not base64, as Lambda sends it: encode it, or write it as a JSON object")
	}
	r.bytes = room[:start+n]
	return r.since(start), nil
}

// header reads a value that is a list of bytes, which Java writes with a sign.
func (r *Reader) header(name []byte) error {
	header := data.Header{Key: r.intern(name)}
	if r.json.Next() == jx.Null {
		r.headers = append(r.headers, header)
		return r.json.Null()
	}
	start := len(r.bytes)
	err := r.array(func(int) error {
		b, err := r.json.Int32()
		if err == nil && (b < math.MinInt8 || b > math.MaxUint8) {
			return fmt.Errorf("%d is not a byte", b)
		}
		r.bytes = append(r.bytes, byte(b))
		return err
	})
	header.Value = r.since(start)
	r.headers = append(r.headers, header)
	return err
}

func (r *Reader) schemaMetadata(name []byte) (err error) {
	var key string
	switch string(name) {
	case "dataFormat":
		key = data.HeaderDataFormat
	case "schemaId":
		key = data.HeaderSchemaID
	}
	var value []byte
	switch kind := r.json.Next(); {
	case key != "" && kind == jx.String:
		value, err = r.json.StrBytes()
	case key != "" && kind == jx.Number:
		value, err = r.json.Raw()
	default:
		return r.json.Skip()
	}
	start := len(r.bytes)
	r.bytes = append(r.bytes, bytes.TrimSpace(value)...)
	r.headers = append(r.headers, data.Header{Key: key, Value: r.since(start)})
	return err
}

// since returns the bytes added from start on. They are never nil, which would be a tombstone.
func (r *Reader) since(start int) []byte { return slices.Clip(r.bytes[start:]) }

func (r *Reader) intern(name []byte) string {
	s, known := r.names[string(name)]
	if !known {
		s = string(name)
		r.names[s] = s
	}
	return s
}

// object and array stand in for jx's own callbacks, which prefix every error with "callback".

func (r *Reader) object(member func(name []byte) error) error {
	members, err := r.json.ObjIter()
	if err != nil {
		return err
	}
	for members.Next() {
		if err := member(members.Key()); err != nil {
			return err
		}
	}
	return members.Err()
}

func (r *Reader) array(element func(i int) error) error {
	elements, err := r.json.ArrIter()
	if err != nil {
		return err
	}
	for i := 0; elements.Next(); i++ {
		if err := element(i); err != nil {
			return err
		}
	}
	return elements.Err()
}
