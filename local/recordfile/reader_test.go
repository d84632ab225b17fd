package recordfile

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func readAll(source io.Reader, name string, options Options) (values []string, lines []int, err error) {
	reader, err := NewReader(source, name, options)
	for err == nil {
		var record Record
		if record, err = reader.Next(); err == nil {
			values, lines = append(values, string(record.Value)), append(lines, record.Line)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return values, lines, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	iris := []string{`{"id":1,"name":"setosa","length":5.1}`, `{"id":2,"name":"virginica","length":6.25}`}
	const table = "id,name,length\n1,setosa,5.1\n2,virginica,6.25\n"
	jsonLines := strings.Join(iris, "\n") + "\n"
	indented := "{\n  \"id\": 1,\n  \"name\": \"setosa\",\n  \"length\": 5.1\n}"

	for _, c := range []struct {
		what, name, text string
		options          Options
		want             []string
	}{
		{"lines", "a.txt", "one\n\n \t\n two \n[INFO] three\n{bad", Options{}, []string{"one", " two ", "[INFO] three", "{bad"}},
		{"a broken first line is still a line", "stdin", "{bad\n{}\n", Options{}, []string{"{bad", "{}"}},
		{"nothing", "a.csv", "", Options{}, nil},
		{"only a header", "a.csv", "id,name\n", Options{}, nil},
		{"JSON Lines", "a.jsonl", jsonLines + "\n", Options{}, iris},
		{"JSON Lines keep their spacing", "a.jsonl", "{\"a\": 1}\n[1, 2]\n", Options{}, []string{`{"a": 1}`, "[1, 2]"}},
		{"joined files", "a.jsonl", iris[0] + "\n\ufeff" + iris[1], Options{}, iris},
		{"JSON Lines called JSON", "a.json", jsonLines, Options{}, iris},
		{"an array on a line", "stdin", "[" + iris[0] + "," + iris[1] + "]", Options{}, iris},
		{"an array called JSON Lines", "a.jsonl", "[\n" + indented + ",\n" + iris[1] + ",\n]\n", Options{}, iris},
		{"values as jq prints them", "stdin", indented + "\n" + iris[1], Options{}, iris},
		{"brackets in text", "a.json", `["a]\"", {"b":"}\\"}, 1, [2]]`, Options{}, []string{`"a]\""`, `{"b":"}\\"}`, "1", "[2]"}},

		{"CSV", "A.CSV", table, Options{}, iris},
		{"semicolons and decimal commas", "a.csv", "id;name;length\n1;setosa;5,1\n2;virginica;6,25\n", Options{}, iris},
		{"tabs", "a.tsv", strings.ReplaceAll(table, ",", "\t"), Options{}, iris},
		{"Excel's hint", "a.csv", "sep=;\n" + strings.ReplaceAll(table, ",", ";"), Options{}, iris},
		{"a title", "a.csv", "Flowers, \"all\" of them\n\n" + table, Options{}, iris},
		{"a title padded by a spreadsheet", "a.csv", "Flowers,,\nExported,2024-01-01,\n,,\n" + table, Options{}, iris},
		{"blank rows and a repeated header", "a.csv", "id,name,length\n1,setosa,5.1\n,,\n \nid,name,length\n2,virginica,6.25", Options{}, iris},
		{"spaces, quotes and a trailing delimiter", "a.csv", "id, name , length,\n\"1\", \"setosa\", 5.1 ,\n2, virginica , 6.25,\n", Options{}, iris},
		{"no header", "stdin", "1,setosa,5.1\n2,virginica,6.25\n", Options{Columns: []string{"id", "name", "length"}}, iris},
		{"pandas' index", "a.csv", ",a\n0,x\n", Options{}, []string{`{"column_1":0,"a":"x"}`}},
		{"a column with no name", "a.csv", "a,,c,d\nw,x,y,z\n", Options{}, []string{`{"a":"w","column_2":"x","c":"y","d":"z"}`}},
		{"a value like the header", "a.csv", "word\nword\n", Options{}, []string{`{"word":"word"}`}},
		{"years as names", "a.csv", "land,2020\nfr,3\n", Options{HeaderLine: 1}, []string{`{"land":"fr","2020":3}`}},
		{"one column of decimal commas", "a.csv", "x\n1,5\n2,5\n3,5\n", Options{}, []string{`{"x":1.5}`, `{"x":2.5}`, `{"x":3.5}`}},
		{"codes stay text", "a.csv", "zip,ip,n\n12345,192.168.100.200,7\n01234,192.168.100.201,8\n", Options{Text: []string{"n"}},
			[]string{`{"zip":"12345","ip":"192.168.100.200","n":"7"}`, `{"zip":"01234","ip":"192.168.100.201","n":"8"}`}},
		{"numbers keep every digit", "a.csv", "a,b,c,d\n12345678901234567890,\"1,234.50\",−.5,1E-3\n", Options{},
			[]string{`{"a":12345678901234567890,"b":1234.50,"c":-0.5,"d":1E-3}`}},
		{"the file shows its decimal mark", "a.csv", "a;b\n1.234;0,5\n", Options{}, []string{`{"a":1234,"b":0.5}`}},
		{"a given decimal mark", "a.csv", "a;b\n1,234;x\n", Options{Decimal: "comma"}, []string{`{"a":1.234,"b":"x"}`}},
		{"missing and dirty cells", "a.csv", "n,ok,land\n1,TRUE,NA\nNA,,DE\n2,false,\n3,NULL,FR\n?,True,IT\n", Options{}, []string{
			`{"n":1,"ok":true,"land":"NA"}`, `{"n":null,"ok":null,"land":"DE"}`, `{"n":2,"ok":false,"land":null}`,
			`{"n":3,"ok":null,"land":"FR"}`, `{"n":"?","ok":true,"land":"IT"}`,
		}},
	} {
		t.Run(c.what, func(t *testing.T) {
			utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(c.text)
			for saved, text := range map[string]string{
				"plain": c.text, "BOM": "\ufeff" + c.text, "UTF-16": utf16,
				"CRLF": strings.ReplaceAll(c.text, "\n", "\r\n"), "CR": strings.ReplaceAll(c.text, "\n", "\r"),
			} {
				got, _, err := readAll(iotest.OneByteReader(strings.NewReader(text)), c.name, c.options)
				if err != nil || !slices.Equal(got, c.want) {
					t.Errorf("%s: got %q, %v; want %q", saved, got, err, c.want)
				}
			}
		})
	}
}

func TestMistakesNameTheirLineAndRemedy(t *testing.T) {
	for _, c := range []struct{ name, text, place, remedy string }{
		{"a.jsonl", "{}\n\n{'a': 1}\n", "a.jsonl:3:", "--format lines"},
		{"a.json", "[\n{\"a\": 1,\n \"b\": nope}\n]", "a.json:3:", "nope"},
		{"a.json", "\n[{\"a\": 1},\n", "a.json:2:", "cut short"},
		{"a.json", "{\"a\": \"caf\xe9\"}", "a.json:1:", "UTF-8"},
		{"a.csv", "a,b\nx,caf\xe9\n", "a.csv:2:", "UTF-8"},
		{"a.csv", "1,2\n3,4\n", "a.csv:1:", "--columns"},
		{"a.csv", "a,a\nx,y\n", "a.csv:1:", "rename"},
		{"a.csv", "title\na,b\n1,x\n2,y\n3\n", "a.csv:5:", "1 cells for 2 columns"},
		{"a.csv", "a,b\n1,x\n2,y\n3,x,y\n4,z\n", "a.csv:4:", "quote"},
		{"a.csv", "a,b\nx,y\nx,y\nx,y,z\n", "a.csv:4:", "quote"},
		{"a.csv", "a,b\n1,\"open\n2,y\n", "a.csv:2:", "quotes"},
		{"a.csv", "a;b\n1,234;x\n", "a.csv:2:", "--decimal"},
		{"a.csv", "a;b\n1.234;x\n", "a.csv:2:", "--decimal"},
		{"a.csv", "length,mass\ncm,kg\n1,2\n3,4\n", "a.csv:2:", "units"},
		{"a.csv", "firm,sales\nTotal,1\nEni,2\nTotal,3\n,\n", "a.csv:4:", "totals"},
		{"a.xlsx", "PK\x03\x04rest", "a.xlsx:", "save it as CSV"},
	} {
		_, _, err := readAll(strings.NewReader(c.text), c.name, Options{})
		if err == nil || !strings.HasPrefix(err.Error(), c.place) || !strings.Contains(err.Error(), c.remedy) {
			t.Errorf("%q: got %v; want an error at %s that mentions %q", c.text, err, c.place, c.remedy)
		}
	}
}

func TestRecordsKnowTheirLines(t *testing.T) {
	for name, text := range map[string]string{
		"a.txt":  "\n\nx\n\ny",
		"a.json": "[\n\n{\n},\n{}]",
		"a.csv":  "title\na,b\n1,\"x\ny\"\n2,z\n",
	} {
		if _, lines, err := readAll(strings.NewReader(text), name, Options{}); err != nil || !slices.Equal(lines, []int{3, 5}) {
			t.Errorf("%s: lines %v, %v; want 3 and 5", name, lines, err)
		}
	}
}

func TestNotesSayWhatWasAssumed(t *testing.T) {
	reader, err := NewReader(strings.NewReader("Sales\nid,sum\n1,5\n2,(7)\n3,9\n"), "a.csv", Options{})
	if err != nil {
		t.Fatal(err)
	}
	if notes := reader.Notes(); len(notes) != 2 || !strings.Contains(notes[0], "line 2") || !strings.Contains(notes[1], `"(7)" on line 4`) {
		t.Errorf("got %q", notes)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestARecordWithNoEndIsRefused(t *testing.T) {
	for name, start := range map[string]string{"a.txt": "", "a.json": `{"a":"`, "a.csv": "a,b\n1,\""} {
		if _, _, err := readAll(io.MultiReader(strings.NewReader(start), endless('x')), name, Options{}); !errors.Is(err, errTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	longest := strings.Repeat("x", MaxRecordBytes)
	if got, _, err := readAll(strings.NewReader(longest+"\n"+longest), "a.txt", Options{}); err != nil || !slices.Equal(got, []string{longest, longest}) {
		t.Errorf("records at the limit: got %d, %v", len(got), err)
	}
}

func TestALineIsReadBeforeTheNextIsTyped(t *testing.T) {
	from, keyboard := io.Pipe()
	defer keyboard.Close()
	go keyboard.Write([]byte("hello\n")) //nolint:errcheck // the read below shows a failure
	reader, err := NewReader(from, "stdin", Options{})
	if err != nil {
		t.Fatal(err)
	}
	if record, err := reader.Next(); err != nil || string(record.Value) != "hello" {
		t.Fatalf("got %q, %v", record.Value, err)
	}
}

func TestRowsBeyondTheSampleAreRead(t *testing.T) {
	const rows = bufferBytes / 4
	var text strings.Builder
	text.WriteString("title\nn;x\n")
	for i := range rows {
		text.WriteString(strconv.Itoa(i) + ";0,5\n")
	}
	got, _, err := readAll(strings.NewReader(text.String()), "a.csv", Options{})
	if err != nil || len(got) != rows || got[rows-1] != `{"n":`+strconv.Itoa(rows-1)+`,"x":0.5}` {
		t.Fatalf("got %d rows, %v", len(got), err)
	}
}

func TestAnyTextSurvivesCSV(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(rapid.StringMatching(`x[a-z,;|\t"\\\n é]{0,8}`), 1, 6).Draw(t, "texts")
		var file bytes.Buffer
		w := csv.NewWriter(&file)
		w.Comma = rapid.SampledFrom([]rune{',', ';', '\t', '|'}).Draw(t, "delimiter")
		_ = w.Write([]string{"id", "note"})
		for i, text := range texts {
			_ = w.Write([]string{strconv.Itoa(i), text})
		}
		w.Flush()
		got, _, err := readAll(&file, "a.csv", Options{Text: []string{"note"}})
		if err != nil || len(got) != len(texts) {
			t.Fatalf("got %q, %v", got, err)
		}
		for i, value := range got {
			var row struct {
				ID   int
				Note string
			}
			if err := json.Unmarshal([]byte(value), &row); err != nil || row.ID != i || row.Note != texts[i] {
				t.Fatalf("row %d is %s (%v); want the note %q", i, value, err, texts[i])
			}
		}
	})
}

func FuzzEveryRecordIsJSON(f *testing.F) {
	for _, seed := range []string{"a;b\n1,5;\"x\"\n", "t\n\na,b,\n1,2,\n", "sep=|\na|b\n", `[{"a":"\""},1]`, "{\n}{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []Format{CSV, JSON, JSONLines} {
			values, _, _ := readAll(strings.NewReader(text), "input", Options{Format: format})
			for _, value := range values {
				if !json.Valid([]byte(value)) || strings.Contains(value, "\n") {
					t.Fatalf("%s gave %q", format, value)
				}
			}
		}
	})
}
