package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-ml/sluice/local/testkit"
)

const doubling = "(x DOUBLE) RETURNS INT"

var protocols = map[string]string{"json": "/predict", "mlflow": "/invocations", "oip": "/v2/models/m/infer"}

// doubler is a server of all three protocols. It doubles x, and refuses a negative one.
type doubler struct {
	*httptest.Server
	connections, requests atomic.Int64

	// intercept, if set, sees each request for predictions and reports whether it has answered.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request, xs []float64) bool]
}

func newDoubler(t *testing.T) *doubler {
	d := &doubler{}
	d.Server = httptest.NewUnstartedServer(d)
	d.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			d.connections.Add(1)
		}
	}
	d.Start()
	t.Cleanup(d.Close)
	return d
}

func (d *doubler) on(intercept func(w http.ResponseWriter, r *http.Request, xs []float64) bool) {
	d.intercept.Store(&intercept)
}

// always answers every request for predictions alike.
func (d *doubler) always(status int, body string) {
	d.on(func(w http.ResponseWriter, _ *http.Request, _ []float64) bool { return answer(w, status, body) })
}

func answer(w http.ResponseWriter, status int, body string) bool {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	return true
}

func (d *doubler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		answer(w, http.StatusOK, `{"name":"m","inputs":[],"outputs":[]}`)
		return
	}
	d.requests.Add(1)
	var request struct {
		X      *float64
		Frame  struct{ Data [][]float64 } `json:"dataframe_split"`
		Inputs []struct{ Data []float64 }
	}
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &request); err != nil {
		answer(w, http.StatusTeapot, err.Error())
		return
	}
	xs := slices.Concat(request.Frame.Data...)
	if request.X != nil {
		xs = []float64{*request.X}
	} else if request.Inputs != nil {
		xs = request.Inputs[0].Data
	}
	if intercept := d.intercept.Load(); intercept != nil && (*intercept)(w, r, xs) {
		return
	}
	if slices.Min(xs) < 0 {
		answer(w, http.StatusBadRequest, "x is negative")
		return
	}
	results := make([]string, len(xs))
	for i, x := range xs {
		results[i] = fmt.Sprint(2 * x)
	}
	answer(w, http.StatusOK, replyOf(r.URL.Path, results...))
}

func replyOf(path string, results ...string) string {
	list := strings.Join(results, ",")
	switch path {
	case protocols["mlflow"]:
		return `{"predictions":[` + list + `]}`
	case protocols["oip"]:
		return fmt.Sprintf(`{"model_version":"v7","outputs":[{"name":"y","shape":[%d,1],"data":[%s]}]}`, len(results), list)
	default:
		return `{"y":` + list + `}`
	}
}

// counting returns rows of x from 10 up, and their doubles.
func counting(n int) (rows [][]any, want []any) {
	for i := range n {
		rows, want = append(rows, []any{float64(10 + i)}), append(want, float64(20+2*i))
	}
	return rows, want
}

func eachProtocol(t *testing.T, test func(t *testing.T, d *doubler, path string)) {
	for name, path := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newDoubler(t), path)
		})
	}
}

func TestRowsKeepTheirOrderOnAFewKeptConnections(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		const concurrency = 3
		var running, started atomic.Int64
		overtaken := make(chan struct{})
		d.on(func(_ http.ResponseWriter, _ *http.Request, _ []float64) bool {
			defer running.Add(-1)
			if now := running.Add(1); now > concurrency {
				t.Errorf("%d requests at once", now)
			}
			if nth := started.Add(1); nth < concurrency { // the first are answered after later ones
				<-overtaken
			} else if nth == 20 {
				close(overtaken)
			}
			return false
		})
		m := open(t, doubling, d.URL+path, fmt.Sprint("CONCURRENCY = ", concurrency), "BATCH_SIZE = 7")
		rows, want := counting(200)
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				if got, err := m.try(rows, false); err != nil || !slices.Equal(values(got.Values), want) {
					t.Errorf("wrong rows: %v", err)
				}
			})
		}
		callers.Wait()
		if got := d.connections.Load(); got > 3*concurrency { // a dial may lose to a freed connection
			t.Errorf("%d connections for %d requests", got, d.requests.Load())
		}
	})
}

func TestRefusedRecordsAreDeadLetters(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		m := open(t, doubling, d.URL+path)
		wantRefused(t, m.predict([][]any{{-1.0}}, false), map[int]string{0: "HTTP 400 Bad Request: x is negative"})
		wantRefused(t, m.predict([][]any{{-1.0}, {-2.0}}, false), map[int]string{0: "negative", 1: "negative"})

		rows, want := counting(50)
		rows[0][0], rows[20][0], rows[21][0], rows[49][0] = -1.0, nil, -3.0, math.Inf(1)
		want[0], want[20], want[21], want[49] = nil, nil, nil, nil
		got := m.predict(rows, false)
		wantValues(t, got.Values, want)
		wantRefused(t, got, map[int]string{0: "negative", 20: "is null", 21: "negative", 49: "+Inf"})
	})
}

