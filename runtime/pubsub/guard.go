package pubsub

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/auth/credentials/idtoken"

	"github.com/sluice-ml/sluice/function/data"
)

const googleKeysURL = "https://www.googleapis.com/oauth2/v3/certs"

// guard refuses a request that may not write records, with the status to answer.
type guard func(*http.Request) (status int, err error)

// pushGuard returns where to listen, and who may call there.
func (s Settings) pushGuard() (*net.TCPAddr, guard, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Push)
	switch {
	case err != nil:
		return nil, nil, data.Permanentf("--push %s: %w; write HOST:PORT, or :PORT for every interface", s.Push, err)
	case s.Audience != "" && s.ServiceAccount != "":
		verifier, err := newVerifier(s)
		return address, verifier.verify, err
	case s.Audience != "" || s.ServiceAccount != "":
		return nil, nil, data.Permanentf("verifying tokens takes both --push-audience and --push-service-account")
	case !address.IP.IsLoopback():
		return nil, nil, data.Permanentf("--push %s would let anyone write records: set --push-audience and --push-service-account, or listen on 127.0.0.1", s.Push)
	}
	return address, localOnly, nil
}

// localOnly keeps out web pages, which can reach loopback through a browser.
func localOnly(request *http.Request) (int, error) {
	if request.Header.Get("Origin") != "" {
		return http.StatusForbidden, errors.New("the request comes from a web page")
	}
	if !isLoopback((&url.URL{Host: request.Host}).Hostname()) {
		return http.StatusForbidden, fmt.Errorf("the request is for the host %.100q: behind a proxy, set --push-audience and --push-service-account", request.Host)
	}
	return 0, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// verifier checks the OIDC token that Pub/Sub sends with each request.
type verifier struct {
	validator                *idtoken.Validator
	audience, serviceAccount string
}

func newVerifier(s Settings) (*verifier, error) {
	keys, err := url.Parse(cmp.Or(s.KeysURL, googleKeysURL))
	if err != nil || keys.Scheme != "https" && (keys.Scheme != "http" || !isLoopback(keys.Hostname())) {
		return nil, data.Permanentf("--push-keys-url must be an https URL, or an http one on loopback")
	}
	validator, err := idtoken.NewValidator(&idtoken.ValidatorOptions{
		Client:        &http.Client{Timeout: 5 * time.Second, Transport: failOnError{http.DefaultTransport}},
		RS256CertsURL: keys.String(),
	})
	return &verifier{validator, s.Audience, s.ServiceAccount}, err
}

func (v *verifier) verify(request *http.Request) (int, error) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return http.StatusUnauthorized, errors.New("no bearer token: turn authentication on for the subscription")
	}
	// The validator would take ES256 as well, with the keys of another Google product.
	if algorithm(token) != "RS256" {
		return http.StatusUnauthorized, errors.New("the token is not a JWT signed with RS256")
	}
	payload, err := v.validator.Validate(request.Context(), token, "")
	if errors.As(err, new(*url.Error)) {
		return http.StatusServiceUnavailable, fmt.Errorf("fetch the keys that verify tokens: %w", err)
	} else if err != nil {
		// Its message may quote the token.
		return http.StatusUnauthorized, errors.New("the token is malformed, has expired, or is not signed by Google")
	}
	email, _ := payload.Claims["email"].(string)
	verified, _ := payload.Claims["email_verified"].(bool)
	switch {
	case payload.Issuer != "https://accounts.google.com" && payload.Issuer != "accounts.google.com":
		return http.StatusUnauthorized, fmt.Errorf("the token's issuer is %.200q, not Google", payload.Issuer)
	case payload.Audience != v.audience:
		return http.StatusForbidden, fmt.Errorf("the token is for %.200q, but --push-audience is %q", payload.Audience, v.audience)
	case email != v.serviceAccount:
		return http.StatusForbidden, fmt.Errorf("the token is from %.200q, but --push-service-account is %q", email, v.serviceAccount)
	case !verified:
		return http.StatusForbidden, errors.New("the token's email is not verified")
	}
	return 0, nil
}

func algorithm(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	var header struct {
		Algorithm string `json:"alg"`
	}
	if text, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(text, &header) != nil {
		return ""
	}
	return header.Algorithm
}

// failOnError makes a key server's error a *url.Error, which tells an outage
// from a bad token.
type failOnError struct{ http.RoundTripper }

func (t failOnError) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		return nil, errors.Join(errors.New(response.Status), response.Body.Close())
	}
	return response, err
}
