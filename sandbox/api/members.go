package api

import (
	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// Handlers get their task from this file, so the checks here keep every member to its own workspaces.

// ownTask returns the task that a request names, if the caller has the route's role for it.
func ownTask(c *gin.Context, workspaceID, taskID scalar) (workspace.Task, error) {
	rest.NoteTarget(c, string(taskID))
	id, err := member.Workspace(c, rest.Role(c), string(workspaceID))
	if err != nil {
		return workspace.Task{}, err
	}
	return taskOf(scalar(id), taskID)
}

// checkExecution checks the caller's role. To a member, another workspace's execution looks as if it did not exist.
func checkExecution(c *gin.Context, record execution.Record) error {
	noteExecution(c, record)
	if !rest.Caller(c).Is(access.Viewer, record.Task.WorkspaceID) {
		rest.NoteRefusal(c)
		return execution.ErrNotFound
	}
	_, err := member.Workspace(c, rest.Role(c), record.Task.WorkspaceID)
	return err
}

func noteTask(c *gin.Context, task workspace.Task) {
	rest.NoteWorkspace(c, task.WorkspaceID)
	rest.NoteTarget(c, task.TaskID)
}

func noteExecution(c *gin.Context, record execution.Record) {
	rest.NoteWorkspace(c, record.Task.WorkspaceID)
	rest.NoteTarget(c, record.Task.TaskID+"/"+record.ID)
}
