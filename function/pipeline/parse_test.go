package pipeline_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

const sample = `-- A comment; with a semicolon.
create stream Orders (id BIGINT, "When" TIMESTAMP, items ARRAY<STRUCT<sku STRING, sizes ARRAY<INT>>>, price DECIMAL(10, 2))
  with (kafka_topic = '${TOPIC}, archive', timestamp = 'When', Value_Format = 'avro', PARTITIONS = 3);
CREATE TABLE shops (region VARCHAR, id INT, PRIMARY KEY (region, id)) WITH (KAFKA_TOPIC = 'shops');
CREATE MODEL m (price DOUBLE PRECISION) RETURNS ARRAY<DOUBLE> WITH (URI = '${URI:-m.onnx}', HEADER_X = 'it''s $${kept}');
CREATE TABLE IF NOT EXISTS sales.out (id int, note text DEFAULT '${NOT_EXPANDED};') WITH (fillfactor = 90);
CREATE FUNCTION f() RETURNS int LANGUAGE sql AS $body$ SELECT 1; $body$ /* a /* nested */ comment */;
INSERT INTO sales.out (id) SELECT extract(year FROM "When") FROM orders o LEFT JOIN shops ON shops.id = o.id
  WHERE PREDICT(m) IS DISTINCT FROM NULL ON CONFLICT (id) DO NOTHING;
CREATE TABLE hourly AS SELECT id, count(*) n, CASE WHEN true THEN 1 END FROM orders
  WINDOW HOPPING (SIZE 1 HOUR, ADVANCE BY 15 MINUTES, GRACE PERIOD 30 SECONDS) GROUP BY id HAVING count(*) > 1 EMIT FINAL
`

func lookup(name string) (string, bool) {
	value, set := map[string]string{"TOPIC": "orders", "URI": ""}[name]
	return value, set
}

func parse(t *testing.T, text []byte) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.Parse("p.sql", text, lookup)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParse(t *testing.T) {
	p := parse(t, []byte(sample))
	orders, hourly := p.Source("orders"), p.Queries[1].Select
	var statements []string
	for _, s := range p.Statements {
		statements = append(statements, fmt.Sprint(s.Pos.Line, " ", s.Kind, " ", s.Name, " ", s.Reads))
	}
	for _, c := range [][2]any{
		{fmt.Sprint(orders.Columns), "[{id BIGINT} {When TIMESTAMP} {items ARRAY<STRUCT<sku VARCHAR, sizes ARRAY<INT>>>} {price DECIMAL}]"},
		{fmt.Sprintln(orders.Topics, orders.Timestamp, orders.Format, orders.Partitions), "[orders archive] When AVRO 3\n"},
		{p.Source("shops").Key, []string{"region", "id"}},
		{p.Model("m").URI, "m.onnx"},
		{p.Model("m").Options["HEADER_X"].Value, "it's ${kept}"},
		{p.DDL[0].SQL, strings.TrimSuffix(strings.Split(sample, "\n")[5], ";")},
		{p.Tables, []string{"sales.out", "hourly", "shops"}},
		{p.Queries[0].Select.Where.String(), "PREDICT(m) IS DISTINCT FROM NULL"},
		{p.Queries[0].Conflict.Canonical(), "on conflict ( id ) do nothing"},
		{[]string{hourly.Items[1].Alias, hourly.Items[2].Alias}, []string{"n", ""}},
		{*hourly.Window, pipeline.Window{Pos: hourly.Window.Pos, Size: time.Hour, Advance: 15 * time.Minute, Grace: 30 * time.Second}},
		{statements, []string{
			"2 CREATE STREAM orders []", "4 CREATE TABLE WITH shops []", "5 CREATE MODEL m []", "6 PLAIN sales.out []", "7 PLAIN f []",
			"8 INSERT SELECT sales.out [orders shops m]", "10 CREATE TABLE AS hourly [orders]",
		}},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf(" got %#v\nwant %#v", c[0], c[1])
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := parse(t, []byte(sample))
	for _, text := range []string{"\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), strings.ReplaceAll(sample, "\n", "\r"), string(wide)} {
		if !reflect.DeepEqual(parse(t, []byte(text)), want) {
			t.Errorf("%.40q… reads differently", text)
		}
	}
}

func TestMistakes(t *testing.T) {
	const with, stream = " WITH (KAFKA_TOPIC = 't')", "CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 't'"
	const grouped = "CREATE TABLE t AS SELECT count(*) FROM s WINDOW "
	for _, c := range [][3]string{
		{"CRAETE STREAM s", "1:1", "did you mean CREATE?"},
		{"CREATE STEAM s", "1:8", "did you mean STREAM?"},
		{"CREATE STREAM s (a DOUBEL)" + with, "1:20", "did you mean DOUBLE?"},
		{"CREATE STREAM s (a INT,)" + with, "1:23", "remove it"},
		{"CREATE STREAM s (a INT b INT)" + with, "1:24", "a comma"},
		{"CREATE STREAM s (a INT, A INT)" + with, "1:25", "declared twice"},
		{"CREATE STREAM s (rowtime INT)" + with, "1:18", "keeps for itself"},
		{"CREATE STREAM s (a INT PRIMARY KEY)" + with, "1:18", "CREATE TABLE"},
		{"CREATE TABLE s (a INT)" + with, "1:1", "PRIMARY KEY"},
		{"CREATE STREAM s (a INT)", "1:24", "KAFKA_TOPIC"},
		{"CREATE STREAM s (a INT) WITH (TOPIC = 't')", "1:31", "did you mean KAFKA_TOPIC?"},
		{"CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = \"t\")", "1:45", "single quotes"},
		{"CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = ‘t’)", "1:45", "typographic"},
		{"CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = '${MISSING}')", "1:45", "MISSING is not set"},
		{"CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = '${OPEN')", "1:45", "malformed"},
		{"CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 't)", "1:45", "never closed"},
		{stream, "1:30", "never closed"},
		{stream + ", VALUE_FORMAT = 'JSN')", "1:50", "did you mean JSON?"},
		{stream + ", TIMESTAMP = 'a')", "1:50", "declare it as TIMESTAMP"},
		{stream + ", MAX_DISORDER = '1 hour')", "1:50", "only to Pub/Sub"},
		{stream + ")\nCREATE MODEL m", "2:1", "semicolon"},
		{stream + ");\n" + stream + ")", "2:1", "already defined on line 1"},
		{stream + ");\nINSERT INTO s SELECT a FROM s", "2:1", "plain table"},
		{"CREATE TABLE t (a int)\nINSERT INTO t SELECT a FROM s", "2:1", "semicolon"},
		{"CREATE TABLE t (a int)\nINSERT INTO t SELECT a AS b FROM s", "2:1", "semicolon"},
		{"CREATE MODEL m (a INT) RETURNS INT WITH (URL = 'x')", "1:1", "no URI"},
		{"SELECT 1", "1:1", "stores nothing"},
		{"INSERT INTO t SELECT a, FROM s", "1:25", "an expression"},
		{"INSERT INTO t SELECT a FROM s ORDER BY a", "1:31", "no end"},
		{"INSERT INTO t SELECT a FROM s GROUP BY a", "1:1", "CREATE TABLE t AS"},
		{"INSERT INTO t SELECT a FROM s FULL JOIN u ON true", "1:31", "LEFT JOIN"},
		{"CREATE TABLE t AS SELECT count(*) FROM s EMIT FINAL", "1:1", "WINDOW"},
		{grouped + "TUMBLE (SIZE 1 HOUR)", "1:49", "did you mean TUMBLING?"},
		{grouped + "TUMBLING (SIZE 1 MINUETS)", "1:64", "did you mean MINUTES?"},
		{grouped + "TUMBLING (SIZE 1.5 HOURS)", "1:64", "whole number"},
		{grouped + "SESSION (0 SECONDS)", "1:42", "above zero"},
		{grouped + "HOPPING (SIZE 1 MINUTE, ADVANCE BY 1 HOUR)", "1:42", "in no window"},
		{"-- caf\xe9", "1:7", "UTF-8"},
		{"INSERT INTO t SELECT " + strings.Repeat("(", 10_000), "1:122", "nested"},
		{"CREATE STREAM s (a " + strings.Repeat("ARRAY<", 10_000) + ")", "1:122", "nested"},
		{strings.Repeat(" ", pipeline.MaxFileSize+1), "1:1", "limit"},
	} {
		_, err := pipeline.Parse("p.sql", []byte(c[0]), lookup)
		if !data.IsPermanent(err) || !strings.HasPrefix(err.Error(), "p.sql:"+c[1]+": ") || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.80s\n got: %v\nwant: %s, %s", c[0], err, c[1], c[2])
		}
	}
}

