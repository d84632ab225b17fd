package server_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
)

const listHead = "(name VARCHAR, type VARCHAR, note VARCHAR)"

func TestShowDescribeAndExplain(t *testing.T) {
	t.Parallel()
	n := newWorld(t).serve()
	made := n.do(irisFile(t) + numbers + `CREATE STREAM "Odd" AS SELECT n, n * 0.5::float8 AS half FROM numbers WHERE n % 2 = 1;`)
	id := regexp.MustCompile(`iris_prediction_\w{6}`).FindString(strings.Join(made, "\n"))

	n.expect("SHOW STREAMS", "(stream VARCHAR, reads VARCHAR, format VARCHAR)",
		`["iris_data","postgres-source-iris_data","JSON"]`, `["numbers","numbers","JSON"]`, `["\"Odd\"","numbers","derived"]`, "3 rows")
	n.expect("show tables;", "(table VARCHAR, filled by VARCHAR)", `["iris_prediction","query `+id+`"]`, "1 row")
	n.expect("SHOW MODELS", "(model VARCHAR, inputs VARCHAR, returns VARCHAR, uri VARCHAR)",
		`["iris","sepal_length, sepal_width, petal_length, petal_width","INT","${MODEL_URI:-iris.onnx}"]`, "1 row")
	if got := n.do("SHOW QUERIES"); len(got) != 4 || !strings.HasPrefix(got[1], `["`+id+`","iris_prediction","iris, iris_data",`) ||
		got[2] != `["\"Odd\"","\"Odd\"","numbers","idle: no table depends on it"]` {
		t.Errorf("SHOW QUERIES = %q", got)
	}

	n.expect(`DESCRIBE "Odd"`, listHead, `["n","INT",""]`, `["half","DOUBLE",""]`, "2 rows")
	n.expect("DESCRIBE iris_prediction", listHead, `["id","INTEGER","primary key"]`,
		`["timestamp","TIMESTAMP WITHOUT TIME ZONE",""]`, `["iris_class","INTEGER",""]`, "3 rows")
	for sql, want := range map[string]string{
		"DESCRIBE iris_data":             `["timestamp","TIMESTAMP","event time"]`,
		"DESCRIBE MODEL iris":            `["PREDICT(iris)","INT","result"]`,
		"EXPLAIN " + id:                  "COPY ",
		"EXPLAIN iris_prediction":        "run the model iris",
		`EXPLAIN SELECT half FROM "Odd"`: "decode JSON from numbers",
		"EXPLAIN TABLE iris_prediction":  "Seq Scan",
		"EXPLAIN CREATE STREAM kept WITH (STORE = true) AS SELECT n + 1 AS m FROM numbers": "kept\n",
	} {
		if got := strings.Join(n.do(sql), "\n"); !strings.Contains(got, want) {
			t.Errorf("%s gave\n%s\nwant %q in it", sql, got, want)
		}
	}
	n.refuses("DESCRIBE kept", "there is no stream or table or model kept")
}

func TestARefusedStatementChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	n.do(numbers + "CREATE TABLE kept (n int); INSERT INTO kept SELECT n FROM numbers; CREATE STREAM big AS SELECT n FROM numbers WHERE n > 9")
	const state = `SELECT (SELECT c::text FROM sluice.catalogs c), (SELECT array_agg((name, tables, statements)) FROM sluice.pipelines),
		(SELECT array_agg(relname ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace)`
	before := w.value("SELECT s FROM (" + state + ") s")
	for sql, want := range map[string]string{
		"CREATE TABLE fresh (n int);\nINSERT INTO fresh SELECT m FROM numbers":                                                          "sql:2:26",
		"CREATE TABLE fresh (n int); CREATE INDEX ON fresh (m)":                                                                         `column "m" does not exist`,
		"DROP QUERY kept; DROP TABLE kept; CREATE TABLE kept (n whatnot)":                                                               "whatnot",
		"CREATE STREAM numbers (m INT) WITH (KAFKA_TOPIC = 'numbers')":                                                                  "the stream numbers exists",
		"CREATE OR REPLACE STREAM numbers (m INT) WITH (KAFKA_TOPIC = 'numbers')":                                                       "kept statements:",
		"CREATE STREAM s (n INT) WITH (KAFKA_TOPIC = 'typo'); INSERT INTO kept SELECT n FROM s":                                         `topic "typo" does not exist`,
		"CREATE MODEL m (n INT) RETURNS INT WITH (URI = 'missing.onnx')":                                                                "missing.onnx",
		"CREATE MODEL m (n INT) RETURNS INT WITH (URI = 'http://127.0.0.1:1/predict'); INSERT INTO kept SELECT PREDICT(m) FROM numbers": "because of the model m",
		"CREATE STREAMS s":              "did you mean STREAM",
		"DROP STREAM numbers":           "uses numbers",
		"DROP TABLE kept":               "uses kept",
		"DROP TABLE numbers":            "numbers is a stream",
		"DROP TABLE sluice.catalogs":    "no statement has made",
		"DROP STREAM big CASCADE":       "one name and nothing more",
		"DROP":                          "write DROP",
		"SHOW STREMS":                   "did you mean STREAMS",
		"SELCT 1":                       "did you mean SELECT",
		"SET x = 1":                     "there is one setting",
		"EXPLAIN":                       "write EXPLAIN",
		"SELECT 'open":                  "never closed",
		"SELECT * INTO fresh FROM kept": "INTO",
		"WITH d AS (DELETE FROM sluice.catalogs RETURNING 1) SELECT * FROM d": "data-modifying",
		"SELECT * FROM kept FOR UPDATE":                                       "read-only",
		"SELECT * FROM kept EMIT CHANGES":                                     "EMIT needs a stream",
		"SELECT word, count(*) FROM numbers GROUP BY word EMIT CHANGES":       "CREATE TABLE … AS",
		"SELECT * FROM numbers LIMIT many":                                    "whole number",
		"SELECT a.n FROM numbers a JOIN big b WITHIN 1 MINUTE ON a.n = b.n":   "keeps state",
		"INSERT INTO big VALUES (1)":                                          "filled by its own query",
		"INSERT INTO numbers VALUES (1)":                                      "1 value for 2 columns",
		"INSERT INTO numbers (m) VALUES (1)":                                  "no column m",
		"INSERT INTO numbers (n) VALUES (1), (2.5)":                           "because of row 2",
	} {
		n.refuses(sql, want)
	}
	if after := w.value("SELECT s FROM (" + state + ") s"); after != before {
		t.Errorf("before: %s\nafter:  %s", before, after)
	}
	n.expect("SELECT * FROM numbers", "(n INT, word VARCHAR)", "0 rows")
}

func TestDropAndCreateAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	n := w.serve()
	const seeded = "CREATE TABLE words (n int); CREATE INDEX ON words (n); INSERT INTO words VALUES (7);"
	n.expect(seeded, "Created table words", "Created index", "Done")
	n.expect("INSERT INTO words VALUES (8); INSERT INTO words VALUES (8)", "Inserted 1 row", "Inserted 1 row")

	// The first query names the pipeline. What ran before it must not run again.
	n.do(numbers + "CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql RETURN 2 * n")
	n.expect("CREATE STREAM doubled WITH (STORE = true) AS SELECT twice(n) AS m FROM numbers", "Created stream doubled")
	const same = "Unchanged: this statement is already in the pipeline"
	n.expect(seeded, same, same, same)
	n.expect("SELECT array_agg(n) FROM words", "(array_agg ARRAY<INT>)", "[[7,8,8]]", "1 row")

	n.expect("DROP TABLE words;"+seeded, "Dropped table words", "Created table words", "Created index", "Done")
	n.expect("TABLE words", "(n INT)", "[7]", "1 row")
	if indexes := w.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'words'"); indexes != "1" {
		t.Errorf("words has %s indexes", indexes)
	}

	n.refuses("DROP FUNCTION twice", "twice")
	n.do("INSERT INTO numbers VALUES (1, 'one')")
	w.await("SELECT array_agg(m) FROM doubled", "{2}")
	n.expect("CREATE OR REPLACE FUNCTION twice(n int) RETURNS int LANGUAGE sql RETURN 20 * n", "Replaced function twice")
	n.do("INSERT INTO numbers VALUES (2, 'two')")
	w.await("SELECT array_agg(m) FROM doubled", "{2,40}")

	n.expect("DROP STREAM doubled; DROP FUNCTION twice; DROP STREAM numbers; DROP TABLE words; DROP MODEL IF EXISTS m",
		"Dropped stream doubled", "Dropped function twice", "Dropped stream numbers", "Dropped table words", "Unchanged: there is no model m")
	n.expect("SHOW PIPELINE", "-- No query writes a table yet.\n", "0 statements")
	if left := w.value("SELECT array_agg(relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace"); left != "" {
		t.Errorf("the database still has %s", left)
	}
}

func TestChangesAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := []*node{w.serve(), w.serve()}
	var clients sync.WaitGroup
	for i := range 6 {
		clients.Go(func() {
			if _, err := nodes[i%2].try(fmt.Sprintf("CREATE TABLE t%d (n int)", i)); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	if got := nodes[0].do("SHOW TABLES"); got[len(got)-1] != "6 rows" {
		t.Errorf("SHOW TABLES = %q", got)
	}
}

func TestInsertedValuesComeBack(t *testing.T) {
	t.Parallel()
	n := newWorld(t).serve()
	n.do(`
		CREATE STREAM every (b BOOLEAN, i BIGINT, d DECIMAL, s VARCHAR, y BYTES, day DATE, t TIMESTAMP, a ARRAY<DOUBLE>, r STRUCT<x INT>)
			WITH (KAFKA_TOPIC = 'every', PARTITIONS = 1);
		CREATE STREAM csv (n INT, s VARCHAR) WITH (KAFKA_TOPIC = 'csv', PARTITIONS = 1, VALUE_FORMAT = 'DELIMITED', VALUE_DELIMITER = ';');
		CREATE STREAM raw (line VARCHAR) WITH (KAFKA_TOPIC = 'raw', PARTITIONS = 1, VALUE_FORMAT = 'RAW')`)
	for _, c := range []struct{ insert, query, row string }{
		{
			`INSERT INTO every VALUES (true, 9007199254740993, 1.50, 'it''s; "é"', '\x00ff'::bytea, '2024-02-29', '2024-03-01 11:00:00.25', ARRAY[1, 2.5], '{"x": 3}')`,
			"SELECT * FROM every", `[true,9007199254740993,1.50,"it's; \"é\"","AP8=","2024-02-29","2024-03-01T11:00:00.25",[1,2.5],{"x":3}]`,
		},
		{`INSERT INTO csv (s, ROWKEY) VALUES ('a;"b"', 'k' || 1)`, "SELECT n, s, ROWKEY FROM csv", `[null,"a;\"b\"","k1"]`},
		{`INSERT INTO raw VALUES ('{not json')`, "SELECT line FROM raw", `["{not json"]`},
	} {
		n.do(c.insert)
		if got := n.do(c.query); len(got) != 3 || got[1] != c.row {
			t.Errorf("%s\ngot  %s\nwant %s", c.insert, got, c.row)
		}
	}
	n.expect("SELECT 9007199254740993 AS a, NULL::text AS a, 'NaN'::float8 AS `F`, '{\"k\":\n1}'::json AS j",
		"(a BIGINT, a VARCHAR, F DOUBLE, j JSON)", `[9007199254740993,null,"NaN",{"k":1}]`, "1 row")
}
