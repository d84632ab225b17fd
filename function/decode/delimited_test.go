package decode_test

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
)

const delimited = "VALUE_FORMAT = 'DELIMITED'"

func TestDelimited(t *testing.T) {
	stream(t, "n INT, note VARCHAR, xs ARRAY<INT>", delimited).expect(
		"1,a,", `{"n":1,"note":"a","xs":null}`,
		"\ufeff 1 , a ,[2]\r\n", `{"n":1,"note":" a ","xs":[2]}`,
		`"","","[1,2]"`, `{"n":null,"note":"","xs":[1,2]}`,
		",,", `{"n":null,"note":null,"xs":null}`,
		"1,\"a,\"\"b\"\"\nc\",", `{"n":1,"note":"a,\"b\"\nc","xs":null}`,
		`1,5" nail,`, `{"n":1,"note":"5\" nail","xs":null}`,
		"1,a", dead+"has 2 fields, and s has 3 columns", "1;a;", dead+"VALUE_DELIMITER", "1,6,1,", dead+"has 4 fields",
		`1,"a,`, dead+"not closed", `1,"a"b,`, dead+"closing quote", "1,a\n2,", dead+"several lines", "N,note,xs", dead+"header line",
	)
	stream(t, "a DOUBLE, b INT", delimited, "VALUE_DELIMITER = '§'").expect("1.5§2", `{"a":1.5,"b":2}`, "1,5§2", dead+"decimal point")

	table := stream(t, "id INT PRIMARY KEY, x INT", delimited)
	table.expectRecord(keyed("", "1,2"), `{"id":1,"x":2,"sluice_deleted":false}`)
	table.expectRecord(keyed("1", "2"), `{"id":1,"x":2,"sluice_deleted":false}`)
}

func TestDelimitedReadsWhatEncodingCSVWrites(t *testing.T) {
	s := stream(t, "a VARCHAR, b VARCHAR, c VARCHAR", delimited)
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOfN(rapid.StringOf(rapid.SampledFrom([]rune("x,\" \r\né"))), 3, 3).Draw(t, "fields")
		var line bytes.Buffer
		if err := csv.NewWriter(&line).WriteAll([][]string{fields}); err != nil {
			t.Fatal(err)
		}
		frame, err := s.Decode(s.Context(), s.batch(data.Record{Value: line.Bytes()}))
		if err != nil || frame.Len() != 1 {
			t.Fatalf("%q: no row: %v", line.Bytes(), err)
		}
		for i, want := range fields {
			if got := string(frame.Columns[i].BytesAt(0)); got != want {
				t.Fatalf("%q: field %d is %q", line.Bytes(), i, got)
			}
		}
	})
}

func TestRaw(t *testing.T) {
	const raw = "VALUE_FORMAT = 'RAW'"
	stream(t, "line VARCHAR", raw).expect(
		`{"schema":null,"payload":1}`, `{"line":"{\"schema\":null,\"payload\":1}"}`, "", `{"line":""}`, "\xff", dead+"not UTF-8",
	)
	stream(t, "v DOUBLE", raw).expect("6.1\r\n", `{"v":6.1}`, "six", dead+"not a number")
	stream(t, "v BYTES", raw).expect("\x00\x00\x00\x00\x01\xff", `{"v":"AAAAAAH/"}`)
	stream(t, "v VARCHAR", raw).expectRecord(data.Record{}, skipped)

	table := declare(t, "k VARCHAR PRIMARY KEY, v INT")
	table.Format = pipeline.Raw
	open(t, table, nil).expectRecord(keyed("a", "1"), `{"k":"a","v":1,"sluice_deleted":false}`)

	source := declare(t, "a INT, b INT")
	source.Format = pipeline.Raw
	if _, err := decode.New(source, nil); err == nil || !strings.Contains(err.Error(), "declare one") {
		t.Errorf("two RAW columns: %v", err)
	}
}
