package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Bind sets up the database for a plan, unless that is done: the schema sluice,
// the pipeline's plain DDL and the plan's own tables.
func (s *Store) Bind(ctx context.Context, plan Plan) (Program, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if program := s.programs[plan]; program != nil {
		return program, nil
	}
	var program Program
	err := s.setUp(ctx, func(ctx context.Context, tx *Tx) (err error) {
		if err := s.guard(ctx, tx); err != nil {
			return err
		}
		if err := s.register(ctx, tx); err != nil {
			return err
		}
		program, err = plan.Bind(ctx, tx)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.programs[plan] = program
	return program, nil
}

// forget drops what was learnt of the database, which may be why a batch failed.
func (s *Store) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.migrated = false
	clear(s.programs)
}

// register runs the plain statements that this pipeline's last start did not have.
func (s *Store) register(ctx context.Context, tx *Tx) error {
	var done []string
	err := tx.QueryRow(ctx, "SELECT statements FROM sluice.pipelines WHERE name = $1", s.name).Scan(&done)
	if errors.Is(err, pgx.ErrNoRows) {
		err = s.refuseRename(ctx, tx)
	}
	if err != nil {
		return err
	}
	hashes := []string{}
	for _, statement := range s.pipeline.DDL {
		hash := hashOf(statement)
		hashes = append(hashes, hash)
		if !slices.Contains(done, hash) {
			if err := runDDL(ctx, tx, statement, hash); err != nil {
				return err
			}
		}
	}
	sources, _ := s.sources()
	tx.Defer(`
		INSERT INTO sluice.pipelines AS p VALUES ($1, $2, $3, $4) ON CONFLICT (name) DO UPDATE
		SET sources = $2, tables = $3, statements = $4`, s.name, sources, append([]string{}, s.pipeline.Tables...), hashes)
	return nil
}

func hashOf(statement pipeline.Statement) string {
	sum := sha256.Sum256([]byte(statement.Canonical))
	return hex.EncodeToString(sum[:16])
}

// ForgetDDL lets a plain statement run again, as when its object has been dropped.
func ForgetDDL(ctx context.Context, tx *Tx, statement pipeline.Statement) error {
	_, err := tx.Exec(ctx, "UPDATE sluice.pipelines SET statements = array_remove(statements, $2) WHERE name = $1", tx.Pipeline, hashOf(statement))
	return err
}

func (s *Store) sources() (names, topics []string) {
	names = []string{}
	for _, source := range s.pipeline.Sources {
		names, topics = append(names, source.Name), append(topics, source.Topics...)
	}
	return names, topics
}

// refuseRename stops a file whose default name has changed with its first table,
// since it would score the same topic again without a word.
func (s *Store) refuseRename(ctx context.Context, tx *Tx) error {
	if s.named {
		return nil
	}
	sources, topics := s.sources()
	var other string
	err := tx.QueryRow(ctx, `
		SELECT name FROM sluice.pipelines WHERE (sources && $1 OR tables && $2)
			AND EXISTS (SELECT FROM sluice.partitions WHERE pipeline = name AND topic = ANY ($3) AND NOT fixture)
		ORDER BY name LIMIT 1`, sources, s.pipeline.Tables, topics).Scan(&other)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return data.Permanentf("this looks like an edit of the pipeline %[1]s, but its first table names it %[2]s, which has no "+
		"progress: pass --name %[1]s (SLUICE_NAME) to carry on from there, or --name %[2]s to start afresh", other, s.name)
}

func runDDL(ctx context.Context, tx *Tx, statement pipeline.Statement, hash string) error {
	const duplicateTable, duplicateFunction, duplicateObject = "42P07", "42723", "42710"
	if _, err := tx.Exec(ctx, "SAVEPOINT ddl"); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, statement.SQL)
	if hasState(err, duplicateTable, duplicateFunction, duplicateObject) {
		if _, err := tx.Exec(ctx, "ROLLBACK TO ddl"); err != nil {
			return err
		}
		var ours bool // by the very same statement, in another pipeline or before a reset
		row := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM sluice.pipelines WHERE statements && $1)", []string{hash, runAgainMark + hash})
		if err := row.Scan(&ours); err != nil {
			return err
		}
		if ours {
			return nil
		}
		return statement.Pos.Errorf("%w: write IF NOT EXISTS to keep it, or OR REPLACE to change a function", err)
	}
	if IsMistake(err) {
		return statement.Pos.Errorf("PostgreSQL refuses this statement: %w", err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", statement.Pos, err)
	}
	return nil
}

// IsMistake reports whether PostgreSQL refused a statement for what it says,
// and not for the state that the server is in.
func IsMistake(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc([]string{"0A", "22", "23", "2B", "3F", "42", "P0"}, func(class string) bool {
		return strings.HasPrefix(pgErr.Code, class)
	})
}
