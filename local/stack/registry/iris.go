package registry

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// Format is the tutorial's records in one format.
type Format struct {
	Name string

	// Pipeline is the iris example's file with this VALUE_FORMAT.
	Pipeline []byte

	// Record returns what tutorial.Record does, in this format, so tutorial.Verify checks its rows.
	Record func(i int) []byte
}

const (
	irisAvro = `{"type":"record","name":"iris_data","fields":[{"name":"id","type":"int"},
		{"name":"timestamp","type":["null",{"type":"long","logicalType":"timestamp-millis"}],"default":null},
		{"name":"sepal_length","type":["null","double"],"default":null},{"name":"sepal_width","type":["null","double"],"default":null},
		{"name":"petal_length","type":["null","double"],"default":null},{"name":"petal_width","type":["null","double"],"default":null},
		{"name":"target","type":["null","int"],"default":null}]}`
	irisProtobuf = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message iris_data { int32 id = 1; google.protobuf.Timestamp timestamp = 2; double sepal_length = 3;
			double sepal_width = 4; double petal_length = 5; double petal_width = 6; int32 target = 7; }`
	irisJSON = `{"type":"object","title":"iris_data","required":["id"],"properties":{"id":{"type":"integer"},
		"timestamp":{"type":"string"},"sepal_length":{"type":"number"},"sepal_width":{"type":"number"},
		"petal_length":{"type":"number"},"petal_width":{"type":"number"},"target":{"type":"integer"}}}`
)

// Iris registers the tutorial's schema in each format, and returns Avro,
// Protobuf, JSON Schema and delimited text, in that order.
func (s *Server) Iris() []Format {
	avro := s.Register("iris-avro-value", Schema{Text: irisAvro})
	protobuf := s.Register("iris-protobuf-value", Schema{Type: "PROTOBUF", Text: irisProtobuf})
	jsonSchema := s.Register("iris-json-value", Schema{Type: "JSON", Text: irisJSON})

	flowers := make([]flower, tutorial.Flowers)
	for i := range flowers {
		_ = json.Unmarshal(payload(i), &flowers[i]) // the decoder's tests compare every row
	}
	of := func(i int) flower { return flowers[i%len(flowers)] }
	return []Format{
		{"Avro", pipelineFor(pipeline.Avro), func(i int) []byte { return of(i).appendAvro(avro.Frame(nil), i) }},
		{"Protobuf", pipelineFor(pipeline.Protobuf), func(i int) []byte { return of(i).appendProtobuf(protobuf.Frame([]byte{0}), i) }},
		{"JSON Schema", pipelineFor(pipeline.JSON), func(i int) []byte { return jsonSchema.Frame(payload(i)) }},
		{"DELIMITED", pipelineFor(pipeline.Delimited), func(i int) []byte { return of(i).delimited(i) }},
	}
}

func pipelineFor(format pipeline.Format) []byte {
	text, _ := iris.Files.ReadFile("pipeline.sql") // embedded
	return bytes.Replace(text, []byte("KAFKA_TOPIC ="), fmt.Appendf(nil, "VALUE_FORMAT = '%s', KAFKA_TOPIC =", format), 1)
}

// payload returns record i without its envelope.
func payload(i int) []byte {
	_, rest, _ := bytes.Cut(tutorial.Record(i), []byte(`"payload":`))
	return rest[:len(rest)-1]
}

type flower struct {
	SepalLength float64 `json:"sepal_length"`
	SepalWidth  float64 `json:"sepal_width"`
	PetalLength float64 `json:"petal_length"`
	PetalWidth  float64 `json:"petal_width"`
	Target      int64   `json:"target"`
}

func (f flower) features() [4]float64 {
	return [...]float64{f.SepalLength, f.SepalWidth, f.PetalLength, f.PetalWidth}
}

func (f flower) appendAvro(b []byte, i int) []byte {
	const notNull = 2 // branch 1 of a union, in zigzag
	b = binary.AppendVarint(b, int64(i+1))
	b = binary.AppendVarint(append(b, notNull), tutorial.Time(i).UnixMilli())
	for _, feature := range f.features() {
		b = binary.LittleEndian.AppendUint64(append(b, notNull), math.Float64bits(feature))
	}
	return binary.AppendVarint(append(b, notNull), f.Target)
}

func (f flower) appendProtobuf(b []byte, i int) []byte {
	varint := func(b []byte, field protowire.Number, n int64) []byte {
		if n == 0 {
			return b // as every writer does
		}
		return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
	}
	at := tutorial.Time(i)
	b = protowire.AppendTag(varint(b, 1, int64(i+1)), 2, protowire.BytesType)
	b = protowire.AppendBytes(b, varint(varint(nil, 1, at.Unix()), 2, int64(at.Nanosecond())))
	for j, feature := range f.features() {
		b = protowire.AppendFixed64(protowire.AppendTag(b, protowire.Number(3+j), protowire.Fixed64Type), math.Float64bits(feature))
	}
	return varint(b, 7, f.Target)
}

// delimited holds the declared columns alone, since they match by position.
func (f flower) delimited(i int) []byte {
	at := tutorial.Time(i)
	return fmt.Appendf(nil, "%s.%d,%v,%v,%v,%v", at.Format(time.DateTime), at.Nanosecond()/1e6,
		f.SepalLength, f.SepalWidth, f.PetalLength, f.PetalWidth)
}
