package server

import (
	"encoding/json"
	"io"

	"github.com/agentarea/pilotlight/activation/internal/paths"
	"github.com/agentarea/pilotlight/activation/protocol"
)

type watchRoutes struct{ watches *paths.Watches }

func (r watchRoutes) stream(c call, request protocol.WatchRequest) error {
	_, _ = io.Copy(io.Discard, c.content) // only then does the server notice a caller that hangs up
	watch, err := r.watches.Start(c.disk(), request)
	if err != nil {
		return err
	}
	defer r.watches.Stop(watch)
	w := flushing{c.w}
	_, _ = w.Write(nil) // the caller learns at once that the folder is watched
	lines := json.NewEncoder(w)
	for {
		events, err := watch.Next(c.ctx)
		if err != nil {
			end := &protocol.Error{Code: protocol.CodeOf(err), Message: err.Error()}
			c.must(lines.Encode(protocol.WatchBatch{End: end}))
			return nil
		}
		c.must(lines.Encode(protocol.WatchBatch{Events: events}))
	}
}

func (r watchRoutes) create(c call, request protocol.WatchRequest) error {
	id, err := r.watches.Create(c.disk(), request)
	return c.answer(protocol.WatcherRef{ID: id}, err)
}

func (r watchRoutes) poll(c call, watcher protocol.WatcherRef) error {
	return c.answer(r.watches.Poll(watcher.ID))
}

func (r watchRoutes) remove(c call, watcher protocol.WatcherRef) error {
	return c.answer(struct{}{}, r.watches.Remove(watcher.ID))
}
