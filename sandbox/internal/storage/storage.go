// Package storage looks after what is stored of tasks, whether or not they have a sandbox: it lets requests read
// and change their files, collects old generations, and purges tasks on request or after the retention.
// It decides when each may happen, and under which lock. What lies where in S3 is left to package workspace.
package storage

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// Storage is all tasks' stored data.
type Storage struct {
	Log        *slog.Logger
	DB         schema.DB
	Replica    *replica.Replica
	Leases     *lease.Leases
	Executions *execution.Executions
	Files      *workspace.Store
	// Retention is how long an unused task is kept. Zero is for ever.
	Retention time.Duration
	// Kept reports whether a task stays however long it is unused, as a paused sandbox does.
	Kept func(context.Context, workspace.Task) (bool, error)
}

// Run does the background work whenever this replica leads, until ctx ends.
func (s *Storage) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		s.repeat(ctx, collectInterval, "cannot collect old generations", func(ctx context.Context) error {
			return s.CollectChanged(ctx, collectDelay)
		})
	})
	if s.Retention > 0 {
		interval := min(s.Retention/retentionPasses, maxRetentionInterval)
		loops.Go(func() { s.repeat(ctx, interval, "cannot purge unused tasks", s.purgeUnused) })
	}
}

func (s *Storage) repeat(
	ctx context.Context, interval time.Duration, warning string, pass func(context.Context) error,
) {
	for clock.Sleep(ctx, interval) {
		if !s.Replica.Leads() {
			continue
		}
		if err := pass(ctx); err != nil && ctx.Err() == nil {
			s.Log.Warn(warning, "error", err)
		}
	}
}

// NoteUse starts a task's retention again. It is for requests that hold no sandbox: the database notes the others.
func (s *Storage) NoteUse(ctx context.Context, task workspace.Task) {
	// A task without a row counts as used when it gets one, so a request for a task that never was leaves nothing.
	_, err := s.DB.Exec(ctx, `
		UPDATE pilotlight.stored_tasks SET used_at = now() WHERE workspace_id = $1 AND task_id = $2`,
		task.WorkspaceID, task.TaskID)
	if err != nil {
		// The request needs only S3, and should not fail with the database.
		s.Log.Warn("cannot note a task's use", "workspace", task.WorkspaceID, "task", task.TaskID, "error", err)
	}
}
