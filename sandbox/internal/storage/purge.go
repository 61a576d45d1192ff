package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// stopTimeout is how long a purge waits for the task's commands to end, even those of a dead manager.
	stopTimeout      = time.Minute
	stopPollInterval = 100 * time.Millisecond
	concurrentPurges = 4
)

// ErrBusy says that a purge has erased nothing, because the task's commands did not end.
var ErrBusy = errors.New("the task still runs commands, so nothing was erased; stop sending them, and try again")

// Purge ends a task's executions and its sandbox, and erases its files, outputs, artifacts and records.
// It can be repeated. Without the right to delete in S3 it returns bucket.ErrDenied, and has changed nothing.
//
// Three kinds of writer could bring something back, and each is shut out before the erasure. A commit holds the
// task's lock. A command's output is stored before its execution ends. An artifact is stored under Publishing.
func (s *Storage) Purge(ctx context.Context, task workspace.Task) error {
	folder, err := s.Files.Folder(task)
	if err != nil {
		return err
	}
	if err := folder.CheckErase(ctx); err != nil {
		return err
	}
	// This needs no lock, and so cuts short a long commit that holds it.
	if err := s.Stop(ctx, task); err != nil {
		return err
	}
	for deadline := time.Now().Add(stopTimeout); ; {
		err := s.Leases.Locked(ctx, task, func(ctx context.Context) error { return s.stopAndErase(ctx, task) })
		// A command needs the lock to end, so the waiting is done without it.
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) || !clock.Sleep(ctx, stopPollInterval) {
			return err
		}
	}
}

// Stop ends a task's executions and destroys its sandbox, unsaved. It needs nothing of S3.
func (s *Storage) Stop(ctx context.Context, task workspace.Task) error {
	// The executions end first. Otherwise a queued one would find its sandbox gone, and claim a new one.
	if err := s.Executions.Interrupt(ctx, lease.Scope(task)); err != nil {
		return err
	}
	return s.Leases.Destroy(ctx, lease.Scope(task))
}

// stopAndErase needs the task's lock, under which the task gets no new sandbox.
func (s *Storage) stopAndErase(ctx context.Context, task workspace.Task) error {
	if err := s.Stop(ctx, task); err != nil {
		return err
	}
	if unfinished, err := s.Executions.Unfinished(ctx, task); err != nil {
		return err
	} else if unfinished {
		return ErrBusy
	}
	return s.erase(ctx, task)
}

// erase needs the task's lock, and a task with no sandbox and no running command.
func (s *Storage) erase(ctx context.Context, task workspace.Task) error {
	err := s.Replica.Locked(ctx, artifactLock(task), func(ctx context.Context) error {
		return s.Files.Erase(ctx, task)
	})
	if err != nil {
		return err
	}
	if err := s.Executions.ForgetAll(ctx, task); err != nil {
		return err
	}
	return s.Forget(ctx, task)
}

// Forget deletes what is noted of a task that has no sandbox and nothing in S3: its template and its live sandbox too.
func (s *Storage) Forget(ctx context.Context, task workspace.Task) error {
	_, err := s.DB.Exec(ctx, `DELETE FROM pilotlight.stored_tasks WHERE workspace_id = $1 AND task_id = $2`,
		task.WorkspaceID, task.TaskID)
	return err
}

// artifactLock is not the task's own lock, so that a large artifact delays no command.
func artifactLock(task workspace.Task) string {
	return "artifacts of " + task.WorkspaceID + "/" + task.TaskID
}

// Publishing runs work, which stores an artifact from a sandbox, wholly before a purge or not at all.
func (s *Storage) Publishing(ctx context.Context, hold *lease.Hold, work func(context.Context) error) error {
	return s.Replica.Locked(ctx, artifactLock(hold.Sandbox.Task), func(ctx context.Context) error {
		// A purged task's pod may answer for a moment longer, but its lease is gone.
		if _, err := s.Leases.Peek(ctx, hold.Sandbox.LeaseID); err != nil {
			return err
		}
		return work(ctx)
	})
}

// PurgeWorkspace purges each task of a workspace. The rest of the workspace's folder is the Python API's, and stays.
func (s *Storage) PurgeWorkspace(ctx context.Context, workspaceID string) error {
	ids, err := s.taskIDs(ctx, workspaceID)
	if err != nil {
		return err
	}
	purges, ctx := errgroup.WithContext(ctx)
	purges.SetLimit(concurrentPurges)
	for _, id := range ids {
		purges.Go(func() error { return s.Purge(ctx, workspace.Task{WorkspaceID: workspaceID, TaskID: id}) })
	}
	return purges.Wait()
}

// taskIDs names the tasks that have anything at all: an object, a record, or a sandbox now or earlier.
func (s *Storage) taskIDs(ctx context.Context, workspaceID string) ([]string, error) {
	stored, err := s.Files.TaskIDs(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	recorded, err := s.Executions.TaskIDs(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	used, err := schema.All(ctx, s.DB, pgx.RowTo[string],
		`SELECT task_id FROM pilotlight.stored_tasks WHERE workspace_id = $1`, workspaceID)
	ids := slices.Concat(stored, recorded, used)
	slices.Sort(ids)
	return slices.Compact(ids), err
}
