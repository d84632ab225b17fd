package config

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/data"
)

// ErrNoDatabase is the error of a command that needs a database and was given none.
var ErrNoDatabase = data.Permanentf("no database: set --database or DATABASE_URL, as postgres://user:password@host:5432/database")

const connectTimeout = 10 * time.Second

// NewPool returns a pool as the store needs it. It connects on first use.
func NewPool(ctx context.Context, url string, adjust ...func(*pgxpool.Config)) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx quotes the URL, and can mask the password only in one that it can parse.
		cause := "write it as postgres://user:password@host:5432/database, with any of @ : / ? # % in the password percent-encoded"
		if missing, ok := errors.AsType[*fs.PathError](err); ok {
			cause = missing.Error()
		}
		return nil, data.Permanentf("the database's URL is not valid: %s", cause)
	}
	conn := config.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // no named statements, for poolers
	conn.RuntimeParams["timezone"] = "UTC"
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "sluice"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	for _, apply := range adjust {
		apply(config)
	}
	return pgxpool.NewWithConfig(ctx, config)
}
