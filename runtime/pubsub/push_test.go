package pubsub_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/pubsub"
	"github.com/sluice-ml/sluice/runtime/pubsub/push"
)

// listen starts an endpoint and returns its URL.
func listen(t *testing.T, settings pubsub.Settings, options pubsub.Options) (string, running) {
	t.Helper()
	settings.Push = testkit.FreeAddr(t)
	var ready atomic.Bool
	options.SetReady = ready.Store
	run := start(t, settings, options)
	testkit.Eventually(t, "the endpoint", ready.Load)
	return "http://" + settings.Push, run
}

func pushBody(id, value string) string {
	return fmt.Sprintf(`{"subscription": "projects/p/subscriptions/scores", "message": {"messageId": %q, "data": %q}}`,
		id, base64.StdEncoding.EncodeToString([]byte(value)))
}

// post returns the status, or 0 if there was no answer. Headers come in pairs.
func post(url string, body io.Reader, headers ...string) (int, string) {
	request, _ := http.NewRequest(http.MethodPost, url, body)
	request.Close = true
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func postMessage(url, id string, headers ...string) int {
	status, _ := post(url, strings.NewReader(pushBody(id, id)), headers...)
	return status
}

func TestPushAnswersAfterTheCommitAndSharesTransactions(t *testing.T) {
	t.Parallel()
	const requests = 40
	g := newGate()
	l := &ledger{before: g.hold}
	url, _ := listen(t, pubsub.Settings{}, pubsub.Options{Handle: l.handle})

	var answered atomic.Int32
	var senders, sent sync.WaitGroup
	send := func(id string) {
		sent.Add(1)
		senders.Go(func() {
			// With Expect, the body is sent only once the endpoint reads it.
			body := io.MultiReader(strings.NewReader(pushBody(id, id)), onRead(sync.OnceFunc(sent.Done)))
			if status, text := post(url, body, "Expect", "100-continue"); status != http.StatusNoContent {
				t.Errorf("got %d %s", status, text)
			}
			answered.Add(1)
		})
	}
	send("first")
	<-g.reached
	for i := range requests - 1 {
		send(strconv.Itoa(i))
	}
	sent.Wait()
	health, err := http.Get(url + "/healthz")
	testkit.Must(t, err)
	testkit.Must(t, health.Body.Close())
	if health.StatusCode != http.StatusOK {
		t.Errorf("health while busy: %s", health.Status)
	}
	if got := answered.Load(); got != 0 {
		t.Errorf("%d answers before the commit", got)
	}
	close(g.open)
	senders.Wait()
	if records, batches := len(l.records()), len(l.batches()); records != requests || batches >= requests {
		t.Errorf("%d records in %d transactions", records, batches)
	}
}

// onRead is an empty reader that tells when it is reached.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestPushInAnOutageAndAtAPermanentError(t *testing.T) {
	t.Parallel()
	broken := data.Permanentf("no such table")
	l := &ledger{before: func(_ context.Context, event data.Event) error {
		return map[string]error{"outage": errors.New("password=secret"), "broken": broken}[event.Records[0].ID]
	}}
	url, run := listen(t, pubsub.Settings{}, pubsub.Options{Handle: l.handle})
	if status, text := post(url, strings.NewReader(pushBody("outage", ""))); status != http.StatusServiceUnavailable || strings.Contains(text, "secret") {
		t.Errorf("in an outage: %d %s", status, text)
	}
	if status := postMessage(url+"/any/path", "fine"); status != http.StatusNoContent {
		t.Errorf("after it: %d", status)
	}
	if status := postMessage(url, "broken"); status != http.StatusServiceUnavailable {
		t.Errorf("at a permanent error: %d", status)
	}
	if err := run.wait(); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestStoppingAnswersTheRequestInHand(t *testing.T) {
	t.Parallel()
	g := newGate()
	url, run := listen(t, pubsub.Settings{}, pubsub.Options{Handle: (&ledger{before: g.hold}).handle})
	status := make(chan int)
	go func() { status <- postMessage(url, "1") }()
	<-g.reached
	run.stop()
	close(g.open)
	if got := <-status; got != http.StatusNoContent {
		t.Errorf("got %d", got)
	}
	testkit.Must(t, run.wait())
}

func TestPushRefusals(t *testing.T) {
	t.Parallel()
	l := new(ledger)
	url, _ := listen(t, pubsub.Settings{Connection: pubsub.Connection{Project: "p"}}, pubsub.Options{Handle: l.handle})
	good, large := pushBody("1", "x"), make([]byte, push.MaxBodyBytes+1)
	for what, c := range map[string]struct {
		body    io.Reader
		headers []string
		want    int
	}{
		"not JSON":             {strings.NewReader("hello"), nil, http.StatusBadRequest},
		"another subscription": {strings.NewReader(strings.Replace(good, "scores", "other", 1)), nil, http.StatusNotFound},
		"another project":      {strings.NewReader(strings.Replace(good, "/p/", "/q/", 1)), nil, http.StatusNotFound},
		"too large":            {bytes.NewReader(large), []string{"Expect", "100-continue"}, http.StatusRequestEntityTooLarge},
		"too large, in chunks": {io.MultiReader(bytes.NewReader(large)), nil, http.StatusRequestEntityTooLarge},
		"from a web page":      {strings.NewReader(good), []string{"Origin", "http://localhost:3000"}, http.StatusForbidden},
		"through a proxy":      {strings.NewReader(good), []string{"Host", "scores.example"}, http.StatusForbidden},
	} {
		if status, text := post(url, c.body, c.headers...); status != c.want {
			t.Errorf("%s: got %d %s, want %d", what, status, text, c.want)
		}
	}
	if records := l.records(); len(records) != 0 {
		t.Errorf("handled %v", records)
	}
	if status := postMessage(url, "1"); status != http.StatusNoContent {
		t.Errorf("a good request: %d", status)
	}
}

// Check applies the guard without opening a socket.
func TestPushBeyondLoopbackNeedsTokens(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings pubsub.Settings
		want     string
	}{
		{pubsub.Settings{Push: ":8080"}, "anyone"},
		{pubsub.Settings{Push: "0.0.0.0:8080"}, "anyone"},
		{pubsub.Settings{Push: "[::]:8080"}, "anyone"},
		{pubsub.Settings{Push: "8080"}, "HOST:PORT"},
		{pubsub.Settings{Push: ":8080", Audience: audience}, "both"},
		{pubsub.Settings{Push: ":8080", ServiceAccount: account}, "both"},
		{pubsub.Settings{Push: ":8080", Audience: audience, ServiceAccount: account, KeysURL: "http://keys.example/"}, "https"},
	} {
		if err := pubsub.Check(t.Context(), c.settings, sources("scores")); !data.IsPermanent(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.settings, err, c.want)
		}
	}
	testkit.Must(t, pubsub.Check(t.Context(), pubsub.Settings{Push: ":8080", Audience: audience, ServiceAccount: account}, sources("scores")))
}

