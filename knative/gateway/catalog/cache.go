package catalog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/coalesce"
	"github.com/agentarea/pilotlight/internal/lru"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

const (
	maxCacheBytes, maxWorkspaceCacheBytes = 32 << 20, 16 << 20
	// copyOverhead is counted for every copy, so that those of absent entries are bounded too.
	copyOverhead = 512
	// retryInterval spares a database that does not answer from a query for every request.
	retryInterval = 2 * time.Second
	// learnTimeout allows for a wake.
	learnTimeout = 3 * time.Minute
	// slowListTimeout is how long callers wait for the lists of a server that is awake, before they ask it themselves.
	slowListTimeout = 3 * time.Second
	// MaxLearnedPerMinute is how many new kinds of caller a replica reads an instance for.
	MaxLearnedPerMinute = 16
)

// Cache is a replica's copy of the entries that its callers use.
type Cache struct {
	log      *slog.Logger
	store    *Store
	drops    peers.Topic[string]
	changes  coalesce.Group
	outdated func(instance string)
	dropped  func(instance string)

	// mu guards the rest, and the contents of the copies.
	mu        sync.Mutex
	instances *lru.Cache[string, *copies]
	flights   map[string]*flight
	// learners holds, by instance, the keys for which entries have been read lately.
	learners      map[string]map[string]bool
	learnersSince time.Time
}

// copies are those of one Revision's entries. A change replaces them as a whole,
// so a query that began before the change fills a value that nobody looks at.
type copies struct {
	revision string
	byKey    map[string]found
	bytes    int
	retryAt  time.Time // after a query has failed
}

// flight is a reading that serves every waiting caller of one kind.
type flight struct {
	entry      *Entry // set before done is closed
	done, slow chan struct{}
}

// NewCache returns an empty cache.
func NewCache(log *slog.Logger, store *Store, bus *peers.Bus) *Cache {
	c := &Cache{
		log: log, store: store, outdated: func(string) {}, dropped: func(string) {}, flights: map[string]*flight{},
		instances: lru.New[string, *copies](maxCacheBytes, maxWorkspaceCacheBytes),
	}
	c.drops = peers.NewTopic(bus, "catalog", c.forget)
	bus.OnMissed(func() {
		c.instances.Clear()
		c.dropped("")
	})
	return c
}

// OnChanged has f told the id of each instance whose entries may have changed, and "" for all.
// It must be called before the cache is used, and f must not block.
func (c *Cache) OnChanged(f func(instance string)) { c.dropped = f }

// Known returns the caller's entry, current or not, if there is one.
func (c *Cache) Known(ctx context.Context, i *instance.Instance, caller Caller) *Entry {
	f, _ := c.find(ctx, i, caller)
	return f.entry
}

// Lookup returns the entry from which to answer a caller. Without one, learn says
// that Learn may read it, which can wake a pod. Otherwise the server has to answer.
func (c *Cache) Lookup(ctx context.Context, i *instance.Instance, caller Caller) (entry *Entry, learn bool) {
	f, ok := c.find(ctx, i, caller)
	switch phase := i.Current().Phase; {
	case !ok, f.outdated && !phase.Asleep():
		return nil, false
	case f.entry != nil && (!f.aged || phase != instance.Running):
		return f.entry, false
	}
	return nil, c.mayLearn(i.ID, caller.key(i))
}

// Learn reads a caller's entry from the server, and saves it. If that fails or the lists are
// slow, it returns nil: the caller's own request then brings the server's own answer.
func (c *Cache) Learn(
	ctx context.Context, i *instance.Instance, server upstream.Server, caller Caller,
) (*Entry, error) {
	name := revisionOf(i) + caller.key(i)
	c.mu.Lock()
	f := c.flights[name]
	if f == nil {
		f = &flight{done: make(chan struct{}), slow: make(chan struct{})}
		c.flights[name] = f
		go func() {
			// It serves other callers too, so it does not end with this one.
			f.entry = c.learn(context.WithoutCancel(ctx), i, server, caller, f.slow)
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.flights, name)
			close(f.done)
		}()
	}
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-f.slow:
		return nil, nil
	case <-f.done:
		return f.entry, nil
	}
}

