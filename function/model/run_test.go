//go:build real

package model_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func surroundings(t *testing.T, broker, database string) []string {
	return []string{"SLUICE_BROKERS=" + broker, "DATABASE_URL=" + database, "SLUICE_ONNXRUNTIME=" + testkit.ONNXRuntime(t)}
}

func TestTheTutorialsServerGivesTheRowsThatTheFileGives(t *testing.T) {
	const records = 4 * tutorial.Flowers
	v, port := newVenv(t, irisPath(t, "requirements.txt")), freePort(t)
	testkit.Start(t, v.command("python", "-B", irisPath(t, "server.py"), "--port", port))
	broker := testkit.Broker(t)
	testkit.Topic(t, broker, tutorial.Topic, 1)
	if err := tutorial.Produce(t.Context(), broker, tutorial.Topic, 0, records); err != nil {
		t.Fatal(err)
	}
	awaitReady(t, "http://127.0.0.1:"+port+"/docs")

	var tables []string
	for group, uri := range map[string]string{"file": "iris.onnx", "server": "http://127.0.0.1:" + port + "/predict"} {
		database := testkit.Database(t)
		run := exec.Command(testkit.Binary(t), "run", "--drain", "-f", irisPath(t, "pipeline.sql"), "--group", group)
		run.Env = append(append(os.Environ(), surroundings(t, broker, database)...), "MODEL_URI="+uri)
		if err := testkit.Start(t, run).Wait(); err != nil {
			t.Fatal(err)
		}
		if err := tutorial.Verify(t.Context(), database, 0, records); err != nil {
			t.Errorf("%s: %v", group, err)
		}
		tables = append(tables, query(t, database, "SELECT string_agg(p::text, ' ' ORDER BY id) FROM iris_prediction p"))
	}
	if tables[0] != tables[1] {
		t.Errorf("the tables differ:\n%s\n%s", tables[0], tables[1])
	}
}

func query(t *testing.T, database, sql string) (text string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), sql).Scan(&text); err != nil {
		t.Fatal(err)
	}
	return text
}

var codeBlock = regexp.MustCompile("(?ms)^```(\\w+)(?: title=\"(.*?)\")?\n(.*?)^```$")

// The page's blocks with a title are saved, those of sh are run, and those of
// text are what the one before must print. The block of shell is done here.
func TestGettingStarted(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "getting-started.md"))
	if err != nil {
		t.Fatal(err)
	}
	postgres, err := stack.PostgresBinDir(t.Context(), func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	v := newVenv(t, "testdata/exporters-requirements.txt")
	path := strings.Join([]string{filepath.Dir(testkit.Binary(t)), v.bin, postgres, os.Getenv("PATH")}, ":")
	environment := append(surroundings(t, testkit.Broker(t), testkit.Database(t)), "PATH="+path)

	var printed, logged bytes.Buffer
	compared := 0
	for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
		switch language, title, code := block[1], block[2], block[3]; {
		case title != "":
			replace(t, filepath.Join(v.dir, title), []byte(code))
		case language == "sh":
			printed.Reset()
			shell := exec.Command("sh", "-ec", code)
			shell.Dir, shell.Env, shell.Stdout, shell.Stderr = v.dir, append(os.Environ(), environment...), &printed, &logged
			if err := testkit.Start(t, shell).Wait(); err != nil {
				t.Fatalf("%s%v\n%s%s", code, err, &printed, &logged)
			}
		case language == "text":
			if compared++; printed.String() != code {
				t.Errorf("printed:\n%sThe page says:\n%s", &printed, code)
			}
		}
	}
	if compared == 0 {
		t.Error("the page shows no output")
	}
}
