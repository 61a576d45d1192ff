package auth

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// CheckOrigin refuses a request from a web page whose origin is not among the allowed ones.
// With none, it refuses only a page whose own name leads to the gateway, which is DNS rebinding.
// Servers cannot check that, as they get another Host.
func CheckOrigin(r *http.Request, allowed []string) error {
	origin := r.Header.Get("Origin")
	isOrigin := func(other string) bool { return strings.EqualFold(other, origin) }
	if origin == "" || slices.ContainsFunc(allowed, isOrigin) {
		return nil
	}
	page, err := url.Parse(origin)
	ownName := err == nil && strings.EqualFold(page.Host, r.Host)
	if len(allowed) > 0 || ownName && page.Hostname() != "localhost" && net.ParseIP(page.Hostname()) == nil {
		return ErrOrigin
	}
	return nil
}
