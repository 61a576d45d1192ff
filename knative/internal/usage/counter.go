// Package usage counts a gateway's calls in memory, and saves the totals in the background, so that no call waits
// for the database. Wakes and time are left to the store, which notes them as statuses change.
package usage

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	// saveInterval is how much a gateway that is killed may lose.
	saveInterval = 2 * time.Second
	// saveTimeout bounds one statement, and so what a database that is away adds to a shutdown.
	saveTimeout = 3 * time.Second
	// maxTotals bounds the memory, to about 40 MiB. Each hour has a total for an instance, and one for each caller.
	maxTotals = 100_000
	// maxTotalsForCallers is where callers get no further totals of their own, so that instances still do.
	maxTotalsForCallers = maxTotals / 2
	totalsPerWrite      = 1000
	// maxNameBytes bounds a caller's id and name, which a login's provider chooses.
	maxNameBytes = 255
)

// IsCall reports whether a request that got that HTTP status counts as a call. Handshakes, pings and lists do not,
// since clients send them whether or not they use a server. A failed handshake stands for the call that it kept out.
func IsCall(method string, status int) bool {
	switch method {
	case mcpwire.MethodCallTool, mcpwire.MethodGetPrompt, mcpwire.MethodReadResource:
		return true
	case mcpwire.MethodInitialize:
		return status >= http.StatusInternalServerError
	}
	return false
}

// Save records totals. Repeating it must change nothing.
type Save func(ctx context.Context, replica int64, totals []store.CallTotal) error

// Counter is one process's count of calls.
type Counter struct {
	log     *slog.Logger
	save    Save
	replica int64
	// counted tells Run that there is something to save.
	counted chan struct{}

	// mu guards the rest. Totals stay until their hour is over and they are saved.
	mu      sync.Mutex
	totals  map[key]*total
	dropped int
}

type key struct {
	workspaceID, instanceID string
	callerKind, callerID    string
	hour                    int64
}

type total struct {
	store.CallTotal
	savedCalls int64
}

func keyOf(t store.CallTotal) key {
	return key{t.WorkspaceID, t.InstanceID, t.Caller.Kind, t.Caller.ID, t.LastCallAt.Truncate(time.Hour).Unix()}
}

// NewCounter returns a counter, which needs Run.
func NewCounter(log *slog.Logger, save Save) *Counter {
	return &Counter{
		log: log, save: save, replica: rand.Int64(),
		counted: make(chan struct{}, 1), totals: map[key]*total{},
	}
}

// CountFor adds a call that has just ended, to its instance's total and to its caller's.
func (c *Counter) CountFor(caller access.Caller, i *instance.Instance, failed bool) {
	who := store.Caller{Kind: string(caller.Kind), ID: storable(caller.ID), Name: storable(caller.Name)}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Postgres would round a finer time, perhaps into the next hour.
	now := time.Now().Truncate(time.Millisecond)
	call := store.CallTotal{WorkspaceID: i.WorkspaceID, InstanceID: i.ID, LastCallAt: now}
	counted := c.add(call, failed, maxTotals)
	if counted && who.Kind != "" {
		call.Caller = who
		counted = c.add(call, failed, maxTotalsForCallers)
	}
	if !counted {
		c.dropped++
	}
	c.requestSave()
}

// add reports false if the call needs a new total, and there are limit already. It needs the lock.
func (c *Counter) add(call store.CallTotal, failed bool, limit int) bool {
	k := keyOf(call)
	t := c.totals[k]
	if t == nil {
		if len(c.totals) >= limit {
			return false
		}
		t = &total{CallTotal: call}
		c.totals[k] = t
	}
	t.Calls++
	t.LastCallAt, t.Caller = call.LastCallAt, call.Caller
	if failed {
		t.Errors++
	}
	return true
}

// storable returns text that Postgres accepts. One total that it refused would keep the others from being saved.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), maxNameBytes)], ""), "\x00", "")
}

func (c *Counter) requestSave() {
	select {
	case c.counted <- struct{}{}:
	default:
	}
}

// Run saves what is counted until ctx ends, and once more then. While nothing is counted it does nothing.
func (c *Counter) Run(ctx context.Context) {
	failing := false
	for last := false; !last; {
		select {
		case <-c.counted:
			clock.Sleep(ctx, saveInterval)
		case <-ctx.Done():
		}
		last = ctx.Err() != nil
		err := c.saveAll(context.WithoutCancel(ctx))
		if err != nil {
			c.requestSave()
		}
		switch {
		case err != nil && last:
			c.log.Warn("the latest calls are missing from usage, since they cannot be saved", "error", err)
		case err != nil && !failing:
			c.log.Warn("cannot save usage; it is kept in memory meanwhile", "error", err)
		}
		failing = err != nil
	}
}

func (c *Counter) saveAll(ctx context.Context) error {
	for totals := range slices.Chunk(c.unsaved(), totalsPerWrite) {
		ctx, cancel := context.WithTimeout(ctx, saveTimeout)
		err := c.save(ctx, c.replica, totals)
		cancel()
		if err != nil {
			return err
		}
		c.markSaved(totals)
	}
	if dropped := c.takeDropped(); dropped > 0 {
		c.log.Warn("calls are missing from usage, since too many totals waited to be saved", "calls", dropped)
	}
	return nil
}

// unsaved returns copies of the totals that have changed, and forgets those that never will again.
func (c *Counter) unsaved() (totals []store.CallTotal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hour := time.Now().Truncate(time.Hour).Unix()
	for k, t := range c.totals {
		if t.Calls > t.savedCalls {
			totals = append(totals, t.CallTotal)
		} else if k.hour < hour {
			delete(c.totals, k)
		}
	}
	return totals
}

func (c *Counter) markSaved(totals []store.CallTotal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, saved := range totals {
		c.totals[keyOf(saved)].savedCalls = saved.Calls
	}
}

func (c *Counter) takeDropped() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	dropped := c.dropped
	c.dropped = 0
	return dropped
}