const (
	audience = "https://scores.example/push"
	account  = "pusher@project.example"
)

type claims = map[string]any

func sign(t *testing.T, key *rsa.PrivateKey, header, changes claims) string {
	t.Helper()
	payload := claims{"iss": "https://accounts.google.com", "aud": audience, "email": account, "email_verified": true, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(payload, changes)
	encode := func(part claims) string {
		text, err := json.Marshal(part)
		testkit.Must(t, err)
		return base64.RawURLEncoding.EncodeToString(text)
	}
	signed := encode(header) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	testkit.Must(t, err)
	return "Bearer " + signed + "." + base64.RawURLEncoding.EncodeToString(signature)
}

func TestPushVerifiesTokens(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(t, err)
	otherKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(t, err)
	var fetches atomic.Int32
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if fetches.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		w.Header().Set("Cache-Control", "public, max-age=3600")
		fmt.Fprintf(w, `{"keys": [{"kid": "1", "kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	}))
	defer keys.Close()
	l := new(ledger)
	var log bytes.Buffer
	url, run := listen(t, pubsub.Settings{Audience: audience, ServiceAccount: account, KeysURL: keys.URL},
		pubsub.Options{Handle: l.handle, Log: slog.New(slog.NewTextHandler(&log, nil))})

	header := claims{"alg": "RS256", "kid": "1"}
	good := sign(t, key, header, nil)
	if status := postMessage(url, "1", "Authorization", good); status != http.StatusServiceUnavailable {
		t.Errorf("while the keys cannot be had: %d", status)
	}
	for what, c := range map[string]struct {
		token string
		want  int
	}{
		"no token":          {"", http.StatusUnauthorized},
		"not a JWT":         {"Bearer hello", http.StatusUnauthorized},
		"another key":       {sign(t, otherKey, header, nil), http.StatusUnauthorized},
		"an unknown key":    {sign(t, key, claims{"alg": "RS256", "kid": "2"}, nil), http.StatusUnauthorized},
		"unsigned":          {sign(t, key, claims{"alg": "none", "kid": "1"}, nil), http.StatusUnauthorized},
		"expired":           {sign(t, key, header, claims{"exp": time.Now().Add(-time.Minute).Unix()}), http.StatusUnauthorized},
		"another issuer":    {sign(t, key, header, claims{"iss": "https://issuer.example"}), http.StatusUnauthorized},
		"another audience":  {sign(t, key, header, claims{"aud": audience + "/other"}), http.StatusForbidden},
		"another account":   {sign(t, key, header, claims{"email": "other@project.example"}), http.StatusForbidden},
		"an unproven email": {sign(t, key, header, claims{"email_verified": false}), http.StatusForbidden},
	} {
		status, text := post(url, strings.NewReader(pushBody("1", "")), "Authorization", c.token)
		if status != c.want || strings.Contains(text, account) || strings.Contains(text, audience) {
			t.Errorf("%s: got %d %s, want %d", what, status, text, c.want)
		}
	}
	if records := l.records(); len(records) != 0 {
		t.Errorf("handled %v", records)
	}
	if status := postMessage(url, "1", "Authorization", good, "Host", "scores.example"); status != http.StatusNoContent || fetches.Load() != 2 {
		t.Errorf("a good token: %d, after %d fetches of the keys", status, fetches.Load())
	}
	run.stop()
	testkit.Must(t, run.wait())
	if said := log.String(); !strings.Contains(said, "other@project.example") || strings.Contains(said, "eyJ") {
		t.Errorf("the log should say why, and hold no token:\n%s", said)
	}
}
