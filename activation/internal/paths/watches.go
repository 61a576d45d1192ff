package paths

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Watches keeps a pod's watches within their limit, and holds those that callers poll.
type Watches struct {
	now func() time.Time

	mu       sync.Mutex // guards the rest
	open     int
	watchers map[string]*watcher
}

type watcher struct {
	*Watch
	polled time.Time
}

// NewWatches returns an empty set of watches.
func NewWatches() *Watches { return &Watches{now: time.Now, watchers: map[string]*watcher{}} }

// Start begins a watch, which the caller must Stop.
func (ws *Watches) Start(disk Disk, request protocol.WatchRequest) (*Watch, error) {
	if err := ws.reserve(); err != nil {
		return nil, err
	}
	watch, err := disk.watch(request)
	if err != nil {
		ws.release()
		return nil, lookupError(request.Path, err)
	}
	return watch, nil
}

// Stop ends a watch.
func (ws *Watches) Stop(watch *Watch) {
	watch.close()
	ws.release()
}

// reserve takes a place. If none is free, it takes that of the watcher that was abandoned longest ago.
func (ws *Watches) reserve() error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.open < protocol.MaxWatches {
		ws.open++
		return nil
	}
	abandoned, since := "", ws.now().Add(-protocol.WatcherIdleTimeout)
	for id, candidate := range ws.watchers {
		if candidate.polled.Before(since) {
			abandoned, since = id, candidate.polled
		}
	}
	if abandoned == "" {
		return protocol.Errorf(protocol.Busy, "a sandbox has at most %d watches; stop one first", protocol.MaxWatches)
	}
	ws.watchers[abandoned].close()
	delete(ws.watchers, abandoned)
	return nil
}

func (ws *Watches) release() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.open--
}

// Create begins a watch for a caller who polls, and returns its ID.
func (ws *Watches) Create(disk Disk, request protocol.WatchRequest) (string, error) {
	watch, err := ws.Start(disk, request)
	if err != nil {
		return "", err
	}
	id := rand.Text()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.watchers[id] = &watcher{watch, ws.now()}
	return id, nil
}

// Poll returns a watcher's changes since the last poll.
func (ws *Watches) Poll(id string) ([]protocol.WatchEvent, error) {
	ws.mu.Lock()
	found, ok := ws.watchers[id]
	if ok {
		found.polled = ws.now()
	}
	ws.mu.Unlock()
	if !ok {
		return nil, unknownWatcher(id)
	}
	return found.take()
}

// Remove ends a watcher.
func (ws *Watches) Remove(id string) error {
	ws.mu.Lock()
	found, ok := ws.watchers[id]
	delete(ws.watchers, id)
	ws.mu.Unlock()
	if !ok {
		return unknownWatcher(id)
	}
	ws.Stop(found.Watch)
	return nil
}

func unknownWatcher(id string) error {
	return protocol.Errorf(protocol.NotFound,
		"there is no watcher %.64q: it was removed, the sandbox was paused, or it went unpolled for %v and made room",
		id, protocol.WatcherIdleTimeout)
}
