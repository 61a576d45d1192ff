package inflight

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/instance"
)

// Counter counts calls or streams, within a limit for each instance and for each workspace.
type Counter struct {
	unit                      string
	perInstance, perWorkspace int

	// mu guards the rest.
	mu                      sync.Mutex
	byInstance, byWorkspace map[string]int
	total                   int
}

func newCounter(unit string, perInstance, perWorkspace int) Counter {
	return Counter{
		unit: unit, perInstance: perInstance, perWorkspace: perWorkspace,
		byInstance: map[string]int{}, byWorkspace: map[string]int{},
	}
}

// Add counts a call until it is released, or refuses it.
func (n *Counter) Add(c *call.Call) error {
	i := c.Entry.Instance
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byInstance[i.ID] >= n.perInstance {
		return n.full("instance", n.perInstance)
	}
	if n.byWorkspace[i.WorkspaceID] >= n.perWorkspace {
		return n.full("workspace", n.perWorkspace)
	}
	n.change(i, 1)
	c.Defer(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.change(i, -1)
	})
	return nil
}

func (n *Counter) change(i *instance.Instance, by int) {
	n.total += by
	n.byInstance[i.ID] += by
	n.byWorkspace[i.WorkspaceID] += by
	if n.byInstance[i.ID] == 0 {
		delete(n.byInstance, i.ID)
	}
	if n.byWorkspace[i.WorkspaceID] == 0 {
		delete(n.byWorkspace, i.WorkspaceID)
	}
}

func (n *Counter) full(owner string, limit int) error {
	message := fmt.Sprintf("this %s is at its limit of %d %s; the request was not forwarded", owner, limit, n.unit)
	return call.RefuseForNow(http.StatusTooManyRequests, message, time.Second)
}

// Total returns the count for the whole replica.
func (n *Counter) Total() float64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return float64(n.total)
}
