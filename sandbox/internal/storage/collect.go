package storage

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
)

const (
	// collectDelay lets a task's changes gather, so that one collection serves many.
	collectDelay    = 5 * time.Minute
	collectInterval = time.Minute
	// collectTimeout bounds one task's collection, its wait for the task's lock included.
	collectTimeout        = 5 * time.Minute
	concurrentCollections = 4
	// collectRounds bounds how often one task is swept and compacted in a row.
	collectRounds = 3
)

// CollectChanged collects the tasks that have changed at least that long ago. It is safe on any replica, at any time.
func (s *Storage) CollectChanged(ctx context.Context, delay time.Duration) error {
	// A manager of an older release may rewrite a lease's State without the part that the collector must keep.
	if !s.Replica.Upgraded() {
		return nil
	}
	changed, err := schema.All(ctx, s.DB, pgx.RowToStructByPos[workspace.Task], `
		SELECT workspace_id, task_id FROM pilotlight.stored_tasks
		WHERE changed_at < now() - $1::interval ORDER BY changed_at`,
		delay)
	if err != nil {
		return err
	}
	collections, ctx := errgroup.WithContext(ctx)
	collections.SetLimit(concurrentCollections)
	for _, task := range changed {
		if ctx.Err() != nil {
			break
		}
		collections.Go(func() error {
			// One task's failure does not stop the others, unless they would all fail in the same way.
			err := s.collect(ctx, task)
			if err == nil || errors.Is(err, bucket.ErrDenied) || ctx.Err() != nil {
				return err
			}
			s.Log.Warn("cannot collect a task's old generations",
				"workspace", task.WorkspaceID, "task", task.TaskID, "error", err)
			return nil
		})
	}
	return collections.Wait()
}

// collect leaves the task marked as changed unless nothing is left to do, so a later pass retries a failure.
func (s *Storage) collect(ctx context.Context, task workspace.Task) error {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	began, found, err := schema.One(ctx, s.DB, pgx.RowTo[time.Time], `
		UPDATE pilotlight.stored_tasks SET changed_at = now()
		WHERE workspace_id = $1 AND task_id = $2 RETURNING changed_at`,
		task.WorkspaceID, task.TaskID)
	if !found {
		return err
	}
	for range collectRounds {
		switch outcome, err := s.collectOnce(ctx, task); {
		case err != nil || outcome == inUse:
			return err
		case outcome == clean:
			_, err = s.DB.Exec(ctx, `
				UPDATE pilotlight.stored_tasks SET changed_at = NULL
				WHERE workspace_id = $1 AND task_id = $2 AND used_at < $3`,
				task.WorkspaceID, task.TaskID, began)
			return err
		}
	}
	return nil
}

// outcome is how a round of collecting leaves a task.
type outcome int

const (
	// inUse means that the task has a sandbox or a reader, which may still need old generations.
	inUse outcome = iota
	// compacted means that the next round has packs to delete.
	compacted
	clean
)

func (s *Storage) collectOnce(ctx context.Context, task workspace.Task) (outcome, error) {
	collection, err := s.Files.StartCollection(ctx, task)
	if err != nil {
		return inUse, err
	}
	err = s.Leases.Locked(ctx, task, func(ctx context.Context) error {
		live, err := s.Leases.CopyOf(ctx, task)
		if err != nil {
			return err
		}
		if live == nil {
			return collection.Pin(ctx, workspace.State{})
		}
		return collection.Pin(ctx, live.State)
	})
	if err != nil {
		return inUse, err
	}
	// A reader that comes after this question reads the pinned head, or a later one.
	if reading, err := s.isBeingRead(ctx, task); err != nil || reading {
		return inUse, err
	}
	if err := collection.Sweep(ctx); err != nil {
		return inUse, err
	}
	return s.compact(ctx, task, collection)
}

func (s *Storage) isBeingRead(ctx context.Context, task workspace.Task) (bool, error) {
	reading, _, err := schema.One(ctx, s.DB, pgx.RowTo[bool],
		`SELECT EXISTS (SELECT FROM pilotlight.stored_reads WHERE workspace_id = $1 AND task_id = $2)`,
		task.WorkspaceID, task.TaskID)
	return reading, err
}

func (s *Storage) compact(ctx context.Context, task workspace.Task, collection *workspace.Collection) (outcome, error) {
	result := inUse
	err := s.Leases.Locked(ctx, task, func(ctx context.Context) error {
		if leases, err := s.Leases.List(ctx, lease.Scope(task)); err != nil || len(leases) > 0 {
			return err
		}
		moved, err := collection.Compact(ctx)
		result = clean
		if moved {
			result = compacted
		}
		return err
	})
	return result, err
}
