//go:build real

package server_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/local/testkit"
)

// terminal is a shell in a tmux server of the test's own.
type terminal struct {
	*testing.T
	program, socket string
}

func (term terminal) tmux(args ...string) string {
	term.Helper()
	said, err := exec.Command(term.program, append([]string{"-f", os.DevNull, "-S", term.socket}, args...)...).CombinedOutput()
	if err != nil {
		term.Fatalf("tmux %s: %v: %s", args, err, said)
	}
	return string(said)
}

func (term terminal) enter(line string) {
	term.Helper()
	term.tmux("send-keys", "-l", line+"\r")
}

// ends waits until the screen's text ends with want.
func (term terminal) ends(want string) {
	term.Helper()
	for deadline := time.Now().Add(testkit.Patience / 2); ; time.Sleep(20 * time.Millisecond) {
		screen := term.tmux("capture-pane", "-p")
		if strings.HasSuffix(strings.TrimSpace(screen), want) {
			return
		} else if time.Now().After(deadline) {
			term.Fatalf("the screen does not end with %q:\n%s", want, screen)
		}
	}
}

func TestServeAndItsConsoleInATerminal(t *testing.T) {
	w := newWorld(t)
	binary, home := testkit.Binary(t), t.TempDir()
	printed, err := os.Create(filepath.Join(home, "printed"))
	testkit.Must(t, err)
	defer printed.Close()
	serve := exec.Command(binary, "serve", "--listen", "127.0.0.1:0", "--database", w.settings.Database, "--brokers", w.sources.Kafka.Brokers)
	serve.Dir, serve.Env, serve.Stdout = home, []string{}, printed
	process := testkit.Start(t, serve)
	var command []string
	testkit.Eventually(t, "the server prints the console's command", func() bool {
		text, _ := os.ReadFile(printed.Name())
		command = regexp.MustCompile(`Console: +(SLUICE_TOKEN=\w{26}) sluice (.*)\n`).FindStringSubmatch(string(text))
		return command != nil
	})
	console := command[1] + " " + binary + " " + command[2]

	term := terminal{T: t, program: testkit.Debian(t, "tmux", "tmux"), socket: filepath.Join(home, "s")}
	term.tmux("new-session", "-d", "-x", "200", "-y", "50", "env", "-i", "TERM=screen", "PS1=$ ", "HOME="+home, "sh")
	defer term.tmux("kill-server")
	term.enter(console)
	term.ends("sluice>")
	term.enter("CREATE STREAM numbers (n\tINT, word VARCHAR) -- a comment; with a semicolon")
	term.ends("->")
	term.enter("WITH (KAFKA_TOPIC = 'numbers');")
	term.ends("Created stream numbers\nsluice>")

	// Ctrl-C ends a live query, again and again, and at the prompt drops what is typed.
	for _, word := range []string{"one", "two"} {
		term.enter("SELECT * FROM numbers EMIT CHANGES;")
		term.ends("--------+--------------")
		w.produce(`{"n": 1, "word": "` + word + `"}`)
		term.ends("      1 | " + word)
		term.tmux("send-keys", "C-c")
		term.ends("Stopped\nsluice>")
	}
	term.enter("SELECT 'unfinished")
	term.ends("->")
	term.tmux("send-keys", "C-c")
	term.ends("^C\nsluice>")
	term.tmux("send-keys", "C-d")
	term.ends("$")

	// History outlasts the console, with a statement of several lines as one entry.
	term.enter(console)
	term.ends("sluice>")
	term.tmux("send-keys", "Up", "Up", "Enter")
	term.ends("WITH (KAFKA_TOPIC = 'numbers');\nUnchanged: this statement is already in the pipeline\nsluice>")
	term.enter("exit")
	term.ends("$")
	if info, err := os.Stat(filepath.Join(home, ".local", "state", "sluice", "history")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the history file: %v, %v", info, err)
	}

	term.enter(`echo 'SELECT word FROM numbers; SHOW NOTHING' | ` + console + ` --json 2>/dev/null; echo status $?`)
	term.ends(`{"word":"one"}` + "\n" + `{"word":"two"}` + "\nstatus 1\n$")
	term.enter(console + ` -e 'SELECT n FROM numbers EMIT CHANGES'`)
	term.ends("--------")
	testkit.Must(t, process.Signal(syscall.SIGTERM))
	term.ends("sluice: the server is stopping\n$")
	testkit.Must(t, process.Wait())
}
