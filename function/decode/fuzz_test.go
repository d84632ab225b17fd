package decode_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/local/stack/registry"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

func addSeeds(f *testing.F, seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
}

// variants returns the input, then seeded copies with a few bytes changed.
// They follow it in one batch, where its layout and envelope are known.
func variants(input []byte) [][]byte {
	const alphabet = "\"\\{}[],:.-+eE019 tfn\x00\x01\x02\x7f\x80\xff"
	random := rand.New(rand.NewPCG(uint64(len(input)), 0))
	count := 2000
	if flag.Lookup("test.fuzz").Value.String() != "" {
		count = 2 // the fuzzer does better with many quick runs
	}
	all := [][]byte{input}
	for range count {
		changed := bytes.Clone(input)
		for range 1 + random.IntN(2) {
			at := random.IntN(len(changed) + 1)
			end := min(at+random.IntN(3), len(changed))
			pick := random.IntN(len(alphabet))
			changed = slices.Replace(changed, at, end, []byte(alphabet[pick:pick+random.IntN(2)])...)
		}
		all = append(all, changed)
	}
	return all
}

func standard(input []byte) (parsed any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.UseNumber()
	ok = json.Valid(input) && decoder.Decode(&parsed) == nil
	return parsed, ok
}

// FuzzJSONAgainstTheStandardLibrary wants the same verdict on any text, and the same values.
func FuzzJSONAgainstTheStandardLibrary(f *testing.F) {
	addSeeds(f,
		`{"a":-1.5e+3,"b":"x\n\u00e9\ud83c\udf38","c":[true,false,null,0,[],{}],"d":{"e":10}}`,
		" { \"a\" : [ 0.25 , \"\\\\\" ] ,\r\n\t\"a\\\"\" : -0 } ", `[1E2,"\ud800x\udc00\ud800\u0041"]`, `12`, `""`)
	f.Fuzz(func(t *testing.T, input []byte) {
		var viewer *decode.Viewer
		for i, text := range variants(input) {
			if i%32 == 0 { // before misses make it give up on layouts
				viewer = decode.NewViewer(nil)
				_, _ = viewer.JSON(t.Context(), &data.Record{Value: input})
			}
			want, valid := standard(text)
			spelled := toJSON(t, want)
			// Sluice reads more than plain JSON in these, and refuses text that PostgreSQL would.
			if slices.ContainsFunc([]string{`"payload"`, `"op"`, `"__`}, func(s string) bool { return strings.Contains(spelled, s) }) ||
				bytes.HasPrefix(text, []byte{0}) || bytes.HasPrefix(text, []byte("\ufeff")) || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > 100 ||
				valid && (want == nil || !utf8.Valid(text) || bytes.Contains(text, []byte(`\u0000`))) {
				continue
			}
			written, err := viewer.JSON(t.Context(), &data.Record{Value: append([]byte{}, text...)})
			if got, _ := standard(written); valid != (err == nil) || valid && !reflect.DeepEqual(got, want) {
				t.Fatalf("%q: got %s, %v; encoding/json finds %s, valid: %v", text, written, err, spelled, valid)
			}
		}
	})
}

// checkAlone wants a record's outcome to be the same after others as by itself.
// Every outcome must also be a row that is valid JSON, or a reason that can be stored.
func checkAlone(t *testing.T, shared subject, input []byte) {
	t.Helper()
	shared.TB = t
	var records []data.Record
	for _, value := range variants(input) {
		records = append(records, data.Record{Key: value[:min(len(value), 12)], Value: value})
	}
	for i, got := range shared.outcomes(records...) {
		fresh, err := decode.New(shared.source, nil)
		if err != nil {
			t.Fatal(err)
		}
		if want := (subject{t, fresh, shared.source}).outcomes(records[i])[0]; got != want {
			t.Fatalf("%q:\nin a batch %s\n     alone %s", records[i].Value, got, want)
		}
	}
}

const everyColumn = "id INT, n BIGINT, x DOUBLE, d DECIMAL, ok BOOLEAN, note VARCHAR, blob BYTES, day DATE, ts TIMESTAMP, " +
	"xs ARRAY<STRUCT<a DECIMAL, b ARRAY<TIMESTAMP>>>"

func FuzzJSON(f *testing.F) {
	addSeeds(f, string(tutorial.Record(21)), change("d", `{"id":1}`, `null`),
		`{"id":1,"n":"2e3","x":6.1,"d":{"scale":2,"value":"/2o="},"ok":"t","note":{"a":[1]},"blob":"AP8=","day":19783,`+
			`"ts":"2024-03-01T20:00:00.5+09:00","xs":[{"a":-1.5e-3,"b":[1709290800123]}]}`,
		envelope(`{"field":"id","default":3},{"field":"note","name":"io.debezium.time.NanoTime"},`+
			`{"field":"d","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}`, `{"note":1000,"d":"/2o="}`))
	s := stream(f, everyColumn+", PRIMARY KEY (id)")
	f.Fuzz(func(t *testing.T, input []byte) { checkAlone(t, s, input) })
}

