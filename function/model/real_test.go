//go:build real

package model_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluice-ml/sluice/local/testkit"
)

// venv is a Python environment and a folder to work in.
type venv struct{ bin, dir string }

func newVenv(t *testing.T, requirements string) venv {
	return venv{bin: filepath.Dir(testkit.Python(t, requirements)), dir: t.TempDir()}
}

func (v venv) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(v.bin, program), args...)
	cmd.Dir = v.dir
	cmd.Env = append(os.Environ(), "PATH="+v.bin+":"+os.Getenv("PATH"), "OMP_NUM_THREADS=1")
	return cmd
}

func (v venv) script(t *testing.T, name string) {
	t.Helper()
	script := filepath.Join(testkit.Root(t), "function", "model", "testdata", name)
	if output, err := v.command("python", script, v.dir).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func awaitReady(t *testing.T, address string) {
	t.Helper()
	testkit.Eventually(t, address, func() bool {
		response, err := http.Get(address)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func freePort(t *testing.T) string {
	_, port, _ := net.SplitHostPort(testkit.FreeAddr(t))
	return port
}

const authorized = "AUTHORIZATION = 'Bearer dummy-token'"

// gateway stands before a server and asks for a token, which neither server does by itself.
func gateway(t *testing.T, port string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer dummy-token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRealServers(t *testing.T) {
	v := newVenv(t, "testdata/servers-requirements.txt")
	v.script(t, "save_for_servers.py")
	matrix, frame := readExported(t, v.dir, "matrix"), readExported(t, v.dir, "frame")

	checkMatrix := func(t *testing.T, uri, version string) {
		signature := doubles(13) + " RETURNS VARCHAR"
		m := open(t, signature, uri, authorized, "CLASSES = 'class_0,class_1,class_2'", "BATCH_SIZE = 50")
		if err := m.Check(context.Background(), true); err != nil {
			t.Error(err)
		}
		wantValues(t, m.predict(matrix.Rows, false).Values, matrix.Values)
		wantValues(t, m.predict(matrix.Rows[:1], false).Values, matrix.Values[:1])
		got := m.predict(matrix.Rows, true)
		wantValues(t, got.Values, matrix.Values)
		wantValues(t, got.Probabilities, matrix.Probabilities)
		if got.Version != version {
			t.Errorf("version %q, want %q", got.Version, version)
		}
		_, err := open(t, signature, uri).try(matrix.Rows, false)
		wantError(t, err, false, "HTTP 401")
	}
	checkFrame := func(t *testing.T, uri string, with ...string) {
		with = append(with, authorized)
		m := open(t, columnsSignature, uri, with...)
		rows, want := slices.Clone(frame.Rows), slices.Clone(frame.Values)
		rows[100], want[100] = []any{"three", 50.0, 20.0}, nil
		got := m.predict(rows, false)
		wantValues(t, got.Values, want)
		wantRefused(t, got, map[int]string{100: "refused this record"})
		wantRefused(t, m.predict(rows[100:101], false), map[int]string{0: "refused this record"})

		misnamed := open(t, "(sex VARCHAR, years INT, body_mass_index DOUBLE) RETURNS INT", uri, with...)
		for _, n := range []int{1, len(rows)} {
			_, err := misnamed.try(rows[:n], false)
			wantError(t, err, false, "refuses every row")
		}
	}

	for _, name := range []string{"matrix", "frame"} {
		t.Run("MLflow/"+name, func(t *testing.T) {
			port := freePort(t)
			testkit.Start(t, v.command("mlflow", "models", "serve", "-m", "mlflow/"+name, "--env-manager", "local", "--host", "127.0.0.1", "--port", port))
			awaitReady(t, "http://127.0.0.1:"+port+"/ping")
			if uri := gateway(t, port) + "/invocations"; name == "matrix" {
				checkMatrix(t, uri, "unknown")
			} else {
				checkFrame(t, uri)
			}
		})
	}
	t.Run("MLServer", func(t *testing.T) {
		port := freePort(t)
		server := v.command("mlserver", "start", "mlserver")
		server.Env = append(server.Env, "MLSERVER_HOST=127.0.0.1", "MLSERVER_PARALLEL_WORKERS=0",
			"MLSERVER_HTTP_PORT="+port, "MLSERVER_GRPC_PORT="+freePort(t), "MLSERVER_METRICS_PORT="+freePort(t))
		testkit.Start(t, server)
		awaitReady(t, "http://127.0.0.1:"+port+"/v2/models/matrix/ready")
		awaitReady(t, "http://127.0.0.1:"+port+"/v2/models/frame/ready")
		models := gateway(t, port) + "/v2/models/"
		checkMatrix(t, models+"matrix/infer", "v3")
		checkFrame(t, models+"frame/versions/v3", "REFUSAL_STATUS = 500")
	})
}

// The quick tests read committed files. This one trains and exports them anew.
func TestFreshExportsAnswerAsTheirLibrariesDo(t *testing.T) {
	v := newVenv(t, "testdata/exporters-requirements.txt")
	v.script(t, "generate.py")
	checkExports(t, v.dir, libraryExports())
}
