package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/plan"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
)

const scoredSource = `CREATE STREAM s (id INT, x DOUBLE) WITH (KAFKA_TOPIC = 's');
CREATE MODEL m (x DOUBLE) RETURNS INT WITH (URI = 'm.onnx');
`

func (r *rig) explain() (notes []plan.Note) {
	r.t.Helper()
	conn, err := r.pool.Acquire(r.t.Context())
	testkit.Must(r.t, err)
	defer conn.Release()
	notes, err = r.fn.Plan().Explain(r.t.Context(), &store.Tx{Conn: conn.Conn(), Pipeline: "test"})
	testkit.Must(r.t, err)
	return notes
}

func TestMainJobIsOneModelCallAndOneCopy(t *testing.T) {
	r := newRig(t, scoredSource+`
		CREATE TABLE out (id int, class int, p float8, ps float8[], version text, key text, topic text, "offset" bigint, at timestamptz);
		INSERT INTO out SELECT id, PREDICT(m), PREDICT_PROBA(m, 1), PREDICT_PROBA(m), MODEL_VERSION(m), ROWKEY, ROWTOPIC, ROWOFFSET, ROWTIME FROM s;`)
	records := r.records("s", 0, `{"id":1,"x":3}`, `{"id":2}`, `{"id":3,"x":30}`)
	records[0].Key, records[2].Key = []byte("a"), []byte{0, 255}
	result := r.handle(data.Event{Records: records})

	r.expect("SELECT * FROM out", `1|0|0.25|{0.75,0.25}|v1|a|s|0|2023-11-14 22:13:20+00; 3|1|0.75|{0.25,0.75}|v1|\x00ff|s|2|2023-11-14 22:13:20+00`)
	r.expect(`SELECT "offset", stage FROM sluice.dead_letters`, "1|predict")
	if calls := r.model.calls.Load(); calls != 1 || !slices.Equal(result.Predictions[0].Values.Ints, []int64{0, 1}) {
		t.Errorf("%d calls gave %+v", calls, result.Predictions)
	}
	if notes := r.explain(); len(notes) != 2 || !strings.HasSuffix(notes[0].Text, "before the transaction") || !strings.HasPrefix(notes[1].Text, "COPY") {
		t.Errorf("steps: %q", notes)
	}
}

func TestPreviewNeedsNoDatabaseForBareColumns(t *testing.T) {
	r := &rig{t: t, model: &threshold{}, offsets: map[data.Partition]int64{}}
	testkit.Must(t, r.load(scoredSource+"CREATE STREAM d AS SELECT id, id AS x, x AS y FROM s; INSERT INTO out (a, b) SELECT id, PREDICT(m, x => y) FROM d"))
	result := r.send("s", `{"id":1,"x":30}`, `{"id":2}`)
	if got := traced(result, "out"); got != `{"a":1,"b":1}` || len(result.DeadLetters) != 1 {
		t.Errorf("got %s and %d dead letters", got, len(result.DeadLetters))
	}
	testkit.Must(t, r.load(scoredSource+"INSERT INTO out (a) SELECT id + 1 FROM s"))
	_, err := r.fn.Handle(t.Context(), data.Event{})
	expectError(t, err, "p.sql:3:1", "--database")
}

func TestFilteredRowsAreNotBlamedForTheModel(t *testing.T) {
	r := newRig(t, scoredSource+`
		CREATE STREAM a WITH (STORE = true) AS SELECT id, PREDICT(m) AS class FROM s WHERE id BETWEEN 1 AND 3 AND PREDICT(m) >= 0;
		CREATE STREAM b WITH (STORE = true) AS SELECT id, PREDICT_PROBA(m, PREDICT(m)) AS confidence FROM s WHERE x > 10;`)
	r.send("s", `{"id":1,"x":3}`, `{"id":2}`, `{"id":3,"x":30}`, `{"id":4}`)
	r.expect("SELECT * FROM a", "1|0; 3|1")
	r.expect("SELECT * FROM b", "3|0.75")
	r.expect(`SELECT "offset", stage FROM sluice.dead_letters`, "1|predict")
	if calls := r.model.calls.Load(); calls != 1 {
		t.Errorf("the model ran %d times", calls)
	}
}

