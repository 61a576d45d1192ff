package server

import (
	"context"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// shutdown keeps the service alive after SIGTERM, until the manager has saved the task's files.
type shutdown struct {
	// starting is read-locked while a command starts, and locked to close terminating. So no command starts after that.
	starting    sync.RWMutex
	terminating chan struct{}
	// released is closed by release.
	released chan struct{}
	release  func()
	// probed has a value when the manager has asked for the status.
	probed chan struct{}
}

func newShutdown() *shutdown {
	s := &shutdown{terminating: make(chan struct{}), released: make(chan struct{}), probed: make(chan struct{}, 1)}
	s.release = sync.OnceFunc(func() { close(s.released) })
	return s
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// awaitRelease runs at SIGTERM, and returns when the service may end. A pod that has no task has nothing to save.
func (s *server) awaitRelease() {
	if s.task.Load() == nil || isClosed(s.shutdown.released) {
		return
	}
	s.log.Info("terminating; serving until the manager has saved the files")
	s.shutdown.starting.Lock()
	close(s.shutdown.terminating)
	s.shutdown.starting.Unlock()
	s.endProcesses(s.sandbox.Load())
	for {
		select {
		case <-s.shutdown.probed:
		case <-s.shutdown.released:
			return
		case <-time.After(protocol.ManagerTimeout):
			s.log.Warn("no manager came to save the files")
			return
		}
	}
}

// probe assigns the task, and answers with the pod's status.
func (s *server) probe(c call, request protocol.ProbeRequest) error {
	if err := s.assign(c.task); err != nil {
		return err
	}
	select {
	case s.shutdown.probed <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(c.ctx, min(request.Wait, protocol.MaxWait))
	defer cancel()
	select {
	case <-s.shutdown.terminating:
	case <-ctx.Done():
	}
	return c.answer(protocol.PodStatus{Terminating: isClosed(s.shutdown.terminating)}, nil)
}

// startCommand records a command as killed before its start if the pod is terminating.
func (s *server) startCommand(c call, command protocol.Command) error {
	s.shutdown.starting.RLock()
	defer s.shutdown.starting.RUnlock()
	if isClosed(s.shutdown.terminating) {
		return c.executions.Kill(command.ID)
	}
	return c.executions.Start(command)
}

func (s *server) stopProcesses(c call, _ struct{}) error {
	s.endProcesses(c.sandbox)
	return c.answer(struct{}{}, nil)
}

// endProcesses kills the commands first, so that each is reported as killed, and not as ended by a signal.
func (s *server) endProcesses(ready *sandbox) {
	ready.executions.KillAll()
	ready.processes.PrepareStop()
	s.reaper.StopAll()
}

func (s *server) release(c call, _ struct{}) error {
	defer s.shutdown.release()
	return c.answer(struct{}{}, nil)
}
