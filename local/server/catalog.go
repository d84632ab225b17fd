package server

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// catalog is a row of sluice.catalogs, as it was when it was read.
type catalog struct {
	name       string
	pipeline   string
	version    int64
	statements script
}

// catalogLocks is the class of the advisory lock that batches share and a change holds alone.
const catalogLocks = 0x736c7571

// errOutdated says that another change has been committed since a catalog was read.
var errOutdated = data.Permanentf("the statements have changed meanwhile")

func (s *Server) load(ctx context.Context) (catalog, error) {
	c := catalog{name: s.options.Settings.Name, pipeline: s.options.Settings.Name}
	var texts []string
	err := s.pool.QueryRow(ctx, "SELECT pipeline, version, statements FROM sluice.catalogs WHERE name = $1", c.name).
		Scan(&c.pipeline, &c.version, &texts)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return c, fmt.Errorf("read the statements: %w", err)
	}
	c.statements, err = pipeline.Split("kept statements", []byte(strings.Join(texts, ";\n\n")))
	return c, err
}

// fence keeps the catalog from changing until a batch's transaction ends, and
// stops a batch of a server that has not yet seen a change. So a query gets
// every record that is stored after its statement is answered, on any server.
func (c catalog) fence(ctx context.Context, tx *store.Tx) error {
	return c.lockCurrent(ctx, tx, "pg_advisory_xact_lock_shared", "version = $2", c.version)
}

// save replaces the catalog, if it is still c, when the transaction commits.
func (c catalog) save(ctx context.Context, tx *store.Tx, next catalog) error {
	tx.Defer("UPDATE sluice.catalogs SET pipeline = $2, version = $3, statements = $4 WHERE name = $1",
		c.name, next.pipeline, next.version, next.statements.texts())
	if _, err := tx.Exec(ctx, "INSERT INTO sluice.catalogs VALUES ($1, $1, 0, '{}') ON CONFLICT DO NOTHING", c.name); err != nil {
		return err
	}
	// Batches wait behind a change, so it gives up on those under way in the end.
	if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '10s'"); err != nil {
		return err
	}
	if err := c.lockCurrent(ctx, tx, "pg_advisory_xact_lock", "version = $2 AND statements = $3", c.version, c.statements.texts()); err != nil {
		return err
	}
	// It gives up on a table's readers as soon as autovacuum has had its second to yield.
	_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '1500ms'")
	return err
}

func (c catalog) lockCurrent(ctx context.Context, tx *store.Tx, lock, unchanged string, args ...any) error {
	var batch pgx.Batch
	var current bool
	batch.Queue("SELECT "+lock+"($1, $2)", catalogLocks, int32(crc32.ChecksumIEEE([]byte(c.name))>>1))
	batch.Queue("SELECT EXISTS (SELECT FROM sluice.catalogs WHERE name = $1 AND "+unchanged+")", append([]any{c.name}, args...)...).
		QueryRow(func(row pgx.Row) error { return row.Scan(&current) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	if !current {
		return errOutdated
	}
	return nil
}

// script is statements in order.
type script []pipeline.Statement

func (sc script) texts() []string {
	texts := make([]string, len(sc))
	for i, statement := range sc {
		texts[i] = statement.SQL
	}
	return texts
}

// find returns the index of the statement that creates one of these objects under that name, or -1.
func (sc script) find(name string, objects ...string) int {
	return slices.IndexFunc(sc, func(s pipeline.Statement) bool { return s.Name == name && slices.Contains(objects, objectOf(s)) })
}

// feeding returns the statements that pass the test, with the streams and models that they read.
func (sc script) feeding(wanted func(pipeline.Statement) bool) script {
	keep := make([]bool, len(sc))
	var visit func(i int)
	visit = func(i int) {
		if i < 0 || keep[i] {
			return
		}
		keep[i] = true
		for _, name := range sc[i].Reads {
			visit(sc.find(name, "stream"))
			visit(sc.find(name, "model"))
		}
	}
	var kept script
	for i, statement := range sc {
		if wanted(statement) {
			visit(i)
		}
	}
	for i, statement := range sc {
		if keep[i] {
			kept = append(kept, statement)
		}
	}
	return kept
}

// running leaves out the streams and models that no table depends on. Merely
// declaring a stream must not move progress in its topic, nor refuse the
// records of another stream on the same topic.
func (sc script) running() script {
	return sc.feeding(func(s pipeline.Statement) bool {
		object := objectOf(s)
		return object != "model" && object != "stream" || isStored(s)
	})
}

// isStored reports whether a statement makes a derived stream that is also a table.
func isStored(s pipeline.Statement) bool {
	if s.Kind != pipeline.CreateStreamAs {
		return false
	}
	// Alone, a query is only parsed. If a variable says whether it is stored, it is taken to be.
	p, err := pipeline.Assemble(script{s}, nil)
	return err != nil || p.Queries[0].Store
}

func (sc script) has(s pipeline.Statement) bool {
	return slices.ContainsFunc(sc, func(other pipeline.Statement) bool { return other.Canonical == s.Canonical })
}

// bare returns a stream's or a model's name without its quotes, as a Pipeline has it.
func bare(name string) string {
	tokens, _ := pipeline.Lex("", []byte(name)) // it was spelled from a token
	return pipeline.Expr(tokens).At(0).Value
}

// objectOf returns the kind of thing that a statement creates, such as "stream" or "index", or else "".
func objectOf(s pipeline.Statement) string {
	tokens := pipeline.Expr(s.Tokens)
	if !tokens.HasPrefix("create") {
		return ""
	}
	i := 1
	for tokens.At(i).Is("or", "replace", "unique", "unlogged") {
		i++
	}
	return tokens.At(i).Value
}

// nameAt reads a name that may have a schema, and returns the tokens after it.
func nameAt(tokens pipeline.Expr) (name pipeline.Name, rest pipeline.Expr, ok bool) {
	first := tokens.At(0)
	switch {
	case !first.IsName():
		return name, tokens, false
	case tokens.At(1).Is(".") && tokens.At(2).IsName():
		return pipeline.Name{Pos: first.Pos, Schema: first.Value, Name: tokens[2].Value}, tokens[3:], true
	default:
		return pipeline.Name{Pos: first.Pos, Name: first.Value}, tokens[1:], true
	}
}

// queryID names a continuous statement. Several may insert into one table, so
// each of those has a mark of its text, which no other statement's fate changes.
func queryID(s pipeline.Statement) string {
	if s.Kind != pipeline.InsertSelect {
		return s.Name
	}
	table, _, _ := nameAt(s.Tokens[2:])
	return pipeline.Name{Name: fmt.Sprintf("%s_%06x", table.Name, crc32.ChecksumIEEE([]byte(s.Canonical))>>8)}.String()
}
