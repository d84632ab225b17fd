package tutorial

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Verify returns an error unless iris_prediction holds the right row for each
// record from up to, but not including, to: each once, and no other row.
func Verify(ctx context.Context, databaseURL string, from, to int) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var (
		at     time.Time
		class  int
		stored = make([]bool, to-from)
	)
	rows, _ := conn.Query(ctx, "SELECT timestamp, iris_class FROM iris_prediction") // ForEachRow reports the error
	_, err = pgx.ForEachRow(rows, []any{&at, &class}, func() error {
		i := Index(at)
		switch {
		case i < from || i >= to || !at.Equal(Time(i)):
			return fmt.Errorf("a row has the time %v, which none of records %d to %d has", at, from, to-1)
		case stored[i-from]:
			return fmt.Errorf("record %d is stored twice", i)
		case class != Class(i):
			return fmt.Errorf("record %d has class %d, want %d", i, class, Class(i))
		}
		stored[i-from] = true
		return nil
	})
	if err != nil {
		return fmt.Errorf("iris_prediction: %w", err)
	}
	if missing := slices.Index(stored, false); missing >= 0 {
		return fmt.Errorf("iris_prediction: record %d is missing", from+missing)
	}
	return nil
}
