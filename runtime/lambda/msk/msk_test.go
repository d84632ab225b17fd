package msk_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/runtime/lambda/msk"
)

// one wraps further fields of a record at offset 7 of t-0 in an event.
func one(fields string) string {
	return `{"eventSource":"SelfManagedKafka","records":{"t-0":[{"topic":"t","partition":0,"offset":7` + fields + `}]}}`
}

var readable = []struct {
	name, event string
	want        data.Record
}{
	{"an absent value is a tombstone", one(``), data.Record{}},
	{"a null value is a tombstone", one(`,"key":null,"value":null,"headers":null`), data.Record{}},
	{"an empty value is no tombstone", one(`,"key":"","value":""`), data.Record{Key: []byte{}, Value: []byte{}}},
	{"an escaped slash", one(`,"value":"\/\/8="`), data.Record{Value: []byte{255, 255}}},
	{"a time", one(`,"timestamp":1671079875000,"timestampType":"CREATE_TIME"`), data.Record{Millis: 1671079875000}},
	{"no time", one(`,"timestamp":-1`), data.Record{}},
	{"unknown fields", one(`,"new":{"a":[1,{"b":null}]}`), data.Record{}},
	{"signed, unsigned, empty, null and repeated headers", one(`,"headers":[{"a":[-1,104,255]},{"a":[]},{"b":null}]`), data.Record{
		Headers: []data.Header{{Key: "a", Value: []byte{255, 'h', 255}}, {Key: "a", Value: []byte{}}, {Key: "b"}},
	}},
	{"registry metadata", one(`,"valueSchemaMetadata":{"dataFormat":"AVRO","schemaId":"12"},"keySchemaMetadata":{"schemaId":"3"}`), data.Record{
		Headers: []data.Header{{Key: data.HeaderDataFormat, Value: []byte("AVRO")}, {Key: data.HeaderSchemaID, Value: []byte("12")}},
	}},
	{"a schema id that is a number", one(`,"valueSchemaMetadata":{"schemaId": 12,"dataFormat":null}`), data.Record{
		Headers: []data.Header{{Key: data.HeaderSchemaID, Value: []byte("12")}},
	}},
	{"a value that is an object", one(`,"value": {"n":1}`), data.Record{Value: []byte(`{"n":1}`)}},
	{"a value that is JSON text", one(`,"value":"{\"n\":1}"`), data.Record{Value: []byte(`{"n":1}`)}},
}

