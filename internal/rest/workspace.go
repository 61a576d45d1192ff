package rest

import (
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
)

// Caller returns who sent a request, once Guard or RequireBearer has let it through.
func Caller(c *gin.Context) access.Caller { return access.CallerOf(c.Request.Context()) }

// Role returns the role that a member needs for the request's route. Without a Guard, no member has it.
func Role(c *gin.Context) access.Role { return entryOf(c).role }

// Forbidden is the answer to a caller who may know of something, but may not do that with it.
func Forbidden(format string, args ...any) *Error {
	return &Error{"forbidden", http.StatusForbidden, fmt.Sprintf(format, args...)}
}

// NeedsRole is the answer to a member whose role is too low.
func NeedsRole(role access.Role) *Error {
	return Forbidden("this needs the role %s in the workspace; GET /whoami shows yours", role)
}

// Workspace returns the workspace that a request is about: the one asked for, if the caller has the role there.
// If none is asked for, that is a member's only one, and for the operator "". Its errors are of type *Error.
func Workspace(c *gin.Context, role access.Role, asked string) (string, error) {
	caller := Caller(c)
	if asked == "" && caller.IsMember() {
		own := caller.Workspaces(access.Viewer)
		if len(own) != 1 {
			return "", Invalid("workspace_id", "is required, since you belong to %d workspaces", len(own))
		}
		asked = own[0]
	}
	NoteWorkspace(c, asked)
	switch {
	case caller.Is(role, asked):
		return asked, nil
	case caller.Is(access.Viewer, asked):
		return "", NeedsRole(role)
	}
	NoteRefusal(c)
	const message = "workspace_id: you have no such workspace; GET /whoami lists yours"
	return "", &Error{"workspace_not_found", http.StatusNotFound, message}
}

// OneWorkspace is Workspace for a request in which the operator, too, must mean just one.
func OneWorkspace(c *gin.Context, role access.Role, asked string) (string, error) {
	id, err := Workspace(c, role, asked)
	if err == nil && id == "" {
		return "", Invalid("workspace_id", "is required")
	}
	return id, err
}

// WorkspaceInQuery is Workspace for a route whose only parameter is workspace_id.
func WorkspaceInQuery(c *gin.Context, role access.Role) (string, error) {
	query, err := Query(c, "workspace_id")
	if err != nil {
		return "", err
	}
	return Workspace(c, role, query["workspace_id"])
}

// OneWorkspaceInQuery is OneWorkspace for a route that takes workspace_id and those other parameters.
func OneWorkspaceInQuery(c *gin.Context, role access.Role, others ...string) (string, error) {
	query, err := Query(c, append(others, "workspace_id")...)
	if err != nil {
		return "", err
	}
	id, err := Workspace(c, role, query["workspace_id"])
	if err == nil && id == "" {
		return "", Invalid("workspace_id", "is required, in the query")
	}
	return id, err
}
