package server

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/agentarea/pilotlight/activation/internal/paths"
	"github.com/agentarea/pilotlight/activation/protocol"
)

func (s *server) registerPaths(mux *http.ServeMux) {
	handle(s, mux, protocol.ReadPathRoute, call.readPath)
	handle(s, mux, protocol.WritePathRoute, call.writePath)
	handle(s, mux, protocol.StatPathRoute, call.statPath)
	handle(s, mux, protocol.ListPathRoute, call.listPath)
	handle(s, mux, protocol.MakeDirRoute, call.makeDir)
	handle(s, mux, protocol.MovePathRoute, call.movePath)
	handle(s, mux, protocol.RemovePathRoute, call.removePath)

	watches := watchRoutes{paths.NewWatches()}
	handle(s, mux, protocol.WatchRoute, watches.stream)
	handle(s, mux, protocol.CreateWatcherRoute, watches.create)
	handle(s, mux, protocol.PollWatcherRoute, watches.poll)
	handle(s, mux, protocol.RemoveWatcherRoute, watches.remove)
}

func (c call) disk() paths.Disk {
	return paths.Disk{Home: c.userHome, StagingPrefix: c.workspace.StagingPrefix()}
}

func (c call) readPath(request protocol.ReadPathRequest) error {
	head, content, err := c.disk().Read(request)
	if err != nil {
		return err
	}
	defer content.Close()
	c.must(json.NewEncoder(c.w).Encode(head))
	_, err = io.CopyN(c.w, content, head.Length)
	c.must(err)
	return nil
}

func (c call) writePath(request protocol.PathRequest) error {
	info, resolved, err := c.disk().Write(request.Path, c.content)
	if err != nil {
		return err
	}
	c.workspace.Uploaded(resolved, c.userHome)
	return c.answer(info, nil)
}

func (c call) statPath(request protocol.PathRequest) error {
	return c.answer(c.disk().Stat(request.Path))
}

func (c call) listPath(request protocol.ListPathRequest) error {
	return c.answer(c.disk().List(c.ctx, request))
}

func (c call) makeDir(request protocol.PathRequest) error {
	return c.answer(c.disk().MakeDir(request.Path))
}

func (c call) movePath(request protocol.MovePathRequest) error {
	return c.answer(c.disk().Move(c.ctx, request))
}

func (c call) removePath(request protocol.PathRequest) error {
	return c.answer(struct{}{}, c.disk().Remove(request.Path))
}
