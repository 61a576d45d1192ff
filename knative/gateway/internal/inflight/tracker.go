// Package inflight tracks what a gateway replica has under way for each instance and workspace: calls,
// idle streams, and the memory of bodies and answers. Limits, gauges, stops and restarts all read it.
package inflight

import (
	"container/list"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/budget"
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
