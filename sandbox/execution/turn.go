package execution

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

// CheckTurn is for a request that claims a sandbox without queueing. While the cluster is full, it returns
// provider.ErrFull if the schedule would give the next sandbox to an execution, and not to that request's workspace.
func (e *Executions) CheckTurn(ctx context.Context, workspaceID string) error {
	behind, _, err := schema.One(ctx, e.db, pgx.RowTo[bool], `
		WITH held AS NOT MATERIALIZED (`+lease.ClaimedQuery+`), waiting AS (
			SELECT workspace_id, waiting_for FROM pilotlight.executions e
			WHERE completed_at IS NULL AND status = 'queued'
				AND NOT EXISTS (SELECT FROM held WHERE (workspace_id, task_id) = (e.workspace_id, e.task_id))
		)
		SELECT EXISTS (SELECT FROM waiting WHERE strpos(waiting_for, $2) > 0) AND EXISTS (
			SELECT FROM waiting w WHERE (SELECT count(*) FROM held WHERE workspace_id = w.workspace_id)
				<= least((SELECT count(*) FROM held WHERE workspace_id = $1), $3 - 1)
		)`, workspaceID, provider.ErrFull.Error(), e.settings.Leases.MaxPerWorkspace)
	if behind {
		return fmt.Errorf("%w: the cluster is full, and the next sandbox goes to a command that waits for one",
			provider.ErrFull)
	}
	return err
}
