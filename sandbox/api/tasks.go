package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// anyID stands in for the id that a route does not have, when the other is checked.
const anyID = "any"

// sessionView must have exactly these keys: the Python API rejects any other.
type sessionView struct {
	ID          string         `json:"id"`
	Provider    string         `json:"provider"`
	WorkspaceID string         `json:"workspace_id"`
	TaskID      string         `json:"task_id"`
	State       provider.State `json:"state"`
	CreatedAt   time.Time      `json:"created_at"`
	ExpiresAt   time.Time      `json:"expires_at"`
	Resources   resourcesView  `json:"resources"`
	Isolation   string         `json:"isolation"`
}

type resourcesView struct {
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
}

func (a *API) listSessions(c *gin.Context) error {
	q, err := queryOf(c)
	if err != nil {
		return err
	}
	// A caller that forgets its workspace must not get everyone's, so all of them are asked for by name.
	all, err := q.flag("all", false)
	if err != nil {
		return err
	}
	var scope lease.Scope
	if scope.WorkspaceID, err = member.Workspace(c, rest.Role(c), q.Get("workspace_id")); err != nil {
		return err
	}
	if _, err := taskOf(scalar(scope.WorkspaceID), anyID); err != nil && (!all || scope.WorkspaceID != "") {
		return err
	}
	leases, err := a.Leases.List(c.Request.Context(), scope)
	if err != nil {
		return err
	}
	items := []sessionView{}
	for _, l := range leases {
		if s := l.Sandbox; s != nil {
			items = append(items, sessionView{
				ID: s.Name, Provider: a.Settings.Provider, WorkspaceID: l.WorkspaceID, TaskID: l.TaskID, State: l.State,
				CreatedAt: l.CreatedAt.UTC(), ExpiresAt: l.ExpiresAt.UTC(),
				Resources: resourcesView{s.CPU, s.Memory}, Isolation: s.Isolation,
			})
		}
	}
	c.JSON(http.StatusOK, gin.H{"items": items, "total": len(items)})
	return nil
}

func (a *API) deleteTask(c *gin.Context) error {
	q, err := queryOf(c)
	if err != nil {
		return err
	}
	// Older callers name no workspace. Their tasks' ids are unique.
	scope := lease.Scope{TaskID: c.Param("id")}
	if scope.WorkspaceID, err = member.Workspace(c, rest.Role(c), q.Get("workspace_id")); err != nil {
		return err
	}
	if _, err := taskOf(scalar(cmp.Or(scope.WorkspaceID, anyID)), scalar(scope.TaskID)); err != nil {
		return err
	}
	if purge, err := wantsPurge(q); err != nil {
		return err
	} else if purge {
		return a.purgeTask(c, workspace.Task{WorkspaceID: scope.WorkspaceID, TaskID: scope.TaskID})
	}
	force, err := q.flag("force", false)
	// Without force there is nothing to do: the idle TTL runs from the task's last request.
	if force {
		err = a.Remove(c.Request.Context(), scope)
	}
	if err == nil {
		c.Status(http.StatusNoContent)
	}
	return err
}
