package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/server/wire"
	"github.com/sluice-ml/sluice/runtime/config"
)

// describe reads DESCRIBE [STREAM | TABLE | MODEL] name. It shows no option's value.
func (s *Server) describe(ctx context.Context, c catalog, statement pipeline.Statement, out *answer) error {
	objects, rest := []string{"stream", "table", "model"}, pipeline.Expr(statement.Tokens[1:])
	if rest.At(0).Is(objects...) && rest.At(1).IsName() {
		objects, rest = []string{rest[0].Value}, rest[1:]
	}
	name, rest, ok := nameAt(rest)
	if !ok || len(rest) > 0 {
		return statement.Pos.Errorf("write DESCRIBE and the name of a stream, a table or a model")
	}
	var rows [][]string
	var err error
	switch i := c.statements.find(name.String(), objects...); {
	case i < 0 || objectOf(c.statements[i]) == "table":
		if rows, err = s.describeTable(ctx, name); err == nil && (len(rows) == 0 || !slices.Contains(objects, "table")) {
			return name.Pos.Errorf("there is no %s %s; %s", strings.Join(objects, " or "), name, pipeline.Suggest(name.String(), names(c.statements)))
		}
	case c.statements[i].Kind == pipeline.CreateStreamAs:
		rows, err = s.describeDerived(ctx, c, name.String())
	default:
		rows, err = s.describeDeclared(c.statements[i])
	}
	if err != nil {
		return err
	}
	return out.list([]string{"name", "type", "note"}, rows)
}

func names(statements script) (names []string) {
	for _, s := range statements {
		if slices.Contains([]string{"stream", "table", "model"}, objectOf(s)) {
			names = append(names, s.Name)
		}
	}
	return names
}

func fieldRows(fields []data.Field, note string) (rows [][]string) {
	for _, field := range fields {
		rows = append(rows, []string{field.Name, field.Type.String(), note})
	}
	return rows
}

func (s *Server) describeDeclared(statement pipeline.Statement) ([][]string, error) {
	p, err := s.assemble(script{statement})
	if err != nil {
		return nil, err
	}
	if len(p.Models) > 0 {
		return append(fieldRows(p.Models[0].Inputs, "input"), []string{"PREDICT(" + statement.Name + ")", p.Models[0].Returns.String(), "result"}), nil
	}
	rows := fieldRows(p.Sources[0].Columns, "")
	for _, row := range rows {
		if row[0] == p.Sources[0].Timestamp {
			row[2] = "event time"
		}
	}
	return append(rows, fieldRows(pipeline.RowColumns(), "of the record")...), nil
}

func (s *Server) describeDerived(ctx context.Context, c catalog, name string) (rows [][]string, err error) {
	err = s.rehearse(ctx, c.pipeline, c.statements, func(app *config.App, tx *store.Tx) error {
		fields, err := app.Function.Plan().Columns(ctx, tx, name)
		rows = fieldRows(fields, "")
		return err
	})
	return rows, err
}

func (s *Server) describeTable(ctx context.Context, name pipeline.Name) ([][]string, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT ARRAY[attname::text, upper(format_type(atttypid, atttypmod)), CASE
			WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey)) THEN 'primary key'
			WHEN attnotnull THEN 'not null' ELSE '' END]
		FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, name.SQL())
	return pgx.CollectRows(rows, pgx.RowTo[[]string])
}