func FuzzDelimited(f *testing.F) {
	addSeeds(f, `1,2,6.1,-1.50,true,"a,""b""",AP8=,2024-03-01,"Fri 1 March 24 1:05:00.5 PM +09","[{""a"":1}]"`)
	s := stream(f, everyColumn, delimited, "TIMESTAMP_FORMAT = 'E d MMM yy h:mm:ss[.S] a X'")
	f.Fuzz(func(t *testing.T, input []byte) { checkAlone(t, s, input) })
}

// fuzzPayloads changes what follows a fixed head, so that the registry is asked once.
func fuzzPayloads(f *testing.F, server *registry.Server, columns, record string) {
	f.Helper()
	addSeeds(f, record[5:])
	s := open(f, declare(f, columns), server)
	f.Fuzz(func(t *testing.T, input []byte) {
		var records []data.Record
		for _, payload := range variants(input) {
			records = append(records, data.Record{Value: append([]byte(record[:5]), payload...)})
		}
		s := subject{t, s.Decoder, s.source}
		forwards := s.outcomes(records...)
		slices.Reverse(records)
		backwards := s.outcomes(records...)
		if slices.Reverse(backwards); !slices.Equal(forwards, backwards) {
			t.Fatalf("%q: the outcomes depend on their order", input)
		}
	})
}

func FuzzAvro(f *testing.F) {
	server := startRegistry(f)
	fuzzPayloads(f, server, everyAvroColumn, writeAvro(f, server, everyAvroType, everyAvroValue()))
}

func FuzzProtobuf(f *testing.F) {
	server := startRegistry(f)
	fuzzPayloads(f, server, everyProtoColumn, protoHead(server, everyProtoType)+protoPayload(f, everyProtoType, everyProtoValue))
}

func TestLimits(t *testing.T) {
	const size, values, depth = 16 << 20, 500_000, 100
	nested := func(n int) string {
		return `{"v":1,"x":` + strings.Repeat("[", n-1) + "1" + strings.Repeat("]", n-1) + "}"
	}
	many := func(n int) string { return `{"v":1,"x":[` + strings.Repeat("0,", n-4) + "0]}" }
	long := func(n int) string { return `{"v":1` + strings.Repeat(" ", n-7) + "}" }
	stream(t, "v INT").expect(
		nested(depth), `{"v":1}`, nested(depth+1), dead+"nested more than 100",
		many(values), `{"v":1}`, many(values+1), dead+"more than 500000 values",
		long(size), `{"v":1}`, long(size+1), dead+"over 16 MiB",
	)
}

func TestTheWorstRecordsCostBoundedMemory(t *testing.T) {
	const size = 16<<20 - 20
	for _, worst := range []struct{ columns, format, value, reason string }{
		{"v VARCHAR", "JSON", strings.Repeat("[", size), "nested"},
		{"v VARCHAR", "JSON", "[" + strings.Repeat("0,", size/2), "values"},
		{"v VARCHAR", "DELIMITED", strings.Repeat(",", size), "values"},
		{"v ARRAY<DECIMAL>", "JSON", `{"v":[` + strings.Repeat("1e999,", 400_000) + "0]}", "as text"},
		{"v VARCHAR", "JSON", envelope(`{"field":"v","items":{"fields":[{"field":"a","default":"`+strings.Repeat("x", 1<<20)+`"}]}}`,
			`{"v":[`+strings.Repeat("{},", 400_000)+"{}]}"), "default of field"},
		{"v DECIMAL", "JSON", `{"v":{"scale":0,"value":"` + strings.Repeat("AAAA", size/5) + `"}}`, "digits"},
	} {
		s := stream(t, worst.columns, "VALUE_FORMAT = '"+worst.format+"'")
		record := data.Record{Value: []byte(worst.value)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := s.outcomes(record)[0]
		runtime.ReadMemStats(&after)
		check(t, worst.value, got, dead+worst.reason)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 400 {
			t.Errorf("%.20s…: %d MiB allocated", worst.value, allocated)
		}
	}
}

// Each would take minutes, and so pass the test's time-out, if its work grew with the square of its size.
func TestTheWorstRecordsCostLinearTime(t *testing.T) {
	var fields, members strings.Builder
	for i := range 90_000 {
		fmt.Fprintf(&fields, `{"field":"a%d","default":1},`, i)
		fmt.Fprintf(&members, `"b%d":1,`, i)
	}
	stream(t, "ab INT").expect(
		"{"+strings.Repeat(`"AB":1,"Ab":2,`, 240_000)+`"ab":3}`, `{"ab":3}`,
		envelope(fields.String()+`{"field":"ab","default":4}`, "{"+members.String()+`"c":1}`), `{"ab":4}`,
	)
}