func TestModelsReadExpressionsTablesAndEachOther(t *testing.T) {
	r := newRig(t, scoredSource+`
		CREATE MODEL wide (x DOUBLE, bonus DOUBLE) RETURNS INT WITH (URI = 'wide.onnx');
		CREATE TABLE bonuses (id int, bonus numeric, note text);
		INSERT INTO bonuses VALUES (1, 8, 'one'), (2, 0, 'two');
		CREATE TABLE names (class int, name text);
		INSERT INTO names VALUES (0, 'low'), (1, 'high');
		CREATE STREAM out WITH (STORE = true) AS
			SELECT s.id, note, name, PREDICT(wide) AS w, PREDICT(m, x => 20 * PREDICT(wide) / x) AS stacked, MODEL_VERSION(wide)
			FROM s JOIN bonuses b ON b.id = s.id JOIN names ON class = PREDICT(m) WHERE x > 0;`)
	r.send("s", `{"id":1,"x":2}`, `{"id":2,"x":0}`, `{"id":2,"x":11}`, `{"id":9}`)
	r.expect("SELECT * FROM out", "1|one|low|1|1|v1; 2|two|high|1|0|v1")
	r.expect("SELECT count(*) FROM sluice.dead_letters", "0")
}

func TestAFailingRowSparesItsBatchInEveryTable(t *testing.T) {
	r := newRig(t, scoredSource+`
		CREATE TABLE first (id int);
		INSERT INTO first SELECT id FROM s;
		CREATE TABLE totals AS SELECT count(*) AS n FROM s;
		CREATE FUNCTION share(n int) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT CASE WHEN true THEN 12 / n END; END;
		CREATE STREAM shares WITH (STORE = true) AS SELECT id, share(id), generate_series(1, id) AS copy FROM s;`)
	r.send("s", `{"id":2}`, `{"id":0}`, `{"id":1}`)
	r.expect("SELECT * FROM first", "2; 1")
	r.expect("SELECT * FROM totals", "2")
	r.expect("SELECT * FROM shares", "2|6|1; 2|6|2; 1|12|1")
	r.expect(`SELECT "offset", reason FROM sluice.dead_letters`, "1|shares: division by zero")
}

func TestTargetColumnsOfAnyType(t *testing.T) {
	r := newRig(t, `
		CREATE STREAM s (u VARCHAR, mood VARCHAR, x DOUBLE, d DECIMAL, ts TIMESTAMP, tags ARRAY<VARCHAR>, xs ARRAY<DOUBLE>, code VARCHAR,
			grid ARRAY<ARRAY<INT>>, doc STRUCT<a INT>, raw BYTES, day DATE) WITH (KAFKA_TOPIC = 's');
		CREATE TYPE mood AS ENUM ('up', 'down');
		CREATE DOMAIN code AS varchar(3);
		CREATE TABLE out (u uuid, mood mood, x numeric(5, 2), d float8, ts timestamptz, moods mood[], xs numeric[], code code,
			grid int[], doc jsonb, raw bytea, day date, js jsonb, gap interval, fixed mood, nothing int);
		CREATE STREAM d AS SELECT *, ts - timestamp '2024-01-01' AS gap FROM s;
		INSERT INTO out SELECT u, mood, x, d, ts, tags, xs, code, grid, doc, raw, day, xs AS js, gap, 'down', NULL FROM d;`)
	good := `{"u":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","mood":"up","x":1.005e2,"d":"0.5","ts":"2024-01-02T03:00:00+02:00","tags":["up",null],` +
		`"xs":[1.5,2],"code":"abc","grid":[[1,2],[3,4]],"doc":{"a":1},"raw":"AP8=","day":"2024-02-29"}`
	r.send("s", `{"u":"nonsense"}`, good, `{"mood":"sideways"}`, `{"code":"abcd"}`, `{"x":1000}`)
	r.expect("SELECT * FROM out", `a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|up|100.50|0.5|2024-01-02 01:00:00+00|{up,NULL}|{1.5,2}|abc|`+
		`{{1,2},{3,4}}|{"a": 1}|\x00ff|2024-02-29|[1.5, 2]|1 day 01:00:00|down|null`)
	r.expect(`SELECT "offset" FROM sluice.dead_letters ORDER BY 1`, "0; 2; 3; 4")
}

