package decode_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/local/stack/registry"
)

const oneAvroField = `{"type":"record","name":"row","fields":[{"name":"v","type":"int"}]}`

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// expectOutage checks that a record gives an error to retry, and no dead letter.
func (s subject) expectOutage(ctx context.Context, value []byte, part string) error {
	s.Helper()
	batch := s.batch(data.Record{Value: value})
	_, err := s.Decode(ctx, batch)
	if err == nil || !strings.Contains(err.Error(), part) || data.IsPermanent(err) || !batch.Live(0) {
		s.Fatalf("got %v and %+v, want an outage with %q", err, batch.Result(), part)
	}
	return err
}

func TestARegistrysOutageIsNeverADeadLetter(t *testing.T) {
	server, elsewhere := startRegistry(t), startRegistry(t)
	record := server.Register("a", registry.Schema{Text: oneAvroField}).Frame([]byte{2})
	s := open(t, declare(t, "v INT", asAvro), server)
	for part, handler := range map[string]http.HandlerFunc{
		"HTTP 500":                answer(500, `{"error_code":50001}`),
		"HTTP 429":                answer(429, ""),
		"HTTP 404":                answer(404, "<html>a proxy's page</html>"),
		"user and password":       answer(401, ""),
		"not a schema registry's": answer(200, "<html>"),
		"holds no schema":         answer(200, "{}"),
		"over 4 MiB":              answer(200, `{"schema":"`+strings.Repeat(" ", 4<<20)+`"}`),
		"does not answer":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"HTTP 302":                http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP,
	} {
		server.Intercept(handler)
		_ = s.expectOutage(t.Context(), record, part)
	}
	if elsewhere.Requests() > 0 {
		t.Error("a redirect was followed")
	}

	ctx, cancel := context.WithCancel(t.Context())
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_ = s.expectOutage(ctx, record, "context canceled")

	server.Intercept(nil)
	s.expect(string(record), `{"v":1}`)
	server.Intercept(answer(500, ""))
	s.expect(string(record), `{"v":1}`) // known by now
}

func TestAnUnknownSchemaIsAskedForOnceABatch(t *testing.T) {
	server := startRegistry(t)
	s := open(t, declare(t, "v INT", asAvro), server)
	const record = "\x00\x00\x00\x00\x01\x02"
	s.expect(record, dead+"schema 1, which the registry does not have", "\x00\xff\xff\xff\xff\x02", dead+"names no schema", "\x00\x00", dead+"names no schema")
	if got := server.Requests(); got != 1 {
		t.Errorf("%d requests, want 1", got)
	}
	server.Register("a", registry.Schema{Text: oneAvroField})
	s.expect(record, `{"v":1}`)
}

