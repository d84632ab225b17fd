package decode_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
)

func TestAReasonNamesFieldValueAndRemedy(t *testing.T) {
	got := stream(t, "items ARRAY<STRUCT<count INT>>").outcomes(data.Record{Value: []byte(`{"items":[{"count":1},{"count":2.5}]}`)})
	if want := dead + "field items[1].count holds 2.5, which is not a whole number: declare the column DOUBLE or DECIMAL"; got[0] != want {
		t.Errorf("got %s, want %s", got[0], want)
	}
}

func TestIntegers(t *testing.T) {
	stream(t, "v BIGINT").expectValues(
		`9223372036854775807`, `9223372036854775807`, `-9223372036854775808`, `-9223372036854775808`,
		`9223372036854775808`, dead+"too large for a BIGINT", `18446744073709551617`, dead+"too large",
		`9007199254740993.000`, `9007199254740993`, `1.5e3`, `1500`, `1500e-2`, `15`, `-0.0`, `0`, `0e999999999999`, `0`,
		`" +007 "`, `7`, `1e999999999999999999999`, dead+"too large", `1e-999999999`, dead+"not a whole number",
		`1.0000000000000000001`, dead+"not a whole number", `"NaN"`, dead+"not a whole number",
		`""`, dead+"not a number", `"0x10"`, dead+"not a number", `"1_000"`, dead+"not a number", `"1,000"`, dead+"thousands separator",
		`true`, dead+"BOOLEAN", `[1]`, dead+"ARRAY", `{"a":1}`, dead+"STRUCT", `null`, `null`,
	)
	stream(t, "v INT").expectValues(`2147483647`, `2147483647`, `-2147483648`, `-2147483648`, `2147483648`, dead+"declare the column BIGINT")
}

func TestDoubles(t *testing.T) {
	stream(t, "v DOUBLE").expectValues(
		`-0.0`, `-0`, `".5"`, `0.5`, `"5."`, `5`, `"1E3"`, `1000`, `1e-400`, `0`, `1e400`, dead+"too large for a DOUBLE",
		`"NaN"`, `"NaN"`, `"-Infinity"`, `"-Inf"`, `"inf"`, `"+Inf"`, `NaN`, dead+"write null", `-Infinity`, dead+"write null",
		`"."`, dead+"not a number", `"-"`, dead+"not a number", `"0x1p2"`, dead+"not a number", `"1.2.3"`, dead+"not a number",
		`"1 234,5"`, dead+"decimal point", `"/2o="`, dead+"decimal.format=NUMERIC", `{"scale":2,"value":"/2o="}`, `-1.5`,
	)
}

func TestDoublesRoundAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var numbers []string
	var records []data.Record
	for i := range 100_000 {
		number := new(big.Rat).SetFrac(new(big.Int).SetUint64(random.Uint64()>>random.IntN(20)), big.NewInt(int64(math.Pow10(i%19)))).FloatString(i % 21)
		if i%2 == 0 { // on or beside a tie between two doubles
			tie := new(big.Rat).SetFrac64(int64(1<<53+random.Uint64N(1<<53)|1), 1<<(i%3))
			number = tie.Add(tie, big.NewRat(int64(random.IntN(3)-1), 1000)).FloatString(3)
		}
		numbers, records = append(numbers, number), append(records, data.Record{Value: []byte(`{"v":` + number + `}`)})
	}
	s := stream(t, "v DOUBLE")
	frame, err := s.Decode(t.Context(), s.batch(records...))
	if err != nil || frame.Len() != len(numbers) {
		t.Fatalf("%d rows, %v", frame.Len(), err)
	}
	for i, number := range numbers {
		if want, _ := strconv.ParseFloat(number, 64); frame.Columns[0].Floats[i] != want {
			t.Fatalf("%s: got %v, want %v", number, frame.Columns[0].Floats[i], want)
		}
	}
}

