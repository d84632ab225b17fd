package stack_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

func query(t *testing.T, url, sql string) (answer string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	testkit.Must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	testkit.Must(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func TestPostgresRecoversFromACrash(t *testing.T) {
	t.Parallel()
	server := testkit.Postgres(t, stack.PostgresOptions{Fsync: true, Settings: map[string]string{"wal_level": "logical"}})
	url := server.URL("postgres")
	query(t, url, "CREATE TABLE kept AS SELECT 'committed' AS word; SELECT 1")

	server.Crash()
	testkit.Must(t, server.Start(t.Context()))

	got := query(t, url, "SELECT concat_ws(' ', word, current_setting('fsync'), current_setting('wal_level')) FROM kept")
	if want := "committed on logical"; got != want {
		t.Errorf("after the crash: %q, want %q", got, want)
	}
	if _, err := pgx.Connect(t.Context(), "postgres://postgres:guess@"+server.Addr()); err == nil || !strings.Contains(err.Error(), "28P01") {
		t.Errorf("connecting with a wrong password: %v, want a refusal", err)
	}
}

func TestNothingOutlivesAKilledProgram(t *testing.T) {
	const role = "SLUICE_TEST_VICTIM"
	if os.Getenv(role) != "" {
		server, err := stack.StartPostgres(context.Background(), stack.PostgresOptions{})
		testkit.Must(t, err)
		fmt.Println(server.Addr(), server.DataDir())
		<-t.Context().Done()
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), role+"=1")
	stdout, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	victim := testkit.Start(t, cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	testkit.Must(t, err)
	addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	isListening := func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	}
	if !isListening() {
		t.Fatalf("no server runs; the program said %q", line)
	}

	victim.Kill()

	testkit.Eventually(t, "the server to end", func() bool { return !isListening() })
	testkit.Eventually(t, "its data to be deleted", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func TestAMissingServerNamesTheSetting(t *testing.T) {
	t.Setenv("SLUICE_POSTGRES_BIN", t.TempDir())
	_, err := stack.StartPostgres(t.Context(), stack.PostgresOptions{})
	if err == nil || !strings.Contains(err.Error(), "SLUICE_POSTGRES_BIN") {
		t.Errorf("got %v, want an error that names SLUICE_POSTGRES_BIN", err)
	}
}
