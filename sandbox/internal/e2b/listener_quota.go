package e2b

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// How many streams, how many file transfers and how many requests to ports one manager keeps open at once.
const (
	maxOpenPerSandbox   = 256
	maxOpenPerWorkspace = 1024
	maxOpenPerManager   = 4096
)

// quota limits how many requests of one kind are open. The last of a manager's places are kept for the workspaces
// that have few.
type quota struct {
	what                  string // names the requests in an error
	waitTimeout           time.Duration
	sandboxes, workspaces *budget.Budget
}

func newQuota(what string, waitTimeout time.Duration) *quota {
	return &quota{
		what: what, waitTimeout: waitTimeout,
		sandboxes:  budget.New(math.MaxInt, maxOpenPerSandbox),
		workspaces: budget.New(maxOpenPerManager, maxOpenPerWorkspace),
	}
}

// take waits up to waitTimeout for a place, and keeps it until release is called.
func (q *quota) take(ctx context.Context, sandbox live.Sandbox) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, q.waitTimeout)
	defer cancel()
	ofSandbox, ofWorkspace := q.sandboxes.For(sandbox.ID).Hold(), q.workspaces.For(sandbox.WorkspaceID).Hold()
	if ofSandbox.Wait(ctx, 1) != nil {
		return nil, fmt.Errorf("the sandbox has %d open %s, which is the limit", maxOpenPerSandbox, q.what)
	}
	if ofWorkspace.Wait(ctx, 1) != nil {
		ofSandbox.Release()
		return nil, fmt.Errorf("too many %s are open: the limit is %d for a workspace, and %d for all together",
			q.what, maxOpenPerWorkspace, maxOpenPerManager)
	}
	return func() {
		ofWorkspace.Release()
		ofSandbox.Release()
	}, nil
}
