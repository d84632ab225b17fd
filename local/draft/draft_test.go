package draft_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/local/draft"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// write drafts a pipeline, and returns it on one line, or the error.
func write(t *testing.T, request draft.Request, values ...string) string {
	t.Helper()
	if request.Topics == nil {
		request.Topics = []string{"topic"}
	}
	for _, value := range values {
		request.Records = append(request.Records, data.Record{Value: []byte(value)})
	}
	drafted, err := draft.Write(t.Context(), request)
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(string(drafted.Text), "\n-- ", " ")), " ")
}

// expect wants each part in the text, or absent if it begins with "not ".
func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "not "); strings.Contains(text, absent) == negated {
			t.Errorf("want %s in:\n%s", part, text)
		}
	}
}

func field(name string, values ...any) (records []string) {
	for _, value := range values {
		records = append(records, fmt.Sprintf(`{%q:%#v}`, name, value))
	}
	return records
}

const (
	countsMillis = ", TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ss.S' )"
	cannotTell   = "cannot tell"
)

func TestFractionsOfASecond(t *testing.T) {
	for fractions, want := range map[string][]string{
		".21 .210":        {countsMillis, "not " + cannotTell},
		".5 .20":          {countsMillis, "not " + cannotTell},
		".21 .27 .238":    {"not " + countsMillis, cannotTell, "-- TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ss.S',"},
		".210 .238":       {"not " + countsMillis, cannotTell},
		".0 .238":         {"not " + countsMillis, cannotTell}, // java.sql.Timestamp writes decimals so
		".021 .210":       {"not TIMESTAMP_FORMAT"},
		".21 .210 .05":    {"not TIMESTAMP_FORMAT"},
		".21 .210 .12345": {"not TIMESTAMP_FORMAT"},
		"Z Z":             {"not TIMESTAMP_FORMAT"},
		".21Z .210+09:00": {", TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ss.SXXX'"},
	} {
		var times []any
		for fraction := range strings.FieldsSeq(fractions) {
			times = append(times, "2022-12-15 04:49:41"+fraction)
		}
		expect(t, write(t, draft.Request{}, field("at", times...)...), append(want, "at TIMESTAMP", "TIMESTAMP = 'at'")...)
	}
}

func TestTheTutorialsTimesAreRightOrDoubted(t *testing.T) {
	for size := 1; size <= 60; size++ {
		var records []string
		for i := range size {
			records = append(records, string(tutorial.Encode(i, i, tutorial.Time(0).Add(time.Duration(i*size*1007)*time.Millisecond))))
		}
		text := write(t, draft.Request{}, records...)
		if right := strings.Contains(text, countsMillis); right == strings.Contains(text, cannotTell) || size == 60 && !right {
			t.Errorf("%d records: %s", size, text)
		}
	}
}

func TestOtherTimes(t *testing.T) {
	none := draft.Request{}
	expect(t, write(t, none, field("ts", 1709290800, 1709290801.5)...), "ts TIMESTAMP", "'epoch_seconds'")
	expect(t, write(t, none, field("created_at", 1709290800123)...), "created_at TIMESTAMP", "not TIMESTAMP_FORMAT")
	expect(t, write(t, none, field("phone", 1709290800)...), "phone BIGINT")
	expect(t, write(t, none, field("card", "1709290800123")...), "card VARCHAR")
	expect(t, write(t, none, field("time", 35)...), "time BIGINT")
	expect(t, write(t, none, field("at", "1 March 2024 11:00")...), "at TIMESTAMP", "'d MMM yyyy[")
	expect(t, write(t, none, field("born", "1969-07-20")...), "born DATE")
	expect(t, write(t, none, field("at", "03/04/2024 11:00", "13/04/2024 11:00")...), "at TIMESTAMP", "'d/M/yyyy[ H:mm[:ss]]'")
	expect(t, write(t, none, field("at", "03/04/2024 11:00")...), "at VARCHAR", cannotTell)
	expect(t, write(t, none, `{"sent_at":1709290800123456,"ts":1709290800,"seen":"2024-03-01T11:00Z"}`),
		"sent_at BIGINT", "ts TIMESTAMP", "seen TIMESTAMP", "TIMESTAMP = 'ts'", "'epoch_seconds'", "needs another")
	expect(t, write(t, none, `{"ts":"2024-03-01 11:00:00.05","b":"2024-03-01 11:00:00.5"}`, `{"ts":"2024-03-01 11:00:00.5","b":"2024-03-01 11:00:00.20"}`),
		"ts TIMESTAMP", "b VARCHAR", "not "+countsMillis)

	stated := func(column, format string) draft.Request {
		return draft.Request{Choices: draft.Choices{Timestamp: column, TimestampFormat: format}}
	}
	expect(t, write(t, stated("", "MM/dd/yyyy"), field("at", "03/04/2024")...), "at TIMESTAMP", "not "+cannotTell)
	expect(t, write(t, stated("", "yyyy-MM-dd HH:mm:ss.S"), string(tutorial.Record(21))), countsMillis, "id BIGINT", "not "+cannotTell)
	expect(t, write(t, stated("Clock", "epoch_seconds"), `{"clock":35,"time":36}`), "clock TIMESTAMP", "time BIGINT")
	expect(t, write(t, stated("a", ""), `{"a":"soon"}`), "error: ", "--timestamp-format")
	expect(t, write(t, stated("b", ""), `{"a":1}`), "error: ", "choose from a")
	expect(t, write(t, stated("", "%Y"), `{"a":1}`), "error: ", "strftime")
}

