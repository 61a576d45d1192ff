package e2b

import (
	"fmt"
	"sync"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// How many streams, and how many requests to ports, one manager keeps open at once.
const (
	maxOpenPerSandbox   = 256
	maxOpenPerWorkspace = 1024
)

// quota counts what is open for each sandbox and workspace. Its zero value is ready.
type quota struct {
	mu                    sync.Mutex
	sandboxes, workspaces map[string]int
}

// take counts one more until release is called. what names the things in the error.
func (q *quota) take(sandbox live.Sandbox, what string) (release func(), err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sandboxes == nil {
		q.sandboxes, q.workspaces = map[string]int{}, map[string]int{}
	}
	if q.sandboxes[sandbox.ID] >= maxOpenPerSandbox {
		return nil, fmt.Errorf("the sandbox has %d open %s, which is the limit", maxOpenPerSandbox, what)
	}
	if q.workspaces[sandbox.WorkspaceID] >= maxOpenPerWorkspace {
		return nil, fmt.Errorf("the workspace has %d open %s, which is the limit", maxOpenPerWorkspace, what)
	}
	q.sandboxes[sandbox.ID]++
	q.workspaces[sandbox.WorkspaceID]++
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		countDown(q.sandboxes, sandbox.ID)
		countDown(q.workspaces, sandbox.WorkspaceID)
	}, nil
}

func countDown(counts map[string]int, key string) {
	counts[key]--
	if counts[key] == 0 {
		delete(counts, key)
	}
}
