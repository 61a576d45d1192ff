package rest

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
)

// maxAuditBytes bounds each text in an audit line that a caller chose.
const maxAuditBytes = 300

type auditKey struct{}

// auditEntry is what is known of a request so far. It never holds a body, a query or a header.
type auditEntry struct {
	route
	name              string
	workspace, target string
	status            int
	// slug is that of the error in the answer.
	slug string
	// refused marks a refusal whose status is neither 401 nor 403.
	refused bool
}

// entryOf returns a request's entry. If the router has no Guard, that is an empty one which is never logged.
func entryOf(c *gin.Context) *auditEntry {
	if entry, guarded := c.Get(auditKey{}); guarded {
		return entry.(*auditEntry)
	}
	return &auditEntry{}
}

// NoteWorkspace tells the audit log which workspace a request is about. Workspace does so too.
func NoteWorkspace(c *gin.Context, id string) { entryOf(c).workspace = id }

// NoteTarget tells the audit log what a request is about. The default is the path's parameter.
func NoteTarget(c *gin.Context, target string) { entryOf(c).target = target }

// NoteRefusal has a request logged as refused, whatever its status: a 404, say, that hides something.
func NoteRefusal(c *gin.Context) { entryOf(c).refused = true }

// audit writes the one line of a change, a call or a refusal.
func (g Guard) audit(c *gin.Context, e *auditEntry) {
	if e.refused || e.status == http.StatusUnauthorized || e.status == http.StatusForbidden {
		e.event = refusal
	}
	if e.event == look {
		return
	}
	ctx := c.Request.Context()
	caller := access.CallerOf(ctx)
	if own := caller.Workspaces(access.Viewer); e.workspace == "" && len(own) == 1 {
		e.workspace = own[0]
	}
	g.Log.LogAttrs(ctx, slog.LevelInfo, "audit",
		slog.String("event", string(e.event)), slog.Any("caller", caller),
		slog.String("workspace", g.loggable(e.workspace)), slog.String("route", e.name),
		slog.String("target", g.loggable(cmp.Or(e.target, pathTarget(c, e.status)))),
		slog.Int("status", e.status), slog.String("reason", e.slug))
}

// pathTarget leaves out what the route found malformed, since people put a secret's value in the place of its name.
func pathTarget(c *gin.Context, status int) string {
	if len(c.Params) == 0 || status == http.StatusBadRequest {
		return ""
	}
	return strings.TrimPrefix(c.Params[0].Value, "/")
}

// loggable drops a credential that was given as a name, as in a request to revoke a key by its value.
func (g Guard) loggable(text string) string {
	if verifier, _ := g.Verifiers.For("Bearer " + text); verifier != nil {
		return "(a credential)"
	}
	return strings.ToValidUTF8(text[:min(len(text), maxAuditBytes)], "")
}
