package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// Copy writes a frame's columns to the table's columns of the same names, each
// of which CanCopy must allow.
func (t *Table) Copy(ctx context.Context, tx *Tx, frame *data.Frame) error {
	if frame.Len() == 0 {
		return nil
	}
	var names, quoted []string
	var types []uint32
	for _, column := range frame.Columns {
		names = append(names, column.Name)
		quoted = append(quoted, pgx.Identifier{column.Name}.Sanitize())
		types = append(types, t.Column(column.Name).OID)
	}
	sql := "COPY " + t.Name + " (" + strings.Join(quoted, ", ") + ") FROM STDIN (FORMAT binary)"
	tx.deferOnce(sql, "SELECT sluice.expect_columns($1::text::regclass, $2, $3)", t.Name, types, names)

	rows, refusals := encodeRows(frame, types)
	if len(refusals) == 0 && tx.searching && frame.Len() >= screenFrom {
		var err error
		if refusals, err = t.screen(ctx, tx, frame); err != nil {
			return fmt.Errorf("look for the rows that %s refuses: %w", t.Name, err)
		}
	}
	if len(refusals) > 0 {
		return &BlameError{Stage: data.StageInsert, Frame: frame, Refusals: refusals}
	}
	if _, err := tx.PgConn().CopyFrom(ctx, bytes.NewReader(rows), sql); err != nil {
		return blameLine(t.Explain(fmt.Errorf("copy into %s: %w", t.Name, err), names), frame)
	}
	return nil
}

func encodeRows(frame *data.Frame, types []uint32) (buf []byte, refusals []data.Refusal) {
	size := len(copyHeader) + 2*frame.Len() + len(copyTrailer)
	encode := make([]encoder, len(types))
	for i, column := range frame.Columns {
		encode[i] = encoderFor(column.Type, types[i])
		size += 12*frame.Len() + len(column.Bytes)
	}
	buf = append(make([]byte, 0, size), copyHeader...)
	for row := range frame.Len() {
		buf = binary.BigEndian.AppendUint16(buf, uint16(len(encode)))
		for i, column := range frame.Columns {
			var err error
			if buf, err = encode[i].append(buf, column, row); err != nil {
				refusals = append(refusals, data.Refusal{Row: row, Reason: err.Error()})
			}
		}
	}
	return append(buf, copyTrailer...), refusals
}

// blameLine spares the search for a bad row where PostgreSQL has named it. That
// holds only for a fault of the row alone: a conflict may be with an earlier row
// that a later statement will refuse.
func blameLine(err error, frame *data.Frame) error {
	pgErr := recordFault(err)
	if pgErr == nil {
		return err
	}
	rowAlone := strings.HasPrefix(pgErr.Code, "22") || hasState(err, notNullViolation, checkViolation)
	line := copyLine(pgErr)
	if !rowAlone || line < 1 || line > frame.Len() {
		return err
	}
	return &BlameError{Stage: data.StageInsert, Frame: frame, Refusals: []data.Refusal{{Row: line - 1, Reason: reasonOf(pgErr)}}}
}

var copyContext = regexp.MustCompile(`(?:^|\n)COPY [^,]+, line (\d+)(?:, column [^\n]*)?$`)

// copyLine returns the row, from 1, at which a COPY failed, or 0 if unknown.
func copyLine(err *pgconn.PgError) int {
	match := copyContext.FindStringSubmatch(err.Where)
	if match == nil {
		return 0
	}
	line, _ := strconv.Atoi(match[1])
	return line
}