func TestComputedValuesComeBackAsTheyLeft(t *testing.T) {
	const values = `-2::int2 AS a, -3 AS b, -4::int8 AS c, 0.5::real AS d, CAST(1 AS DOUBLE) / 3 AS e, 1.50 AS f, true AS g, date '1969-12-31' AS h,
		timestamp 'infinity' AS i, timestamptz '1999-01-01 00:00+01' AS j, ARRAY[1, NULL] AS k, '{}'::text[] AS l, ARRAY['a"\b', 'NULL'] AS m,
		'{"a": [1]}'::jsonb AS n, '"x"'::json AS o, ARRAY['\x00'::bytea] AS p, ARRAY[1.5] AS q, point(1, 2) AS r, ARRAY[date '2000-01-01'] AS t,
		ARRAY['{}'::jsonb] AS u, ARRAY[true] AS v, 'NaN'::numeric AS w, ARRAY['-inf'::float8] AS y, ''::text AS z`
	r := newRig(t, scoredSource+"CREATE STREAM d AS SELECT "+values+" FROM s; CREATE STREAM out WITH (STORE = true) AS SELECT * FROM d;"+
		"CREATE STREAM whole WITH (STORE = true) AS SELECT to_jsonb(again) AS row FROM d AS again")
	r.send("s", `{"id":1}`)
	want := "SELECT " + strings.Replace(values, "DOUBLE", "float8", 1)
	r.expect("SELECT * FROM out", r.query(want))
	r.expect("SELECT row FROM whole", r.query("SELECT to_jsonb(again) FROM ("+want+") again"))
}

func TestStructFieldsAndArrays(t *testing.T) {
	r := newRig(t, `
		CREATE STREAM orders (buyer STRUCT<name VARCHAR, home STRUCT<zip INT>, seen ARRAY<TIMESTAMP>, photo BYTES>,
			items ARRAY<STRUCT<sku VARCHAR, price DOUBLE>>) WITH (KAFKA_TOPIC = 'orders');
		CREATE STREAM heads WITH (STORE = true) AS
			SELECT buyer->name, o.buyer.home.zip + 1 AS next, buyer->seen, buyer->photo, items[2]->sku, buyer->>'name' AS native FROM orders o;
		CREATE STREAM lines WITH (STORE = true) AS SELECT item->sku, item->price * 2 AS twice FROM orders, unnest(items) AS item;
		CREATE STREAM spread AS SELECT unnest(items) AS item, buyer->home FROM orders;
		CREATE TABLE sales AS SELECT home->zip, sum(item->price) AS total FROM spread GROUP BY home->zip;`)
	r.send("orders", `{"buyer":{"name":"A","home":{"zip":7},"seen":["2024-01-01T00:00:00"],"photo":"AP8="},"items":[{"sku":"x","price":1.5},{"sku":"y","price":2}]}`, `{"buyer":null}`)
	r.expect("SELECT * FROM heads", `A|8|{"2024-01-01 00:00:00"}|\x00ff|y|A; null|null|null|null|null|null`)
	r.expect("SELECT * FROM lines", "x|3; y|4")
	r.expect("SELECT zip, total FROM sales", "7|3.5")
}