func TestDecimals(t *testing.T) {
	stream(t, "v DECIMAL").expectValues(
		`1.50`, `1.50`, `"-.5"`, `-0.5`, `"007"`, `7`, `-0.00`, `0.00`, `15e-4`, `0.0015`, `1.5e3`, `1500`, `0e5`, `0`,
		`123456789012345678901234567890.123456789`, `123456789012345678901234567890.123456789`,
		`1e999`, "1"+strings.Repeat("0", 999), `1e1000`, dead+"over 1000 digits", `1e-1001`, dead+"over 1000 digits",
		`"nan"`, `"NaN"`, `"-inf"`, `"-Infinity"`, `"abc"`, dead+"not a number",
		`{"scale":-2,"value":"AQ=="}`, `100`, `{"scale":0,"value":"/wAAAAAAAAAA"}`, `-18446744073709551616`,
		`{"scale":2000000000,"value":"AQ=="}`, dead+"over 1000 digits",
	)
}

func TestBooleans(t *testing.T) {
	stream(t, "v BOOLEAN").expectValues(
		`true`, `true`, `"False"`, `false`, `1`, `true`, `"t"`, `true`, `"no"`, `false`, `2`, dead+"true or false", `""`, dead+"true or false",
	)
}

func TestTextAndBytes(t *testing.T) {
	stream(t, "v VARCHAR").expectValues(
		`"\ud83c\udf38\n\""`, `"🌸\n\""`, `""`, `""`, `1.50`, `"1.50"`, `true`, `"true"`,
		`{ "a": [1, null, "\u00e9"], "b": {} }`, `"{\"a\":[1,null,\"é\"],\"b\":{}}"`,
		"\"caf\xe9\"", dead+"not UTF-8", `{"a\u0000":1}`, dead+"NUL", `["\u0000"]`, dead+"NUL",
	)
	stream(t, "v BYTES").expectValues(`"AP8="`, `"AP8="`, `""`, `""`, `"a b"`, dead+"not base64", `1`, dead+"not BYTES")
}

func TestArraysAndStructs(t *testing.T) {
	stream(t, "v ARRAY<DOUBLE>").expectValues(
		`[1,"2.5",null]`, `[1,2.5,null]`, `[1,"x"]`, dead+`v[1] holds "x"`, `[]`, `[]`, `"[3]"`, `[3]`, `3`, dead+"ARRAY<DOUBLE>",
	)
	stream(t, "v STRUCT<a INT, at TIMESTAMP, inner STRUCT<tags ARRAY<VARCHAR>, x DOUBLE>>").expectValues(
		`{"inner":{"x":"NaN","tags":["\""]},"A":"1","at":1709290800123,"other":0}`,
		`{"a":1,"at":"2024-03-01T11:00:00.123","inner":{"tags":["\""],"x":"NaN"}}`,
		`{"inner":{"tags":["ok"],"x":[]}}`, dead+"field v.inner.x holds an array",
		`{}`, `{"a":null,"at":null,"inner":null}`, `"{\"a\":2}"`, `{"a":2,"at":null,"inner":null}`, `"text"`, dead+"STRUCT<",
	)
}

func TestFieldNames(t *testing.T) {
	stream(t, `name VARCHAR, "Id" INT, "id" INT`).expect(
		`{"NAME":"a","Id":1,"id":2}`, `{"name":"a","Id":1,"id":2}`,
		`{"name":"exact","NAME":"other"}`, `{"name":"exact","Id":null,"id":null}`,
		`{"NAME":"other","Name":"other","name":"exact"}`, `{"name":"exact","Id":null,"id":null}`,
		`{"name":"first","n\u0061me":"last"}`, `{"name":"last","Id":null,"id":null}`,
		`{"NAME":"a","Name":"b"}`, dead+"could both be name",
		`{"":1}`, dead+"none of the record's fields", `[{"name":"a"}]`, dead+"not an object", `null`, skipped, ``, dead+"empty",
		`{"name":"a"}{"name":"b"}`, dead+"after top-level value", `{"name":"a`, dead+"cut short",
	)
}
