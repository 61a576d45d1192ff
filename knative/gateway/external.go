package gateway

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rs/cors"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/auth"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
)

// preflightSeconds is how long a browser may remember the answer to a preflight.
const preflightSeconds = 600

// External returns the handler of the listener that may face the internet. It serves the holders of keys,
// logins' tokens and token URLs. The shared secret counts for nothing there, and no route is open.
func (g *Gateway) External() http.Handler {
	browsers := cors.New(cors.Options{
		AllowOriginFunc: func(origin string) bool { return slices.Contains(g.auth.Origins, strings.ToLower(origin)) },
		AllowedMethods: []string{
			http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		},
		// A tool's parameters and a server's own credential come in headers of any name.
		AllowedHeaders: []string{"*"},
		ExposedHeaders: []string{
			mcpwire.SessionHeader, mcpwire.VersionHeader, "WWW-Authenticate", "Retry-After",
			call.StartingHeader, call.StartFailureHeader, "X-Next-Token", "Should-Retry",
		},
		MaxAge: preflightSeconds,
	})
	return browsers.Handler(http.HandlerFunc(g.serveExternal))
}

func (g *Gateway) serveExternal(w http.ResponseWriter, r *http.Request) {
	if g.serveMetadata(w, r) {
		return
	}
	if err := auth.CheckOrigin(r, g.auth.Origins); err != nil {
		g.refuseExternal(w, r, err)
		return
	}
	r = r.WithContext(auth.External(r.Context()))
	isWebSocket := !isMCP(r) && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return isIncidental(name) && (!isWebSocket || !strings.HasPrefix(name, "Sec-Websocket-"))
	})
	// Every server shares this origin, so none may answer with a page that runs in it.
	w.Header().Set("Content-Security-Policy", "sandbox")
	if isMCP(r) {
		g.ServeHTTP(w, r)
		return
	}

	// The manager has routes that ask for no credential, and others that take a secret. It must see only a member's.
	keys.AdoptE2BHeader(r)
	_, token := g.auth.Bearer(r)
	query := r.URL.RawQuery
	if _, err := g.authenticate(w, r, "", ""); err != nil {
		g.refuseExternal(w, r, err)
		return
	}
	r.URL.RawQuery = query     // No server gets it, and a file's name may look like a key.
	r.Header.Del("Connection") // A proxy drops each header that this one names, Authorization too.
	if isWebSocket {
		r.Header.Set("Connection", "Upgrade")
	}
	r.Header.Set("Authorization", "Bearer "+token)
	g.ServeHTTP(w, r)
}

// refuseExternal answers a request that has no caller. One for the manager is answered and logged as the manager would.
func (g *Gateway) refuseExternal(w http.ResponseWriter, r *http.Request, err error) {
	if isMCP(r) {
		g.calls.Fail(w, r, err)
		return
	}
	code, slug, message := http.StatusUnauthorized, "unauthorized", err.Error()
	switch {
	case errors.Is(err, access.ErrInvalid), errors.Is(err, auth.ErrUnauthenticated):
	case errors.Is(err, access.ErrScope), errors.Is(err, auth.ErrOrigin):
		code, slug = http.StatusForbidden, "forbidden"
	default:
		code, slug = http.StatusServiceUnavailable, "verification_unavailable"
		message = "the gateway cannot verify the credential now; try again"
		w.Header().Set("Retry-After", "5")
	}
	// The path is left out, since it may hold a secret.
	g.log.Info("audit", "event", "refusal", "caller", access.Caller{}, "status", code, "reason", slug)
	writeError(w, code, slug, message)
}

// Headers that a browser or a proxy before the gateway adds by itself, by name and by prefix.
var (
	incidentalHeaders = []string{
		"Origin", "Referer", "Cookie", "Accept-Language", "Dnt", "Cdn-Loop", "True-Client-Ip", "X-Real-Ip", "X-Scheme",
	}
	incidentalPrefixes = []string{
		"Sec-", "X-Forwarded-", "X-Original-", "X-Envoy-", "X-Amzn-", "X-Azure-", "X-Appgw-", "Cf-", "Cloudfront-",
	}
)

// isIncidental reports whether a header was added on the way. Any unknown header gets
// a catalog entry of its own, so with these a client's first list would wake the server.
func isIncidental(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(incidentalHeaders, name) || slices.ContainsFunc(incidentalPrefixes, hasPrefix)
}