func TestReferences(t *testing.T) {
	server := startRegistry(t)
	s := open(t, declare(t, "v INT"), server)
	chain := func(i int) registry.Entry {
		return server.Register(strconv.Itoa(i), registry.Schema{
			Type: "JSON", Text: "{}", References: []registry.Reference{{Name: "next", Subject: strconv.Itoa(i + 1), Version: 1}},
		})
	}
	record := chain(0).Frame([]byte(`{"v":1}`))
	_ = s.expectOutage(t.Context(), record, "/subjects/1/versions/1")
	for i := range 102 {
		chain(i)
	}
	s.expect(string(record), dead+"more than 100 schemas")
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	server := startRegistry(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "key" || password != "hush/hush" || r.URL.Path != "/prefix/schemas/types" {
			answer(401, password)(w, r)
			return
		}
		answer(200, `["AVRO"]`)(w, r)
	})
	host := strings.TrimPrefix(server.URL, "http://")
	try := func(address string) error {
		client, err := decode.NewRegistry(address)
		if err != nil {
			return err
		}
		return client.Check(t.Context())
	}
	if err := try("http://key:hush%2Fhush@" + host + "/prefix/"); err != nil {
		t.Error(err)
	}
	for _, address := range []string{"http://key:hush@", "http://key:hush/hush@", "http://127.0.0.1:1/hush@", "key:hush@", "http://key:%hush@"} {
		if err := try(address + host); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func withHeaders(value string, pairs ...string) data.Record {
	record := data.Record{Value: []byte(value)}
	for i := 0; i < len(pairs); i += 2 {
		record.Headers = append(record.Headers, data.Header{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return record
}

func TestSchemasNamedBesideTheValue(t *testing.T) {
	server := startRegistry(t)
	avro := server.Register("a", registry.Schema{Text: oneAvroField})
	protobuf := server.Register("p", registry.Schema{Type: "PROTOBUF", Text: `syntax = "proto3"; message A {} message B { int32 v = 1; }`})
	s := open(t, declare(t, "v INT", asAvro), server)
	const header, format, id = "__value_schema_id", data.HeaderDataFormat, data.HeaderSchemaID

	s.expectRecord(withHeaders("\x00", header, "\x01"+string(avro.GUID[:])), `{"v":0}`)
	s.expectRecord(withHeaders("\x02", header, string(avro.Frame(nil))), `{"v":1}`)
	s.expectRecord(withHeaders("\x08\x01", header, "\x01"+string(protobuf.GUID[:])+"\x02\x02"), `{"v":1}`)
	s.expectRecord(withHeaders("\x02", header, "\x01short"), dead+"names no schema")

	s.expectRecord(withHeaders("\x02", format, "AVRO", id, "1"), `{"v":1}`)
	s.expectRecord(withHeaders("{", format, "AVRO", id, "1"), `{"v":-62}`)
	s.expectRecord(withHeaders("\x02\x02\x08\x01", format, "PROTOBUF", id, protobuf.GUID.String()), `{"v":1}`)
	s.expectRecord(withHeaders("\x02", format, "AVRO", id, "../x"), dead+"EventRecordFormat")
	stream(t, "v INT", asAvro).expectRecord(withHeaders(`{"v":1}`, format, "AVRO", id, "9"), `{"v":1}`)
	stream(t, "v INT", asAvro).expectRecord(withHeaders(`{"v":1}`, format, "JSON", id, "9"), `{"v":1}`)
	s.expect("\x03\x00"+strings.Repeat("u", 16)+"\x02", dead+"Glue")
}

func TestWithoutARegistry(t *testing.T) {
	stream(t, "v INT").expect("\x00\x00\x00\x00\x01"+`{"v":1}`, `{"v":1}`, "\x00\x00\x00\x00\x01\x02", dead+"--schema-registry")

	s := stream(t, "v INT", asAvro)
	if _, err := s.Decode(t.Context(), s.batch(keyed("", "\x00\x00\x00\x00\x01\x02"))); !data.IsPermanent(err) {
		t.Errorf("got %v, want a permanent error", err)
	}
	fixture := s.batch(keyed("", `{"v":1}`))
	fixture.Fixture = true
	if frame, err := s.Decode(t.Context(), fixture); err != nil || frame.Len() != 1 {
		t.Errorf("a fixture in JSON: %v, %+v", err, fixture.Result())
	}
}

func TestJSONSchema(t *testing.T) {
	server := startRegistry(t)
	server.Register("money", registry.Schema{Type: "JSON", Text: `{"$defs":{"price":{"type":"number",
		"title":"org.apache.kafka.connect.data.Decimal","connect.type":"bytes","connect.parameters":{"scale":"2"}}}}`})
	entry := server.Register("a", registry.Schema{
		Type: "JSON", References: []registry.Reference{{Name: "money.json", Subject: "money", Version: 1}},
		Text: `{"allOf":[{"properties":{"n":{"default":9007199254740993}}}],"properties":{
			"at":{"oneOf":[{"type":"null"},{"type":"integer","title":"io.debezium.time.MicroTimestamp"}]},
			"prices":{"items":{"$ref":"money.json#/$defs/price"}},"parent":{"$ref":"#"},"far":{"$ref":"` + server.URL + `/far"}}}`,
	})
	endless := server.Register("a", registry.Schema{Type: "JSON", Text: `{"properties":{"n":{"$ref":"#","default":{}}}}`})
	frame := func(payload string) string { return string(entry.Frame([]byte(payload))) }
	open(t, declare(t, "n BIGINT, at TIMESTAMP, prices ARRAY<DECIMAL>, parent STRUCT<at TIMESTAMP>"), server).expect(
		frame(`{"at":1,"prices":["/2o=",2.5],"parent":{"at":2}}`),
		`{"n":9007199254740993,"at":"1970-01-01T00:00:00.000001","prices":[-1.50,2.5],"parent":{"at":"1970-01-01T00:00:00.000002"}}`,
		frame(`{"n":1`), dead+"cut short", `{"n":1}`, `{"n":1,"at":null,"prices":null,"parent":null}`,
		string(endless.Frame([]byte("{}"))), dead+"nested more than 100",
	)
	if got := server.Requests(); got != 3 {
		t.Errorf("%d requests for 3 schemas", got)
	}
}

func TestConcurrentBatchesWithMoreSchemasThanAreCached(t *testing.T) {
	server := startRegistry(t)
	var pairs []string
	for i := range 1100 {
		entry := server.Register(strconv.Itoa(i), registry.Schema{Type: "JSON", Text: fmt.Sprintf(`{"properties":{"v":{"default":%d}}}`, i)})
		pairs = append(pairs, string(entry.Frame([]byte("{}"))), fmt.Sprintf(`{"v":%d}`, i))
	}
	s := open(t, declare(t, "v INT"), server)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() { s.expect(pairs...) })
	}
	group.Wait()
}

func TestViewer(t *testing.T) {
	server := startRegistry(t)
	viewer := decode.NewViewer(clientOf(t, server))
	for value, want := range map[string]string{
		logical("io.debezium.time.Date", "1"):               `{"v":"1970-01-02"}`,
		change("u", `{"a":1}`, `{"a":[2.50, "é"]}`):         `{"a":[2.50,"é"]}`,
		change("d", `{"a":1}`, `null`):                      ``,
		writeAvro(t, server, oneAvroField, object{"v": -1}): `{"v":-1}`,
	} {
		if got, err := viewer.JSON(t.Context(), &data.Record{Value: []byte(value)}); err != nil || string(got) != want {
			t.Errorf("%q: got %s, %v, want %s", value, got, err, want)
		}
	}
	if _, err := viewer.JSON(t.Context(), &data.Record{Value: []byte("text")}); err == nil || decode.IsOutage(err) {
		t.Errorf("text: %v", err)
	}
}
