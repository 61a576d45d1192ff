package server

import (
	"context"
	"io"
	"net/http"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+protocol.HealthPath, func(http.ResponseWriter, *http.Request) {})
	handle(s, mux, protocol.ActivateRoute, s.activate)
	handle(s, mux, protocol.InspectRoute, call.inspect)
	handle(s, mux, protocol.AssignRoute, s.probe)
	handle(s, mux, protocol.StopProcessesRoute, s.stopProcesses)
	handle(s, mux, protocol.ReleaseRoute, s.release)
	handle(s, mux, protocol.ExecuteRoute, s.execute)
	handle(s, mux, protocol.ExecuteV2Route, s.execute)
	handle(s, mux, protocol.WaitRoute, call.wait)
	handle(s, mux, protocol.KillRoute, call.kill)
	handle(s, mux, protocol.OutputRoute, call.output)
	handle(s, mux, protocol.PutFileRoute, call.putFile)
	handle(s, mux, protocol.GetFileRoute, call.getFile)
	handle(s, mux, protocol.ListRoute, call.list)
	handle(s, mux, protocol.ScanRoute, call.scan)
	handle(s, mux, protocol.ReadRoute, call.read)
	handle(s, mux, protocol.WriteRoute, call.write)
	handle(s, mux, protocol.ChangesRoute, call.changes)
	handle(s, mux, protocol.ApplyRoute, call.apply)
	s.registerProcesses(mux)
	s.registerPaths(mux)
	s.registerPorts(mux)
	s.registerMetrics(mux)
	return mux
}

func (s *server) execute(c call, request protocol.ExecuteRequest) error {
	if err := s.startCommand(c, request.Command); err != nil {
		return err
	}
	return c.wait(protocol.WaitRequest{ID: request.Command.ID, Wait: request.Wait})
}

func (c call) wait(request protocol.WaitRequest) error {
	ctx, cancel := context.WithTimeout(c.ctx, min(request.Wait, protocol.MaxWait))
	defer cancel()
	return c.answer(c.executions.Wait(ctx, request.ID))
}

func (c call) kill(request protocol.WaitRequest) error {
	if err := c.executions.Kill(request.ID); err != nil {
		return err
	}
	return c.wait(request)
}

func (c call) output(request protocol.OutputRequest) error {
	output, err := c.executions.Output(c.ctx, request)
	if err != nil {
		return err
	}
	w := flushing{c.w}
	_, _ = w.Write(nil) // the caller learns at once that it is attached
	_, err = io.Copy(w, output)
	c.must(err)
	return nil
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
