package function_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestWorkersStartTogether(t *testing.T) {
	db := newDatabase(t)
	var workers errgroup.Group
	for range 8 {
		w := db.start(plain)
		workers.Go(func() error {
			_, err := w.Handle(t.Context(), numbered(0, 3))
			return err
		})
	}
	testkit.Must(t, workers.Wait())
	db.want("SELECT count(*) FROM t", "(3)")
}

func TestEditedStatementsRunAgain(t *testing.T) {
	db := newDatabase(t)
	for i, answer := range []int{1, 2, 1} {
		function := fmt.Sprintf("CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT %d';", answer)
		db.start(strings.Repeat("-- a comment\n", i) + plain + function).handle(numbered(0, 1))
		db.want("SELECT f()", fmt.Sprintf("(%d)", answer))
	}
	db.start(stream+"CREATE TABLE t (n int, note text);"+insert).stops(numbered(1, 2), "test.sql:2:1", "IF NOT EXISTS")
}

func TestRenamedTableDoesNotSilentlyStartAfresh(t *testing.T) {
	db := newDatabase(t)
	db.start(plain).handle(numbered(0, 3))
	edited := strings.ReplaceAll(plain, " t ", " u ")
	db.start(edited).stops(numbered(0, 4), "--name t", "--name u")
	db.start(edited, store.Options{Name: "t"}).handle(numbered(0, 4))
	db.want("SELECT n FROM u", "(3)")
}

func TestNewerSchemaIsRefused(t *testing.T) {
	db := newDatabase(t)
	db.start(plain).handle(numbered(0, 1))
	db.exec("INSERT INTO sluice.migrations VALUES (999)")
	db.start(plain).stops(numbered(1, 2), "upgrade sluice")
}

func TestEveryTypeIsCopied(t *testing.T) {
	w := newDatabase(t).start(`
		CREATE STREAM s (b BOOLEAN, i INT, l BIGINT, x DOUBLE, m DECIMAL, v VARCHAR, y BYTES, d DATE, ts TIMESTAMP,
			xs ARRAY<DOUBLE>, vs ARRAY<VARCHAR>, o STRUCT<k INT>) WITH (KAFKA_TOPIC = 'a');
		CREATE TABLE t (b bool, i float8, l int8, x real, m numeric, v text, y bytea, d date, ts timestamptz, xs real[], vs text[], o jsonb);
		INSERT INTO t SELECT * FROM s;`)
	w.handle(values(0, `{"b":true,"i":-2,"l":9007199254740993,"x":0.5,"m":"-10000.050","v":"é","y":"AP8=","d":"1969-12-31",
		"ts":"1999-12-31T23:59:59.000001Z","xs":[1.5,null],"vs":[],"o":{"k":1}}`, `{"b":false}`))
	w.want("SELECT * FROM t",
		`(t,-2,9007199254740993,0.5,-10000.050,é,"\\x00ff",1969-12-31,"1999-12-31 23:59:59.000001+00","{1.5,NULL}",{},"{""k"": 1}") (f,,,,,,,,,,,)`)
}
