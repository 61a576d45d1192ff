package live

import (
	"context"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// commitDelay lets the changes of several requests gather for one commit.
	commitDelay = time.Second
	// scanInterval is how often the leader looks for what background processes have changed.
	scanInterval = 5 * time.Second
	// A sandbox rests restFactor times as long as its last scan and commit took, so that a large or busy tree
	// does not keep the sandbox and the manager at work. maxRest bounds that, and is the wait after a failure.
	restFactor = 4
	maxRest    = 30 * time.Second
	// commitTimeout bounds one commit, however much has changed.
	commitTimeout = 30 * time.Minute
)

// Changed says that a sandbox's files may have changed, so that they are committed soon. It does not block.
func (s *Sandboxes) Changed(id string) {
	if _, changed, found := s.cache.get(id); found {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// commitWhenChanged serves Changed until ctx ends. What it leaves undone, the leader's next scan finds.
func (s *Sandboxes) commitWhenChanged(ctx context.Context, task workspace.Task, changed <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		if !clock.Sleep(ctx, commitDelay) {
			return
		}
		select {
		case <-changed:
		default:
		}
		clock.Sleep(ctx, s.commit(ctx, task))
	}
}

// commit returns how long to wait before the next.
func (s *Sandboxes) commit(ctx context.Context, task workspace.Task) (rest time.Duration) {
	attempt, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	began := time.Now()
	err := s.Leases.CommitChanges(attempt, task)
	if err == nil || lease.IsLost(err) || ctx.Err() != nil {
		return min(restFactor*time.Since(began), maxRest)
	}
	s.Log.Warn("cannot commit a sandbox's files", "workspace", task.WorkspaceID, "sandbox", task.TaskID, "error", err)
	return maxRest
}
