package testkit_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/testkit"
)

func TestEachDatabaseIsEmptyAndNotInUTC(t *testing.T) {
	for _, name := range []string{"one", "another"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn, err := pgx.Connect(t.Context(), testkit.Database(t))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close(t.Context())
			if _, err := conn.Exec(t.Context(), "CREATE TABLE same_name ()"); err != nil {
				t.Fatal(err)
			}
			var zone string
			if err := conn.QueryRow(t.Context(), "SHOW timezone").Scan(&zone); err != nil || zone != testkit.TimeZone {
				t.Errorf("time zone = %q, %v; want %s", zone, err, testkit.TimeZone)
			}
		})
	}
}