func TestRecordTextNeverBecomesSQL(t *testing.T) {
	r := newRig(t, `
		CREATE STREAM s (t VARCHAR, ts ARRAY<VARCHAR>, doc STRUCT<t VARCHAR>) WITH (KAFKA_TOPIC = 's', PARTITIONS = 1);
		CREATE TABLE kept (t VARCHAR PRIMARY KEY) WITH (KAFKA_TOPIC = 's');
		CREATE TABLE out (t text PRIMARY KEY, element text, field text);
		INSERT INTO out (t, element, field) SELECT t || '', ts[1], doc->t FROM s ON CONFLICT (t) DO UPDATE SET element = excluded.element;
		CREATE TABLE counts AS SELECT t, max(ts[1]) AS element FROM s WINDOW SESSION (1 MINUTE) GROUP BY t;`)
	texts := []string{`'); DROP TABLE out; --`, `","x"}`, `\`, `\"`, `$1`, `NULL`, `{}`, ``, " \t\n", `%s`, `${HOME}`, `é😀`}
	var values []string
	for _, text := range texts {
		quoted, _ := json.Marshal(text)
		values = append(values, fmt.Sprintf(`{"t":%s,"ts":[%[1]s],"doc":{"t":%[1]s}}`, quoted))
	}
	r.send("s", values...)
	var intact int
	testkit.Must(t, r.pool.QueryRow(t.Context(), `SELECT count(*) FROM out JOIN counts c USING (t, element) JOIN kept USING (t)
		WHERE t = ANY ($1) AND element = t AND field = t`, texts).Scan(&intact))
	if intact != len(texts) {
		t.Errorf("%d of %d texts are intact", intact, len(texts))
	}
}

func TestUpsertsEqualOneRowAtATime(t *testing.T) {
	r := newRig(t, "")
	for _, conflict := range []string{
		"(k) DO UPDATE SET v = EXCLUDED.v, first = EXCLUDED.first",
		"(k) DO UPDATE SET v = excluded.v",
		"(k) DO UPDATE SET v = t.v * 2 + excluded.v",
		"(k) DO UPDATE SET v = excluded.v WHERE excluded.v > t.v",
		"ON CONSTRAINT out_k_key DO UPDATE SET v = excluded.v",
		"(lower(k)) DO UPDATE SET v = excluded.v",
		"(k) WHERE v > 1 DO UPDATE SET v = excluded.v",
		"(upper) DO UPDATE SET v = excluded.v",
		"DO NOTHING",
	} {
		r.wipe()
		index := map[string]string{"(low": "(lower(k))", "(upp": "(upper)"}[conflict[:4]]
		ddl := "CREATE TABLE %[1]s (k text, v int, first int, upper text GENERATED ALWAYS AS (upper(k)) STORED);"
		switch {
		case strings.Contains(conflict, "WHERE v"):
			ddl += "CREATE UNIQUE INDEX ON %[1]s (k) WHERE v > 1;"
		case index != "":
			ddl += "CREATE UNIQUE INDEX ON %[1]s " + index + ";"
		default:
			ddl += "ALTER TABLE %[1]s ADD UNIQUE (k);"
		}
		testkit.Must(t, r.load("CREATE STREAM s (k VARCHAR, v INT) WITH (KAFKA_TOPIC = 's');"+fmt.Sprintf(ddl, "out")+fmt.Sprintf(ddl, "want")+
			"INSERT INTO out AS t (k, v, first) SELECT k, v, v FROM s ON CONFLICT "+conflict))
		var values []string
		for i, k := range []any{"a", "b", "a", nil, "A", "a", nil, "b", "a", "c", "a", "b"} {
			value, _ := json.Marshal(map[string]any{"k": k, "v": i * 7 % 5})
			values = append(values, string(value))
			r.exec("INSERT INTO want AS t (k, v, first) VALUES ($1, $2, $2) ON CONFLICT "+strings.Replace(conflict, "out_", "want_", 1), k, i*7%5)
		}
		r.send("s", values[:9]...)
		r.handle(data.Event{Records: r.records("s", 0, values[9:]...), Trace: true})
		r.expectSame("TABLE out", "TABLE want -- "+conflict+"\n")
		r.expect("SELECT count(*) FROM sluice.dead_letters", "0")
	}
}

func TestMistakesNameTheirPlaceAndRemedy(t *testing.T) {
	r := newRig(t, "")
	const tables = "CREATE TABLE out (id int, class int); CREATE STREAM o (id INT, doc STRUCT<name VARCHAR>) WITH (KAFKA_TOPIC = 'o');\n"
	for _, c := range [][]string{
		{"INSERT INTO out SELECT idd FROM s", "4:24", "did you mean id?"},
		{"INSERT INTO out SELECT 1 + s.idd FROM s", "4:28", "id"},
		{"INSERT INTO out SELECT id FROM ss", "4:32", "use one of o, s"},
		{"INSERT INTO out SELECT id FROM out", "4:32", "not a stream"},
		{"INSERT INTO nowhere SELECT id FROM s", "4:13", "does not exist"},
		{"INSERT INTO out (id, clas) SELECT id, id FROM s", "4:22", "did you mean class?"},
		{"INSERT INTO out (id) SELECT id, x FROM s", "names 1 columns"},
		{"INSERT INTO out SELECT x, id FROM s", "do not line up"},
		{"INSERT INTO out (id) SELECT x > 1 FROM s", "4:18", "boolean"},
		{"INSERT INTO out SELECT PREDICT(mm) FROM s", "4:32", "use one of m"},
		{"INSERT INTO out SELECT PREDICT(m, y => x) FROM s", "4:35", "no input y"},
		{"INSERT INTO out SELECT PREDICT(m, x) FROM s", "by name"},
		{"INSERT INTO out SELECT PREDICT(m) FROM o", "4:24", "its input x"},
		{"INSERT INTO out SELECT nofunction(x) FROM s", "4:24", "nofunction"},
		{"INSERT INTO out SELECT id + 1 / 0 FROM s", "division by zero"},
		{"INSERT INTO out SELECT count(*) FROM s", "CREATE TABLE"},
		{"INSERT INTO out SELECT $1 FROM s", "no parameters"},
		{"INSERT INTO out SELECT rank() OVER (ORDER BY x) FROM s", "4:31", "one batch"},
		{"INSERT INTO out SELECT id FROM s ON CONFLICT (id) DO NOTHING", "no unique"},
		{"INSERT INTO out SELECT s.id FROM s JOIN o ON o.id = s.id", "WITHIN"},
		{"INSERT INTO out SELECT s.id FROM s JOIN o WITHIN 1 HOUR ON o.id > s.id", "equality"},
		{"INSERT INTO out SELECT id FROM s JOIN o WITHIN 1 HOUR ON o.id = s.id", "ambiguous"},
		{"INSERT INTO out SELECT s.id FROM s JOIN missing m ON true", "4:41", "define it earlier"},
		{"CREATE STREAM d AS SELECT doc->nam FROM o", "4:32", "did you mean name?"},
		{"CREATE STREAM d AS SELECT x + 1 FROM s", "no name"},
		{"CREATE STREAM d AS SELECT id, x AS id FROM s", "two columns"},
		{"CREATE STREAM d AS SELECT now() AS rowtime FROM s", "inherits rowtime"},
		{"CREATE TABLE t AS SELECT x FROM s GROUP BY id", "4:26", "GROUP BY"},
		{"CREATE TABLE t AS SELECT count(DISTINCT x) FROM s", "4:26", "WINDOW"},
		{"CREATE TABLE t AS SELECT count(*) FROM s GROUP BY id + 1", "select list"},
		{"CREATE TABLE t AS SELECT x FROM s", "STORE = true"},
	} {
		expectError(t, r.load(scoredSource+tables+c[0]), c[1:]...)
	}
	testkit.Must(t, r.load(scoredSource+tables+"INSERT INTO out SELECT PREDICT_PROBA(m, 'spam') FROM s"))
	_, err := r.fn.Handle(t.Context(), data.Event{Records: r.records("s", 0, `{"x":1}`)})
	expectError(t, err, "no class spam", "0, 1")
}
