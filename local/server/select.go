package server

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/server/wire"
)

// connect gives a client's SQL a connection of its own, so that it takes none
// from the pipeline and leaves no setting or lock behind in a pool.
func (s *Server) connect(ctx context.Context) (conn *pgx.Conn, hangUp func(), err error) {
	if conn, err = pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig); err != nil {
		return nil, nil, err
	}
	return conn, func() { _ = conn.Close(context.WithoutCancel(ctx)) }, nil
}

const beginReading = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"

// read runs work in a transaction that cannot write.
func (s *Server) read(ctx context.Context, work func(*pgx.Conn) error) error {
	conn, hangUp, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp()
	if _, err := conn.Exec(ctx, beginReading); err != nil {
		return err
	}
	return work(conn)
}

// postgresText spells tokens for PostgreSQL, which has no `names`.
func postgresText(tokens pipeline.Expr) string {
	spelled := append(pipeline.Expr{}, tokens...)
	for i, token := range spelled {
		if token.Kind == pipeline.QuotedName {
			spelled[i].Text = pipeline.Quote(token.Value)
		}
	}
	return spelled.String()
}

// selectRows runs a query in PostgreSQL, and passes its rows on as they come.
func (s *Server) selectRows(ctx context.Context, sql string, out *answer) error {
	rows := 0
	err := s.read(ctx, func(conn *pgx.Conn) error {
		return queryJSON(ctx, conn, sql, func(line wire.Line) error {
			if line.Row != nil {
				rows++
			}
			return out.add(line)
		})
	})
	if err != nil {
		return err
	}
	return out.send(wire.Line{Done: count(rows, "row")})
}

// queryJSON hands over a query's columns and then its rows. PostgreSQL writes
// the JSON, so that every type has a form and no number loses a digit.
func queryJSON(ctx context.Context, conn *pgx.Conn, sql string, each func(wire.Line) error) error {
	described, err := conn.PgConn().Prepare(ctx, "", sql, nil)
	if err != nil {
		return err
	}
	var head wire.Line
	var aliases, values []string
	for i, field := range described.Fields {
		head.Columns = append(head.Columns, wire.Column{Name: field.Name, Type: typeName(conn.TypeMap(), field.DataTypeOID)})
		aliases, values = append(aliases, fmt.Sprintf("c%d", i)), append(values, fmt.Sprintf("to_json(c%d)", i))
	}
	if len(aliases) == 0 {
		return data.Permanentf("the query returns no columns: name some after SELECT, with no INTO")
	}
	result := conn.PgConn().ExecParams(ctx,
		fmt.Sprintf("SELECT %s FROM (%s) q(%s)", strings.Join(values, ", "), sql, strings.Join(aliases, ", ")), nil, nil, nil, nil)
	if result.FieldDescriptions() != nil {
		err = each(head)
	}
	for err == nil && result.NextRow() {
		row := make([]json.RawMessage, len(aliases))
		for i, value := range result.Values() {
			row[i] = append(json.RawMessage(nil), value...) // nil stays nil, which is written as null
		}
		err = each(wire.Line{Row: row})
	}
	if err != nil {
		return err // without reading the rest: the caller hangs up
	}
	_, err = result.Close()
	return err
}

// typeName spells a PostgreSQL type as a pipeline file would, where it has a word for it.
func typeName(types *pgtype.Map, oid uint32) string {
	known, ok := types.TypeForOID(oid)
	if !ok {
		return "OTHER"
	}
	if array, ok := known.Codec.(*pgtype.ArrayCodec); ok {
		return "ARRAY<" + typeName(types, array.ElementType.OID) + ">"
	}
	switch known.Name {
	case "bool":
		return "BOOLEAN"
	case "int2", "int4":
		return "INT"
	case "int8":
		return "BIGINT"
	case "float4", "float8":
		return "DOUBLE"
	case "numeric":
		return "DECIMAL"
	case "text", "bpchar", "name":
		return "VARCHAR"
	default:
		return strings.ToUpper(known.Name)
	}
}
