package lease

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// idleMarkDelay keeps a sandbox Assigned between the calls of one burst, which saves writes to the provider.
const idleMarkDelay = 3 * time.Second

// Lease ties one task to one sandbox.
type Lease struct {
	ID, WorkspaceID, TaskID string
	// Sandbox is nil while it is being claimed.
	Sandbox   *provider.Sandbox
	State     provider.State
	CreatedAt time.Time
	// ExpiresAt is when the sandbox goes unless the lease is renewed.
	ExpiresAt time.Time

	usedAt                 time.Time
	restored, held, closed bool
	// live says that it is a running live sandbox's, and so never idle.
	live bool
	// releaseReason is empty unless the sandbox is to go before its idle TTL.
	releaseReason string
	// due says that it is time to release the sandbox, or to try again. unsavedFor is how long that has been failing.
	due        bool
	unsavedFor time.Duration
}

const selectLeases = `
	SELECT id, workspace_id, task_id, sandbox, created_at, used_at, files IS NOT NULL, release_reason, now(),
		(SELECT max(expires_at) FROM pilotlight.holds WHERE lease = id AND expires_at > now()),
		closed_at, coalesce(now() - unsaved_since, '0'), coalesce(retry_at > now(), false),
		(SELECT end_at FROM pilotlight.live_sandboxes WHERE lease = leases.id)
	FROM pilotlight.leases WHERE `

// List returns the selected leases, oldest first.
func (l *Leases) List(ctx context.Context, scope Scope) ([]Lease, error) {
	return schema.All(ctx, l.db, l.scan, selectLeases+inScope+` ORDER BY created_at, id`, scope.WorkspaceID, scope.TaskID)
}

func (l *Leases) get(ctx context.Context, id string) (_ Lease, found bool, _ error) {
	return schema.One(ctx, l.db, l.scan, selectLeases+`id = $1`, id)
}

// TasksQuery selects the workspace_id and task_id of all that Tasks can return, for use within another statement.
const TasksQuery = `SELECT workspace_id, task_id FROM pilotlight.leases`

// ClaimedQuery is TasksQuery without the tasks that are still claiming their sandbox.
const ClaimedQuery = TasksQuery + ` WHERE sandbox IS NOT NULL`

// Tasks returns the tasks of those workspaces that have a sandbox, or are claiming one.
func (l *Leases) Tasks(ctx context.Context, workspaceIDs []string) ([]workspace.Task, error) {
	return schema.All(ctx, l.db, pgx.RowToStructByPos[workspace.Task],
		TasksQuery+` WHERE workspace_id = ANY ($1)`, workspaceIDs)
}

// FullWorkspaces returns the ids of the workspaces that have as many sandboxes as they may.
func (l *Leases) FullWorkspaces(ctx context.Context) ([]string, error) {
	return schema.All(ctx, l.db, pgx.RowTo[string],
		`SELECT workspace_id FROM pilotlight.leases GROUP BY workspace_id HAVING count(*) >= $1`, l.settings.MaxPerWorkspace)
}

func (l *Leases) scan(row pgx.CollectableRow) (lease Lease, err error) {
	var (
		now                            time.Time
		heldUntil, closedAt, liveUntil *time.Time
		backingOff                     bool
	)
	err = row.Scan(&lease.ID, &lease.WorkspaceID, &lease.TaskID, &lease.Sandbox, &lease.CreatedAt, &lease.usedAt,
		&lease.restored, &lease.releaseReason, &now, &heldUntil, &closedAt, &lease.unsavedFor, &backingOff, &liveUntil)
	lease.held, lease.closed, lease.live = heldUntil != nil, closedAt != nil, liveUntil != nil
	lease.ExpiresAt = lease.usedAt.Add(l.settings.IdleTTL)
	if lease.held {
		lease.ExpiresAt = *heldUntil
	}
	if lease.live {
		lease.ExpiresAt = *liveUntil
	}
	switch {
	case backingOff, lease.live:
	case lease.held:
		lease.due = lease.closed && now.Sub(*closedAt) > holdersGracePeriod
	default:
		lease.due = lease.releaseReason != "" || !lease.ExpiresAt.After(now)
	}
	switch {
	case lease.Sandbox == nil:
		lease.State = provider.Activating
	case !lease.restored:
		lease.State = provider.Ready
	case lease.held || lease.live || now.Sub(lease.usedAt) < idleMarkDelay:
		lease.State = provider.Assigned
	default:
		lease.State = provider.Idle
	}
	return lease, err
}

// Peek returns the way to a lease's sandbox without renewing it, or ErrNone.
func (l *Leases) Peek(ctx context.Context, leaseID string) (protocol.Client, error) {
	sandbox, found, err := schema.One(ctx, l.db, pgx.RowTo[provider.Sandbox],
		`SELECT sandbox FROM pilotlight.leases WHERE id = $1 AND sandbox IS NOT NULL`, leaseID)
	if err == nil && !found {
		err = ErrNone
	}
	return l.provider.Client(sandbox), err
}
