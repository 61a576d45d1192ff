package live

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	sweepInterval = time.Second
	// maxEndings bounds the timeouts that are carried out at once, and maxCommits the scans with their commits.
	// Of either, one workspace gets at most maxPerWorkspaceAtOnce.
	maxEndings, maxCommits, maxPerWorkspaceAtOnce = 64, 64, 8
)

// Run carries out timeouts, finishes kills, and commits what changes with no request, whenever this replica leads.
// It ends with ctx.
func (s *Sandboxes) Run(ctx context.Context) {
	endings, commits := newWorkers(maxEndings), newWorkers(maxCommits)
	defer endings.Wait()
	defer commits.Wait()
	for clock.Sleep(ctx, sweepInterval) {
		if !s.Replica.Leads() {
			continue
		}
		if err := s.sweep(ctx, endings, commits); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot sweep the live sandboxes", "error", err)
		}
	}
}

func (s *Sandboxes) sweep(ctx context.Context, endings, commits *workers) error {
	type row struct {
		workspace.Task
		Running, Listed bool
	}
	rows, err := schema.All(ctx, s.DB, pgx.RowToStructByPos[row], `
		SELECT workspace_id, id, `+isRunning+`, `+isListed+` FROM pilotlight.live_sandboxes
		WHERE (lease IS NOT NULL OR killed) AND (NOT killed OR end_at <= now())`)
	for _, r := range rows {
		if r.Running {
			commits.start(ctx, r.Task, func() time.Duration {
				return max(s.commit(ctx, r.Task), scanInterval-sweepInterval)
			})
			continue
		}
		end := s.killDue
		if r.Listed {
			end = s.pauseTimedOut
		}
		endings.start(ctx, r.Task, func() time.Duration {
			if err := end(ctx, r.TaskID); err != nil && !errors.Is(err, ErrNotFound) && ctx.Err() == nil {
				s.Log.Warn("cannot end a sandbox yet", "workspace", r.WorkspaceID, "sandbox", r.TaskID, "error", err)
			}
			return 0
		})
	}
	return err
}

// workers run one kind of work in the background, and never twice at the same time for one sandbox.
type workers struct {
	sync.WaitGroup
	slots *semaphore.Weighted

	mu     sync.Mutex // guards shares, and their tasks
	shares map[string]*share
}

// share is a workspace's part of the workers.
type share struct {
	slots *semaphore.Weighted
	tasks map[string]bool
}

func newWorkers(slots int64) *workers {
	return &workers{slots: semaphore.NewWeighted(slots), shares: map[string]*share{}}
}

// start does nothing while the task's last work waits, runs or rests. work returns how long it rests.
func (w *workers) start(ctx context.Context, task workspace.Task, work func() time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := w.shares[task.WorkspaceID]
	if own == nil {
		own = &share{slots: semaphore.NewWeighted(maxPerWorkspaceAtOnce), tasks: map[string]bool{}}
		w.shares[task.WorkspaceID] = own
	}
	if own.tasks[task.TaskID] {
		return
	}
	own.tasks[task.TaskID] = true
	w.Go(func() {
		clock.Sleep(ctx, w.inSlot(ctx, own, work))
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(own.tasks, task.TaskID)
		if len(own.tasks) == 0 {
			delete(w.shares, task.WorkspaceID)
		}
	})
}

func (w *workers) inSlot(ctx context.Context, own *share, work func() time.Duration) time.Duration {
	for _, slots := range []*semaphore.Weighted{own.slots, w.slots} {
		if slots.Acquire(ctx, 1) != nil {
			return 0
		}
		defer slots.Release(1)
	}
	return work()
}
