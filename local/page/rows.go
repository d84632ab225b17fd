package page

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/pipeline"
)

const (
	shownRows  = 50
	shownChars = 500 // of one value
	lastPages  = 16  // of a table that has no index to read backwards
)

// tableEnd is the last rows of a table.
type tableEnd struct {
	Columns  []string            `json:"columns"`
	Rows     [][]json.RawMessage `json:"rows"`
	Order    string              `json:"order"`    // the column that they are last by; "" for their place in storage
	Estimate float64             `json:"estimate"` // of all rows, from the planner's statistics; negative if there are none
}

// layoutSQL finds an index whose far end holds the newest rows: by a window's
// bound, else by a time, else by a generated number.
const layoutSQL = `
SELECT c.oid::regclass::text, c.reltuples, pg_relation_size(c.oid) / current_setting('block_size')::int, c.relkind = 'r',
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
       coalesce((
         SELECT a.attname::text
         FROM pg_index i
         JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
         JOIN pg_opclass o ON o.oid = i.indclass[0] AND o.opcdefault
         JOIN pg_am m ON m.oid = o.opcmethod AND m.amname = 'btree'
         WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND i.indoption[0] IN (0, 3)
           AND (a.atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)
                OR pg_get_serial_sequence(c.oid::regclass::text, a.attname) IS NOT NULL)
         ORDER BY a.attname LIKE 'window%' DESC, a.atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype) DESC, a.attnum
         LIMIT 1), '')
FROM pg_class c WHERE c.oid = to_regclass($1)`

// readEnd reads a bounded number of pages however large the table is.
func readEnd(ctx context.Context, tx pgx.Tx, name string) (tableEnd, error) {
	end := tableEnd{Columns: []string{}, Rows: [][]json.RawMessage{}}
	var (
		table   string
		pages   int64
		heap    bool
		columns []string
	)
	err := tx.QueryRow(ctx, layoutSQL, name).Scan(&table, &end.Estimate, &pages, &heap, &columns, &end.Order)
	if errors.Is(err, pgx.ErrNoRows) {
		return end, nil // it is made with the first batch
	} else if err != nil {
		return end, err
	}

	var values []string
	for _, column := range columns {
		if !strings.HasPrefix(column, pipeline.ReservedPrefix) {
			end.Columns = append(end.Columns, column)
			values = append(values, fmt.Sprintf(
				`CASE WHEN length(%[1]s::text) > %[2]d THEN to_json(left(%[1]s::text, %[2]d) || '…') ELSE coalesce(to_json(%[1]s), 'null') END`,
				pipeline.Quote(column), shownChars))
		}
	}
	var last, steady string
	switch {
	case end.Order != "":
		last = fmt.Sprintf("WHERE %[1]s IS NOT NULL ORDER BY %[1]s DESC", pipeline.Quote(end.Order))
		steady = fmt.Sprintf("ORDER BY %s DESC, (t.*)::text", pipeline.Quote(end.Order)) // or a window's rows would swap places
	case heap:
		last = fmt.Sprintf("WHERE ctid >= '(%d,0)' ORDER BY ctid DESC", max(0, pages-lastPages))
	default:
		return end, errNoOrder
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf("SELECT array_to_json(ARRAY[%s]::json[]) FROM (SELECT * FROM %s %s LIMIT %d) t %s",
		strings.Join(values, ", "), table, last, shownRows, steady))
	end.Rows, err = pgx.AppendRows(end.Rows, rows, pgx.RowTo[[]json.RawMessage])
	return end, err
}

var errNoOrder = errors.New("its last rows cannot be found without a scan: add an index on a time or a SERIAL column")