func TestRead(t *testing.T) {
	var reader msk.Reader
	for _, c := range readable {
		t.Run(c.name, func(t *testing.T) {
			got, err := reader.Read([]byte(c.event + "\r\n"))
			if err != nil {
				t.Fatal(err)
			}
			c.want.Topic, c.want.Offset = "t", 7
			if diff := cmp.Diff([]data.Record{c.want}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTickHasNoRecords(t *testing.T) {
	if got, err := new(msk.Reader).Read([]byte(emulator.Tick)); err != nil || len(got) != 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

var refused = []struct{ name, event, want string }{
	{"nothing", ``, "not a Kafka event"},
	{"an SQS event", `{"Records":[{"body":"x"}]}`, "not a Kafka event"},
	{"another source", `{"eventSource":"aws:mq","records":{}}`, `"aws:mq"`},
	{"a list of records", `{"records":[]}`, "not a Kafka event"},
	{"cut short", one(`,"value":"AAAA"`)[:95], "cut short"},
	{"two events", one(``) + one(``), "text follows"},
	{"half of a second event", one(``) + `{"a":`, "text follows"},
	{"no offset", `{"records":{"t-0":[{"topic":"t","partition":0}]}}`, `records["t-0"][0]: a record needs`},
	{"an offset without a successor", one(`,"offset":9223372036854775807`), "a record needs"},
	{"an offset past 64 bits", one(`,"offset":18446744073709551623`), "offset"},
	{"a partition past 32 bits", one(`,"partition":4294967296`), "partition"},
	{"a fraction for an offset", one(`,"offset":7.5`), "offset: write it as a whole number"},
	{"a topic with a NUL", one(`,"topic":"t\u0000"`), "not a name that Kafka allows"},
	{"a value that is not base64", one(`,"value":"5.1,3.5"`), "value: it is not base64"},
	{"a header past a byte", one(`,"headers":[{"a":[256]}]`), "256 is not a byte"},
	{"deep nesting", one(`,"x":` + strings.Repeat("[", 1<<20)), "depth"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refused {
		t.Run(c.name, func(t *testing.T) {
			_, err := new(msk.Reader).Read([]byte(c.event))
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

// fullEvent is about as large as Lambda allows, with the partitions in the order that Event writes them.
func fullEvent() ([]data.Record, []byte) {
	random := rand.NewChaCha8([32]byte{})
	records := make([]data.Record, 6000)
	for i := range records {
		value := make([]byte, 550+i%100)
		_, _ = random.Read(value)
		records[i] = data.Record{
			Topic: "iris", Partition: int32(i / 1000), Offset: int64(i ^ 5), Millis: 1671079875000, Key: value[:i%20], Value: value,
			Headers: []data.Header{{Key: "trace", Value: value[:4]}},
		}
	}
	return records, emulator.Event(records)
}

func TestFullEventCostsNoAllocationARecord(t *testing.T) {
	want, event := fullEvent()
	var reader msk.Reader
	var got []data.Record
	var err error
	allocations := testing.AllocsPerRun(2, func() { got, err = reader.Read(event) })
	if err != nil || !bytes.Equal(emulator.Event(got), event) || len(got) != len(want) {
		t.Errorf("read %d of %d records, or changed them: %v", len(got), len(want), err)
	}
	if allocations > 10 {
		t.Errorf("%v allocations for %d records", allocations, len(want))
	}
}

func BenchmarkFullEvent(b *testing.B) {
	_, event := fullEvent()
	b.SetBytes(int64(len(event)))
	var reader msk.Reader
	for b.Loop() {
		if _, err := reader.Read(event); err != nil {
			b.Fatal(err)
		}
	}
}

// checkAny holds for any input: what is accepted is valid JSON, and reads the same once written again.
func checkAny(t *testing.T, event []byte) {
	records, err := new(msk.Reader).Read(event)
	if err != nil {
		return
	}
	if !json.Valid(event) {
		t.Fatalf("accepted invalid JSON: %q", event)
	}
	written := emulator.Event(records)
	again, err := new(msk.Reader).Read(written)
	if err != nil || len(again) != len(records) {
		t.Fatalf("%q has %d records, but %d once written again: %v", event, len(records), len(again), err)
	}
}

// checkBase64 compares the vectorised decoder with the standard library's.
func checkBase64(t *testing.T, text string) {
	quoted, _ := json.Marshal(text)
	want, wantErr := base64.StdEncoding.DecodeString(text)
	got, err := new(msk.Reader).Read([]byte(one(`,"value":` + string(quoted))))
	switch {
	case strings.HasPrefix(text, "{"):
	case (err == nil) != (wantErr == nil):
		t.Fatalf("%q: got error %v, want %v", text, err, wantErr)
	case err == nil && !bytes.Equal(got[0].Value, want):
		t.Fatalf("%q: got %x, want %x", text, got[0].Value, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readable {
		f.Add([]byte(c.event))
	}
	f.Fuzz(checkAny)
}

func FuzzBase64(f *testing.F) {
	f.Add(strings.Repeat("c2x1aWNl+/09", 12) + "AA==")
	f.Fuzz(checkBase64)
}

func TestSeededMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = "{}[]\",:\\-.e019=/+_ \n\x00\x80n"
	mutate := func(text string) []byte {
		b := []byte(text)
		for range 1 + random.IntN(2) {
			at, c := random.IntN(len(b)), alphabet[random.IntN(len(alphabet))]
			b = slices.Replace(b, at, at+random.IntN(2), []byte{c}[:random.IntN(2)]...)
		}
		return b
	}
	for range 30_000 {
		checkAny(t, mutate(readable[random.IntN(len(readable))].event))
		checkBase64(t, string(mutate(strings.Repeat("c2x1aWNl+/09", 1+random.IntN(12))+"AA==")))
	}
}
