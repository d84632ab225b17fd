package decode_test

import (
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluice-ml/sluice/local/stack/registry"
)

const asProtobuf = "VALUE_FORMAT = 'PROTOBUF'"

// protoPayload writes a file's first message, given in text format, with Protobuf's own library.
func protoPayload(t testing.TB, schema, text string) string {
	t.Helper()
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{"test.proto": schema}),
	})}
	files, err := compiler.Compile(t.Context(), "test.proto")
	if err != nil {
		t.Fatal(err)
	}
	message := dynamicpb.NewMessage(files[0].Messages().Get(0))
	if err := prototext.Unmarshal([]byte(text), message); err != nil {
		t.Fatal(err)
	}
	payload, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return string(payload)
}

// protoHead registers a schema, and returns what comes before a payload of its first message.
func protoHead(server *registry.Server, schema string) string {
	return string(server.Register("topic-value", registry.Schema{Type: "PROTOBUF", Text: schema}).Frame([]byte{0}))
}

const (
	everyProtoType = `syntax = "proto3";
		import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
		message Row {
			enum Size { SMALL = 0; LARGE = 1; }
			int32 i = 1; sint32 s = 2; sfixed64 sf = 3; uint64 u = 4; float f = 5; bool ok = 6; string note = 7; bytes blob = 8;
			optional double maybe = 9; Size size = 10; repeated sint64 xs = 11; map<int32, string> names = 12;
			oneof choice { int32 one = 13; string two = 14; }
			google.protobuf.Timestamp at = 15; google.protobuf.DoubleValue boxed = 16; google.protobuf.Struct doc = 17;
			repeated Row rows = 2000;
		}`
	everyProtoValue = `i: -1 s: -2 sf: -3 u: 18446744073709551615 f: 1.5 ok: true note: "é" blob: "\000" maybe: 0 size: LARGE xs: [1, -1]
		names {key: -1 value: "a"} names {key: 0} one: 0 at {seconds: -1 nanos: 1000} boxed {}
		doc {fields {key: "k" value {list_value {values {number_value: 1} values {null_value: NULL_VALUE}}}}} rows {i: 5} rows {}`
	everyProtoColumn = "i INT, s INT, sf BIGINT, u DECIMAL, f DOUBLE, ok BOOLEAN, note VARCHAR, blob BYTES, maybe DOUBLE, size VARCHAR, " +
		"xs ARRAY<BIGINT>, names VARCHAR, one INT, two VARCHAR, at TIMESTAMP, boxed DOUBLE, doc VARCHAR, rows ARRAY<STRUCT<i INT>>"
)

func TestProtobufTypes(t *testing.T) {
	server := startRegistry(t)
	head := protoHead(server, everyProtoType)
	open(t, declare(t, everyProtoColumn, asProtobuf), server).expect(
		head+protoPayload(t, everyProtoType, everyProtoValue),
		`{"i":-1,"s":-2,"sf":-3,"u":18446744073709551615,"f":1.5,"ok":true,"note":"é","blob":"AA==","maybe":0,"size":"LARGE","xs":[1,-1],`+
			`"names":"{\"-1\":\"a\",\"0\":\"\"}","one":0,"two":null,"at":"1969-12-31T23:59:59.000001","boxed":0,"doc":"{\"k\":[1,null]}","rows":[{"i":5},{"i":0}]}`,
		head,
		`{"i":0,"s":0,"sf":0,"u":0,"f":0,"ok":false,"note":"","blob":"","maybe":null,"size":"SMALL","xs":[],`+
			`"names":"{}","one":null,"two":null,"at":null,"boxed":null,"doc":null,"rows":[]}`,
	)
}

func TestProtobufOnTheWire(t *testing.T) {
	server := startRegistry(t)
	head := protoHead(server, everyProtoType)
	write := func(text string) string { return protoPayload(t, everyProtoType, text) }
	open(t, declare(t, "i INT, xs ARRAY<INT>, one INT, two VARCHAR, size VARCHAR", asProtobuf), server).expect(
		// Joined messages merge; the last part is an unpacked element and a field that the schema lacks.
		head+write("i: 1 xs: 1 one: 1")+write(`i: 2 xs: 2 two: "b" size: 7`)+"\x58\x06\xf8\x01\x01",
		`{"i":2,"xs":[1,2,3],"one":null,"two":"b","size":"7"}`,
		head+"\x0d\x00\x00\x00\x00", dead+"field i is not written as",
		head+"\x3a\x05ab", dead+"cut short", head+"\x08", dead+"cut short", head+"\x00", dead+"malformed",
		head[:5], dead+"no message", head[:5]+"\x02\x02", dead+"no message", head[:5]+"\x01", dead+"no message",
		head+write(strings.Repeat("rows {", 101)+strings.Repeat("}", 101)), dead+"nested more than 100",
		head+strings.Repeat("\x82\x7d\x00", 30_000), dead+"more than 500000 values",
	)
}

func TestProtobufAsRegistriesHoldIt(t *testing.T) {
	server := startRegistry(t)
	head := func(schema string) string { return protoHead(server, schema) }
	server.Register("place", registry.Schema{Type: "PROTOBUF", Text: `syntax = "proto3"; package geo; message Place { int32 zip = 1; }`})
	referring := server.Register("a", registry.Schema{
		Type: "PROTOBUF", Text: `syntax = "proto3"; import "geo/place.proto"; message Row { geo.Place v = 1; }`,
		References: []registry.Reference{{Name: "geo/place.proto", Subject: "place", Version: 1}},
	})
	const proto2 = `syntax = "proto2"; message Row { optional int32 v = 1 [default = 7]; optional group G = 2 { optional int32 a = 3; } }`
	date := head(`syntax = "proto3"; import "google/type/date.proto"; message Row { google.type.Date v = 1; }`)
	open(t, declare(t, "v VARCHAR", asProtobuf), server).expect(
		string(referring.Frame([]byte("\x00\x0a\x02\x08\x01"))), `{"v":"{\"zip\":1}"}`,
		head(proto2)+protoPayload(t, proto2, "G { a: 1 }"), `{"v":"7"}`,
		head(`syntax = "proto2"; message Row { optional int32 v = 1; }`), `{"v":null}`,
		head(`syntax = "proto3"; message A {} message B { map<string, int32> m = 1; message C { int32 v = 1; } }`)[:5]+"\x04\x02\x00\x08\x05", `{"v":"5"}`,
		head(`syntax = "proto3"; message Row { repeated VEntry v = 1;
			message VEntry { option map_entry = true; string key = 1; int32 value = 2; } }`)+"\x0a\x05\x0a\x01a\x10\x01", `{"v":"{\"a\":1}"}`,
		head(`syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto"; message Row {
			confluent.type.Decimal v = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }]; }`)+"\x0a\x06\x0a\x02\xff\x6a\x18\x02", `{"v":"-1.50"}`,
		date+"\x0a\x07\x08\xe8\x0f\x10\x03\x18\x01", `{"v":"2024-03-01"}`,
		date+"\x0a\x04\x10\x03\x18\x01", `{"v":"{\"year\":0,\"month\":3,\"day\":1}"}`,
		head(`syntax = "proto3"; import "/etc/hostname"; message Row {}`), dead+"cannot be used",
		head(`message {`), dead+"cannot be used",
	)
}