func TestTypesAndFormats(t *testing.T) {
	none := draft.Request{}
	expect(t, write(t, none, `{"N":1,"x":1,"zip":"01234","mixed":1,"empty":null,"rowtime":1,"A":1,"a":2}`, `{"n":2,"x":1.5,"mixed":"a"}`),
		`( n BIGINT, x DOUBLE, zip VARCHAR, mixed VARCHAR, "A" BIGINT, a BIGINT )`, `"empty" is left out`, `"rowtime" is left out`)
	expect(t, write(t, none, field("x", 1, 2, 3, 4, 5, 6, 7, 8, 9, "n/a")...), "x BIGINT", "1 of the 10 sampled records", `holds "n/a"`)
	expect(t, write(t, none, "1;01;2.5", "2;02;"), "column_1 BIGINT, column_2 VARCHAR, column_3 DOUBLE", "'DELIMITED'", "VALUE_DELIMITER = ';'")
	expect(t, write(t, none, "Hello, world", "Goodbye, world"), "( value VARCHAR )", "'RAW'")
	expect(t, write(t, none, "6.1", "5"), "( value DOUBLE )", "'RAW'")
	expect(t, write(t, none), "error: ", "no rows")
	expect(t, write(t, none, `{"a":NaN}`), "error: ", "write null")
	expect(t, write(t, none, "\x00\x00\x00\x00\x01\x02"), "error: ", "--schema-registry")
	expect(t, write(t, draft.Request{Topics: []string{"projects/p/subscriptions/order"}, PubSub: true}, `{"a":1}`), "PUBSUB_SUBSCRIPTION")
	for topic, stream := range map[string]string{"Order": "stream_order", "2024.events": "stream_2024_events", strings.Repeat("a", 200): "aaa"} {
		expect(t, write(t, draft.Request{Topics: []string{topic}}, `{"a":1}`), "CREATE STREAM "+stream)
	}
}

func TestModelInputs(t *testing.T) {
	const record = `{"id":1,"b":"2.5","a":3,"label":0,"xs":[1,2,3],"Full Name":"x"}`
	double := data.Type{Kind: data.Double}
	with := func(signature model.Signature, features ...string) draft.Request {
		signature.Returns = double
		return draft.Request{ModelURI: "m.onnx", Signature: signature, Choices: draft.Choices{Features: features}}
	}
	expect(t, write(t, with(model.Signature{Features: 2}), record), "MODEL m ( b DOUBLE, a DOUBLE )", "a guess")
	expect(t, write(t, with(model.Signature{Features: 3}), record), "MODEL m ( xs ARRAY<DOUBLE> )")
	expect(t, write(t, with(model.Signature{Features: 2}, "A", "id"), record), "MODEL m ( a DOUBLE, id DOUBLE )", "not a guess")
	expect(t, write(t, with(model.Signature{Features: 2}), record, `{"id":2,"b":"1","a":"n/a"}`), "MODEL m ( b DOUBLE, a DOUBLE )", `holds "n/a"`)
	expect(t, write(t, with(model.Signature{Features: 4}), record), "error: ", "--features") // not by taking id and label
	expect(t, write(t, with(model.Signature{Features: 7}), record), "error: ", "takes 7 numbers", "--features")
	expect(t, write(t, with(model.Signature{Features: 2}, "a"), record), "error: ", "the model takes 2")
	expect(t, write(t, with(model.Signature{Features: 2}, "a", "c"), record), "error: ", `"c"`)
	expect(t, write(t, with(model.Signature{Features: 1}, "a"), record, `{"id":2}`), "MISSING_VALUES")

	named := model.Signature{Inputs: []data.Field{{Name: "full_name", Type: data.Type{Kind: data.Varchar}}, {Name: "c", Type: double}}}
	expect(t, write(t, with(named), record), "error: ", "takes c, which the sample lacks")
	expect(t, write(t, with(named, "full name", "a"), record), `PREDICT(m, full_name => "full name", c => a)`)

	server := draft.Request{ModelURI: "https://user:hush@127.0.0.1/predict"}
	expect(t, write(t, server, record), "error: ", "--returns")
	server.Returns = "int"
	expect(t, write(t, server, record), "RETURNS INT WITH (URI = '${MODEL_URI}')", "not hush")
}
