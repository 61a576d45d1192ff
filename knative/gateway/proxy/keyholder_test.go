package proxy_test

import (
	"context"
	"net/http"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// keyHolder is the Authorization of a key.
type keyHolder string

// issue makes a key in the workspace "w". It is a user's, unless it has a role.
func (w *world) issue(key keys.Key) keyHolder {
	w.t.Helper()
	key.WorkspaceID = "w"
	if key.Role == "" {
		key.Role = access.User
	}
	_, value, err := w.keyring.Create(context.Background(), key)
	must(w.t, err)
	return keyHolder("Bearer " + value)
}

func (k keyHolder) header() http.Header { return http.Header{"Authorization": {string(k)}} }

// with returns further headers for pod.begin, and the key's.
func (k keyHolder) with(header ...string) []string { return append(header, "Authorization", string(k)) }

// session starts a raw session, and completes its handshake.
func (k keyHolder) session(p *pod) string {
	p.w.t.Helper()
	a := p.post("", hello, k.with()...)
	if a.code != http.StatusOK {
		p.w.t.Fatalf("initialize: %+v", a)
	}
	id := a.header.Get(mcpwire.SessionHeader)
	p.post(id, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, k.with()...)
	return id
}
