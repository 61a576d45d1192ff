// Package teardown serves the deletion of a workspace, which spans instances and
// sandboxes. What each of them removes is left to it.
package teardown

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

// Part is what one domain holds for a workspace. Its functions can be repeated.
type Part struct {
	Delete func(ctx context.Context, workspaceID string) error
	// Purge is Delete that also erases what is stored. It is nil where Delete keeps nothing.
	Purge func(ctx context.Context, workspaceID string) error
	// PurgeWarning tells the caller of a purge what this part cannot erase.
	PurgeWarning string
	// Kept tells the caller of a plain deletion what it has left behind, or returns "". It may be nil.
	Kept func(ctx context.Context, workspaceID string) (string, error)
}

// Register adds DELETE /workspaces/{id}. It always needs the secret: no older caller uses it.
func Register(router gin.IRouter, log *slog.Logger, secret string, parts ...Part) {
	// A workspace's id is any text, slashes included.
	router.DELETE("/workspaces/*id", rest.RequireGatewaySecret(secret), func(c *gin.Context) {
		id := strings.TrimPrefix(c.Param("id"), "/")
		if !access.IsPlainText(id) {
			rest.Fail(c, http.StatusBadRequest, "invalid_request", "workspace_id: is empty or not plain text")
			return
		}
		purge, ok := wantsPurge(c.Request.URL.RawQuery)
		if !ok {
			rest.Fail(c, http.StatusBadRequest, "invalid_request",
				"purge: must be true or false, once, in a well-formed query")
			return
		}
		warnings, err := remove(c.Request.Context(), parts, id, purge)
		if err == nil {
			answer := gin.H{"message": "Workspace deleted", "workspace_id": id}
			if purge || len(warnings) > 0 {
				answer["warnings"] = warnings
			}
			c.JSON(http.StatusOK, answer)
			return
		}
		if unsaved := lease.UnsavedErrors(err); unsaved != nil {
			log.Warn("a deleted workspace has unsaved files", "workspace", id, "error", err)
			rest.Fail(c, http.StatusConflict, "unsaved_files", unsaved.Error())
			return
		}
		log.Error("cannot delete a workspace", "workspace", id, "error", err)
		if refusal, explained := errors.AsType[*rest.Error](err); explained {
			refusal.Send(c)
			return
		}
		if postgres.IsUnavailable(err) {
			rest.DatabaseAway().Send(c)
			return
		}
		rest.Fail(c, http.StatusInternalServerError, "workspace_deletion_failed",
			"the workspace is not wholly deleted; see the manager's log, and try again")
	})
}

// wantsPurge refuses what it cannot read, so that no caller takes a plain deletion for a purge.
func wantsPurge(rawQuery string) (purge, ok bool) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil && strings.Contains(rawQuery, "purge") {
		return false, false
	}
	switch strings.ToLower(strings.Join(query["purge"], ",")) {
	case "true", "1", "yes":
		return true, true
	case "false", "0", "no":
		return false, true
	}
	return false, !query.Has("purge")
}

// remove goes on after a failure, so that one domain's trouble keeps nothing of another running.
func remove(ctx context.Context, parts []Part, workspaceID string, purge bool) (warnings []string, err error) {
	warnings = []string{}
	for _, part := range parts {
		warning, failure := part.remove(ctx, workspaceID, purge)
		if warning != "" {
			warnings = append(warnings, warning)
		}
		err = errors.Join(err, failure)
	}
	return warnings, err
}

func (p Part) remove(ctx context.Context, workspaceID string, purge bool) (warning string, err error) {
	switch {
	case purge && p.Purge != nil:
		return p.PurgeWarning, p.Purge(ctx, workspaceID)
	case purge:
		return p.PurgeWarning, p.Delete(ctx, workspaceID)
	}
	if err := p.Delete(ctx, workspaceID); err != nil || p.Kept == nil {
		return "", err
	}
	return p.Kept(ctx, workspaceID)
}
