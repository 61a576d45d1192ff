package live

import (
	"context"
	"errors"
	"time"

	"github.com/agentarea/pilotlight/sandbox/lease"
)

const (
	// minAutoResumeTimeout is the least that a sandbox runs once a request has resumed it.
	minAutoResumeTimeout = 5 * time.Minute
	restoreTimeout       = 30 * time.Minute
)

// Connect resumes a sandbox if it is paused, and has it run for at least timeout from now.
// keyID is the caller's, if that is a workspace's key.
func (s *Sandboxes) Connect(ctx context.Context, id string, timeout time.Duration, keyID string,
) (connected Sandbox, resumed bool, err error) {
	err = s.locked(ctx, id, func(ctx context.Context, r record) (err error) {
		if r.State == StateRunning {
			if r, err = s.extend(ctx, r, timeout, keyID); err != nil {
				return err
			}
		}
		resumed = r.State == StatePaused
		if resumed {
			r, err = s.resume(ctx, r, timeout, keyID)
		}
		if err != nil {
			return err
		}
		connected = r.Sandbox
		_, err = s.remember(r) // This replica may not have heard yet that the last pod is gone.
		return err
	})
	return connected, resumed, err
}

// extend returns the sandbox as paused if it turns out to be.
func (s *Sandboxes) extend(ctx context.Context, r record, timeout time.Duration, keyID string) (record, error) {
	if err := s.Leases.Check(ctx, r.Machine); err != nil && !lease.IsLost(err) {
		return r, err
	}
	extended, err := s.one(ctx, `
		UPDATE pilotlight.live_sandboxes SET end_at = greatest(end_at, now() + $2), key_id = $3
		WHERE id = $1 AND `+isRunning+` RETURNING `+columns, r.ID, timeout, keyID)
	if errors.Is(err, ErrNotFound) {
		return s.read(ctx, r.ID)
	}
	return extended, err
}

// autoResume resumes a sandbox for a request that has only its token. A token outlives its creator's key,
// and must not go on starting pods in the name of one that was revoked.
func (s *Sandboxes) autoResume(ctx context.Context, id string) (resumed record, err error) {
	err = s.locked(ctx, id, func(ctx context.Context, r record) (err error) {
		resumed = r
		if r.State == StateRunning {
			return nil
		}
		if r.keyID != "" {
			if ended, err := s.Keys.HasEnded(ctx, r.keyID); err != nil {
				return err
			} else if ended {
				return ErrPaused
			}
		}
		resumed, err = s.resume(ctx, r, min(max(r.timeout, minAutoResumeTimeout), s.Settings.Live.MaxTimeout), r.keyID)
		return err
	})
	return resumed, err
}

// resume needs the sandbox's lock. If the task still has a pod, as after a save that failed, that one runs on.
func (s *Sandboxes) resume(ctx context.Context, r record, timeout time.Duration, keyID string) (record, error) {
	if err := s.checkAvailable(); err != nil {
		return r, err
	}
	if _, err := s.openEnv(r); err != nil {
		return r, err
	}
	// A restore goes on if the caller leaves, so that the next attempt finds it done, however long it takes.
	// But then the sandbox stays paused: a timeout that nobody knows of could erase it.
	caller := ctx
	ctx, stop := s.detach(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	task := r.Task()
	keep := func(hold *lease.Hold) (err error) {
		if err := context.Cause(caller); err != nil {
			return err
		}
		r, err = s.one(ctx, `
			UPDATE pilotlight.live_sandboxes
			SET lease = $1, pod = $2, started_at = now(), end_at = now() + $4, key_id = $5
			WHERE id = $3 AND NOT killed AND EXISTS (SELECT FROM `+openLease+`) RETURNING `+columns,
			hold.Sandbox.LeaseID, hold.Sandbox, task.TaskID, timeout, keyID)
		if err == nil {
			r.Warning = s.reportLoss(ctx, hold)
		}
		return err
	}
	err := s.Leases.Use(ctx, task, false, keep)
	if errors.Is(err, lease.ErrNone) {
		if err = s.Executions.CheckTurn(ctx, task.WorkspaceID); err == nil {
			err = s.Leases.Use(ctx, task, true, keep)
		}
	}
	if !errors.Is(err, ErrNotFound) {
		return r, err
	}
	// The sandbox was killed or its task deleted meanwhile, and the pod has nothing to stay for.
	if err := s.Leases.Pause(ctx, task); err != nil {
		return r, err
	}
	if _, err := s.read(ctx, task.TaskID); err != nil {
		return r, err
	}
	return r, lease.ErrClosed
}

// reportLoss logs and returns what the task's earlier pods took with them, if anything.
func (s *Sandboxes) reportLoss(ctx context.Context, hold *lease.Hold) string {
	replacement, _ := hold.Replacement(ctx) // If this fails, the next resumption tells.
	if replacement == nil {
		return ""
	}
	_ = hold.MarkReported(ctx, replacement) // If this fails, the next resumption tells again.
	if len(replacement.Lost)+len(replacement.Missing)+len(replacement.Outdated) == 0 {
		return ""
	}
	task := hold.Sandbox.Task
	s.Log.Warn("resumed a sandbox whose last pod was not saved",
		"workspace", task.WorkspaceID, "sandbox", task.TaskID, "reason", replacement.Reason)
	return replacement.String()
}
