package demo_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// demo runs outside the checkout, among settings that it must not use. Its
// temporary files go to a folder of their own, which must end up empty.
func demo(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	temp, remove, err := stack.TempDir("sluice-test-")
	testkit.Must(t, err)
	testkit.Must(t, os.Chmod(temp, 0o755)) // root's PostgreSQL runs as nobody
	t.Cleanup(func() {
		testkit.Eventually(t, "the demo's files to be deleted", func() bool {
			left, err := os.ReadDir(temp)
			return err == nil && len(left) == 0
		})
		testkit.Must(t, remove())
	})
	cmd := exec.Command(testkit.Binary(t), append([]string{"demo"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+temp, "SLUICE_ONNXRUNTIME="+testkit.ONNXRuntime(t),
		"DATABASE_URL=not a URL", "MODEL_URI=missing.onnx", "SLUICE_KAFKA_SASL=unknown")
	return cmd
}

func TestDemoPrintsRowsAndTotals(t *testing.T) {
	for queue, args := range map[string][]string{"Kafka": nil, "Pub/Sub": {"--pubsub"}} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			cmd := demo(t, append(args, "--records", "1500")...)
			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			said, err := cmd.Output()
			if err != nil || stderr.Len() > 0 {
				t.Fatalf("%v\n%s%s", err, said, &stderr)
			}
			for _, want := range []string{
				"an embedded " + queue, `\[#{40}\] 100%  1,500`, `\n +1  2022-12-15 04:49:4\d\.\d{3} +[012]\n`,
				`Rows: +1,500 \(500 of class 0, \d+ of class 1, \d+ of class 2\); dead letters: 0`, `Rate: +[\d,]+ records a second`,
			} {
				if !regexp.MustCompile(want).Match(said) {
					t.Errorf("no match of %q in:\n%s", want, said)
				}
			}
		})
	}
}

// startLive starts the live demo, and returns the addresses that it prints.
func startLive(t *testing.T, args ...string) (process *stack.Process, page, database string) {
	t.Helper()
	cmd := demo(t, append(args, "--live")...)
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	testkit.Must(t, err)
	defer out.Close()
	cmd.Stdout = out
	process = testkit.Start(t, cmd)
	testkit.Eventually(t, "the demo to say how to connect", func() bool {
		select {
		case <-process.Done():
			t.Fatal("the demo exited:", process.Wait())
		default:
		}
		said, _ := os.ReadFile(out.Name())
		if found := regexp.MustCompile(`(?s)(http://\S+#token=\w+).*DATABASE_URL='(\S+)'.*Ctrl-C`).FindStringSubmatch(string(said)); found != nil {
			page, database = found[1], found[2]
			if strings.Contains(found[0], "SLUICE_PIPELINE") {
				t.Errorf("with these exports, `sluice run` would ignore the user's pipeline.sql:\n%s", said)
			}
		}
		return page != ""
	})
	return process, page, database
}

func TestLiveDemoFillsWindowsAndServesThePage(t *testing.T) {
	t.Parallel()
	process, page, database := startLive(t)

	if status, body := call(t, http.MethodGet, page, ""); status != http.StatusOK || !strings.Contains(body, "<html") {
		t.Errorf("the page: %d %.200s", status, body)
	}
	conn, err := pgx.Connect(t.Context(), database)
	testkit.Must(t, err)
	defer conn.Close(t.Context())
	testkit.Eventually(t, "ten minutes of windows", func() bool {
		var minutes int
		testkit.Must(t, conn.QueryRow(t.Context(), "SELECT count(DISTINCT minute) FROM iris_class_mix").Scan(&minutes))
		return minutes >= 10
	})

	testkit.Must(t, process.Stop(syscall.SIGINT))
}

func TestKilledDemoLeavesNoServer(t *testing.T) {
	t.Parallel()
	process, page, database := startLive(t, "--pubsub")
	process.Kill()
	for _, url := range []string{page, database} {
		addr := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(url)
		testkit.Eventually(t, addr+" to close", func() bool { return !isListening(addr) })
	}
}

func TestFeedAnswersAsTheTutorialsModelServer(t *testing.T) {
	t.Parallel()
	broker, addr := testkit.Broker(t), testkit.FreeAddr(t)
	feed := testkit.Start(t, demo(t, "--feed", broker, "--serve-model", addr))
	testkit.Eventually(t, "the model server", func() bool { return isListening(addr) })
	for request, want := range map[string]string{
		`{"sepal_length":6.1,"sepal_width":2.8,"petal_length":4.0,"petal_width":1.3}`: `{"iris_class":1}`,
		`{"petal_width":2.5,"petal_length":6,"sepal_width":3.3,"sepal_length":6.3}`:   `{"iris_class":2}`,
		`{"sepal_length":6.1,"sepal_width":null}`:                                     "sepal_width must be a number\n",
	} {
		status, got := call(t, http.MethodPost, "http://"+addr+"/predict", request)
		if got != want || (status == http.StatusOK) != strings.HasPrefix(want, "{") {
			t.Errorf("%s: %d %q, want %q", request, status, got, want)
		}
	}

	consume := exec.CommandContext(t.Context(), testkit.Binary(t), "consume", "--brokers", broker, "-t", "postgres-source-iris_data", "--from", "earliest", "-n", "3")
	records, err := consume.Output()
	if err != nil || !bytes.Contains(records, []byte(`"payload":{"id":3,`)) {
		t.Errorf("the feed wrote %s, %v", records, err)
	}
	testkit.Must(t, feed.Stop(syscall.SIGTERM))
}

func TestDemoNamesAMistake(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--records=-1":                          "--records must be from 1",
		"--records=99999999":                    "keeps them in memory",
		"--live --rate=0":                       "--rate must be from 1",
		"--live --records=5":                    "can't be used together",
		"--live --port=99999":                   "choose another with --port",
		"--serve-model=127.0.0.1:1":             "needs --feed",
		"--records=5 --onnxruntime=/missing.so": "/missing.so",
	} {
		said, err := demo(t, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(said), want) {
			t.Errorf("demo %s: %v, %s; want a failure that says %q", args, err, said, want)
		}
	}
}

func isListening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func call(t *testing.T, method, url, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testkit.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	return response.StatusCode, string(answer)
}
