package decode_test

import (
	"fmt"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
)

func envelope(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`
}

func logical(name, value string) string {
	return envelope(`{"field":"v","type":"int64","name":"`+name+`"}`, `{"v":`+value+`}`)
}

func TestLogicalTypes(t *testing.T) {
	const connect, debezium = "org.apache.kafka.connect.data.", "io.debezium.time."
	// The schema's unit beats TIMESTAMP_FORMAT's, and is not doubted near 1970.
	stream(t, "v TIMESTAMP", "TIMESTAMP_FORMAT = 'epoch_seconds'").expect(
		logical(connect+"Timestamp", "1500"), `{"v":"1970-01-01T00:00:01.5"}`,
		logical(debezium+"NanoTimestamp", "1500"), `{"v":"1970-01-01T00:00:00.000001"}`,
		logical(connect+"Date", "1"), `{"v":"1970-01-02T00:00:00"}`,
		logical(connect+"Time", "1500"), dead+"time of day",
		logical(debezium+"MicroTimestamp", "-9223372036832400000"), dead+"infinity",
	)
	stream(t, "v VARCHAR").expect(
		logical(debezium+"MicroTime", "34200000001"), `{"v":"09:30:00.000001"}`,
		logical(debezium+"Time", "86400000"), `{"v":"24:00:00"}`,
		logical(debezium+"Date", "19783"), `{"v":"2024-03-01"}`,
		logical(debezium+"Timestamp", "9223372036825200000"), `{"v":"infinity"}`,
		logical(debezium+"Timestamp", "-9223372036832400000"), `{"v":"-infinity"}`,
		envelope(`{"field":"v","type":"bytes"}`, `{"v":"aGk="}`), `{"v":"hi"}`,
		envelope(`{"field":"v","type":"map","keys":{"type":"string"},"values":{"type":"bytes","name":"`+connect+`Decimal","parameters":{"scale":"1"}}}`,
			`{"v":{"a":"Dw=="}}`), `{"v":"{\"a\":1.5}"}`,
		logical(connect+"Decimal", `"Dw=="`), dead+"scale",
	)
}

func TestEnvelopes(t *testing.T) {
	const fields = `{"field":"a","type":"int32","default":7},{"field":"b","type":"int32","default":8}`
	stream(t, "a INT, b INT").expect(
		envelope(fields, `{"a":1,"b":2}`), `{"a":1,"b":2}`,
		envelope(fields, `{"b":2}`), `{"a":7,"b":2}`,
		envelope(fields, `{"b":null,"a":1}`), `{"a":1,"b":null}`,
		envelope(fields, `{}`), `{"a":7,"b":8}`,
		envelope(fields, `null`), skipped,
		`{"schema":null,"payload":{"a":1}}`, `{"a":1,"b":null}`,
		`{"schema":null,"payload":null}`, skipped,
		// These begin and end as a known envelope does.
		envelope(fields, `{"a":1},"b":3`), `{"a":null,"b":3}`,
		envelope(fields, `{"a":1,"b":02}`), dead+"not valid JSON",
		envelope(fields, `{"a":1,"b":2}}`), dead+"not valid JSON",
		envelope(fields, ``), dead+"not valid JSON",
		`{"schema":{"type":"struct","fields":3},"payload":{"a":1}}`, dead+"not one of Kafka Connect's",
	)
	stream(t, "schema VARCHAR, payload INT").expect(`{"schema":"v2","payload":1}`, `{"schema":"v2","payload":1}`)
	stream(t, "v DOUBLE").expect(`{"schema":{"type":"double"},"payload":1.5}`, `{"v":1.5}`, `1.5`, dead+"'RAW'")
}

func TestMoreSchemasThanAreRemembered(t *testing.T) {
	var pairs []string
	for scale := range 200 {
		field := fmt.Sprintf(`{"field":"v","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}}`, scale+1)
		pairs = append(pairs, envelope(field, `{"v":"AQ=="}`), fmt.Sprintf(`{"v":0.%0*d}`, scale+1, 1))
	}
	stream(t, "v DECIMAL").expect(pairs...)
}

func change(op, before, after string) string {
	return `{"before":` + before + `,"after":` + after + `,"source":{"connector":"postgresql"},"op":"` + op + `","ts_ms":1}`
}