func (c *Cache) learn(
	ctx context.Context, i *instance.Instance, server upstream.Server, caller Caller, slow chan struct{},
) *Entry {
	ctx, cancel := context.WithTimeout(postgres.WithWorkspace(ctx, i.WorkspaceID), learnTimeout)
	defer cancel()
	before, _ := c.find(ctx, i, caller)
	reader := newReader(server)
	defer reader.hold.Release()
	reader.greeted = func() { time.AfterFunc(slowListTimeout, func() { close(slow) }) }
	entry, err := reader.read(ctx, caller)
	if err != nil {
		return nil
	}
	if err := c.store.learn(ctx, i, caller.key(i), before.epoch, entry); err != nil {
		c.log.Warn("cannot save a catalog", "instance", i.ID, "error", err)
	}
	c.drop(ctx, i.ID)
	return entry
}

// Get is Lookup and, if admit allows, Learn.
//
// Deprecated: Use Lookup and Learn.
func (c *Cache) Get(
	ctx context.Context, i *instance.Instance, server upstream.Server, caller Caller, admit func() error,
) (*Entry, error) {
	if entry, learn := c.Lookup(ctx, i, caller); !learn {
		return entry, nil
	}
	if err := admit(); err != nil {
		return nil, err
	}
	return c.Learn(ctx, i, server, caller)
}

// mayLearn bounds the kinds of caller for which an instance is read each minute. A header
// that differs in every request would otherwise turn each into a reading.
func (c *Cache) mayLearn(id, key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.learnersSince) > time.Minute {
		c.learners, c.learnersSince = map[string]map[string]bool{}, time.Now()
	}
	if c.learners[id] == nil {
		c.learners[id] = map[string]bool{}
	}
	if len(c.learners[id]) < MaxLearnedPerMinute {
		c.learners[id][key] = true
	}
	return c.learners[id][key]
}

// find reports false if the database does not answer.
func (c *Cache) find(ctx context.Context, i *instance.Instance, caller Caller) (found, bool) {
	key := caller.key(i)
	return c.load(ctx, i, key, func(ctx context.Context) (found, error) {
		return c.store.find(ctx, i, key, caller.commonKey())
	})
}

// load returns the copy under a key, and makes it with query if there is none.
func (c *Cache) load(ctx context.Context, i *instance.Instance, key string, query func(context.Context) (found, error),
) (found, bool) {
	c.mu.Lock()
	held, ok := c.instances.Get(i.ID)
	if revision := revisionOf(i); !ok || held.revision != revision {
		held = &copies{revision: revision, byKey: map[string]found{}, bytes: copyOverhead}
		c.instances.Add(i.WorkspaceID, i.ID, held, held.bytes)
	}
	f, cached := held.byKey[key]
	failedLately := time.Now().Before(held.retryAt)
	c.mu.Unlock()
	if cached || failedLately {
		return f, cached
	}

	f, err := query(postgres.WithWorkspace(ctx, i.WorkspaceID))
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if ctx.Err() == nil {
			c.log.Warn("cannot read a catalog", "instance", i.ID, "error", err)
			held.retryAt = time.Now().Add(retryInterval)
		}
		return found{}, false
	}
	if earlier, raced := held.byKey[key]; raced {
		return earlier, true
	}
	held.byKey[key] = f
	held.bytes += f.size + copyOverhead
	if !c.instances.Grow(i.ID, held.bytes) {
		c.instances.Remove(i.ID)
	}
	return f, true
}

// Outdate records that a server has announced a change. Until that has been read, the server answers.
// In a flood of changes it returns at once, and records the last within a second.
func (c *Cache) Outdate(ctx context.Context, id string) {
	ctx = context.WithoutCancel(ctx)
	c.changes.Do(id, func() {
		if err := c.store.outdate(ctx, id); err != nil {
			c.log.Warn("cannot mark a catalog as outdated", "instance", id, "error", err)
		}
		c.drop(ctx, id)
		c.outdated(id)
	})
}

// drop has every replica forget its copies of an instance's entries.
func (c *Cache) drop(ctx context.Context, id string) {
	c.forget(id)
	c.drops.Send(context.WithoutCancel(ctx), id)
}

func (c *Cache) forget(id string) {
	c.instances.Remove(id)
	c.dropped(id)
}
