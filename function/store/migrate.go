package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/sluice-ml/sluice/function/data"
)

// A file's place in the sorted folder is its version, so files are only ever added at the end.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Migrate brings the schema sluice up to date.
func (s *Store) Migrate(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.migrated {
		return nil
	}
	return s.setUp(ctx, func(context.Context, *Tx) error { return nil })
}

// setUp runs work on the current schema, one process at a time. The caller holds s.mu.
func (s *Store) setUp(ctx context.Context, work func(context.Context, *Tx) error) error {
	if err := s.endOverdue(ctx); err != nil {
		return err
	}
	err := s.transact(ctx, nil, func(ctx context.Context, tx *Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, $2)", lockClass, setupLock); err != nil {
			return fmt.Errorf("wait for another worker's set-up: %w", err)
		}
		if err := migrate(ctx, tx); err != nil {
			return fmt.Errorf("set up the schema sluice: %w", err)
		}
		return work(ctx, tx)
	})
	s.migrated = err == nil
	return err
}

func migrate(ctx context.Context, tx *Tx) error {
	version, err := schemaVersion(ctx, tx)
	if err != nil {
		return err
	}
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	if version > len(files) {
		return data.Permanentf("it has version %d and this sluice knows only %d: upgrade sluice", version, len(files))
	}
	for ; version < len(files); version++ {
		sql, err := migrations.ReadFile(files[version])
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, string(sql)); err != nil {
			return fmt.Errorf("%s: %w", files[version], err)
		}
		if _, err := tx.Exec(ctx, "INSERT INTO sluice.migrations VALUES ($1)", version+1); err != nil {
			return err
		}
	}
	return nil
}

// schemaVersion looks before it creates, since even IF NOT EXISTS needs the privilege.
func schemaVersion(ctx context.Context, tx *Tx) (version int, err error) {
	var hasSchema, hasTable bool
	err = tx.QueryRow(ctx, `
		SELECT count(*) > 0, count(relname) > 0 FROM pg_namespace n
		LEFT JOIN pg_class ON relnamespace = n.oid AND relname = 'migrations' WHERE nspname = 'sluice'`).Scan(&hasSchema, &hasTable)
	if err != nil {
		return 0, err
	}
	if hasTable {
		err = tx.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM sluice.migrations").Scan(&version)
		return version, err
	}
	sql := "CREATE TABLE sluice.migrations (version int PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
	if !hasSchema {
		sql = "CREATE SCHEMA sluice; " + sql
	}
	if _, err = tx.Exec(ctx, sql); hasState(err, insufficientPrivilege) {
		err = data.Permanentf("have an administrator run CREATE SCHEMA sluice AUTHORIZATION %s: %w", tx.Config().User, err)
	}
	return 0, err
}
