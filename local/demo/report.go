package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// progressBar redraws itself on a terminal. In a log it takes a line for each quarter.
type progressBar struct {
	out      io.Writer
	terminal bool
	total    int
	quarter  int
}

func (b *progressBar) show(done int) {
	const width = 40
	done = min(done, b.total)
	filled := width * done / b.total
	line := fmt.Sprintf("[%s%s] %3d%%  %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*done/b.total, grouped(done))
	if b.terminal {
		fmt.Fprint(b.out, "\r", line)
	} else if quarter := 4 * done / b.total; quarter > b.quarter {
		b.quarter = quarter
		fmt.Fprintln(b.out, line)
	}
}

func (b *progressBar) finish() {
	if b.terminal {
		fmt.Fprintln(b.out)
	}
}

// report prints the first rows of iris_prediction, its totals and the rate.
func report(ctx context.Context, out io.Writer, conn *pgx.Conn, took time.Duration) error {
	const firstRows = "SELECT id, timestamp, iris_class FROM iris_prediction ORDER BY id LIMIT 5"
	var (
		id, class, count, total, deadLetters int
		at                                   time.Time
		classes                              []string
	)
	fmt.Fprintf(out, "\n%s;\n\n%4s  %-23s  %s\n", firstRows, "id", "timestamp", "iris_class")
	rows, _ := conn.Query(ctx, firstRows) // ForEachRow reports the error
	if _, err := pgx.ForEachRow(rows, []any{&id, &at, &class}, func() error {
		_, err := fmt.Fprintf(out, "%4d  %s  %10d\n", id, at.Format("2006-01-02 15:04:05.000"), class)
		return err
	}); err != nil {
		return err
	}
	rows, _ = conn.Query(ctx, "SELECT iris_class, count(*) FROM iris_prediction GROUP BY 1 ORDER BY 1")
	if _, err := pgx.ForEachRow(rows, []any{&class, &count}, func() error {
		total += count
		classes = append(classes, fmt.Sprintf("%s of class %d", grouped(count), class))
		return nil
	}); err != nil {
		return err
	}
	if err := conn.QueryRow(ctx, "SELECT count(*) FROM sluice.dead_letters").Scan(&deadLetters); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nRows:    %s (%s); dead letters: %d\n", grouped(total), strings.Join(classes, ", "), deadLetters)
	fmt.Fprintf(out, "Rate:    %s records a second (%.2f s, with start-up and the producer)\n", grouped(int(float64(total)/took.Seconds())), took.Seconds())
	return nil
}

func grouped(n int) string { return message.NewPrinter(language.English).Sprintf("%d", n) }
