package main

import (
	"context"
	"fmt"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// job is work that contenders are given, with the way to follow and check it.
type job struct {
	feed
	schema string // run on each trial's database

	// progress is a cheap query for the number of records that are committed.
	// If it can run ahead, as with several writers, finished confirms the end.
	progress, finished string

	check func(context.Context, *trial) error
}

const irisTable = "CREATE TABLE iris_prediction (id SERIAL PRIMARY KEY, timestamp timestamp, iris_class int)"

// indexOfRow gives the number of the record that a row of iris_prediction came from.
var indexOfRow = fmt.Sprintf("((extract(epoch FROM timestamp) * 1000)::bigint - %d)", tutorial.Time(0).UnixMilli())

// irisJob wants a row for each record, with the class that scikit-learn gives it.
func irisJob(f feed) job {
	j := job{feed: f, schema: irisTable, check: wantRows(f.records, irisClasses(), "true")}
	j.progress = "SELECT coalesce((SELECT " + indexOfRow + " + 1 FROM iris_prediction ORDER BY id DESC LIMIT 1), 0)"
	if f.partitions != 1 {
		j.progress = "SELECT coalesce(max(id), 0) FROM iris_prediction"
		j.finished = fmt.Sprintf("SELECT count(*) >= %d FROM iris_prediction", f.records)
	}
	return j
}

func irisClasses() []int {
	classes := make([]int, tutorial.Flowers)
	for i := range classes {
		classes[i] = tutorial.Class(i)
	}
	return classes
}

// wantRows checks for exactly one row for each record i that meets a condition, with the classes in turn.
func wantRows(records int, classes []int, condition string) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		var wrong int
		err := t.conn.QueryRow(ctx, `
			SELECT count(*) FROM (SELECT i, ($2::int[])[i % cardinality($2) + 1] AS class FROM generate_series(0, $1 - 1) i WHERE `+condition+`) wanted
			FULL JOIN (SELECT `+indexOfRow+` AS i, min(iris_class) AS class, count(*) AS copies FROM iris_prediction GROUP BY 1) stored USING (i)
			WHERE (wanted.class = stored.class AND copies = 1) IS NOT TRUE`, records, classes).Scan(&wrong)
		if err == nil && wrong > 0 {
			err = fmt.Errorf("%d records are missing, repeated or wrong", wrong)
		}
		return err
	}
}
