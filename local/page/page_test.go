package page

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/metrics"
)

func parse(t testing.TB, sql string) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.Parse("test.sql", []byte(sql), nil)
	testkit.Must(t, err)
	return p
}

func mounted(t testing.TB, view View, token, listener string) http.Handler {
	mux := http.NewServeMux()
	Mount(t.Context(), mux, Options{
		View: func() View { return view }, Metrics: metrics.New(), Token: token, Addr: &net.TCPAddr{IP: net.ParseIP(listener), Port: 8080},
	})
	return mux
}

func get(handler http.Handler, url string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, url, nil), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	handler.ServeHTTP(response, request)
	return response
}

func TestWhoMaySeeTheData(t *testing.T) {
	for _, c := range []struct {
		name, token, listener, host, header string
		allowed                             bool
	}{
		{"the page itself", "", "127.0.0.1", "127.0.0.1:8080", "Sec-Fetch-Site: same-origin", true},
		{"by name", "", "127.0.0.1", "localhost:8080", "Origin: http://localhost:8080", true},
		{"over IPv6", "", "::1", "[::1]:8080", "Accept: */*", true},
		{"another name for loopback", "", "127.0.0.1", "localhost.example:8080", "Sec-Fetch-Site: same-origin", false},
		{"another site", "", "127.0.0.1", "127.0.0.1:8080", "Sec-Fetch-Site: cross-site", false},
		{"another port's page", "", "127.0.0.1", "127.0.0.1:8080", "Origin: http://127.0.0.1:3000", false},
		{"through a proxy", "", "127.0.0.1", "127.0.0.1:8080", "X-Forwarded-For: 192.0.2.1", false},
		{"a listener on every address", "", "0.0.0.0", "127.0.0.1:8080", "Accept: */*", false},
		{"an empty token", "", "0.0.0.0", "sluice.example", "Authorization: Bearer ", false},
		{"the token", "secret", "0.0.0.0", "sluice.example", "Authorization: bearer secret", true},
		{"a wrong token", "secret", "0.0.0.0", "sluice.example", "Authorization: Bearer secre", false},
		{"a token that is set binds on loopback too", "secret", "127.0.0.1", "127.0.0.1:8080", "Accept: */*", false},
	} {
		handler := mounted(t, View{Name: "private", Pipeline: &pipeline.Pipeline{}}, c.token, c.listener)
		if got := get(handler, "http://"+c.host+"/api/status", c.header); strings.Contains(got.Body.String(), "private") != c.allowed {
			t.Errorf("%s: %d %s", c.name, got.Code, got.Body)
		}
		for _, path := range []string{"rows?table=t", "dead-letters"} {
			if !c.allowed && get(handler, "http://"+c.host+"/api/"+path, c.header).Code != http.StatusUnauthorized {
				t.Errorf("%s: %s is open", c.name, path)
			}
		}
	}
}

func TestThePageNeedsNothingFromOutside(t *testing.T) {
	handler := mounted(t, View{}, "secret", "0.0.0.0")
	files, err := fs.Glob(assets, "assets/*.[cjs]*")
	testkit.Must(t, err)
	outside := regexp.MustCompile(`https?://[\w./]+|innerHTML`)
	for _, file := range append(files, "") {
		got := get(handler, "/"+file)
		if got.Code != http.StatusOK || !strings.HasPrefix(got.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("/%s: %d %v", file, got.Code, got.Header())
		}
		if found := outside.FindString(strings.ReplaceAll(got.Body.String(), "http://www.w3.org/2000/svg", "")); found != "" {
			t.Errorf("/%s has %s", file, found)
		}
	}
}

func TestGraph(t *testing.T) {
	p := parse(t, `
		CREATE STREAM clicks (id INT) WITH (KAFKA_TOPIC = 'clicks,more');
		CREATE TABLE users (id INT PRIMARY KEY) WITH (KAFKA_TOPIC = 'users');
		CREATE MODEL fraud (id INT) RETURNS INT WITH (URI = 'http://user:secret@127.0.0.1/predict');
		CREATE STREAM scored AS SELECT c.id, PREDICT(fraud, id => c.id) AS p FROM clicks c JOIN users u ON c.id = u.id JOIN regions r ON r.id = u.id;
		INSERT INTO fraud SELECT p FROM scored;
		CREATE TABLE counts AS SELECT p, count(*) FROM scored WINDOW HOPPING (SIZE 2 HOURS, ADVANCE BY 90 SECONDS) GROUP BY p`)
	g := graphOf(p)
	var got []string
	for _, e := range g.Edges {
		from, to := g.Nodes[e.From], g.Nodes[e.To]
		got = append(got, fmt.Sprintf("%s %s > %s (%s)", from.Kind, from.Name, to.Name, to.Detail))
	}
	want := []string{
		"topic clicks > clicks (stream, JSON)", "topic more > clicks (stream, JSON)", "topic users > users (latest row by key)",
		"model fraud > scored (derived stream)", "stream clicks > scored (derived stream)", "table users > scored (derived stream)",
		"table regions > scored (derived stream)", "stream scored > fraud (table)", "stream scored > counts (windows of 2 h every 90 s)",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	status := get(mounted(t, View{Pipeline: p}, "", "127.0.0.1"), "http://localhost/api/status").Body.String()
	if strings.Contains(status, "secret") || !strings.Contains(status, `"tables":["counts","fraud","users"]`) {
		t.Errorf("status = %s", status)
	}
}

func TestSamplesAndTheirHistory(t *testing.T) {
	start := time.UnixMilli(1_000_000)
	before := metrics.Snapshot{Stored: 100, Latency: time.Second, Timed: 10}
	after := metrics.Snapshot{
		Stored: 190, DeadLetters: 10, Duplicates: 50, Latency: time.Second + 30*time.Millisecond, Timed: 14,
		Lag: map[data.Partition]int64{{Index: 0}: 3, {Index: 1}: 4},
	}
	got, err := json.Marshal([]sample{sampleOf(before, after, start, start.Add(2*time.Second)), sampleOf(before, before, start, start.Add(time.Second))})
	testkit.Must(t, err)
	if want := `[{"time":1002000,"rate":50,"lag":7,"latency":7.5},{"time":1001000,"rate":0,"lag":0,"latency":null}]`; string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	var h history
	for second := range int64(1000) {
		h.add(sample{Time: second * 1000})
	}
	if kept := h.recent(); len(kept) != keptSamples || kept[0].Time != 700_000 {
		t.Errorf("%d samples are kept, from %d", len(kept), kept[0].Time)
	}
}

func TestRareClassesAreSummed(t *testing.T) {
	classes := map[metrics.Class]int64{{Model: "dropped", Label: "0"}: 5, {Model: "m", Label: metrics.OtherClass}: 100}
	for i := range 10 {
		classes[metrics.Class{Model: "m", Label: fmt.Sprint(i)}] = int64(i + 1)
	}
	got := fmt.Sprint(mixOf(&pipeline.Pipeline{Models: []*pipeline.Model{{Name: "m"}, {Name: "unused"}}}, metrics.Snapshot{Classes: classes}))
	if want := "[{m [{2 3} {3 4} {4 5} {5 6} {6 7} {7 8} {8 9} {9 10} {(other) 103}]}]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
