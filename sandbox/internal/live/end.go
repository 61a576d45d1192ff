package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
)

const (
	// eraseRetryInterval is the least time between the starts of two attempts to erase a killed sandbox.
	eraseRetryInterval = 30 * time.Second
	eraseTimeout       = 10 * time.Minute
)

// SetTimeout has a running sandbox time out that long from now, even if that is sooner.
func (s *Sandboxes) SetTimeout(ctx context.Context, id string, timeout time.Duration) error {
	set, err := s.DB.Exec(ctx,
		`UPDATE pilotlight.live_sandboxes SET end_at = now() + $2 WHERE id = $1 AND `+isRunning, id, timeout)
	if set || err != nil {
		return err
	}
	if _, err := s.read(ctx, id); err != nil {
		return err
	}
	return ErrPaused
}

// Kill ends a sandbox and erases its files. While S3 is away that is left to the sweep, which keeps trying.
// Only bucket.ErrDenied is reported, since it will not pass by itself.
func (s *Sandboxes) Kill(ctx context.Context, id string) error {
	ctx, cancel := s.detach(ctx)
	defer cancel()
	task, err := s.markKilled(ctx, id, isListed)
	if err != nil {
		return err
	}
	switch err := s.erase(ctx, task); {
	case errors.Is(err, bucket.ErrDenied):
		return fmt.Errorf("the sandbox has ended, but its files are not erased yet: %w", err)
	case err != nil:
		s.Log.Warn("cannot erase a killed sandbox yet", "sandbox", id, "error", err)
	}
	return nil
}

// markKilled returns ErrNotFound unless the row meets the condition. After it, no crash keeps the sandbox from ending.
func (s *Sandboxes) markKilled(ctx context.Context, id, condition string) (workspace.Task, error) {
	task, found, err := schema.One(ctx, s.DB, pgx.RowToStructByPos[workspace.Task], `
		UPDATE pilotlight.live_sandboxes
		SET killed = true, lease = NULL, env = NULL, metadata = '{}', request_key = NULL, end_at = now() + $2
		WHERE id = $1 AND `+condition+` RETURNING workspace_id, id`, id, eraseRetryInterval)
	if err == nil && !found {
		err = ErrNotFound
	}
	if err == nil {
		s.cache.drop(id, ErrNotFound)
	}
	return task, err
}

// erase ends a killed sandbox's pod, and deletes its files and its row.
func (s *Sandboxes) erase(ctx context.Context, task workspace.Task) error {
	ctx, cancel := context.WithTimeout(ctx, eraseTimeout)
	defer cancel()
	// Purge fails at once while S3 is away, so the pod is stopped before it.
	if err := s.Storage.Stop(ctx, task); err != nil {
		return err
	}
	return s.Storage.Purge(ctx, task)
}

// killDue kills a sandbox that has timed out, or finishes an earlier kill.
func (s *Sandboxes) killDue(ctx context.Context, id string) error {
	task, err := s.markKilled(ctx, id, `end_at <= now() AND NOT `+isListed)
	if err != nil {
		return err
	}
	return s.erase(ctx, task)
}

// Forget makes plain tasks of a workspace's sandboxes. Their pods and their files are left to the caller.
func (s *Sandboxes) Forget(ctx context.Context, workspaceID string) error {
	_, err := s.DB.Exec(ctx, `DELETE FROM pilotlight.live_sandboxes WHERE workspace_id = $1 AND `+isListed, workspaceID)
	return err
}
