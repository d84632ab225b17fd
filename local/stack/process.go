package stack

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// startTimeout is generous because tests run on loaded machines.
const startTimeout = 5 * time.Minute

// Process is a child process that cannot outlive this program.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd in a process group of its own. The group is killed when
// cmd exits or this program ends. Wait on the Process, not on cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	return startGuarded(cmd, syscall.SIGKILL)
}

func startGuarded(cmd *exec.Cmd, lastSignal syscall.Signal) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = 5 * time.Second // a grandchild may hold the output pipes open
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	killGroup, err := atExit(`kill -"$1" -"$2"`, strconv.Itoa(int(lastSignal)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		_ = killGroup() // fails when the group is already empty
	}()
	return p, nil
}

// atExit runs a shell script when this program ends in any way, or sooner if
// now is called. The shell waits for the end of a pipe that only we hold.
func atExit(script string, args ...string) (now func() error, err error) {
	guard := exec.Command("/bin/sh", append([]string{"-c", "read -r _; " + script, "sluice-guard"}, args...)...) // must outlive us
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}                                                      // out of Ctrl-C's reach
	pipe, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	result := make(chan error, 1)
	go func() { // also keeps the pipe from the garbage collector, which would close it
		result <- guard.Wait()
		close(result)
	}()
	return func() error {
		_ = pipe.Close()
		return <-result
	}, nil
}

// TempDir makes a folder that is deleted by remove, or when this program ends.
func TempDir(pattern string) (dir string, remove func() error, err error) {
	if dir, err = os.MkdirTemp("", pattern); err != nil {
		return "", nil, err
	}
	// A server that is dying with us may still be writing there.
	remove, err = atExit(`for _ in 1 2 3 4 5; do rm -rf "$1" && exit; sleep 1; done; exit 1`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, remove, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process without waiting.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to exit and returns what exec.Cmd.Wait did.
// It may be called more than once.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop signals the process and waits for it, killing it if it takes a minute.
// It returns what Wait does.
func (p *Process) Stop(signal os.Signal) error {
	_ = p.Signal(signal) // fails when it has already exited
	_ = p.Signal(syscall.SIGCONT)
	deadline := time.AfterFunc(time.Minute, func() { _ = p.Signal(syscall.SIGKILL) })
	defer deadline.Stop()
	return p.Wait()
}

// Kill kills the process and waits for it.
func (p *Process) Kill() { _ = p.Stop(syscall.SIGKILL) }

// startServer starts cmd with its output in logFile and waits until ready succeeds.
func startServer(ctx context.Context, cmd *exec.Cmd, logFile string, lastSignal syscall.Signal, ready func(context.Context) error) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	p, err := startGuarded(cmd, lastSignal)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var notReady error
	err = poll(ctx, func() (bool, error) {
		select {
		case <-p.done:
			return false, fmt.Errorf("it exited (%s)", cmd.ProcessState)
		default:
			notReady = ready(ctx)
			return notReady == nil, nil
		}
	})
	if err != nil {
		_ = p.Stop(lastSignal)
		said, _ := os.ReadFile(logFile)
		return nil, fmt.Errorf("%w\n%s", errors.Join(err, notReady), tail(string(said)))
	}
	return p, nil
}

// FreePort returns an unused loopback port. It lies below the range that the
// system gives to outgoing connections, so a stopped server can have it again.
func FreePort() (port int, err error) {
	for range 100 {
		port = 12000 + rand.IntN(20000)
		if err = checkFree(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// ChoosePort returns the wanted port if nothing else has it, or any free one for 0.
func ChoosePort(wanted int) (int, error) {
	if wanted == 0 {
		return FreePort()
	}
	return wanted, checkFree(wanted)
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// Loopback returns the loopback address with that port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