func TestAServerThatRefusesEverythingIsAnOutage(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		m := open(t, doubling, d.URL+path, "CONCURRENCY = 2")
		rows, want := counting(3000)
		for range 2 { // before and after it has taken a row
			d.always(http.StatusUnprocessableEntity, "no such column")
			for _, n := range []int{1, 2, len(rows)} {
				d.requests.Store(0)
				_, err := m.try(rows[:n], false)
				wantError(t, err, false, "refuses every row", "no such column", d.URL+path)
				if got := d.requests.Load(); got > 50 {
					t.Errorf("%d requests to find that out", got)
				}
			}
			wantError(t, m.Check(context.Background(), false), false, "refuses every row")
			d.intercept.Store(nil)
			wantValues(t, m.predict(rows[:5], false).Values, want[:5])
		}
	})
}

func TestARefusalThatPassesIsNoDeadLetter(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		d.on(func(w http.ResponseWriter, _ *http.Request, _ []float64) bool {
			return d.requests.Load() == 1 && answer(w, http.StatusBadRequest, "still loading")
		})
		wantValues(t, open(t, doubling, d.URL+path).predict([][]any{{21.0}}, false).Values, []any{42.0})
	})
}

func TestAServerThatRefusesMadeUpRowsIsProvenByRealOnes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		d.on(func(w http.ResponseWriter, _ *http.Request, xs []float64) bool {
			return slices.Min(xs) < 10 && answer(w, http.StatusUnprocessableEntity, "too small")
		})
		m, bad, refused := open(t, doubling, d.URL+path), [][]any{{5.0}}, map[int]string{0: "too small"}
		_, err := m.try(bad, false)
		wantError(t, err, false, "EXAMPLE")
		wantRefused(t, m.predict([][]any{{5.0}, {50.0}}, false), refused)
		wantRefused(t, m.predict(bad, false), refused)
		wantRefused(t, open(t, doubling, d.URL+path, `EXAMPLE = '{"x": 12.5e1}'`).predict(bad, false), refused)
	})
}

func TestAServerThatAnswersABadRecordWith500(t *testing.T) {
	d := newDoubler(t)
	d.on(func(w http.ResponseWriter, _ *http.Request, xs []float64) bool {
		return xs[0] >= 0 && xs[0] < 10 && answer(w, http.StatusInternalServerError, "ValueError")
	})
	_, err := open(t, doubling, d.URL).try([][]any{{5.0}, {50.0}}, false)
	wantError(t, err, false, "REFUSAL_STATUS = 500")
	wantRefused(t, open(t, doubling, d.URL, "REFUSAL_STATUS = 500").predict([][]any{{5.0}, {50.0}}, false), map[int]string{0: "ValueError"})

	// Made-up rows break this server, and must not hold up a batch that has a good one.
	m := open(t, doubling, d.URL, "CONCURRENCY = 1")
	wantError(t, m.Check(context.Background(), false), false, "made-up row", "EXAMPLE")
	wantRefused(t, m.predict([][]any{{-1.0}, {50.0}}, false), map[int]string{0: "negative"})
}

func TestFaultsAreOutages(t *testing.T) {
	var cases sync.WaitGroup // all at once, since each mostly waits between its attempts
	defer cases.Wait()
	for name, path := range protocols {
		two := func(result string) string { // a right reply has this shape
			if name == "json" {
				return replyOf(path, result)
			}
			return replyOf(path, result, result)
		}
		for _, c := range []struct {
			status     int
			body, want string
		}{
			{429, "", "HTTP 429 Too Many Requests"},
			{500, "out of\nmemory\x00\xff", "HTTP 500 Internal Server Error: out of memory"},
			{401, "", "check AUTHORIZATION"},
			{404, "", "check the path"},
			{307, "", "redirects are not followed"},
			{200, "", "not valid"},
			{200, "<html>", "not valid"},
			{200, two("1")[:len(two("1"))-1], "not valid"},
			{200, two("1") + two("1"), "more follows"},
			{200, "{}", "in the reply"},
			{200, replyOf(path), "in the reply"},
			{200, replyOf(path, "1", "2", "3"), "in the reply"},
			{200, replyOf(path, "[1]", "[2,3,4]"), "in the reply"},
			{200, two("null"), "a result is null"},
			{200, two("NaN"), "a result is null"},
			{200, two("1.5"), "it gave 1.5, and RETURNS says INT"},
			{200, two("4294967296"), "RETURNS says INT"},
			{200, two(`"1"`), "it gave text"},
			{200, two(strings.Repeat("[", 5000) + strings.Repeat("]", 5000)), "levels"},
			{200, two("[" + strings.Repeat("1,", 1<<20) + "1]"), "over 1048576 values"},
			{200, two("1") + strings.Repeat(" ", 8<<20), "over the limit of 8 MiB"},
		} {
			test := func(t *testing.T) {
				d := newDoubler(t)
				d.on(func(w http.ResponseWriter, _ *http.Request, _ []float64) bool {
					w.Header().Set("Location", d.URL+"/elsewhere")
					return answer(w, c.status, c.body)
				})
				_, err := open(t, doubling, d.URL+path, "TIMEOUT = '5m'").try([][]any{{1.0}, {2.0}}, false)
				wantError(t, err, false, c.want)
				if len(err.Error()) > 700 {
					t.Errorf("the error has %d bytes", len(err.Error()))
				}
			}
			cases.Go(func() { t.Run(name+"/"+c.want, test) })
		}
	}
}

