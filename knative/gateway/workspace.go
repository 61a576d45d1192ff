package gateway

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
)

// workspaceOf reports whether a request is MCP at a workspace's endpoint, and whose. The id is empty if the path is
// malformed. A DELETE below /workspaces/ is the manager's teardown, even of a workspace whose id ends in /mcp,
// unless it has a header of MCP's: whatever the path, ending a session must never tear anything down.
func workspaceOf(r *http.Request) (id string, ok bool) {
	if !strings.HasPrefix(path.Clean(r.URL.Path), "/workspaces/") && !strings.HasPrefix(r.URL.Path, "/workspaces/") {
		return "", false
	}
	segments := strings.Split(strings.TrimSuffix(r.URL.EscapedPath(), "/"), "/")
	isEndpoint := len(segments) == 4 && segments[1] == "workspaces" && segments[3] == "mcp"
	if isEndpoint {
		id, _ = url.PathUnescape(segments[2]) // EscapedPath is well formed.
	}
	if r.Method == http.MethodDelete {
		return id, r.Header[mcpwire.SessionHeader] != nil || r.Header[mcpwire.VersionHeader] != nil
	}
	return id, isEndpoint
}

// serveWorkspace is serveMCP for a workspace's endpoint.
func (g *Gateway) serveWorkspace(w http.ResponseWriter, r *http.Request, id string) error {
	caller, err := g.authenticate(w, r, "", "")
	if err != nil {
		return err
	}
	r, done := onBehalfOf(r, caller)
	defer done()
	if !access.IsPlainText(id) || !caller.Is(access.Viewer, id) {
		const message = "no such workspace; call /workspaces/{id}/mcp, with the id as one escaped segment"
		g.calls.Fail(w, r, call.Refuse(http.StatusNotFound, message))
		return nil
	}
	g.calls.ServeWorkspace(w, r, caller, id, func(instanceID string) (*directory.Entry, error) {
		return g.door.Resolve(r, proxy.Target{Name: instanceID})
	})
	return nil
}
