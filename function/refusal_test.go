package function_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestRefusedRowSparesItsBatch(t *testing.T) {
	for name, c := range map[string]struct{ ddl, bad, reason string }{
		"check":        {"CREATE TABLE t (n int CHECK (n < 9), note text)", `{"n":9}`, "t_n_check"},
		"not null":     {"CREATE TABLE t (n int NOT NULL, note text)", `{"note":"x"}`, "not-null"},
		"unique":       {"CREATE TABLE t (n int UNIQUE, note text)", `{"n":1}`, "t_n_key"},
		"deferred":     {"CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED, note text)", `{"n":1}`, "t_n_key"},
		"generated":    {"CREATE TABLE t (n int, note text, m int NOT NULL GENERATED ALWAYS AS (n + 1) STORED)", `{"note":"x"}`, "not-null"},
		"too long":     {"CREATE TABLE t (n int, note varchar(2))", `{"note":"abc"}`, "too long"},
		"too large":    {"CREATE TABLE t (n smallint, note text)", `{"n":40000}`, "40000 is out of range"},
		"not JSON":     {"CREATE TABLE t (n int, note jsonb)", `{"note":"{"}`, "json"},
		"no partition": {"CREATE TABLE t (n int, note text) PARTITION BY RANGE (n); CREATE TABLE p PARTITION OF t FOR VALUES FROM (0) TO (9)", `{"n":9}`, "no partition"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.exec(c.ddl)
			db.start(stream + insert).handle(values(0, `{"n":1}`, c.bad, `{"n":2}`, c.bad, c.bad, `{"n":3}`))
			db.want("SELECT n FROM t ORDER BY n", "(1) (2) (3)")
			db.want(`SELECT "offset", stage, reason LIKE '%`+c.reason+`%' FROM sluice.dead_letters ORDER BY id`, "(1,insert,t) (3,insert,t) (4,insert,t)")
		})
	}
}

// Many refused rows are found by a query, which must agree with COPY.
func TestManyRefusedRows(t *testing.T) {
	const halve = `CREATE FUNCTION halve() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := NEW.n / 2; RETURN NEW; END $$;`
	for name, c := range map[string]struct{ ddl, want string }{
		"checks":      {"CREATE TABLE t (n int CHECK (n % 10 <> 0) CHECK (n < 900), note text CHECK (note <> ''))", "(810,190)"},
		"failing":     {"CREATE TABLE t (n int CHECK (1 / (n % 250) >= 0), note text)", "(996,4)"},
		"not null":    {"CREATE TABLE t (n int, note text NOT NULL)", "(0,1000)"},
		"own column":  {"CREATE TABLE t (n int, note text, m int DEFAULT 990, CHECK (n < m))", "(990,10)"},
		"mended rows": {"CREATE TABLE t (n int CHECK (n < 499), note text);" + halve + "CREATE TRIGGER h BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION halve()", "(998,2)"},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.exec(c.ddl)
			db.start(stream + insert).handle(numbered(0, 1000))
			db.want("SELECT count(*), (SELECT count(*) FROM sluice.dead_letters) FROM t", c.want)
		})
	}
}

func TestBrokenTableBlamesNoRecord(t *testing.T) {
	for name, c := range map[string]struct{ damage, remedy string }{
		"out of ids":      {"SELECT setval('t_id_seq', 2147483646)", "TYPE bigint"},
		"wider sequence":  {"ALTER SEQUENCE t_id_seq AS bigint RESTART 2147483647", "TYPE bigint"},
		"sequence behind": {"SELECT setval('t_id_seq', 1)", "setval"},
		"required column": {"TRUNCATE t; ALTER TABLE t ADD owner text NOT NULL", "give it a default"},
		"dropped column":  {"ALTER TABLE t DROP note", "has no column note"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newDatabase(t).start(plain)
			w.handle(numbered(0, 50))
			w.exec(c.damage)
			w.stops(numbered(50, 55), c.remedy)
			w.want("SELECT count(*) FROM sluice.dead_letters", "(0)")
			w.wantRanges("(0,50)")
		})
	}
}

func TestAlteredColumnIsNeverMisread(t *testing.T) {
	w := newDatabase(t).start(plain)
	w.handle(numbered(1, 2))
	w.exec("ALTER TABLE t ALTER n TYPE real") // as wide as int
	if _, err := w.Handle(t.Context(), numbered(2, 3)); err == nil || data.IsPermanent(err) {
		t.Fatalf("got %v, want an error that is retried", err)
	}
	w.handle(numbered(2, 3))
	w.want("SELECT n FROM t ORDER BY id", "(1) (2)")
}

func TestReplayStoresOnce(t *testing.T) {
	w := newDatabase(t).start(plain + "CREATE UNIQUE INDEX once ON t (n);")
	event := values(0, `{"n":1}`, `{"n":1,"note":"again"}`, "\xff\x00", "")
	event.Records[2].Key, event.Records[2].Headers = []byte{0}, []data.Header{{Key: "h\x00", Value: []byte{0xff}}}
	w.handle(event)
	letters, err := w.store.DeadLetters(t.Context(), store.DeadLetterQuery{Limit: 10})
	testkit.Must(t, err)
	var replay function.Event
	for i, letter := range letters {
		replay.Records = append(replay.Records, letter.Record)
		event.Records[i+1].Replay = letter.Replay
	}
	if diff := cmp.Diff(event.Records[1:], replay.Records); diff != "" {
		t.Fatal(diff)
	}
	w.exec("DROP INDEX once")
	w.handle(replay)
	w.handle(replay)
	w.want("SELECT n, note FROM t ORDER BY id", "(1,) (1,again)")
	w.want(`SELECT "offset" FROM sluice.dead_letters ORDER BY id`, "(2) (3)")
	w.wantRanges("(0,4)")
}

func TestUnreadTopicIsNotSettled(t *testing.T) {
	newDatabase(t).start(plain).stops(function.Event{Records: []data.Record{{Topic: "other"}}}, `"other"`, "a, b")
}
