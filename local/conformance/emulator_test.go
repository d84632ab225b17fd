//go:build real

package conformance

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

// packaged runs sites' unpacked packages under AWS's emulator.
type packaged struct{ bootstrap string }

func newPackaged(t *testing.T) packaged {
	testkit.ONNXRuntime(t)
	bootstrap, err := emulator.Build(t.Context(), testkit.Root(t))
	testkit.Must(t, err)
	return packaged{bootstrap}
}

func (p packaged) start(s *site) invoker {
	_, invoke := p.startWith(s, s.database, 0)
	return invoke
}

func (p packaged) startWith(s *site, database string, timeout time.Duration) (*emulator.Lambda, invoker) {
	dir := filepath.Join(filepath.Dir(s.pipeline), "task")
	if os.Mkdir(dir, 0o755) == nil { // once a site
		testkit.Must(s.t, emulator.Package(s.t.Context(), p.bootstrap, s.pipeline, dir))
	}
	function, err := emulator.Start(s.t.Context(), emulator.Options{
		Dir: dir, Env: []string{"DATABASE_URL=" + database}, Timeout: timeout, Output: s.t.Output(),
	})
	testkit.Must(s.t, err)
	s.t.Cleanup(function.Close)
	return function, newInvoker(func(event []byte) ([]byte, error) { return function.Invoke(s.t.Context(), event) })
}

func TestPackageAgreesUnderTheEmulator(t *testing.T) {
	runSuite(t, []runtime{runtimes()[0], {name: "emulator", deliver: throughLambda(newPackaged(t).start)}})
}

func TestPackageTakesLambdasDeliveries(t *testing.T) { testDeliveries(t, newPackaged(t).start) }

func TestBootstrapLinksNoBrokerClient(t *testing.T) {
	info, err := buildinfo.ReadFile(newPackaged(t).bootstrap)
	testkit.Must(t, err)
	if modules := info.String(); !strings.Contains(modules, "aws-lambda-go") || strings.Contains(modules, "confluentinc") ||
		strings.Contains(modules, "cloud.google.com") {
		t.Errorf("bootstrap has these modules:\n%s", modules)
	}
}

func TestPackageTakesAFullEvent(t *testing.T) {
	s := newSite(t, irisPipeline(t))
	records := irisRecords(0, 6400, 64)
	if size := len(emulator.Event(records)); size < 6_000_000 {
		t.Fatalf("the event has only %d bytes", size)
	}
	equal(t, "the answer", lambda.Response{Stored: len(records)}, newPackaged(t).start(s).must(t, records))
	s.verify(len(records))
}

// holdTable makes writers of iris_prediction wait, inside their transactions.
func (s *site) holdTable() (release func()) {
	conn, err := pgx.Connect(s.t.Context(), s.database)
	testkit.Must(s.t, err)
	_, err = conn.Exec(s.t.Context(), "BEGIN; LOCK iris_prediction IN SHARE MODE")
	testkit.Must(s.t, err)
	return func() { testkit.Must(s.t, conn.Close(context.Background())) }
}

func (s *site) waitingWriters() int {
	return len(s.column("SELECT pid::text FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"))
}

func TestPackageIsKilledMidBatch(t *testing.T) {
	s := newSite(t, irisPipeline(t))
	function, invoke := newPackaged(t).startWith(s, s.database, 0)
	invoke.must(t, irisRecords(0, 10, 2))

	release := s.holdTable()
	failed := make(chan error)
	go func() { _, err := invoke(irisRecords(10, 100, 2)); failed <- err }()
	testkit.Eventually(t, "the batch to be under way", func() bool { return s.waitingWriters() == 1 })
	testkit.Must(t, function.Signal(syscall.SIGKILL))
	if <-failed == nil {
		t.Fatal("a killed function answered")
	}
	release()
	equal(t, "the retry", lambda.Response{Stored: 90}, invoke.must(t, irisRecords(10, 100, 2)))
	s.verify(100)
}

