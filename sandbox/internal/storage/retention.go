package storage

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
)

const (
	// retentionPasses is how many times in one retention the leader looks for unused tasks, at least.
	retentionPasses      = 10
	maxRetentionInterval = time.Hour
	// purgeTimeout bounds the purge of one unused task. What is left of it goes in the next pass.
	purgeTimeout = 10 * time.Minute
)

// purgeUnused purges the tasks that nobody has used for the retention.
func (s *Storage) purgeUnused(ctx context.Context) error {
	workspaceIDs, err := s.Files.WorkspaceIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range workspaceIDs {
		if err := s.discoverTasks(ctx, id); err != nil {
			return err
		}
	}
	unused, err := schema.All(ctx, s.DB, pgx.RowToStructByPos[workspace.Task], `
		SELECT workspace_id, task_id FROM pilotlight.stored_tasks
		WHERE used_at < now() - $1::interval ORDER BY used_at`,
		s.Retention)
	if err != nil {
		return err
	}
	for _, task := range unused {
		// One task's failure does not stop the others, unless they would all fail in the same way.
		if err := s.purgeIfUnused(ctx, task); errors.Is(err, bucket.ErrDenied) || ctx.Err() != nil {
			return err
		} else if err != nil {
			s.Log.Warn("cannot purge an unused task", "workspace", task.WorkspaceID, "task", task.TaskID, "error", err)
		}
	}
	return nil
}

// discoverTasks adds the tasks that only S3 knows, such as those of an older release. Nothing tells when they were
// last read, so their retention starts now. For the same reason, a lost database erases nothing early.
func (s *Storage) discoverTasks(ctx context.Context, workspaceID string) error {
	ids, err := s.Files.TaskIDs(ctx, workspaceID)
	if err != nil {
		return err
	}
	_, err = s.DB.Exec(ctx, `
		INSERT INTO pilotlight.stored_tasks (workspace_id, task_id)
		SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING`,
		workspaceID, ids)
	return err
}

func (s *Storage) purgeIfUnused(ctx context.Context, task workspace.Task) error {
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	return s.Leases.Locked(ctx, task, func(ctx context.Context) error {
		if used, err := s.recentlyUsed(ctx, task); err != nil || used {
			return err
		}
		// The task has no sandbox. This forgets what is noted of its last one.
		if err := s.Leases.Destroy(ctx, lease.Scope(task)); err != nil {
			return err
		}
		if err := s.erase(ctx, task); err != nil {
			return err
		}
		s.Log.Info("purged an unused task", "workspace", task.WorkspaceID, "task", task.TaskID)
		return nil
	})
}

// recentlyUsed asks everything that may know of a use within the retention.
func (s *Storage) recentlyUsed(ctx context.Context, task workspace.Task) (bool, error) {
	if kept, err := s.Kept(ctx, task); err != nil || kept {
		s.NoteUse(ctx, task) // The next passes need not ask again.
		return true, err
	}
	if leases, err := s.Leases.List(ctx, lease.Scope(task)); err != nil || len(leases) > 0 {
		return true, err
	}
	if unfinished, err := s.Executions.Unfinished(ctx, task); err != nil || unfinished {
		return true, err
	}
	// The Python API writes to S3 without a word to the manager.
	written, err := s.Files.LastWritten(ctx, task)
	if err != nil {
		return true, err
	}
	unused, _, err := schema.One(ctx, s.DB, pgx.RowTo[bool], `
		UPDATE pilotlight.stored_tasks SET used_at = greatest(used_at, $3) WHERE workspace_id = $1 AND task_id = $2
		RETURNING used_at < now() - $4::interval`, task.WorkspaceID, task.TaskID, written, s.Retention)
	return !unused, err
}
