package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// screenFrom is the number of rows from which one query is cheaper than the failed COPYs that it may save.
const screenFrom = 200

type rowCheck struct{ Violation, Condition string }

// screen finds, all at once, the rows that break a CHECK or NOT NULL constraint,
// where COPY would stop at each in turn. It leaves to COPY any constraint whose
// outcome could differ from a query's, as with a trigger or a column's own collation.
func (t *Table) screen(ctx context.Context, tx *Tx, frame *data.Frame) ([]data.Refusal, error) {
	var names, arrays, aliases, casts []string
	var types []uint32
	var values [][]byte
	for _, column := range frame.Columns {
		target := t.Column(column.Name)
		if arrayOID, scalar := arrayOIDs[target.OID]; scalar {
			value, err := encoderFor(column.Type, target.OID).appendArray(nil, column, 0, column.Len(), target.OID)
			if err != nil {
				return nil, err
			}
			names, types, values = append(names, column.Name), append(types, arrayOID), append(values, value)
			arrays, aliases = append(arrays, fmt.Sprint("$", len(names))), append(aliases, fmt.Sprint("c", len(names)))
			casts = append(casts, fmt.Sprintf("c%d::%s AS %s", len(names), target.SQLType, pgx.Identifier{column.Name}.Sanitize()))
		}
	}
	checks, err := t.checksOn(ctx, tx, names)
	if err != nil || len(checks) == 0 {
		return nil, err
	}
	broken := "CASE"
	for i, check := range checks {
		broken += fmt.Sprintf(" WHEN NOT (%s) THEN %d", check.Condition, i)
	}
	sql := fmt.Sprintf(`
		SELECT * FROM (
			SELECT sluice_row - 1, %s END AS broken FROM (SELECT sluice_row, %s FROM unnest(%s) WITH ORDINALITY u (%s, sluice_row)) given
		) checked WHERE broken IS NOT NULL`, broken, strings.Join(casts, ", "), strings.Join(arrays, ", "), strings.Join(aliases, ", "))
	binary := []int16{pgx.BinaryFormatCode}
	rows := pgx.RowsFromResultReader(tx.TypeMap(), tx.PgConn().ExecParams(ctx, sql, values, types, binary, binary))
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (refusal data.Refusal, err error) {
		var check int
		if err = row.Scan(&refusal.Row, &check); err == nil {
			refusal.Reason = fmt.Sprintf("the row %s violates %s of %s", frame.AppendJSON(nil, refusal.Row), checks[check].Violation, t.Name)
		}
		return refusal, err
	})
}

// checksOn reads the constraints afresh, as one may have been dropped since the plan was bound.
func (t *Table) checksOn(ctx context.Context, tx *Tx, columns []string) ([]rowCheck, error) {
	rows, _ := tx.Query(ctx, `
		WITH given AS (
			SELECT attnum, attname, attnotnull FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
			WHERE attrelid = $1 AND attname = ANY ($2) AND attcollation = typcollation AND NOT EXISTS (
				SELECT FROM pg_trigger WHERE NOT tgisinternal AND (tgrelid = $1 OR tgrelid IN (SELECT relid FROM pg_partition_tree($1::oid::regclass)))))
		SELECT format('the not-null constraint on column %I', attname), format('%I IS NOT NULL', attname) FROM given WHERE attnotnull
		UNION ALL
		SELECT format('the check constraint %I', conname), pg_get_expr(conbin, conrelid) FROM pg_constraint
		WHERE conrelid = $1 AND contype = 'c' AND conkey <@ ARRAY(SELECT attnum FROM given)
			AND pg_get_constraintdef(oid) NOT LIKE '%NOT ENFORCED%'`, t.OID, columns)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[rowCheck])
}