func TestPackageGivesUpBeforeItsDeadline(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, irisPipeline(t)), newPackaged(t)
	successor := p.start(s)
	successor.must(t, irisRecords(0, 10, 1))

	release := s.holdTable()
	function, invoke := p.startWith(s, s.database, 10*time.Second)
	if _, err := invoke(irisRecords(10, 20, 1)); err == nil || !strings.Contains(err.Error(), "gave up before the function's time-out") {
		t.Fatalf("got %v", err)
	}
	testkit.Must(t, function.Signal(syscall.SIGSTOP)) // as Lambda does once it has an answer
	testkit.Eventually(t, "the abandoned transaction to end", func() bool { return s.waitingWriters() == 0 })
	release()
	equal(t, "the retry elsewhere", lambda.Response{Stored: 10}, successor.must(t, irisRecords(10, 20, 1)))
	s.verify(20)
}

// gateway forwards connections to a database until forget is called. Those that
// are open then stay open and silent, as behind a NAT gateway's idle time-out.
func gateway(t *testing.T, database string) (through string, forget func()) {
	target, err := url.Parse(database)
	testkit.Must(t, err)
	listener, err := net.Listen("tcp", stack.Loopback(0))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var era atomic.Int64
	forward := func(to, from net.Conn, opened int64) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if era.Load() != opened {
				_, _ = io.Copy(io.Discard, from)
				return
			}
			if _, errWrite := to.Write(buffer[:n]); err != nil || errWrite != nil {
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target.Host); err == nil {
				go forward(server, client, era.Load())
				go forward(client, server, era.Load())
			}
		}
	}()
	return strings.Replace(database, target.Host, listener.Addr().String(), 1), func() { era.Add(1) }
}

func TestPackageThawsToAForgottenConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t, irisPipeline(t))
	database, forget := gateway(t, s.database)
	function, invoke := newPackaged(t).startWith(s, database, 0)
	invoke.must(t, irisRecords(0, 10, 1))

	testkit.Must(t, function.Signal(syscall.SIGSTOP))
	forget()
	time.Sleep(1100 * time.Millisecond) // the freeze: pgx trusts a connection for a second
	testkit.Must(t, function.Signal(syscall.SIGCONT))
	equal(t, "the first event after the thaw", lambda.Response{Stored: 10}, invoke.must(t, irisRecords(10, 20, 1)))
	s.verify(20)
}

// pgbouncer pools a database by transaction, and hands its two connections out in turn.
func pgbouncer(t *testing.T, database string) string {
	server, err := pgx.ParseConfig(database)
	testkit.Must(t, err)
	port, err := stack.FreePort()
	testkit.Must(t, err)
	dir, remove, err := stack.TempDir("sluice-pgbouncer-")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, remove()) })
	testkit.Must(t, os.Chmod(dir, 0o755))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", server.User, server.Password), 0o644))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
* = host=%s port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
`, server.Host, server.Port, port), 0o644))
	cmd := exec.Command(testkit.Debian(t, "pgbouncer", "pgbouncer"), "pgbouncer.ini")
	cmd.Dir = dir
	if os.Geteuid() == 0 { // it refuses to run as root
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	process := testkit.Start(t, cmd)
	pooled := strings.Replace(database, stack.Loopback(int(server.Port)), stack.Loopback(port), 1)
	(&site{t: t}).await(process, "PgBouncer to listen", func() bool {
		conn, err := net.Dial("tcp", stack.Loopback(port))
		return err == nil && conn.Close() == nil
	})
	return pooled
}

// DISCARD ALL after each transaction makes any reliance on a session fail at once.
func TestLambdaAgreesThroughPgBouncer(t *testing.T) {
	pooled := func(s *site) invoker {
		through := *s
		through.database = pgbouncer(s.t, s.database)
		return inProcess(&through)
	}
	runSuite(t, []runtime{runtimes()[0], {name: "pgbouncer", deliver: throughLambda(pooled)}})
	t.Run("deliveries", func(t *testing.T) { testDeliveries(t, pooled) })
}
