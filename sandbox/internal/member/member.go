// Package member says which workspaces' sandboxes a key or a login may use, for every route that leads to one.
// Verifying the caller is left to package rest.
package member

import (
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
)

// WorkflowWorkspace has the tasks of the synchronous call, which names no workspace.
const WorkflowWorkspace = "sandbox-execute"

// Workspace is rest.Workspace for sandboxes.
func Workspace(c *gin.Context, role access.Role, asked string) (string, error) {
	id, err := rest.Workspace(c, role, asked)
	caller := rest.Caller(c)
	switch {
	case err != nil || !caller.IsMember():
		return id, err
	case id == WorkflowWorkspace:
		return "", rest.Forbidden("the sandboxes of this workspace are those of the platform's oldest callers")
	case !MayUseSandboxes(caller, role, id):
		return "", rest.Forbidden("rules for instances or tools cannot bind a sandbox, " +
			"so whoever has any is refused; use a key that has none")
	}
	return id, nil
}

// MayUseSandboxes reports whether a member has the role for a workspace's sandboxes. A command can do anything,
// and no rule about instances or tools could hold it back, so only a grant without rules counts.
func MayUseSandboxes(caller access.Caller, role access.Role, workspaceID string) bool {
	return slices.ContainsFunc(caller.Grants, func(g access.Grant) bool {
		unruled := len(g.Rules.Instances) == 0 && !g.Rules.RestrictTools()
		return g.Workspace == workspaceID && g.Role.Includes(role) && unruled
	})
}
