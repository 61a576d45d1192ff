package server

import (
	"encoding/json"
	"io"
	"net/http"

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
	lines := json.NewEncoder(c.w)
	for {
		c.must(http.NewResponseController(c.w).Flush()) // the first tells the caller that the folder is watched
		events, err := watch.Next(c.ctx)
		if err != nil {
			end := &protocol.Error{Code: protocol.CodeOf(err), Message: err.Error()}
			c.must(lines.Encode(protocol.WatchLine{End: end}))
			return nil
		}
		for _, event := range events {
			c.must(lines.Encode(protocol.WatchLine{WatchEvent: event}))
		}
	}
}

func (r watchRoutes) create(c call, request protocol.WatchRequest) error {
	id, err := r.watches.Create(c.disk(), request)
	return c.answer(protocol.WatcherRef{ID: id}, err)
}

func (r watchRoutes) poll(c call, watcher protocol.WatcherRef) error {
	events, err := r.watches.Poll(watcher.ID)
	return c.answer(append([]protocol.WatchEvent{}, events...), err) // an array even if it is empty
}

func (r watchRoutes) remove(c call, watcher protocol.WatcherRef) error {
	return c.answer(struct{}{}, r.watches.Remove(watcher.ID))
}
