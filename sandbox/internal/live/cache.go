package live

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// cache has the running sandboxes that this replica has seen, so that a request to one makes no query.
type cache struct {
	mu   sync.Mutex // guards byID, and the Running of its entries
	byID map[string]*entry
}

// entry lasts as long as its sandbox has one pod.
type entry struct {
	Running
	end context.CancelCauseFunc
	// changed has a value while a commit is due.
	changed chan struct{}
}

func (c *cache) get(id string) (_ Running, changed chan<- struct{}, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.byID[id]
	if e == nil || e.Gone.Err() != nil {
		return Running{}, nil, false
	}
	return e.Running, e.changed, true
}

// add returns the entry that is there already, if that is for the same pod.
func (c *cache) add(e *entry) (_ Running, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.byID[e.ID]; old != nil && old.Gone.Err() == nil && old.Machine.LeaseID == e.Machine.LeaseID {
		return old.Running, false
	}
	if c.byID == nil {
		c.byID = map[string]*entry{}
	}
	c.byID[e.ID] = e
	return e.Running, true
}

func (c *cache) update(e *entry, now Sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.Sandbox = now
}

// drop ends a sandbox's entry before the notification would.
func (c *cache) drop(id string, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byID[id]; e != nil {
		e.end(cause)
	}
}

func (c *cache) remove(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[e.ID] == e {
		delete(c.byID, e.ID)
	}
}

func (c *cache) ids() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.byID))
}