func TestTooFewResultsAreAnOutage(t *testing.T) {
	for _, name := range []string{"mlflow", "oip"} {
		d := newDoubler(t)
		d.always(http.StatusOK, replyOf(protocols[name], "[1,2]"))
		_, err := open(t, doubling, d.URL+protocols[name]).try([][]any{{1.0}, {2.0}}, false)
		wantError(t, err, false, "came for 2 rows")
	}
}

func TestASlowOrAbsentServerIsAnOutage(t *testing.T) {
	d := newDoubler(t)
	d.on(func(w http.ResponseWriter, r *http.Request, _ []float64) bool {
		answer(w, http.StatusOK, `{"y":`)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return true
	})
	_, err := open(t, doubling, d.URL, "TIMEOUT = '30ms'").try([][]any{{1.0}}, false)
	wantError(t, err, false, "no answer within 30ms")

	ctx, cancel := context.WithCancel(context.Background())
	d.on(func(_ http.ResponseWriter, r *http.Request, _ []float64) bool {
		cancel()
		<-r.Context().Done()
		return true
	})
	m := open(t, doubling, d.URL, "TIMEOUT = '1h'")
	if _, err := m.Predict(ctx, m.columns([][]any{{1.0}}), false); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after the caller gave up", err)
	}

	_, err = open(t, doubling, "http://"+testkit.FreeAddr(t)).try([][]any{{1.0}}, false)
	wantError(t, err, false, "connection refused")
}

func TestALongBatchGetsThroughAFlakyServer(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		var failed sync.Map
		d.on(func(w http.ResponseWriter, _ *http.Request, xs []float64) bool {
			if _, again := failed.LoadOrStore(xs[0], true); again {
				return false
			}
			if int(xs[0])%7 == 0 {
				panic(http.ErrAbortHandler)
			}
			return answer(w, []int{200, 429, 503}[int(xs[0])%3], "rubbish")
		})
		rows, want := counting(60)
		wantValues(t, open(t, doubling, d.URL+path, "BATCH_SIZE = 4").predict(rows, false).Values, want)
	})
}

func TestSecretsAreSentAndNeverShown(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		var status atomic.Int64
		d.on(func(w http.ResponseWriter, r *http.Request, xs []float64) bool {
			_, password, _ := r.BasicAuth()
			if password != "hunter2/a" && r.Header.Get("Authorization") != "Bearer hunter2-b" ||
				r.Header.Get("X-Api-Key") != "hunter2-c" || r.URL.Query().Get("code") != "hunter2 d" {
				t.Errorf("%s lacks a secret: %v", r.URL, r.Header)
			}
			return xs[0] < 0 && answer(w, int(status.Load()), fmt.Sprint(password, r.URL, r.Header))
		})
		address := strings.TrimPrefix(d.URL, "http://") + path + "?code=hunter2%20d"
		for _, m := range []subject{
			open(t, doubling, "http://user:hunter2%2Fa@"+address, "HEADER_X_API_KEY = 'hunter2-c'"),
			open(t, doubling, "http://"+address, "AUTHORIZATION = 'Bearer hunter2-b\n'", "HEADER_X_API_KEY = 'hunter2-c'"),
		} {
			for _, code := range []int64{200, 400, 403, 404} {
				status.Store(code)
				got, err := m.try([][]any{{-1.0}}, false)
				if shown := fmt.Sprint(got.Refused, err); err == nil && got.Refused == nil || strings.Contains(shown, "hunter2") || strings.Contains(shown, "dXNlcjpo") {
					t.Errorf("status %d gave: %s", code, shown)
				}
			}
		}
	})
}

func TestANaNResultRefusesItsRow(t *testing.T) {
	eachProtocol(t, func(t *testing.T, d *doubler, path string) {
		d.on(func(w http.ResponseWriter, _ *http.Request, xs []float64) bool {
			results := make([]string, len(xs))
			for i, x := range xs {
				results[i] = fmt.Sprint(math.Sqrt(x))
			}
			return answer(w, http.StatusOK, replyOf(path, results...))
		})
		got := open(t, "(x DOUBLE) RETURNS DOUBLE", d.URL+path).predict([][]any{{4.0}, {-1.0}, {2.25}}, false)
		wantValues(t, got.Values, []any{2.0, nil, 1.5})
		wantRefused(t, got, map[int]string{1: "its result is NaN"})
	})
}

func TestAServersVersion(t *testing.T) {
	d := newDoubler(t)
	for want, m := range map[string]subject{
		"unknown": open(t, doubling, d.URL+protocols["mlflow"]),
		"v7":      open(t, doubling, d.URL+protocols["oip"]),
		"ours":    open(t, doubling, d.URL+protocols["oip"], "VERSION = 'ours'"),
	} {
		if got := m.predict([][]any{{1.0}}, false).Version; got != want {
			t.Errorf("version %q, want %q", got, want)
		}
	}
}
