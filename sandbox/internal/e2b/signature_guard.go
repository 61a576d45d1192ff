package e2b

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// How many searches for the sandbox of a signature may fail on one manager: each second, and in a burst.
const (
	clientFailureRate, clientFailureBurst = 1, 20
	totalFailureRate, totalFailureBurst   = 20, 200
	// maxRemembered bounds the clients, and the signatures, that a guard remembers.
	maxRemembered = 4096
)

// errTooManySignatures is answered with 429.
var errTooManySignatures = errors.New("signature: too many wrong ones were tried; try again in a second")

// signatureGuard bounds the work that wrong signatures cause. A signed URL may name no sandbox, and then it must be
// tried against all of them.
type signatureGuard struct {
	searching sync.Mutex // held during a search, so that each knows of the failures before it

	mu      sync.Mutex // guards the rest
	total   *rate.Limiter
	clients *simplelru.LRU[string, *rate.Limiter]
	owners  *simplelru.LRU[string, string] // sandbox ids, by signature
}

func newSignatureGuard() *signatureGuard {
	g := &signatureGuard{total: rate.NewLimiter(totalFailureRate, totalFailureBurst)}
	// These fail only for a size of 0.
	g.clients, _ = simplelru.NewLRU[string, *rate.Limiter](maxRemembered, nil)
	g.owners, _ = simplelru.NewLRU[string, string](maxRemembered, nil)
	return g
}

// owner returns the sandbox that an earlier search found for a signature. Such a URL keeps working during a flood.
func (g *signatureGuard) owner(signature string) (id string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.owners.Get(signature)
}

// search calls find, unless the client or all clients together have failed too often.
func (g *signatureGuard) search(client, signature string, find func() (string, error)) (string, error) {
	if !g.allows(client) {
		return "", errTooManySignatures
	}
	g.searching.Lock()
	defer g.searching.Unlock()
	if !g.allows(client) {
		return "", errTooManySignatures
	}
	id, err := find()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.owners.Add(signature, id)
		return id, nil
	}
	failures, ok := g.clients.Get(client)
	if !ok {
		failures = rate.NewLimiter(clientFailureRate, clientFailureBurst)
		g.clients.Add(client, failures)
	}
	failures.Allow()
	g.total.Allow()
	return "", err
}

func (g *signatureGuard) allows(client string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	failures, ok := g.clients.Get(client)
	return g.total.Tokens() >= 1 && (!ok || failures.Tokens() >= 1)
}

// clientAddressOf tells clients apart, also behind an Ingress. One that forges its address meets the total limit.
func clientAddressOf(r *http.Request) string {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	forwarded := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
	last := strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])
	return peer + " " + net.ParseIP(last).String()
}
