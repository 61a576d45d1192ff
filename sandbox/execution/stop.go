package execution

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

// stopTimeout bounds the wait for killed commands to have their output and files stored.
const stopTimeout = 15 * time.Second

// unfinishedInScope is the condition of a statement whose first arguments are a lease.Scope's fields.
const unfinishedInScope = `completed_at IS NULL AND $1 IN ('', workspace_id) AND $2 IN ('', task_id)`

// StopAll ends the executions of tasks that are being deleted. Unlike with CancelAll, a running command is killed
// and its output and files are stored. If that takes long, StopAll returns before the execution has ended.
func (e *Executions) StopAll(ctx context.Context, scope lease.Scope) error {
	if err := e.cancelUnstarted(ctx, scope, "the task was deleted"); err != nil {
		return err
	}
	killed, err := schema.All(ctx, e.db, pgx.RowTo[string], `
		UPDATE pilotlight.executions SET kill = true, `+setUpdated+`,
			error = 'the task was deleted while the command ran'
		WHERE status = 'running' AND `+unfinishedInScope+` RETURNING id`, scope.WorkspaceID, scope.TaskID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for _, id := range killed {
		if _, err := e.Await(ctx, id); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// Interrupt cancels the selected executions that have not started, and has the running ones killed.
// Unlike CancelAll it leaves these to their jobs, so once one has ended, nothing more of it reaches S3.
func (e *Executions) Interrupt(ctx context.Context, scope lease.Scope) error {
	if err := e.cancelUnstarted(ctx, scope, "the task was purged"); err != nil {
		return err
	}
	_, err := e.db.Exec(ctx, `
		UPDATE pilotlight.executions SET kill = true, `+setUpdated+`
		WHERE status = 'running' AND NOT kill AND `+unfinishedInScope, scope.WorkspaceID, scope.TaskID)
	return err
}

func (e *Executions) cancelUnstarted(ctx context.Context, scope lease.Scope, reason string) error {
	return e.end(ctx, `
		UPDATE pilotlight.executions SET status = 'cancelled', `+setEnded+`, error = $3
		WHERE status <> 'running' AND `+unfinishedInScope,
		scope.WorkspaceID, scope.TaskID, reason+"; the command was not started")
}
