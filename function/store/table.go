package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
)

// Table is what the catalog said of a table when the plan was bound.
type Table struct {
	OID     uint32
	Name    string // quoted and qualified as SQL needs it
	Columns []TableColumn

	// copyable is false where COPY would fail or differ from INSERT: for a view,
	// or a table with rules or row security.
	copyable bool
}

// TableColumn is one column of a Table.
type TableColumn struct {
	Name    string
	OID     uint32
	SQLType string

	// Computed means that an expression or a trigger may fill it from the row's other values.
	Computed bool

	// SerialKeys names the unique indexes on just this column, if a sequence fills it.
	SerialKeys []string
}

// DescribeTable looks up a table by its name as SQL spells it.
func DescribeTable(ctx context.Context, tx *Tx, name string) (*Table, error) {
	var table Table
	err := tx.QueryRow(ctx, `
		SELECT oid, oid::regclass::text, relkind <> 'v' AND NOT relhasrules AND NOT row_security_active(oid)
		FROM pg_class WHERE oid = to_regclass($1)`, name).Scan(&table.OID, &table.Name, &table.copyable)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, data.Permanentf("table %s does not exist: create it, or add CREATE TABLE to the pipeline file. "+
			"If it was dropped, restore it, or run `sluice reset` to make it again and score the topic from its start", name)
	} else if err != nil {
		return nil, fmt.Errorf("look up table %s: %w", name, err)
	}
	rows, _ := tx.Query(ctx, `
		SELECT attname, atttypid, format_type(atttypid, atttypmod),
			atthasdef OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal), ARRAY(
			SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid
			WHERE indrelid = attrelid AND indisunique AND indnkeyatts = 1 AND indkey[0] = attnum
				AND pg_get_serial_sequence($2, attname) IS NOT NULL)
		FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table.OID, table.Name)
	if table.Columns, err = pgx.CollectRows(rows, pgx.RowToStructByPos[TableColumn]); err != nil {
		return nil, fmt.Errorf("look up the columns of %s: %w", name, err)
	}
	return &table, nil
}

// Column returns the column of that name, or nil.
func (t *Table) Column(name string) *TableColumn {
	if i := slices.IndexFunc(t.Columns, func(c TableColumn) bool { return c.Name == name }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// CanCopy reports whether Copy can write values of that type to a column.
func (t *Table) CanCopy(column string, from data.Type) bool {
	target := t.Column(column)
	return t.copyable && target != nil && encoderFor(from, target.OID) != nil
}

// Explain makes err permanent if it looks like a bad row but comes from a column
// that the statement does not write, so that any row would meet it.
func (t *Table) Explain(err error, written []string) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	// The column may be newer than what is known of the table.
	inTrigger := pgErr.Where != "" && !strings.HasPrefix(pgErr.Where, "COPY ")
	if name := pgErr.ColumnName; pgErr.Code == notNullViolation && name != "" && !inTrigger && !slices.Contains(written, name) {
		if column := t.Column(name); column == nil || !column.Computed {
			return data.Permanentf("column %s of %s is NOT NULL and gets no value: give it a default, or add it to the INSERT", name, t.Name)
		}
	}
	for _, column := range t.Columns {
		switch {
		case slices.Contains(written, column.Name):
		case pgErr.Code == uniqueViolation && slices.Contains(column.SerialKeys, pgErr.ConstraintName):
			return data.Permanentf("the sequence of column %[1]s is behind the rows of %[2]s: run "+
				"SELECT setval(pg_get_serial_sequence('%[2]s', '%[1]s'), max(%[1]s)) FROM %[2]s", column.Name, t.Name)
		case pgErr.Code == numericOutOfRange && pgErr.Routine == "int84" && len(column.SerialKeys) > 0 && copyLine(pgErr) > 0:
			return sequenceExhausted(pgErr) // a bigint sequence on an integer column
		}
	}
	return err
}
