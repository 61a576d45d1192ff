// Package inflight tracks what a gateway replica has under way for each instance and workspace: calls,
// idle streams, and the memory of bodies and answers. Limits, gauges, stops and restarts all read it.
package inflight

import (
	"container/list"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

// The limits of one replica.
const (
	MaxCallsPerInstance    = 1024
	MaxCallsPerWorkspace   = 4096
	MaxStreamsPerInstance  = 10_000
	MaxStreamsPerWorkspace = 20_000

	MaxBodyBytesPerWorkspace      = 128 << 20
	maxBodyBytes                  = 256 << 20
	MaxAnswerBytesPerWorkspace    = 64 << 20
	maxAnswerBytes                = 192 << 20
	maxFollowingBytesPerWorkspace = 128 << 20
	maxFollowingBytes             = 256 << 20
)

// Tracker is one replica's account of what is in flight.
type Tracker struct {
	// The budgets for memory have a share for each workspace. Following is for what
	// outlasts a call: streams from servers, and readings of their catalogs.
	Bodies, Answers, Following *budget.Budget
	Calls, Streams             Counter

	log     *slog.Logger
	store   *store.Store
	replica string

	// mu guards onServer, which holds for each instance when its admitted calls began, oldest first,
	// and used, which holds the instances on which one has ended since they were last published.
	mu       sync.Mutex
	onServer map[string]*list.List
	used     map[string]bool
}

// New returns an empty tracker. Only Busy and Publish use records.
func New(log *slog.Logger, records *store.Store) *Tracker {
	return &Tracker{
		Bodies:    budget.New(maxBodyBytes, MaxBodyBytesPerWorkspace),
		Answers:   budget.New(maxAnswerBytes, MaxAnswerBytesPerWorkspace),
		Following: budget.New(maxFollowingBytes, maxFollowingBytesPerWorkspace),
		Calls:     newCounter("calls waiting or running", MaxCallsPerInstance, MaxCallsPerWorkspace),
		Streams:   newCounter("streams open", MaxStreamsPerInstance, MaxStreamsPerWorkspace),
		log:       log, store: records, replica: rand.Text(), onServer: map[string]*list.List{},
		used: map[string]bool{},
	}
}

// Begin marks an instance as busy until end is called.
func (t *Tracker) Begin(id string) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls := t.onServer[id]
	if calls == nil {
		calls = list.New()
		t.onServer[id] = calls
	}
	began := calls.PushBack(time.Now())
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		calls.Remove(began)
		if t.store != nil {
			t.used[id] = true
		}
		if calls.Len() == 0 {
			delete(t.onServer, id)
		}
	})
}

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
