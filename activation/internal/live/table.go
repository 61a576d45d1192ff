// Package live runs processes: programs that run beside each other with input and perhaps a terminal, and whose
// output goes to whoever listens. Package execution has the commands whose result is kept. Finding and ending what
// a program started is left to supervisor.
package live

import (
	"slices"
	"sync"
	"syscall"

	"github.com/agentarea/pilotlight/activation/execution"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

// Table holds the processes that are running, and the latest that have ended.
type Table struct {
	launcher   supervisor.Launcher
	memory     *execution.Memory
	scratchDir string

	starting sync.Mutex // held while a process starts

	mu             sync.Mutex // guards the fields below
	running, ended []*Process // oldest first
}

// NewTable starts processes in the launcher's Dir, which is their home. It may put a file of its own in scratchDir.
func NewTable(launcher supervisor.Launcher, memory *execution.Memory, scratchDir string) *Table {
	return &Table{launcher: launcher, memory: memory, scratchDir: scratchDir}
}

// Start runs a process, unless the request's ID is known, and listens to it.
func (t *Table) Start(request protocol.StartProcessRequest) (*Listener, error) {
	if err := request.Check(); err != nil {
		return nil, err
	}
	t.starting.Lock()
	defer t.starting.Unlock()
	if known := t.latest(func(p *Process) bool { return p.id == request.ID }); known != nil {
		return known.Listen()
	}
	if count := len(t.List()); count >= protocol.MaxProcesses {
		return nil, protocol.Errorf(protocol.Busy, "this sandbox runs %d processes, which is its limit", count)
	}
	p, err := t.launch(request)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	t.running = append(t.running, p)
	t.mu.Unlock()
	listener, err := p.Listen() // before any output is read
	go func() {
		end := p.run(request.Timeout)
		t.recordEnd(p) // first, so that a caller who has heard of the end can start another within the limit
		p.finish(end)
	}()
	return listener, err
}

func (t *Table) recordEnd(p *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = slices.DeleteFunc(t.running, func(other *Process) bool { return other == p })
	t.ended = append(t.ended, p)
	if len(t.ended) > protocol.KeptProcesses {
		t.ended = slices.Delete(t.ended, 0, 1)
	}
}

// PrepareStop marks the running processes as stopped, for a caller that is about to end every program.
// Terminals are hung up, since an interactive shell ignores SIGTERM.
func (t *Table) PrepareStop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.running {
		p.stopped.Store(true)
		if p.hasTerminal {
			p.signalGroup(syscall.SIGHUP)
		}
	}
}

// List describes the running processes.
func (t *Table) List() []protocol.ProcessInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	var infos []protocol.ProcessInfo
	for _, p := range t.running {
		infos = append(infos, p.info)
	}
	return infos
}

// Find returns a process that is running or has lately ended.
func (t *Table) Find(selector protocol.ProcessSelector) (*Process, error) {
	switch {
	case selector.PID != 0:
		if p := t.latest(func(p *Process) bool { return p.info.PID == selector.PID }); p != nil {
			return p, nil
		}
		return nil, protocol.Errorf(protocol.NotFound, "this sandbox has no process with pid %d", selector.PID)
	case selector.Tag != "":
		if p := t.latest(func(p *Process) bool { return p.info.Tag == selector.Tag }); p != nil {
			return p, nil
		}
		return nil, protocol.Errorf(protocol.NotFound, "this sandbox has no process with tag %.100q", selector.Tag)
	default:
		return nil, protocol.Errorf(protocol.Invalid, "process must have a pid or a tag")
	}
}

// latest returns the newest running process that matches, or else the newest ended one, or nil.
func (t *Table) latest(matches func(*Process) bool) *Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range slices.Backward(slices.Concat(t.ended, t.running)) {
		if matches(p) {
			return p
		}
	}
	return nil
}