// explain lists the steps of a query that is kept, of one that is not, or of a SELECT.
func (s *Server) explain(ctx context.Context, c catalog, statement pipeline.Statement, out *answer) error {
	rest := pipeline.Expr(statement.Tokens[1:])
	if len(rest) == 0 {
		return statement.Pos.Errorf("write EXPLAIN and a query's name, a SELECT, or a statement that would start a query")
	}
	split, err := pipeline.Split("", []byte(rest.String()))
	if err != nil {
		return err
	}
	query := split[0]
	query.Pos, query.Tokens = rest[0].Pos, rest

	statements := c.statements
	switch name, after, isName := nameAt(rest); {
	case isName && len(after) == 0:
		i := slices.IndexFunc(statements, func(kept pipeline.Statement) bool {
			return len(kept.Reads) > 0 && (kept.Name == name.String() || queryID(kept) == name.String())
		})
		if i < 0 {
			return name.Pos.Errorf("there is no query %s; SHOW QUERIES lists them", name)
		}
		query = statements[i]
	case isSelect(query):
		return s.explainSelect(ctx, c, query, out)
	case len(query.Reads) == 0 || query.Kind == pipeline.Other:
		return query.Pos.Errorf("only a query has steps; EXPLAIN a SELECT, INSERT INTO … SELECT or CREATE … AS SELECT")
	default:
		d := draft{statements: slices.Clone(statements)}
		if err := d.apply(query); err != nil {
			return err
		}
		statements = d.statements
	}
	var text string
	err = s.rehearse(ctx, c.pipeline, statements, func(app *config.App, tx *store.Tx) (err error) {
		text, err = steps(ctx, app, tx, statements.feeding(script{query}.has))
		return err
	})
	if err != nil {
		return err
	}
	return out.send(wire.Line{Text: text}, wire.Line{Done: "Explained"})
}

func (s *Server) explainSelect(ctx context.Context, c catalog, query pipeline.Statement, out *answer) error {
	topic, err := readsTopic(c.statements, query)
	if err != nil {
		return err
	}
	var text string
	err = s.read(ctx, func(conn *pgx.Conn) error {
		if !topic {
			rows, _ := conn.Query(ctx, "EXPLAIN "+postgresText(query.Tokens))
			lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
			text = strings.Join(lines, "\n")
			return err
		}
		q, err := selectionOf(query)
		if err != nil {
			return err
		}
		app, err := s.buildSelect(ctx, c, q.body)
		if err != nil {
			return err
		}
		defer app.Close()
		text, err = steps(ctx, app, &store.Tx{Conn: conn, Pipeline: app.Name}, app.Pipeline.Statements)
		return err
	})
	if err != nil {
		return err
	}
	return out.send(wire.Line{Text: text}, wire.Line{Done: "Explained"})
}

// steps spells the plan of some of a pipeline's statements.
func steps(ctx context.Context, app *config.App, tx *store.Tx, of script) (string, error) {
	notes, err := app.Function.Plan().Explain(ctx, tx)
	var text strings.Builder
	for _, statement := range of {
		var own []string
		if source := app.Pipeline.Source(bare(statement.Name)); source != nil && statement.Kind != pipeline.CreateModel {
			own = append(own, "decode "+string(source.Format)+" from "+strings.Join(source.Topics, ", "))
		}
		for _, note := range notes {
			if (note.Name == statement.Name || note.Name == bare(statement.Name)) && statement.Kind != pipeline.CreateModel {
				own = append(own, strings.ReplaceAll(note.Text, "\n", "\n    "))
			}
		}
		if len(own) > 0 {
			text.WriteString(strings.Replace(statement.Name, liveName, "SELECT", 1) + "\n  - " + strings.Join(own, "\n  - ") + "\n")
		}
	}
	return text.String(), err
}

var errRehearsed = errors.New("rehearsed")

// rehearse runs work where the statements would be bound, and rolls that back.
func (s *Server) rehearse(ctx context.Context, name string, statements script, work func(*config.App, *store.Tx) error) error {
	p, err := s.assemble(statements)
	if err != nil {
		return err
	}
	var app *config.App
	app, err = s.build(ctx, name, p, config.WithGuard(func(_ context.Context, tx *store.Tx) error {
		return cmp.Or(work(app, tx), errRehearsed)
	}))
	if err != nil {
		return err
	}
	defer app.Close()
	return ignore(app.SetUp(ctx), errRehearsed)
}
