package plan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// Every statement takes these parameters, and then one array for each of its
// inputs. Values reach PostgreSQL in no other way, so they never become SQL.
const (
	paramFixture   = "$1"
	paramLastRow   = "$2"
	paramFrom      = "$3"
	paramTo        = "$4"
	paramAddresses = "$5"
	firstInput     = 6
)

// A statement is generated SQL that PostgreSQL has checked.
type statement struct {
	sql     string
	inputs  []*slot
	results []column
	types   []uint32 // of the parameters
	formats []int16  // of the results
}

// A tracedStatement is a write, and its twin that returns what it wrote.
type tracedStatement struct{ plain, traced *statement }

func (t tracedStatement) choose(r *run) *statement {
	if r.tracing() {
		return t.traced
	}
	return t.plain
}

// A request is a statement with the values of its parameters.
type request struct {
	*statement
	rows      *rows
	from, to  int64
	addresses [][]byte
}

var (
	savepoint = request{statement: &statement{sql: "SAVEPOINT step"}}
	rollBack  = request{statement: &statement{sql: "ROLLBACK TO step"}}
	release   = request{statement: &statement{sql: "RELEASE step"}}
)

// A reply is a statement's result, and the count of rows that it returned or changed.
type reply struct {
	columns []*data.Column
	count   int
}

// mark, which no pipeline file can contain, brackets the place in the file that
// the SQL after it comes from. It is taken out before PostgreSQL sees it.
const mark = "\x00"

func markAt(pos pipeline.Position) string {
	return fmt.Sprintf("%s%d %d%[1]s", mark, pos.Line, pos.Column)
}

// unmark returns plain SQL, and the place in the file of its nth character.
func unmark(marked string, n int, fallback pipeline.Position) (sql string, pos pipeline.Position) {
	var plain strings.Builder
	pos, at, characters := fallback, fallback, 0
	for i, piece := range strings.Split(marked, mark) {
		if i%2 == 1 {
			_, _ = fmt.Sscan(piece, &at.Line, &at.Column) // markAt wrote it
			continue
		}
		if characters < n {
			pos = at
		}
		plain.WriteString(piece)
		characters += utf8.RuneCountInString(piece)
	}
	return plain.String(), pos
}

func plain(marked string) string {
	sql, _ := unmark(marked, 0, pipeline.Position{})
	return sql
}

var errNeedsDatabase = errors.New("only PostgreSQL can run this statement")

// describe has PostgreSQL parse a statement and name the types of its results.
func (b *builder) describe(ctx context.Context, marked string, inputs []*slot) (*statement, error) {
	if b.mistake != nil {
		return nil, b.mistake
	}
	if b.tx == nil {
		return nil, errNeedsDatabase
	}
	s := &statement{
		sql: plain(marked), inputs: inputs,
		types: []uint32{pgtype.BoolOID, pgtype.Int4OID, pgtype.TimestampOID, pgtype.TimestampOID, pgtype.TIDArrayOID},
	}
	for _, input := range inputs {
		oid, _, err := arrayParameter(data.NewColumn(data.Field{Type: input.typ}, 0))
		if err != nil {
			return nil, err
		}
		s.types = append(s.types, oid)
	}
	description, err := b.tx.PgConn().Prepare(ctx, "", s.sql, s.types)
	if err != nil {
		return nil, b.explain(err, marked)
	}
	for _, field := range description.Fields {
		typ, inBinary := typeOf(field.DataTypeOID)
		result := b.newSlot(typ, nil)
		result.oid = field.DataTypeOID
		if result.sqlType, err = b.typeName(ctx, result.oid); err != nil {
			return nil, err
		}
		s.results = append(s.results, column{name: field.Name, typ: typ, slot: result})
		if s.formats = append(s.formats, pgtype.TextFormatCode); inBinary {
			s.formats[len(s.formats)-1] = pgtype.BinaryFormatCode
		}
	}
	return s, nil
}

// prepare describes a statement that will be run. It is planned too, since only
// that finds a missing privilege, or a constant that would fail every record.
func (b *builder) prepare(ctx context.Context, marked string, inputs []*slot) (*statement, error) {
	s, err := b.describe(ctx, marked, inputs)
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(s.types))
	values[0], values[1] = []byte("false"), []byte("0")
	if _, err := b.tx.PgConn().ExecParams(ctx, "EXPLAIN "+s.sql, values, s.types, nil, nil).Close(); err != nil {
		return nil, b.explain(err, "EXPLAIN "+marked)
	}
	b.note("%s", s.sql)
	return s, nil
}

func (b *builder) prepareTraced(ctx context.Context, marked, returning string, inputs []*slot) (t tracedStatement, err error) {
	if t.plain, err = b.prepare(ctx, marked, inputs); err == nil {
		t.traced, err = b.describe(ctx, marked+"\nRETURNING "+returning, inputs)
	}
	return t, err
}