func TestErrorsRepeatNoSecret(t *testing.T) {
	for _, options := range []string{"URI 'hunter2'", "URI = 'x' 'hunter2'", "URI = 'hunter2${'", "URI = 'hunter2", "'hunter2' = 'x'", "URI = hunter2"} {
		_, err := pipeline.Parse("p.sql", []byte("CREATE MODEL m (a INT) RETURNS INT WITH ("+options+")"), nil)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func TestComplete(t *testing.T) {
	for text, want := range map[string]bool{
		"SELECT 1;": true, "SELECT 1; -- done": true, "SELECT #{;": true,
		"SELECT 1": false, "SELECT ';": false, "SELECT $$;": false, "SELECT 1; /* ;": false, "CREATE FUNCTION f() BEGIN ATOMIC SELECT 1;": false,
	} {
		if pipeline.Complete([]byte(text)) != want {
			t.Errorf("Complete(%q) is not %t", text, want)
		}
	}
}

// FuzzParse demands a place in every error, and that a file's statements read
// the same when they are written out again.
func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for end := 0; end < len(sample); end += 7 {
		f.Add([]byte(sample[:end]))
		f.Add([]byte(sample[:end] + sample[min(end+5, len(sample)):]))
	}
	placed := regexp.MustCompile(`^p\.sql:[1-9]\d*:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := pipeline.Parse("p.sql", text, lookup)
		if err != nil {
			if !data.IsPermanent(err) || !placed.MatchString(err.Error()) {
				t.Fatal(err)
			}
			return
		}
		var written strings.Builder
		for _, s := range p.Statements {
			written.WriteString(s.SQL + ";\n")
		}
		same := func(a, b pipeline.Statement) bool { return a.Canonical == b.Canonical }
		if again := parse(t, []byte(written.String())); !slices.EqualFunc(p.Statements, again.Statements, same) {
			t.Fatalf("it reads differently as:\n%s", &written)
		}
	})
}
