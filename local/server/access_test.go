package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-ml/sluice/local/server"
	"github.com/sluice-ml/sluice/local/testkit"
)

func (n *node) request(method, path, bearer, body string) (status int, text string) {
	n.Helper()
	request, err := http.NewRequestWithContext(n.Context(), method, n.URL+path, strings.NewReader(body))
	testkit.Must(n, err)
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(n, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	testkit.Must(n, err)
	return response.StatusCode, string(read)
}

func TestStatusesAndTheToken(t *testing.T) {
	t.Parallel()
	n := newWorld(t).serve()
	const one = `{"sql": "SELECT 1 AS one"}`
	for _, c := range []struct {
		method, path, bearer, body string
		status                     int
		text                       string
	}{
		{"POST", "/sql", token, one, 200, `{"columns":[{"name":"one","type":"INT"}]}` + "\n" + `{"row":[1]}` + "\n" + `{"done":"1 row"}` + "\n"},
		{"POST", "/sql", token, `{"sql": "SELECT 1; SELECT 1/0; SELECT 2"}`, 200, `{"error":"sql:1:11: ERROR: division by zero`},
		{"POST", "/sql", token, `{"sql": "SELECT nothing"}`, 400, `{"error":`},
		{"POST", "/sql", token, `{"ksql": "SELECT 1"}`, 400, "unknown field"},
		{"POST", "/sql", token, `{"sql": "", "from": "then"}`, 400, "earliest"},
		{"POST", "/sql", token, `{"sql": "` + strings.Repeat(" ", 1<<20) + `"}`, 413, "1 MiB"},
		{"POST", "/sql", "", one, 401, "SLUICE_TOKEN"},
		{"POST", "/sql", token + "x", one, 401, "SLUICE_TOKEN"},
		{"GET", "/api/status", "", "", 401, "SLUICE_TOKEN"},
		{"GET", "/api/dead-letters", "", "", 401, "SLUICE_TOKEN"},
		{"GET", "/api/status", token, "", 200, `"interactive":true`},
		{"GET", "/metrics", "", "", 401, "SLUICE_TOKEN"},
		{"GET", "/metrics", token, "", 200, "sluice_records_total"},
		{"GET", "/healthz", "", "", 200, "alive"},
	} {
		if status, text := n.request(c.method, c.path, c.bearer, c.body); status != c.status || !strings.Contains(text, c.text) {
			t.Errorf("%s %s %.50s = %d %s\nwant %d with %s", c.method, c.path, c.body, status, text, c.status, c.text)
		}
	}
}

func TestClientsGetNoEnvironment(t *testing.T) {
	const secret = "kept-from-clients"
	t.Setenv("PRIVATE", secret)
	var mu sync.Mutex
	var heard strings.Builder
	modelServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&heard, r.URL, r.Header)
		fmt.Fprint(w, `{"class": 1}`)
	}))
	defer modelServer.Close()
	w := newWorld(t)
	n := w.serve(func(o *server.Options) { o.Variables = map[string]string{"SHARED": "given-to-clients"} })
	w.produce(`{"n": 1}`)

	const model = "CREATE MODEL m (n INT) RETURNS INT WITH "
	n.refuses(model+"(URI = '"+modelServer.URL+"/${PRIVATE}')", "does not share the variable PRIVATE")
	n.refuses(model+"(URI = '"+modelServer.URL+"/${NEVER_SET}')", "does not share the variable NEVER_SET")
	for _, outside := range []string{"../iris.onnx", "/iris.onnx", "file:///iris.onnx", "a/../../iris.onnx"} {
		n.refuses(model+"(URI = '"+outside+"')", "must be inside the folder")
	}
	var said []string
	for _, sql := range []string{
		numbers + model + "(URI = '" + modelServer.URL + "/${PRIVATE:-none}', HEADER_A = '${PRIVATE:-none}', HEADER_B = '${SHARED}')",
		"SELECT PREDICT(m) FROM numbers", "DESCRIBE m", "SHOW MODELS", "SHOW PIPELINE",
		"CREATE STREAM s (n INT) WITH (KAFKA_TOPIC = '${PRIVATE:-none}'); SHOW STREAMS",
		"CREATE STREAM t (n INT) WITH (KAFKA_TOPIC = 'numbers', VALUE_FORMAT = '${PRIVATE:-none}')",
	} {
		lines, err := n.try(sql)
		said = append(append(said, lines...), fmt.Sprint(err))
	}
	mu.Lock()
	defer mu.Unlock()
	all := strings.Join(said, "\n") + heard.String()
	if strings.Contains(all, secret) || !strings.Contains(all, "\n[1]\n") || !strings.Contains(heard.String(), "/none map[A:[none]") ||
		!strings.Contains(heard.String(), "B:[given-to-clients]") || !strings.Contains(all, "so its default applies") {
		t.Errorf("the client and its model server saw:\n%s", all)
	}
}
