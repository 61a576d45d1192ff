package e2b

import (
	"context"
	"net/http"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// registerWatches serves a stream of changes, and the watchers that the Python SDK's synchronous client polls.
// Those live in the pod, so any manager can serve the next poll.
func (s *Server) registerWatches(mux *http.ServeMux, budget answerBudget) {
	handleServerStream(s, mux, filesystemService+"WatchDir", &watchResponse{KeepAlive: &struct{}{}}, watchDir)
	handleUnary(mux, filesystemService+"CreateWatcher", createWatcher)
	handleUnary(mux, filesystemService+"GetWatcherEvents", budget.getWatcherEvents)
	handleUnary(mux, filesystemService+"RemoveWatcher", removeWatcher)
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
}

func (r *watchRequest) forPod() (protocol.WatchRequest, error) {
	if r.IncludeEntry {
		return protocol.WatchRequest{}, protocol.Errorf(protocol.Invalid, "includeEntry: it is not offered")
	}
	return protocol.WatchRequest{Path: podPath(r.Path), Recursive: r.Recursive}, nil
}

// watchResponse has one of its fields.
type watchResponse struct {
	Start      *struct{}        `json:"start,omitempty"`
	Filesystem *filesystemEvent `json:"filesystem,omitempty"`
	KeepAlive  *struct{}        `json:"keepalive,omitempty"`
}

type filesystemEvent struct {
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
}

type watcherRef struct {
	WatcherID string `json:"watcherId"`
}

type watcherEvents struct {
	Events []*filesystemEvent `json:"events,omitempty"`
}

var filesystemEventTypes = map[protocol.WatchOp]string{
	protocol.OpCreate: "EVENT_TYPE_CREATE",
	protocol.OpWrite:  "EVENT_TYPE_WRITE",
	protocol.OpRemove: "EVENT_TYPE_REMOVE",
	protocol.OpRename: "EVENT_TYPE_RENAME",
	protocol.OpChmod:  "EVENT_TYPE_CHMOD",
}

func filesystemEventOf(event protocol.WatchEvent) *filesystemEvent {
	return &filesystemEvent{Name: string(event.Name), Type: filesystemEventTypes[event.Op]}
}

func watchDir(ctx context.Context, request *watchRequest, send func(*watchResponse) error) error {
	forPod, err := request.forPod()
	if err != nil {
		return err
	}
	watch, err := sandboxOf(ctx).Pod.Watch(ctx, forPod)
	if err != nil {
		return withoutRetryAdvice(err)
	}
	defer watch.Close()
	if err := send(&watchResponse{Start: &struct{}{}}); err != nil {
		return err
	}
	for {
		event, err := watch.Next()
		if err != nil {
			return withoutRetryAdvice(err)
		}
		if err := send(&watchResponse{Filesystem: filesystemEventOf(event)}); err != nil {
			return err
		}
	}
}

func createWatcher(ctx context.Context, request *watchRequest) (*watcherRef, error) {
	forPod, err := request.forPod()
	if err != nil {
		return nil, err
	}
	id, err := sandboxOf(ctx).Pod.CreateWatcher(ctx, forPod)
	return &watcherRef{id}, withoutRetryAdvice(err)
}

func (b answerBudget) getWatcherEvents(ctx context.Context, watcher *watcherRef) (*watcherEvents, error) {
	events, err := b.pod(ctx).PollWatcher(ctx, watcher.WatcherID)
	response := &watcherEvents{}
	for _, event := range events {
		response.Events = append(response.Events, filesystemEventOf(event))
	}
	return response, withoutRetryAdvice(err)
}

func removeWatcher(ctx context.Context, watcher *watcherRef) (*struct{}, error) {
	return &struct{}{}, sandboxOf(ctx).Pod.RemoveWatcher(ctx, watcher.WatcherID)
}
