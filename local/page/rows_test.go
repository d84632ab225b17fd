package page

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
)

func database(t testing.TB, sql string) *pgxpool.Pool {
	t.Helper()
	pool, err := config.NewPool(t.Context(), testkit.Database(t))
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	testkit.Must(t, store.New(pool, &pipeline.Pipeline{}, store.Options{}).Migrate(t.Context()))
	_, err = pool.Exec(t.Context(), sql)
	testkit.Must(t, err)
	return pool
}

// tablesOfSize makes a table for each way of finding the last rows.
func tablesOfSize(rows int) string {
	return fmt.Sprintf(`
		CREATE TABLE serial (id serial, n int);
		INSERT INTO serial (n) SELECT generate_series(1, %[1]d);
		ALTER TABLE serial ADD PRIMARY KEY (id);
		CREATE TABLE windowed AS SELECT n, timestamp 'epoch' + n * interval '1 minute' AS windowstart, 0 AS sluice_hidden
			FROM generate_series(%[1]d, 1, -1) n;
		CREATE INDEX ON windowed (windowstart, n);
		CREATE TABLE "No Index" AS SELECT generate_series(1, %[1]d) AS n;`, rows)
}

func TestTheLastRowsAreFoundWithoutAScan(t *testing.T) {
	const rows = 100_000
	pool := database(t, tablesOfSize(rows))
	for _, stage := range []string{"SELECT 'with no statistics'", "ANALYZE"} {
		_, err := pool.Exec(t.Context(), stage)
		testkit.Must(t, err)
		for table, want := range map[string]string{
			"serial":     `id [id n] [100000 100000]`,
			"windowed":   `windowstart [n windowstart] [100000 "1970-03-11T10:40:00"]`,
			`"No Index"`: ` [n] [100000]`,
		} {
			tx, err := pool.Begin(t.Context())
			testkit.Must(t, err)
			read := func() (tuples int) {
				testkit.Must(t, tx.QueryRow(t.Context(),
					"SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables WHERE relid = $1::regclass", table).Scan(&tuples))
				return tuples
			}
			before := read()
			end, err := readEnd(t.Context(), tx, table)
			testkit.Must(t, err)
			if got := fmt.Sprintf("%s %s %s", end.Order, end.Columns, end.Rows[0]); got != want || len(end.Rows) != shownRows {
				t.Errorf("%s: %d rows, from %s; want %s", table, len(end.Rows), got, want)
			}
			if tuples := read() - before; tuples > rows/20 {
				t.Errorf("%s: %d rows were read", table, tuples)
			}
			testkit.Must(t, tx.Rollback(t.Context()))
		}
	}
}

func TestOnlyThePipelinesOwnRowsAreShown(t *testing.T) {
	pool := database(t, `
		CREATE TABLE private AS SELECT 1 AS n;
		CREATE TABLE notes AS SELECT repeat('é', 9000) AS long, NULL::int AS nothing, '{"a": 1}'::json AS "a""b";
		CREATE TABLE parts (n int) PARTITION BY RANGE (n);
		INSERT INTO sluice.dead_letters (pipeline, topic, partition, "offset", stage, reason, value, timestamp_ms, message_id, fixture, created_at)
		SELECT p, 't', 1, 7, 'decode', 'for ' || p, '\x61ff', 0, '', false, '2024-03-01 11:00Z' FROM unnest('{ours,theirs}'::text[]) p`)
	handler := mounted(t, View{Name: "ours", Pool: pool, Pipeline: &pipeline.Pipeline{Tables: []string{"notes", "parts", "not_yet"}}}, "", "127.0.0.1")
	for path, want := range map[string]string{
		"rows?table=notes":   `"rows":[["` + strings.Repeat("é", shownChars) + `…",null,{"a":1}]]`,
		"rows?table=not_yet": `"rows":[]`,
		"rows?table=parts":   "without a scan",
		"rows?table=private": "writes no such table",
		"dead-letters":       `[{"time":"2024-03-01 11:00:00","record":"t-1 @7","stage":"decode","reason":"for ours","value":"a` + "\uFFFD" + `"}]`,
	} {
		if got := get(handler, "http://localhost/api/"+path).Body.String(); !strings.Contains(got, want) {
			t.Errorf("%s = %.200s\nwant %.200s", path, got, want)
		}
	}
}

// BenchmarkTenMillionRows times each of the page's requests over tables of that
// size, and a million dead letters. Filling them takes about a minute and 2 GB.
func BenchmarkTenMillionRows(b *testing.B) {
	pool := database(b, tablesOfSize(10_000_000)+`
		INSERT INTO sluice.dead_letters (pipeline, topic, partition, "offset", stage, reason, value, timestamp_ms, message_id, fixture)
		SELECT 'p', 't', 0, n, 'decode', 'bad', 'x', 0, '', false FROM generate_series(1, 1000000) n; ANALYZE`)
	handler := mounted(b, View{Name: "p", Pool: pool, Pipeline: &pipeline.Pipeline{Tables: []string{"serial", "windowed", `"No Index"`}}}, "", "127.0.0.1")
	for _, path := range []string{"status", "dead-letters", "rows?table=serial", "rows?table=windowed", "rows?table=%22No+Index%22"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				if got := get(handler, "http://localhost/api/"+path); got.Code != http.StatusOK {
					b.Fatal(got.Body)
				}
			}
		})
	}
}
