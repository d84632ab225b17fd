package page

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Protect lets a request through if it has the bearer token. With no token
// set, it lets through only the page itself, and only on a loopback listener.
func Protect(token string, listener net.Addr, next http.Handler) http.Handler {
	wanted := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		switch {
		case token != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], wanted[:]) != 1):
			refuse(w, "The token is missing or wrong. Give the server's SLUICE_TOKEN, or the one that it printed when it started.")
		case token == "" && (listener == nil || !IsLoopback(listener.String()) || !fromOwnPage(r)):
			refuse(w, "Beyond loopback this page needs a token, and none is set. Start sluice with SLUICE_TOKEN, and give that here.")
		default:
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			next.ServeHTTP(w, r)
		}
	})
}

func refuse(w http.ResponseWriter, why string) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
	Fail(w, http.StatusUnauthorized, why)
}

// fromOwnPage is false for another site's script, for a name that was pointed
// at loopback to pass for the same origin, and for what a proxy passes on.
func fromOwnPage(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	proxied := r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	return IsLoopback(r.Host) && !proxied &&
		(site == "" || site == "same-origin" || site == "none") &&
		(origin == "" || origin == "http://"+r.Host)
}

// IsLoopback reports whether a host, with or without a port, is this machine's alone.
func IsLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