func TestChangeEvents(t *testing.T) {
	stream(t, "id INT, op VARCHAR, tags ARRAY<INT>").expect(
		change("r", `null`, `{"id":1,"op":"own"}`), `{"id":1,"op":"own","tags":null}`,
		change("u", `{"id":1}`, `{"id":2}`), `{"id":2,"op":null,"tags":null}`,
		change("d", `{"id":1}`, `null`), skipped, change("t", `null`, `null`), skipped,
		`{"op":"m","source":{"connector":"postgresql"},"message":{}}`, skipped,
		change("c", `null`, `"{\"id\":1}"`), dead+"not a row",
		`{"id":1,"__deleted":"false"}`, `{"id":1,"op":null,"tags":null}`, `{"id":1,"__deleted":true}`, skipped, `{"id":1,"__op":"d"}`, skipped,
		`{"id":1,"op":"d","before":3,"after":4,"source":"app"}`, `{"id":1,"op":"d","tags":null}`,
		`{"tags":[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]}`, dead+"REPLICA IDENTITY",
	)
	stream(t, "op VARCHAR, before STRUCT<id INT>").expect(change("d", `{"id":1}`, `null`), `{"op":"d","before":{"id":1}}`)
}

func keyed(key, value string) data.Record {
	record := data.Record{Key: []byte(key)}
	if key == "" {
		record.Key = nil
	}
	if value != "" {
		record.Value = []byte(value)
	}
	return record
}

func TestATableFindsItsKey(t *testing.T) {
	const gone = `{"id":42,"x":null,"sluice_deleted":true}`
	table := stream(t, "id BIGINT PRIMARY KEY, x DOUBLE")
	for _, key := range []string{
		`42`, `"42"`, `{"id":42}`, `{"schema":{"type":"int64"},"payload":42}`, envelope(``, `{"id":42}`),
		"\x00\x00\x00\x2a", "\x00\x00\x00\x00\x00\x00\x00\x2a",
	} {
		table.expectRecord(keyed(key, ""), gone)
		table.expectRecord(keyed(key, `{"x":1}`), `{"id":42,"x":1,"sluice_deleted":false}`)
	}
	table.expectRecord(keyed("1234", ""), `{"id":1234,"x":null,"sluice_deleted":true}`)
	table.expectRecord(keyed("other", `{"id":42,"x":1}`), `{"id":42,"x":1,"sluice_deleted":false}`)
	table.expectRecord(keyed("", change("d", `{"id":42,"x":"bad"}`, `null`)), gone)
	table.expectRecord(keyed(`{"id":42}`, change("d", `null`, `null`)), gone)
	table.expectRecord(keyed("", `{"id":42,"x":1,"__deleted":"true"}`), gone)
	table.expectRecord(keyed("", ""), dead+"field id of the PRIMARY KEY")
	table.expectRecord(keyed(`{"other":1}`, `{"x":1}`), dead+"field id of the PRIMARY KEY")
	table.expectRecord(keyed("abcd", ""), dead+"not a number")
	table.expectRecord(keyed("42", `{"renamed":1}`), dead+"none of the record's fields")

	stream(t, "id VARCHAR PRIMARY KEY, x INT").expectRecord(keyed("{not json", ""), `{"id":"{not json","x":null,"sluice_deleted":true}`)
	stream(t, "id BYTES PRIMARY KEY, x INT").expectRecord(keyed(`"a"`, ""), `{"id":"ImEi","x":null,"sluice_deleted":true}`)
	pair := stream(t, "a INT, b VARCHAR, x INT, PRIMARY KEY (b, a)")
	pair.expectRecord(keyed(`{"a":1,"b":"z"}`, ""), `{"a":1,"b":"z","x":null,"sluice_deleted":true}`)
	pair.expectRecord(keyed(`1|z`, ""), dead+"in the record's key")
}

func TestOnlyLiveRecordsOfTheSourceAreRead(t *testing.T) {
	s := stream(t, "v INT")
	batch := s.batch(keyed("", "bad"), keyed("", `{"v":1}`), keyed("", "bad"))
	batch.MarkDuplicate(0)
	batch.Records[2].Topic = "unrelated"
	frame, err := s.Decode(t.Context(), batch)
	if err != nil || len(frame.Origin) != 1 || frame.Origin[0] != 1 || len(batch.Result().DeadLetters) != 0 {
		t.Errorf("origins %v, result %+v, error %v", frame.Origin, batch.Result(), err)
	}
}
