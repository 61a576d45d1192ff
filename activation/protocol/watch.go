package protocol

import (
	"bufio"
	"context"
	"io"
	"time"
)

// The routes for watching a folder. A watch lasts as long as its stream. A watcher is one that the pod keeps
// for callers who poll, so any manager can serve any poll.
var (
	WatchRoute         = Route{"/v1/paths/watch", ScopeFiles}
	CreateWatcherRoute = Route{"/v1/watchers/create", ScopeFiles}
	PollWatcherRoute   = Route{"/v1/watchers/poll", ScopeFiles}
	RemoveWatcherRoute = Route{"/v1/watchers/remove", ScopeFiles}
)

const (
	// MaxWatches bounds a pod's watches and watchers together. One more is Busy.
	MaxWatches = 32
	// MaxWatchedFolders bounds one recursive watch.
	MaxWatchedFolders = 16_384
	// MaxWatchEvents and MaxWatchBytes bound the events that wait for their reader, and their names together.
	// Past either the watch ends with TooLarge.
	MaxWatchEvents = 16_384
	MaxWatchBytes  = 2 << 20
	// WatcherIdleTimeout is how long after its last poll a watcher may lose its place to a new one.
	WatcherIdleTimeout = 10 * time.Minute
)

// WatchRequest is the head of WatchRoute and CreateWatcherRoute.
type WatchRequest struct {
	Path      Path `json:"path"`
	Recursive bool `json:"recursive,omitempty"`
}

// WatcherRef names a watcher.
type WatcherRef struct {
	ID string `json:"id"`
}

// WatchOp is what happened to a name.
type WatchOp string

const (
	OpCreate WatchOp = "create" // also the new name of what was moved
	OpWrite  WatchOp = "write"
	OpRemove WatchOp = "remove"
	OpRename WatchOp = "rename" // the old name of what was moved
	OpChmod  WatchOp = "chmod"  // any change of its attributes
)

// WatchEvent is one change. Its name is relative to the watched folder.
type WatchEvent struct {
	Name Path    `json:"name"`
	Op   WatchOp `json:"op"`
}

// WatchLine is a line of WatchRoute's answer. The last has End, and no event.
type WatchLine struct {
	WatchEvent
	End *Error `json:"end,omitempty"`
}

// Watch is an open stream of changes.
type Watch struct {
	lines *bufio.Reader
	body  io.Closer
}

// Watch returns when the folder is being watched. The watch ends with ctx, or at Close.
func (c Client) Watch(ctx context.Context, request WatchRequest) (*Watch, error) {
	body, err := c.send(ctx, WatchRoute, request)
	if err != nil {
		return nil, err
	}
	return &Watch{bufio.NewReader(body), body}, nil
}

// Next waits for an event. A watch that cannot report every change ends with an error:
// TooLarge past a limit, and NotFound when its folder is gone.
func (w *Watch) Next() (WatchEvent, error) {
	var line WatchLine
	if err := decodeHead(w.lines, bufferBytes, &line); err != nil {
		return WatchEvent{}, err
	}
	if line.End != nil {
		return WatchEvent{}, line.End
	}
	return line.WatchEvent, nil
}

// Close ends the watch.
func (w *Watch) Close() error { return w.body.Close() }

// CreateWatcher starts a watcher, and returns its ID.
func (c Client) CreateWatcher(ctx context.Context, request WatchRequest) (string, error) {
	watcher, err := callSmall[WatcherRef](ctx, c.once(), CreateWatcherRoute, request)
	return watcher.ID, err
}

// PollWatcher returns at once with every change since the last poll. It fails as Watch.Next does.
func (c Client) PollWatcher(ctx context.Context, id string) ([]WatchEvent, error) {
	return callList[WatchEvent](ctx, c.once(), PollWatcherRoute, WatcherRef{id}, MaxWatchEvents)
}

// RemoveWatcher ends a watcher. An unknown one is NotFound.
func (c Client) RemoveWatcher(ctx context.Context, id string) error {
	_, err := callSmall[struct{}](ctx, c.once(), RemoveWatcherRoute, WatcherRef{id})
	return err
}
