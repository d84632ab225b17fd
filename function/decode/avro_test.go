package decode_test

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"testing"
	"time"

	"github.com/twmb/avro"

	"github.com/sluice-ml/sluice/local/stack/registry"
)

const asAvro = "VALUE_FORMAT = 'AVRO'"

type object = map[string]any

func avroRecord(fields string) string {
	return `{"type":"record","name":"row","fields":[` + fields + `]}`
}

// writeAvro registers a schema and writes a value with the library's encoder.
func writeAvro(t testing.TB, server *registry.Server, schema string, value any) string {
	t.Helper()
	payload, err := avro.MustParse(schema).Encode(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(server.Register("topic-value", registry.Schema{Text: schema}).Frame(payload))
}

const everyAvroType = `{"type":"record","name":"row","namespace":"a.b","fields":[
	{"name":"ok","type":"boolean"},{"name":"n","type":["null","long"]},{"name":"f","type":"float"},{"name":"blob","type":"bytes"},
	{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"opens","type":{"type":"int","logicalType":"time-millis"}},
	{"name":"at","type":{"type":"long","logicalType":"local-timestamp-nanos"}},
	{"name":"micro","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},
	{"name":"price","type":{"type":"fixed","name":"money","size":12,"logicalType":"decimal","precision":20,"scale":2}},
	{"name":"id","type":{"type":"fixed","name":"other.id","size":16,"logicalType":"uuid"}},
	{"name":"size","type":{"type":"enum","name":"size","symbols":["S","L"]}},{"name":"sizes","type":{"type":"array","items":"size"}},
	{"name":"counts","type":{"type":"map","values":"int"}},
	{"name":"list","type":{"type":"record","name":"node","fields":[{"name":"v","type":"int"},{"name":"next","type":["null","a.b.node"]}]}}]}`

func everyAvroValue() object {
	at := time.Date(2024, 3, 1, 11, 0, 0, 123456789, time.UTC)
	return object{
		"ok": true, "n": int64(-1 << 63), "f": float32(6.1), "blob": []byte{0, 255}, "day": at, "opens": 90 * time.Minute, "at": at,
		"micro": int64(1), "price": big.NewRat(-3, 2), "id": [16]byte{15: 1}, "size": "L", "sizes": []string{"S", "L"},
		"counts": object{"a": 1}, "list": object{"v": 1, "next": object{"v": 2, "next": nil}},
	}
}

const everyAvroColumn = "ok BOOLEAN, n BIGINT, f DECIMAL, blob BYTES, day DATE, opens VARCHAR, at TIMESTAMP, micro TIMESTAMP, " +
	"price DECIMAL, id VARCHAR, size VARCHAR, sizes ARRAY<VARCHAR>, counts STRUCT<a INT>, list VARCHAR"

func TestAvroTypes(t *testing.T) {
	server := startRegistry(t)
	record := writeAvro(t, server, everyAvroType, everyAvroValue())
	s := open(t, declare(t, everyAvroColumn, asAvro), server)
	s.expect(record, `{"ok":true,"n":-9223372036854775808,"f":6.1,"blob":"AP8=","day":"2024-03-01","opens":"01:30:00",`+
		`"at":"2024-03-01T11:00:00.123456","micro":"1970-01-01T00:00:00.000001","price":-1.50,"id":"00000000-0000-0000-0000-000000000001",`+
		`"size":"L","sizes":["S","L"],"counts":{"a":1},"list":"{\"v\":1,\"next\":{\"v\":2,\"next\":null}}"}`,
		record+"x", dead+"left over", `{"ok":true}`, dead+"names no schema")
	for end := 5; end < len(record); end++ {
		s.expect(record[:end], dead+"cut short")
	}
}

func TestAvroEvolution(t *testing.T) {
	server := startRegistry(t)
	write := func(fields string, value object) string { return writeAvro(t, server, avroRecord(fields), value) }
	open(t, declare(t, "n BIGINT, x DOUBLE", asAvro), server).expect(
		write(`{"name":"n","type":"int"}`, object{"n": 1}), `{"n":1,"x":null}`,
		write(`{"name":"new","type":"string"},{"name":"x","type":"int"},{"name":"n","type":"long"}`, object{"new": "", "x": 3, "n": 2}), `{"n":2,"x":3}`,
		write(`{"name":"count","type":"long","aliases":["n","old"]}`, object{"count": 4}), `{"n":4,"x":null}`,
		write(`{"name":"n","type":"string"}`, object{"n": "many"}), dead+`field n holds "many"`,
	)
	if got := server.Requests(); got != 4 {
		t.Errorf("%d requests for 4 schemas", got)
	}
}

func TestAvroAsRegistriesHoldIt(t *testing.T) {
	server := startRegistry(t)
	server.Register("geo/place", registry.Schema{Text: `{"type":"record","name":"geo.place","fields":[{"name":"zip","type":"int"}]}`})
	place := registry.Reference{Name: "geo.place", Subject: "geo/place", Version: 1}
	server.Register("trip", registry.Schema{
		Text: `{"type":"record","name":"trip","fields":[{"name":"to","type":"geo.place"}]}`, References: []registry.Reference{place},
	})
	diamond := server.Register("a", registry.Schema{
		Text:       avroRecord(`{"name":"v","type":"trip"},{"name":"home","type":"geo.place"}`),
		References: []registry.Reference{{Name: "trip", Subject: "trip", Version: 1}, place},
	})
	frame := func(schema string, payload ...byte) string {
		return string(server.Register("a", registry.Schema{Text: schema}).Frame(payload))
	}
	nulls := avroRecord(`{"name":"v","type":{"type":"array","items":"null"}}`)
	open(t, declare(t, "v VARCHAR", asAvro), server).expect(
		string(diamond.Frame([]byte{2, 4})), `{"v":"{\"to\":{\"zip\":1}}"}`,
		frame(avroRecord(`{"name":"v","type":"int","default":"null"},{"name":"a-b","type":"null"}`), 2), `{"v":"1"}`,
		frame(`"string"`, 2, 'a'), `{"v":"a"}`,
		frame(avroRecord(`{"name":"v","type":{"type":"array","items":"int"}}`), 3, 4, 2, 4, 2, 6, 0), `{"v":"[1,2,3]"}`,
		frame(avroRecord(`{"name":"v","type":["null","int"]}`), 4), dead+"union",
		frame(avroRecord(`{"name":"v","type":"nothing"}`), 2), dead+"cannot be used",
		frame(avroRecord(`{"name":"v","type":["null","row"]}`), bytes.Repeat([]byte{2}, 101)...), dead+"nested more than 100",
		frame(nulls, binary.AppendVarint(nil, 1<<62)...), dead+"more than 500000 values",
	)
}

func TestDebeziumInAvro(t *testing.T) {
	server := startRegistry(t)
	event := avroRecord(`{"name":"before","type":["null",{"type":"record","name":"value","fields":[{"name":"id","type":"int"},{"name":"x","type":"int"}]}]},
		{"name":"after","type":["null","value"]},{"name":"op","type":"string"}`)
	row := object{"id": 1, "x": 2}
	table := open(t, declare(t, "id INT PRIMARY KEY, x INT", asAvro), server)
	const gone = `{"id":1,"x":null,"sluice_deleted":true}`
	table.expect(
		writeAvro(t, server, event, object{"before": nil, "after": row, "op": "c"}), `{"id":1,"x":2,"sluice_deleted":false}`,
		writeAvro(t, server, event, object{"before": row, "after": nil, "op": "d"}), gone,
	)
	table.expectRecord(keyed(writeAvro(t, server, avroRecord(`{"name":"id","type":"int"}`), object{"id": 1}), ""), gone)
	table.expectRecord(keyed(writeAvro(t, server, `"long"`, 1), ""), gone)
	table.expectRecord(keyed("\x00\x00\x00\x00\x00\x00\x00\x01", ""), gone)
}
