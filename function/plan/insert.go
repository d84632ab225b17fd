package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// insert writes a query's columns to the user's own table.
func (b *builder) insert(ctx context.Context, q *pipeline.Query, columns []column) error {
	if q.Columns != nil && len(q.Columns) != len(columns) {
		return q.Target.Pos.Errorf("the INSERT names %d columns and its SELECT gives %d; make them match", len(q.Columns), len(columns))
	}
	for i, name := range q.Columns {
		if columns[i].name = name.Value; slices.Contains(columnNames(columns[:i]), name.Value) {
			return name.Pos.Errorf("%s is named twice; remove one", name.Value)
		}
	}
	if b.tx == nil {
		if q.Conflict != nil {
			return errNeedsDatabase
		}
		return b.write(ctx, q, nil, columns)
	}
	table, err := store.DescribeTable(ctx, b.tx, q.Target.SQL())
	if data.IsPermanent(err) {
		return q.Target.Pos.Errorf("%w", err)
	} else if err != nil {
		return err
	}
	var known []string
	for _, c := range table.Columns {
		known = append(known, c.Name)
	}
	for _, name := range q.Columns {
		if !slices.Contains(known, name.Value) {
			return name.Pos.Errorf("the table %s has no column %s; %s", q.Target, name.Value, pipeline.Suggest(name.Value, known))
		}
	}
	if q.Columns == nil {
		if err := nameByPlace(q, columns, known); err != nil {
			return err
		}
	}
	return b.write(ctx, q, table, columns)
}

// nameByPlace fills a table's columns in order, as SQL does, unless the names
// show that something else was meant.
func nameByPlace(q *pipeline.Query, columns []column, known []string) error {
	for i, c := range columns {
		if place := slices.Index(known, c.name); i >= len(known) || place >= 0 && place != i {
			return q.Target.Pos.Errorf("the SELECT's columns do not line up with those of %s (%s); name them, as in INSERT INTO %[1]s (a, b)",
				q.Target, strings.Join(known, ", "))
		}
		columns[i].name = known[i]
	}
	return nil
}

// store keeps a derived stream in a table that is made for it.
func (b *builder) store(ctx context.Context, q *pipeline.Query, columns []column) error {
	if b.tx == nil {
		return b.write(ctx, q, nil, columns)
	}
	made := madeTable{name: q.Target.SQL(), create: "CREATE TABLE " + q.Target.SQL() + " (" + declare(columns) + ")"}
	if err := b.make(ctx, q.Name, "", made); err != nil {
		return err
	}
	table, err := store.DescribeTable(ctx, b.tx, made.name)
	if err != nil {
		return err
	}
	return b.write(ctx, q, table, columns)
}

func declare(columns []column) string {
	return joinEach(columns, ", ", func(_ int, c column) string { return pipeline.Quote(c.name) + " " + c.slot.sqlType })
}

// write adds the step that stores rows: by COPY, unless PostgreSQL has to convert
// a value or settle conflicts. With no table it only reports them, for a preview.
func (b *builder) write(ctx context.Context, q *pipeline.Query, table *store.Table, columns []column) error {
	send := func(context.Context, *run, *rows, *data.Frame) error { return nil }
	if table != nil {
		values, inputs, err := b.assignments(ctx, q, table, columns)
		if err != nil {
			return err
		}
		names := columnNames(columns)
		target := q.Target.SQL()
		if q.Alias != "" {
			target += " AS " + pipeline.Quote(q.Alias)
		}
		sql := "INSERT INTO " + target + " (" + quoteNames(names) + ")\nSELECT " + strings.Join(values, ", ") + "\nFROM " + inputRows(inputs)
		if q.Conflict != nil {
			return b.upsert(ctx, q, upsertTarget{table: table, columns: columns, values: values, inputs: inputs, insert: sql})
		}
		// The INSERT is checked even where COPY stands in for it, which has no such check.
		s, err := b.prepare(ctx, sql, inputs)
		if err != nil {
			return err
		}
		send = func(ctx context.Context, r *run, in *rows, _ *data.Frame) error {
			_, err := r.exec(ctx, request{statement: s, rows: in})
			return table.Explain(err, names)
		}
		if !slices.ContainsFunc(columns, func(c column) bool { return !table.CanCopy(c.name, c.typ) }) {
			b.program.notes[len(b.program.notes)-1].Text = "COPY " + table.Name + " (" + quoteNames(names) + ") FROM STDIN (FORMAT binary)"
			send = func(ctx context.Context, r *run, _ *rows, frame *data.Frame) error {
				return table.Copy(ctx, r.tx, frame)
			}
		}
	}
	b.addWrite(func(ctx context.Context, r *run, in *rows) error {
		frame := in.frame(columns)
		r.output(data.Output{Table: q.Name, Count: in.len(), Rows: frame})
		return send(ctx, r, in, frame)
	})
	return nil
}

// assignments writes each column's value for an INSERT. Beyond SQL's own
// conversions, text is read as any type, and any value may be stored as JSON.
func (b *builder) assignments(ctx context.Context, q *pipeline.Query, table *store.Table, columns []column) (values []string, inputs []*slot, _ error) {
	for i, c := range columns {
		target := table.Column(c.name)
		if target == nil {
			return nil, nil, b.pos.Errorf("the table %s has lost its column %s; add it again", q.Target, c.name)
		}
		sqlType, err := b.typeName(ctx, target.OID)
		if err != nil {
			return nil, nil, err
		}
		value := c.slot.name()
		isText := c.slot.sqlType == "text" || c.slot.sqlType == "character varying"
		switch {
		case isText, c.slot.sqlType == "text[]" && strings.HasSuffix(sqlType, "[]"):
			value += "::" + sqlType
		case target.OID == pgtype.JSONOID || target.OID == pgtype.JSONBOID:
			value = "to_jsonb(" + value + ")"
		}
		if q.Columns != nil {
			value = markAt(q.Columns[i].Pos) + value
		}
		if values = append(values, value); !slices.Contains(inputs, c.slot) {
			inputs = append(inputs, c.slot)
		}
	}
	return values, inputs, nil
}
