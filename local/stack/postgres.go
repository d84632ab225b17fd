package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// PostgresOptions configures a private server. The zero value is a throwaway
// server on a free port.
type PostgresOptions struct {
	// BinDir holds initdb and postgres. It defaults to what PostgresBinDir finds.
	BinDir string
	// Port defaults to a free one.
	Port int
	// User is the superuser, postgres by default. Password defaults to a random one.
	User, Password string
	// Fsync keeps PostgreSQL's own durability settings, as a benchmark must.
	Fsync bool
	// Settings are server settings such as wal_level. They win over ours.
	Settings map[string]string
}

// Postgres is a private PostgreSQL server on loopback. Its methods that start
// and stop it are not safe for concurrent use.
type Postgres struct {
	options   PostgresOptions
	dir       string
	removeDir func() error
	account   *syscall.Credential // nil: our own
	process   *Process
}

// StartPostgres makes a cluster in a temporary folder and starts it.
func StartPostgres(ctx context.Context, options PostgresOptions) (_ *Postgres, err error) {
	if options.BinDir == "" {
		if options.BinDir, err = PostgresBinDir(ctx, nil); err != nil {
			return nil, err
		}
	}
	if options.Port, err = ChoosePort(options.Port); err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	options.User = cmp.Or(options.User, "postgres")
	options.Password = cmp.Or(options.Password, rand.Text())
	p := &Postgres{options: options}
	if p.account, err = unprivilegedAccount(); err != nil {
		return nil, err
	}
	if p.dir, p.removeDir, err = TempDir("sluice-postgres-"); err != nil {
		return nil, err
	}
	if err := p.initialize(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("set up PostgreSQL in %s: %w", p.dir, err), p.Close())
	}
	if err := p.Start(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// unprivilegedAccount returns nobody's ids if we are root, whom PostgreSQL refuses.
func unprivilegedAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root, and needs the account nobody: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (p *Postgres) initialize(ctx context.Context) error {
	// Trusting loopback would let every local user run programs as the server's account.
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.options.Password), 0o600); err != nil {
		return err
	}
	if p.account != nil {
		uid, gid := int(p.account.Uid), int(p.account.Gid)
		if err := errors.Join(os.Chown(passwordFile, uid, gid), os.Chown(p.dir, uid, gid)); err != nil {
			return err
		}
	}
	err := run(p.command(ctx, "initdb", "--pgdata", p.DataDir(), "--username", p.options.User, "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale", "--no-sync"))
	if p.account != nil && errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("root's server runs as nobody, who must be able to enter TMPDIR and SLUICE_POSTGRES_BIN: %w", err)
	}
	return err
}

func (p *Postgres) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.options.BinDir, name), args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.account}
	return cmd
}

// Start starts the server again after Stop or Crash, with the same port and data.
func (p *Postgres) Start(ctx context.Context) error {
	settings := map[string]string{
		"listen_addresses":           "127.0.0.1",
		"port":                       strconv.Itoa(p.options.Port),
		"unix_socket_directories":    "",
		"dynamic_shared_memory_type": "mmap", // in the data folder, so a crash leaks none
		"max_connections":            "300",
	}
	if !p.options.Fsync {
		settings["fsync"], settings["full_page_writes"] = "off", "off"
	}
	maps.Copy(settings, p.options.Settings)
	args := []string{"-D", p.DataDir()}
	for name, value := range settings {
		args = append(args, "-c", name+"="+value)
	}
	cmd := p.command(context.WithoutCancel(ctx), "postgres", args...)
	process, err := startServer(ctx, cmd, p.LogFile(), syscall.SIGQUIT, func(ctx context.Context) error {
		return p.exec(ctx, "SELECT 1")
	})
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	p.process = process
	return nil
}

// Stop shuts the server down cleanly, ending its sessions.
func (p *Postgres) Stop() { p.stop(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that Start must recover from the log.
func (p *Postgres) Crash() { p.stop(syscall.SIGQUIT) }

func (p *Postgres) stop(signal syscall.Signal) {
	if p.process != nil {
		_ = p.process.Stop(signal)
	}
}

// Restart is Stop, then Start.
func (p *Postgres) Restart(ctx context.Context) error {
	p.Stop()
	return p.Start(ctx)
}

// Close ends the server and deletes its data.
func (p *Postgres) Close() error {
	p.Crash()
	return p.removeDir()
}

// PID returns the id of the server's main process.
func (p *Postgres) PID() int { return p.process.PID() }

// Addr returns the server's host and port.
func (p *Postgres) Addr() string { return Loopback(p.options.Port) }

// BinDir returns the folder of the server's programs.
func (p *Postgres) BinDir() string { return p.options.BinDir }

// DataDir returns the cluster's data folder.
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// LogFile returns the path of the server's log.
func (p *Postgres) LogFile() string { return filepath.Join(p.dir, "postgres.log") }

// URL returns the superuser's URL of a database. The database postgres always exists.
func (p *Postgres) URL(database string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(p.options.User, p.options.Password),
		Host: p.Addr(), Path: database, RawQuery: "sslmode=disable",
	}
	return u.String()
}

// CreateDatabase makes an empty database and returns its URL.
func (p *Postgres) CreateDatabase(ctx context.Context, name string) (string, error) {
	return p.URL(name), p.exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
}

// DropDatabase deletes a database, ending its sessions.
func (p *Postgres) DropDatabase(ctx context.Context, name string) error {
	return p.exec(ctx, "DROP DATABASE IF EXISTS "+pgx.Identifier{name}.Sanitize()+" WITH (FORCE)")
}

func (p *Postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
