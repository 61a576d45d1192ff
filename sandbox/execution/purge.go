package execution

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// Unfinished reports whether the task has an execution that has not ended.
func (e *Executions) Unfinished(ctx context.Context, task workspace.Task) (bool, error) {
	unfinished, _, err := schema.One(ctx, e.db, pgx.RowTo[bool], `SELECT EXISTS (
		SELECT FROM pilotlight.executions WHERE completed_at IS NULL AND workspace_id = $1 AND task_id = $2)`,
		task.WorkspaceID, task.TaskID)
	return unfinished, err
}

// ForgetAll deletes the records of a task's ended executions.
func (e *Executions) ForgetAll(ctx context.Context, task workspace.Task) error {
	_, err := e.db.Exec(ctx, `
		DELETE FROM pilotlight.executions WHERE completed_at IS NOT NULL AND workspace_id = $1 AND task_id = $2`,
		task.WorkspaceID, task.TaskID)
	return err
}

// TaskIDs names the tasks of a workspace that have a record.
func (e *Executions) TaskIDs(ctx context.Context, workspaceID string) ([]string, error) {
	return schema.All(ctx, e.db, pgx.RowTo[string],
		`SELECT DISTINCT task_id FROM pilotlight.executions WHERE workspace_id = $1`, workspaceID)
}
