package decode

import (
	"bytes"
	"context"
	endian "encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// needsRegistry reports whether a source's records cannot be read without a
// schema registry, unless Lambda has turned them into JSON.
func needsRegistry(source *pipeline.Source) bool {
	return source.Format == pipeline.Avro || source.Format == pipeline.Protobuf
}

func (d *Decoder) checkFormat() error {
	switch s := d.source; {
	case s.Format == pipeline.Raw && len(d.others) != 1:
		return s.Pos.Errorf("a RAW record is one value, and %s has %d columns for it: declare one, or choose another VALUE_FORMAT",
			s.Name, len(d.others))
	case s.Format == pipeline.Delimited && (s.Delimiter == '"' || s.Delimiter == '\n' || s.Delimiter == '\r'):
		return s.Pos.Errorf("VALUE_DELIMITER cannot be %q, which has another job in delimited text: choose another", s.Delimiter)
	default:
		return nil
	}
}

// readValue parses a record's value into the tree.
func (r *reader) readValue(ctx context.Context, record *data.Record) (ref, error) {
	source := r.decoder.source
	if source.Format == pipeline.Raw {
		return r.readRaw(record.Value), nil
	}
	if source.Format == pipeline.Delimited {
		return r.readDelimited(record.Value)
	}
	if id, ok := header(record.Headers, data.HeaderSchemaID); ok {
		return r.readFromLambda(ctx, record, id)
	}
	if f, ok := unframe(record.Value, record.Headers, valueSchemaHeader); ok {
		return r.readFramed(ctx, f)
	}
	if isGlue(record.Value) {
		return none, errors.New("the record names its schema in AWS Glue's registry, which sluice cannot ask: " +
			"have Lambda's registry integration deliver it, with EventRecordFormat JSON")
	}
	// A fixture stands in for any format, since nobody types Avro.
	if _, converted := header(record.Headers, data.HeaderDataFormat); needsRegistry(source) && !r.fixture && !converted {
		return none, fmt.Errorf("the record %s names no schema, as %s must, by a zero byte and an id or in a header: "+
			"write it with a schema registry's serializer, or change VALUE_FORMAT", quote(record.Value), source.Format)
	}
	return r.readJSON(record.Value)
}

// readRaw makes the whole value the one column.
func (r *reader) readRaw(input []byte) ref {
	column := r.decoder.others[0]
	root := r.add(nil)
	r.at(root).kind = object
	v := r.at(r.addTo(root, r.decoder.names[column]))
	if r.columns.targets[column].kind == data.Bytes {
		v.kind, v.bytes = binary, input
	} else {
		v.kind, v.bytes = text, bytes.TrimPrefix(input, []byte(byteOrderMark))
	}
	return root
}

// The headers in which Confluent's serializers may name a schema.
const (
	keySchemaHeader   = "__key_schema_id"
	valueSchemaHeader = "__value_schema_id"
)

// schemaID is a registry's number for a schema or, if set, its GUID.
type schemaID struct {
	number uint32
	guid   uuid.UUID
}

func (id schemaID) String() string {
	if id.guid != uuid.Nil {
		return id.guid.String()
	}
	return strconv.FormatUint(uint64(id.number), 10)
}

// framed is a payload and the schema that it names.
type framed struct {
	id      schemaID
	payload []byte

	// Protobuf's message indexes follow the id, so they are in the header if it is.
	inHeader bool
	afterID  []byte
}

func header(headers []data.Header, key string) (value []byte, found bool) {
	for i := range headers {
		if headers[i].Key == key {
			value, found = headers[i].Value, true
		}
	}
	return value, found
}

// unframe finds a schema's id in a header, or else before the payload.
func unframe(input []byte, headers []data.Header, key string) (f framed, ok bool) {
	if named, found := header(headers, key); found {
		if f.id, f.afterID, ok = cutSchemaID(named); ok {
			f.payload, f.inHeader = input, true
			return f, true
		}
	}
	if len(input) == 0 || input[0] != 0 {
		return f, false
	}
	f.id, f.payload, ok = cutSchemaID(input)
	return f, ok
}

func cutSchemaID(b []byte) (id schemaID, rest []byte, ok bool) {
	switch {
	case len(b) >= 5 && b[0] == 0:
		id.number = endian.BigEndian.Uint32(b[1:])
		return id, b[5:], id.number < 1<<31 // the registry would refuse the question, which reads as an outage
	case len(b) >= 17 && b[0] == 1:
		id.guid = uuid.UUID(b[1:17])
		return id, b[17:], true
	default:
		return id, nil, false
	}
}

func isGlue(b []byte) bool { return len(b) >= 18 && b[0] == 3 && (b[1] == 0 || b[1] == 5) }

// readFromLambda reads a value that Lambda has stripped of its id, and perhaps turned into JSON.
func (r *reader) readFromLambda(ctx context.Context, record *data.Record, id []byte) (ref, error) {
	// The stated format may be the producer's, so only the bytes tell whether they were converted.
	format, _ := header(record.Headers, data.HeaderDataFormat)
	if isJSON := string(format) == string(pipeline.JSON); isJSON || bytes.HasPrefix(record.Value, []byte("{")) {
		if root, err := r.readJSON(record.Value); err == nil || isJSON {
			return root, err
		}
	}
	f := framed{payload: record.Value}
	if number, err := strconv.ParseUint(string(id), 10, 31); err == nil {
		f.id.number = uint32(number)
	} else if f.id.guid, err = uuid.ParseBytes(id); err != nil {
		return none, fmt.Errorf("the record's schema id %s is neither a number nor a GUID: set EventRecordFormat to JSON", quote(id))
	}
	return r.readFramed(ctx, f)
}

// lookup is the registry's answer about an id.
type lookup struct {
	schema *schema
	err    error
}

// readFramed reads a payload in whichever format its schema has.
func (r *reader) readFramed(ctx context.Context, f framed) (root ref, err error) {
	if r.decoder.registry == nil {
		return r.readUnregistered(f)
	}
	known, ok := r.schemas[f.id]
	if !ok {
		known.schema, known.err = r.decoder.registry.schema(ctx, f.id)
		r.schemas[f.id] = known
	}
	if known.err != nil {
		return none, known.err
	}
	s := known.schema
	r.format, r.hasSchema = s.format, true
	switch s.format {
	case pipeline.Avro:
		root = r.add(nil)
		err = r.readAvro(s.avro, root, f.payload)
	case pipeline.Protobuf:
		root = r.add(nil)
		err = r.readProtobuf(s.messages, root, f)
	default:
		if root, err = r.parseRecordJSON(f.payload); err != nil {
			return none, explainJSON(f.payload, err)
		}
		err = r.apply(s.shape, root, 0)
	}
	if err != nil && !isLimit(err) {
		err = fmt.Errorf("the record does not follow its %s schema %s (%w): check its producer, and that this is the producer's registry",
			s.format, f.id, err)
	}
	return root, err
}

// readUnregistered does without a registry, which only JSON can.
func (r *reader) readUnregistered(f framed) (ref, error) {
	if needsRegistry(r.decoder.source) {
		return none, outage{data.Permanentf("VALUE_FORMAT %s needs a schema registry: set %s", r.decoder.source.Format, registrySetting)}
	}
	root, err := r.parseRecordJSON(f.payload)
	if err != nil && !isLimit(err) {
		return none, fmt.Errorf("the record is not JSON, and seems to name schema %s of a registry: "+
			"if it is Avro or Protobuf, set VALUE_FORMAT and %s", f.id, registrySetting)
	}
	return root, err
}
