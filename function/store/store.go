package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// DefaultTimeout is how long a transaction may take unless Options says otherwise.
const DefaultTimeout = time.Minute

// Options adjusts a Store.
type Options struct {
	// Name is the key of the stored progress; by default, the pipeline's first table.
	Name string

	// Timeout bounds a transaction. Another worker ends one that is older.
	Timeout time.Duration

	// Guard, if set, runs before any other work in each transaction that binds
	// or writes, and fails it with its error.
	Guard func(context.Context, *Tx) error
}

// Store is one pipeline's view of a database. It is safe for concurrent use.
type Store struct {
	pool     *pgxpool.Pool
	pipeline *pipeline.Pipeline
	name     string
	named    bool // the user chose the name
	timeout  time.Duration
	guard    func(context.Context, *Tx) error

	rehearsal *rehearsal

	mu       sync.Mutex
	migrated bool
	programs map[Plan]Program
}

type rehearsal struct {
	sync.Mutex
	conn *pgx.Conn
}

// New returns a store that sets itself up on first use.
func New(pool *pgxpool.Pool, p *pipeline.Pipeline, options Options) *Store {
	if options.Guard == nil {
		options.Guard = func(context.Context, *Tx) error { return nil }
	}
	return &Store{
		guard: options.Guard, pool: pool, pipeline: p, programs: map[Plan]Program{},
		name: NameOf(p, options.Name), named: options.Name != "",
		timeout: cmp.Or(options.Timeout, DefaultTimeout),
	}
}

// NameOf returns the chosen name, or else the pipeline's first table's.
func NameOf(p *pipeline.Pipeline, chosen string) string {
	if chosen == "" && len(p.Tables) > 0 {
		return p.Tables[0]
	}
	return chosen
}

// Name returns the key of the stored progress.
func (s *Store) Name() string { return s.name }

// Rehearse runs work on a store whose writes, set-up included, are all rolled
// back afterwards. Fixtures count as new in it, though they were committed before.
func (s *Store) Rehearse(ctx context.Context, work func(*Store) error) error {
	conn, around, release, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	if _, err := conn.Exec(ctx, around.begin); err != nil {
		return fmt.Errorf("begin a rehearsal: %w", err)
	}
	defer rollBack(context.WithoutCancel(ctx), conn, around.rollback)
	return work(&Store{
		pipeline: s.pipeline, name: s.name, named: s.named, timeout: s.timeout, guard: s.guard,
		programs: map[Plan]Program{}, rehearsal: &rehearsal{conn: conn},
	})
}

func (s *Store) acquire(ctx context.Context) (_ *pgx.Conn, _ bracket, release func(), _ error) {
	if s.rehearsal != nil {
		s.rehearsal.Lock()
		return s.rehearsal.conn, rehearsedTransaction, s.rehearsal.Unlock, nil
	}
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, bracket{}, nil, fmt.Errorf("database: %w", err)
	}
	return conn.Conn(), transaction, conn.Release, nil
}
