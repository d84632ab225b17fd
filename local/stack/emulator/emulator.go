// Package emulator runs the Lambda package on this machine, under AWS's Runtime
// Interface Emulator, and writes the events that a trigger would send it.
package emulator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-ml/sluice/local/stack"
)

const (
	program = "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie"
	version = "v0.0.0-20261030222936-bef5c4ba774d"
)

// Options says what to run.
type Options struct {
	Dir     string   // the unpacked package
	Command []string // ./bootstrap by default

	// Env is added to a bare environment with dummy AWS credentials, in which
	// every AWS endpoint is a closed loopback port.
	Env []string

	Timeout time.Duration // the function's, in whole seconds; two minutes by default
	Output  io.Writer     // takes the log of the function and the emulator
}

// Lambda is one execution environment. Like a real one, it takes one event at a
// time, and starts the function at the first event and again after a crash.
type Lambda struct {
	url     string
	process *stack.Process
}

// Start starts the emulator on loopback, installing it the first time.
func Start(ctx context.Context, options Options) (*Lambda, error) {
	path, err := install(ctx)
	if err != nil {
		return nil, err
	}
	var addrs [3]string
	for i := range addrs {
		port, err := stack.FreePort()
		if err != nil {
			return nil, err
		}
		addrs[i] = stack.Loopback(port)
	}
	invokeAddr, runtimeAddr, closedAddr := addrs[0], addrs[1], addrs[2]
	command := options.Command
	if command == nil {
		command = []string{filepath.Join(options.Dir, "bootstrap")}
	}
	cmd := exec.Command(path, append([]string{
		"--log-level=error", "--runtime-interface-emulator-address=" + invokeAddr, "--runtime-api-address=" + runtimeAddr,
	}, command...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = options.Dir, options.Output, options.Output
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "TZ=:UTC", "LAMBDA_TASK_ROOT=" + options.Dir,
		"AWS_LAMBDA_FUNCTION_TIMEOUT=" + strconv.Itoa(int(cmp.Or(options.Timeout, 2*time.Minute).Seconds())),
		"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
		"AWS_ENDPOINT_URL=http://" + closedAddr, "AWS_EC2_METADATA_DISABLED=true", "ORT_DISABLE_TELEMETRY=1",
	}, options.Env...)
	process, err := stack.Start(cmd)
	if err != nil {
		return nil, err
	}
	l := &Lambda{url: "http://" + invokeAddr + "/2015-03-31/functions/function/invocations", process: process}
	for _, addr := range []string{invokeAddr, runtimeAddr} {
		if err := l.awaitListener(ctx, addr); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

func install(ctx context.Context) (string, error) {
	dir, err := stack.CacheDir("lambda-emulator", version)
	if err != nil {
		return "", err
	}
	unlock, err := stack.Lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, filepath.Base(program))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	cmd := exec.CommandContext(ctx, "go", "install", program+"@"+version)
	cmd.Env = append(os.Environ(), "GOBIN="+dir)
	if said, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install the Lambda emulator: %w\n%s", err, said)
	}
	return path, nil
}

func (l *Lambda) awaitListener(ctx context.Context, addr string) error {
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			return conn.Close()
		}
		select {
		case <-l.process.Done():
			return errors.Join(errors.New("the Lambda emulator exited"), l.process.Wait())
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Invoke sends an event and returns the function's answer. An error means that
// Lambda would deliver the event again.
func (l *Lambda) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	if len(event) > MaxEventBytes {
		return nil, fmt.Errorf("an event of %d bytes is more than Lambda delivers", len(event))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	// The emulator answers 200 to a function's error, and to a time-out in plain text.
	var failure struct {
		Message *string `json:"errorMessage"`
	}
	switch _ = json.Unmarshal(body, &failure); {
	case failure.Message != nil:
		return nil, errors.New(*failure.Message)
	case response.StatusCode != http.StatusOK || !json.Valid(body):
		return nil, fmt.Errorf("emulator: %s: %s", response.Status, body)
	}
	return body, nil
}

// PID returns the id of the function's process, the emulator's only child.
func (l *Lambda) PID() (int, error) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	if err != nil {
		return 0, err
	}
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // the process may be gone
		// The state and the parent follow the name, which is in brackets.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(l.process.PID()) {
			return strconv.Atoi(filepath.Base(filepath.Dir(path)))
		}
	}
	return 0, errors.New("the function is not running")
}

// Signal signals the function's process. SIGSTOP and SIGCONT freeze and thaw it.
func (l *Lambda) Signal(signal syscall.Signal) error {
	pid, err := l.PID()
	if err != nil {
		return err
	}
	return syscall.Kill(pid, signal)
}

// Close ends the function and the emulator.
func (l *Lambda) Close() {
	_ = l.Signal(syscall.SIGKILL) // it has a process group of its own; it may not be running
	l.process.Kill()
}
