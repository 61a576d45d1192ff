package harness

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// ServeToTenants serves handler, until the test ends, at an address that tenant pods may reach.
func (s *Stack) ServeToTenants(t testing.TB, handler http.Handler) string {
	t.Helper()
	listener, err := s.ListenAllowed()
	Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Outage is ServeToTenants for a service that a test can take down.
func (s *Stack) Outage(t testing.TB, up http.Handler) (address string, down *atomic.Bool) {
	down = new(atomic.Bool)
	return s.ServeToTenants(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		up.ServeHTTP(w, r)
	})), down
}
