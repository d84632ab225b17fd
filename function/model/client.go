package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	defaultTimeout = 10 * time.Second
	maxReplyBytes  = 8 << 20
	maxErrorBytes  = 16 << 10

	// A request is tried a few times, since a batch of thousands of requests
	// would otherwise never get through a server that drops one now and then.
	attempts      = 4
	maxRetryAfter = 5 // seconds; a longer wait is left to the runtime's retry
)

// client talks to one server. None of its errors holds a secret.
type client struct {
	http    *http.Client
	headers http.Header
	timeout time.Duration
	secrets *strings.Replacer

	refusalStatus int // may blame a row, as 400, 413 and 422 do
}

func newClient(server *url.URL, s *settings, connections int) *client {
	c := &client{
		headers: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"sluice"}},
		timeout: cmp.Or(s.timeout, defaultTimeout), refusalStatus: s.refusalStatus,
	}
	var secrets []string
	if server.User != nil {
		password, _ := server.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(server.User.Username() + ":" + password))
		secrets = append(secrets, cmp.Or(password, server.User.Username()), basic)
	}
	for parameter := range strings.SplitSeq(server.RawQuery, "&") {
		written := parameter[strings.Index(parameter, "=")+1:]
		meant, _ := url.QueryUnescape(written)
		secrets = append(secrets, written, meant)
	}
	for name, values := range s.headers {
		c.headers[name] = values
		secrets = append(secrets, values[0][strings.LastIndex(values[0], " ")+1:], values[0]) // with and without "Bearer"
	}
	c.secrets = newRedactor(secrets)
	c.http = &http.Client{
		// No proxy and no redirect: records and tokens go to the configured server alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Minute,
			ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 64 << 10,
		},
	}
	return c
}

// newRedactor hides secrets also as a server that echoes them would spell them.
func newRedactor(secrets []string) *strings.Replacer {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) < 4 { // such as v=1, which would blank half of every message
			continue
		}
		quoted := strconv.QuoteToASCII(secret)
		for _, spelling := range []string{secret, url.QueryEscape(secret), quoted[1 : len(quoted)-1], strings.ReplaceAll(secret, "/", `\/`)} {
			pairs = append(pairs, spelling, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

func (c *client) quote(text string) string { return excerpt(c.secrets.Replace(text)) }

// shown spells a URL without its credentials and query.
func shown(address *url.URL) string {
	return address.Scheme + "://" + address.Host + address.EscapedPath()
}

// call posts a body, or gets if it is nil, and hands the reply to read. It tries
// again after what may be a passing fault, an unreadable reply among them.
func (c *client) call(ctx context.Context, address string, body []byte, read func(reply []byte) error) error {
	var last error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		var reply []byte
		if reply, last = c.send(ctx, address, body); last == nil {
			last = read(reply)
		}
		status, isStatus := errors.AsType[*statusError](last)
		switch {
		case errors.As(last, new(*refusal)), errors.As(last, new(misfit)), isStatus && !status.passing():
			return struct{}{}, backoff.Permanent(last)
		case isStatus && status.retryAfter > 0:
			return struct{}{}, backoff.RetryAfter(status.retryAfter)
		}
		return struct{}{}, last
	}, backoff.WithMaxTries(attempts), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, Multiplier: 3, RandomizationFactor: 0.5, MaxInterval: time.Second,
	}))
	if last != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}

func (c *client) send(ctx context.Context, address string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, c.failure(err)
	}
	request.Header, request.Host = c.headers, cmp.Or(c.headers.Get("Host"), request.Host)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.failure(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, c.status(response)
	}
	var reply []byte
	if response.ContentLength <= maxReplyBytes {
		if reply, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1)); err != nil {
			return nil, c.failure(err)
		}
	}
	if max(response.ContentLength, int64(len(reply))) > maxReplyBytes {
		return nil, misfitf("its reply is over the limit of %d MiB; lower BATCH_SIZE", maxReplyBytes>>20)
	}
	return reply, nil
}

func (c *client) failure(err error) error {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("no answer within %s; check the server, or raise TIMEOUT or lower CONCURRENCY", c.timeout)
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // the outer one repeats the URL
	}
	return fmt.Errorf("%s; check URI and that the server is up", c.quote(err.Error()))
}

// statusError is a reply that blames no row.
type statusError struct {
	code       int
	message    string
	retryAfter int
}

func (e *statusError) Error() string { return e.message }

func (e *statusError) passing() bool {
	return (e.code >= 500 || e.code == http.StatusTooManyRequests || e.code == http.StatusRequestTimeout) && e.retryAfter <= maxRetryAfter
}

func (c *client) status(response *http.Response) error {
	code := response.StatusCode
	e := &statusError{code: code, message: strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))}
	e.retryAfter, _ = strconv.Atoi(response.Header.Get("Retry-After"))  // a date counts as none
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // the status stands without it
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		e.message += "; check AUTHORIZATION" // the body may hold part of the token
		return e
	case code/100 == 3:
		e.message += "; redirects are not followed, so set URI to the final address"
		return e
	case len(bytes.TrimSpace(body)) > 0:
		e.message += ": " + c.quote(string(body))
	}
	switch code {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, c.refusalStatus:
		return &refusal{reason: e.message}
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		e.message += "; check the path in URI, and that the model is loaded"
	case http.StatusInternalServerError:
		e.message += "; see the server's log, and set REFUSAL_STATUS = 500 if this is how it answers a bad record"
	}
	return e
}
