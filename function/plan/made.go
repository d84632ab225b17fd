package plan

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
)

// A madeTable is one that a statement owns: its result, or its state.
type madeTable struct {
	name   string // as SQL spells it
	create string // with its indexes
}

const rebuild = "run `sluice reset` to rebuild from the earliest record, or give the statement a new name to start it empty"

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, mark)))
	return hex.EncodeToString(sum[:16])
}

// stateTable names a table of the statement in hand, readably and uniquely.
func (b *builder) stateTable(owner, role string) string {
	const room = 36 // of PostgreSQL's 63 bytes
	stem := strings.ToValidUTF8(b.name[:min(room, len(b.name))], "")
	return "sluice." + pipeline.Quote(stem+"_"+role+"_"+digest(b.tx.Pipeline, owner)[:8])
}

// A registration is a row of sluice.made_tables.
type registration struct {
	Owner, Name, Meaning, Shape string
	Exists                      bool
}

// registered lists the tables of one statement or, with no name, of the pipeline.
func registered(ctx context.Context, tx *store.Tx, statement string) ([]registration, error) {
	rows, _ := tx.Query(ctx, `
		SELECT statement, name, meaning, shape, to_regclass(name) IS NOT NULL FROM sluice.made_tables
		WHERE pipeline = $1 AND $2 IN (statement, '') ORDER BY name`, tx.Pipeline, statement)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[registration])
}

// make creates the tables of the statement in hand, or checks that those which
// exist were made for the same meaning. Empty ones are simply made anew.
func (b *builder) make(ctx context.Context, owner, meaning string, tables ...madeTable) error {
	meaning = digest(meaning)
	existing, err := registered(ctx, b.tx, owner)
	if err != nil {
		return err
	}
	fits := func(old registration) bool {
		return slices.ContainsFunc(tables, func(t madeTable) bool { return t.name == old.Name && digest(t.create) == old.Shape })
	}
	for _, old := range existing {
		if !old.Exists {
			return b.pos.Errorf("the table %s has been dropped; restore it, %s", old.Name, rebuild)
		}
	}
	if len(existing) == len(tables) && !slices.ContainsFunc(existing, func(old registration) bool { return old.Meaning != meaning || !fits(old) }) {
		return nil
	}
	for _, old := range existing {
		var filled bool // The lock keeps a worker with the old statement from filling it meanwhile.
		if _, err := b.tx.Exec(ctx, "LOCK "+old.Name+" IN SHARE MODE"); err != nil {
			return err
		}
		if err := b.tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+old.Name+")").Scan(&filled); err != nil {
			return err
		}
		if filled {
			return b.pos.Errorf("%s, or a stream that it reads, has changed since its rows were stored; undo the change, %s", b.name, rebuild)
		}
		if !fits(old) {
			if _, err := b.tx.Exec(ctx, "DROP TABLE "+old.Name); err != nil {
				return b.explain(err, "")
			}
		}
	}
	if err := forget(ctx, b.tx, owner); err != nil {
		return err
	}
	for _, t := range tables {
		if !slices.ContainsFunc(existing, func(old registration) bool { return old.Name == t.name && fits(old) }) {
			if err := b.create(ctx, t); err != nil {
				return err
			}
		}
		_, err := b.tx.Exec(ctx, "INSERT INTO sluice.made_tables VALUES ($1, $2, $3, $4, $5)", b.tx.Pipeline, owner, t.name, meaning, digest(t.create))
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) create(ctx context.Context, t madeTable) error {
	var taken bool
	if err := b.tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", t.name).Scan(&taken); err != nil {
		return err
	}
	if taken {
		return b.pos.Errorf("a table %s exists that the pipeline %s did not make; drop it, or choose another name", t.name, b.tx.Pipeline)
	}
	if _, err := b.tx.Exec(ctx, t.create); err != nil {
		return b.explain(err, "")
	}
	return nil
}

// forget removes what the catalog and the clocks hold of a statement.
func forget(ctx context.Context, tx *store.Tx, statement string) error {
	_, err := tx.Exec(ctx, `
		WITH unregistered AS (DELETE FROM sluice.made_tables WHERE pipeline = $1 AND statement = $2)
		UPDATE sluice.clocks SET clock = clock #- ARRAY['statements', $2] WHERE pipeline = $1`, tx.Pipeline, statement)
	return err
}

// Reset drops the pipeline's state and empties the tables that it made. It needs
// no Bind, which would refuse a changed query.
func (*Plan) Reset(ctx context.Context, tx *store.Tx) error {
	tables, err := registered(ctx, tx, "")
	if err != nil {
		return err
	}
	var existing []string
	for _, t := range tables {
		if t.Exists {
			existing = append(existing, t.Name)
		}
	}
	if len(existing) > 0 {
		if _, err := tx.Exec(ctx, "TRUNCATE "+strings.Join(existing, ", ")); err != nil {
			return fmt.Errorf("empty the pipeline's tables: %w", err)
		}
	}
	_, err = tx.Exec(ctx, `
		WITH dropped AS (DELETE FROM sluice.made_tables WHERE pipeline = $1 AND to_regclass(name) IS NULL),
			late AS (DELETE FROM sluice.late_records WHERE pipeline = $1)
		DELETE FROM sluice.clocks WHERE pipeline = $1`, tx.Pipeline)
	return err
}

// Drop drops the tables and the state of the statement that defines this name.
func Drop(ctx context.Context, tx *store.Tx, name string) error {
	tables, err := registered(ctx, tx, "")
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Owner != name && !strings.HasPrefix(t.Owner, name+joinInfix) {
			continue
		}
		if _, err := tx.Exec(ctx, "DROP TABLE IF EXISTS "+t.Name); err != nil {
			return fmt.Errorf("drop %s: %w", t.Name, err)
		}
		if err := forget(ctx, tx, t.Owner); err != nil {
			return err
		}
	}
	return nil
}