// typeName names a type without a size, and a domain by its base type, since a
// cast to either would cut a long value short where storing it would refuse it.
func (b *builder) typeName(ctx context.Context, oid uint32) (string, error) {
	name, known := b.typeNames[oid]
	if known {
		return name, nil
	}
	err := b.tx.QueryRow(ctx, `
		WITH RECURSIVE base AS (
			SELECT oid, typtype, typbasetype FROM pg_type WHERE oid = $1
			UNION ALL SELECT t.oid, t.typtype, t.typbasetype FROM pg_type t JOIN base ON t.oid = base.typbasetype)
		SELECT CASE typtype WHEN 'p' THEN 'text' ELSE format_type(oid, -1) END FROM base WHERE typtype <> 'd'`, oid).Scan(&name)
	b.typeNames[oid] = name
	return name, err
}

// explain turns PostgreSQL's refusal of generated SQL into a mistake in the file.
func (b *builder) explain(err error, marked string) error {
	const undefinedColumn, undefinedTable, groupingError = "42703", "42P01", "42803"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !store.IsMistake(err) {
		return fmt.Errorf("%s: %w", b.pos, err)
	}
	_, pos := unmark(marked, int(refusal.Position), b.pos)
	message, remedy := refusal.Message, refusal.Hint
	name := ""
	if i := slices.IndexFunc(b.tokens, func(t pipeline.Token) bool { return t.Pos == pos }); i >= 0 {
		if name = b.tokens[i].Value; b.tokens.At(i + 1).Is(".") {
			name = b.tokens.At(i + 2).Value
		}
	}
	switch {
	case refusal.Code == undefinedColumn && remedy == "" && b.scope != nil:
		remedy = pipeline.Suggest(name, b.scope.names())
	case refusal.Code == undefinedTable && strings.HasPrefix(message, "relation"):
		remedy = "create it, or define it earlier in the file; a stream can be read only in the outermost FROM"
	case refusal.Code == groupingError && strings.Contains(message, rowNumber):
		message, remedy = "an aggregate makes a table", "write CREATE TABLE … AS SELECT … GROUP BY"
	case remedy == "":
		remedy = "correct the statement"
	}
	return pos.Errorf("%s; %s", message, remedy)
}

// exec runs some statements in order, in one round trip.
func (r *run) exec(ctx context.Context, requests ...request) ([]reply, error) {
	var batch pgconn.Batch
	tuning := !r.tuned
	if tuning {
		batch.ExecParams("SELECT sluice.tune_planner()", nil, nil, nil, nil)
		r.tuned = true
	}
	for _, q := range requests {
		values := [][]byte{
			{0}, binary.BigEndian.AppendUint32(nil, uint32(q.rows.len()-1)),
			timeParameter(q.from), timeParameter(q.to), tidParameter(q.addresses),
		}
		if r.part.Batch.Fixture {
			values[0][0] = 1
		}
		for _, input := range q.inputs {
			_, value, err := arrayParameter(q.rows.column(input))
			if err != nil {
				return nil, rowFault(err)
			}
			values = append(values, value)
		}
		batch.ExecParams(q.sql, values[:len(q.types)], q.types, []int16{pgtype.BinaryFormatCode}, q.formats)
	}
	results := r.tx.PgConn().ExecBatch(ctx, &batch)
	if tuning && results.NextResult() {
		_, _ = results.ResultReader().Close() // results.Close reports its error
	}
	var replies []reply
	var failure error
	for failure == nil && len(replies) < len(requests) && results.NextResult() {
		var answer reply
		answer, failure = requests[len(replies)].read(results.ResultReader())
		replies = append(replies, answer)
	}
	if err := results.Close(); err != nil {
		return nil, err
	}
	return replies, failure
}

// rowFault has the store search for the record behind an error, as it does for
// PostgreSQL's data exceptions.
func rowFault(err error) error {
	return &pgconn.PgError{Severity: "ERROR", Code: "22000", Message: err.Error()}
}

func (q request) read(result *pgconn.ResultReader) (answer reply, failure error) {
	for _, c := range q.results {
		answer.columns = append(answer.columns, data.NewColumn(data.Field{Name: c.name, Type: c.slot.typ}, 0))
	}
	sameType := func(field pgconn.FieldDescription, c column) bool { return field.DataTypeOID == c.slot.oid }
	for first := true; failure == nil && result.NextRow(); first = false {
		if first && !slices.EqualFunc(result.FieldDescriptions(), q.results, sameType) {
			failure = errors.New("a table or function that the statement uses has been altered")
		}
		for i := 0; failure == nil && i < len(answer.columns); i++ {
			if err := appendValue(answer.columns[i], result.Values()[i]); err != nil {
				failure = rowFault(err)
			}
		}
	}
	tag, err := result.Close()
	answer.count = int(tag.RowsAffected())
	return answer, errors.Join(err, failure)
}

// indexes reads a column of row numbers.
func indexes(c *data.Column) []int {
	picks := make([]int, len(c.Ints))
	for i, row := range c.Ints {
		picks[i] = int(row)
	}
	return picks
}

// sortByFirst orders a reply by its first column, which numbers rows, and returns that column.
func (a reply) sortByFirst() []int {
	first := indexes(a.columns[0])
	if slices.IsSorted(first) {
		return first
	}
	order := make([]int, len(first))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(x, y int) int { return first[x] - first[y] })
	for i, c := range a.columns {
		a.columns[i] = c.Take(order)
	}
	return gather(first, order)
}
