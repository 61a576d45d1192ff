package server

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/agentarea/pilotlight/activation/internal/live"
	"github.com/agentarea/pilotlight/activation/protocol"
)

func (s *server) registerProcesses(mux *http.ServeMux) {
	handle(s, mux, protocol.StartProcessRoute, s.startProcess)
	handle(s, mux, protocol.AttachProcessRoute, call.attachProcess)
	handle(s, mux, protocol.ListProcessesRoute, call.listProcesses)
	handle(s, mux, protocol.SendInputRoute, call.sendInput)
	handle(s, mux, protocol.CloseInputRoute, call.closeInput)
	handle(s, mux, protocol.ResizeTerminalRoute, call.resizeTerminal)
	handle(s, mux, protocol.SignalProcessRoute, call.signalProcess)
}

func (s *server) startProcess(c call, request protocol.StartProcessRequest) error {
	listener, err := s.startUnlessTerminating(c, request)
	if err != nil {
		return err
	}
	return c.sendEvents(listener)
}

func (s *server) startUnlessTerminating(c call, request protocol.StartProcessRequest) (*live.Listener, error) {
	s.shutdown.starting.RLock()
	defer s.shutdown.starting.RUnlock()
	if isClosed(s.shutdown.terminating) {
		return nil, protocol.Errorf(protocol.Conflict, "the sandbox's pod is terminating, and starts no more processes")
	}
	return c.processes.Start(request)
}

func (c call) attachProcess(selector protocol.ProcessSelector) error {
	process, err := c.processes.Find(selector)
	if err != nil {
		return err
	}
	listener, err := process.Listen()
	if err != nil {
		return err
	}
	return c.sendEvents(listener)
}

// sendEvents answers with all that the listener hears, and closes it.
func (c call) sendEvents(listener *live.Listener) error {
	defer listener.Close()
	lines := json.NewEncoder(c.w)
	event, more := protocol.ProcessEvent{PID: listener.PID}, false
	for event.End == nil {
		c.must(lines.Encode(event))
		if !more {
			c.must(http.NewResponseController(c.w).Flush())
		}
		var err error
		event, more, err = listener.Next(c.ctx)
		if refusal, ok := errors.AsType[*protocol.Error](err); ok {
			event.Error = refusal
			break
		}
		c.must(err)
	}
	c.must(lines.Encode(event))
	return nil
}

func (c call) listProcesses(struct{}) error { return c.answer(c.processes.List(), nil) }

func (c call) sendInput(request protocol.InputRequest) error {
	return c.withProcess(request.Process, func(p *live.Process) error {
		return p.Write(c.ctx, request.ID, request.Data)
	})
}

func (c call) closeInput(selector protocol.ProcessSelector) error {
	return c.withProcess(selector, (*live.Process).CloseInput)
}

func (c call) resizeTerminal(request protocol.ResizeRequest) error {
	return c.withProcess(request.Process, func(p *live.Process) error { return p.Resize(request.Size) })
}

func (c call) signalProcess(request protocol.SignalRequest) error {
	return c.withProcess(request.Process, func(p *live.Process) error { return p.Signal(c.ctx, request.Signal) })
}

func (c call) withProcess(selector protocol.ProcessSelector, act func(*live.Process) error) error {
	process, err := c.processes.Find(selector)
	if err != nil {
		return err
	}
	return c.answer(struct{}{}, act(process))
}
