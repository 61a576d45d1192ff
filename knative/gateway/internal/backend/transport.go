package backend

import (
	"net/http"
	"sync"
	"time"
)

// renewInterval is shorter than the time for which the activator and queue-proxy serve on after SIGTERM.
const renewInterval = 10 * time.Second

// renewing is a transport that moves to new connections every so often. A connection to a Revision's Service
// stays with the pod that it first reached, so a busy one would never leave a pod that stops, nor find a new one.
type renewing struct {
	mu      sync.Mutex
	current *http.Transport
	since   time.Time
}

func (r *renewing) RoundTrip(out *http.Request) (*http.Response, error) {
	r.mu.Lock()
	if time.Since(r.since) > renewInterval {
		r.current.CloseIdleConnections() // The others close when their requests end.
		r.current, r.since = r.current.Clone(), time.Now()
	}
	transport := r.current
	r.mu.Unlock()
	return transport.RoundTrip(out)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
