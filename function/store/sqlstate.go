package store

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	numericOutOfRange     = "22003"
	sequenceLimit         = "2200H"
	notNullViolation      = "23502"
	uniqueViolation       = "23505"
	checkViolation        = "23514"
	insufficientPrivilege = "42501"
	lockNotAvailable      = "55P03"
)

// recordFaults lists the SQLSTATEs that a record's own values can cause. Whole
// classes would not do: 22 also holds an exhausted sequence and a bad COPY stream.
var recordFaults = []string{
	"21000",                                     // a subquery or an upsert met too many rows
	"22000", "22001", "22004", "22011", "22026", // strings and nulls
	numericOutOfRange, "22012", "2201E", "2201F", "2201G", "22P01", // arithmetic
	"22007", "22008", "22009", "22015", // dates and times
	"22018", "22021", "22023", "22025", "2201B", "22P02", "22P05", "2202E", // casts, patterns, arguments, subscripts
	"2200M", "2200N", // XML
	"22030", "22032", "22033", "22034", "22035", "22036", "22037", "22038", // JSON
	"22039", "2203A", "2203B", "2203C", "2203E", "2203F", "2203G",
	notNullViolation, "23503", uniqueViolation, checkViolation, "23P01", "44000", // constraints
	"54000",                   // a value too large for an index or an array
	"P0001", "P0002", "P0003", // RAISE and STRICT in the user's functions and triggers
}

// recordFault returns PostgreSQL's error if a record may be to blame for it.
func recordFault(err error) *pgconn.PgError {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || data.IsPermanent(err) || !slices.Contains(recordFaults, pgErr.Code) {
		return nil
	}
	return pgErr
}

func hasState(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pgErr.Code)
}

func reasonOf(err *pgconn.PgError) string {
	if err.Detail == "" {
		return err.Message
	}
	return err.Message + ": " + err.Detail
}

func sequenceExhausted(err error) error {
	return data.Permanentf("the table has run out of ids: widen them with ALTER TABLE … ALTER COLUMN … TYPE bigint "+
		"and ALTER SEQUENCE … AS bigint, then start again; no record is lost: %w", err)
}
