// Package execution runs a task's commands, each at most once, and keeps their
// status and output for whoever asks later. Ending processes is left to supervisor.
package execution

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

// Table holds every execution of the pod's life.
type Table struct {
	launcher supervisor.Launcher
	memory   *Memory
	spoolDir string
	shell    shell

	mu      sync.Mutex // guards the fields below; held while a command starts
	byID    map[string]*execution
	running int
	kept    []*execution // ended, and still with their output; oldest first
}

// NewTable keeps large output in unnamed files in spoolDir.
func NewTable(launcher supervisor.Launcher, memory *Memory, spoolDir string) (*Table, error) {
	shell, err := findShell(launcher)
	if err != nil {
		return nil, err
	}
	return &Table{launcher: launcher, memory: memory, spoolDir: spoolDir, shell: shell, byID: map[string]*execution{}}, nil
}

// Start runs the command, unless its ID is known.
func (t *Table) Start(command protocol.Command) error {
	if err := command.Check(); err != nil {
		return err
	}
	// The timeout is left out, since a caller that repeats itself may give what remains of it.
	text, _ := json.Marshal(protocol.Command{
		Script: command.Script, Args: command.Args, Env: command.Env, Dir: command.Dir, Stdin: command.Stdin,
	})
	fingerprint := protocol.Digest(text)

	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byID[command.ID]; known != nil {
		if known.fingerprint != "" && known.fingerprint != fingerprint {
			return protocol.Errorf(protocol.Conflict, "id %q belongs to another command", command.ID)
		}
		return nil
	}
	if err := t.checkRoom(); err != nil {
		return err
	}
	if t.running >= protocol.MaxRunning {
		return protocol.Errorf(protocol.Busy, "%d commands are running in this sandbox; wait for one to end", t.running)
	}
	e, err := t.launch(command)
	if err != nil {
		return err
	}
	e.fingerprint = fingerprint
	t.byID[command.ID] = e
	t.running++
	return nil
}

func (t *Table) checkRoom() error {
	if len(t.byID) >= protocol.MaxExecutions {
		return protocol.Errorf(protocol.TooLarge, "this sandbox has run %d commands, which is its limit", len(t.byID))
	}
	return nil
}

// recordEnd frees the execution's place, and the output of the oldest one.
func (t *Table) recordEnd(e *execution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running--
	if t.kept = append(t.kept, e); len(t.kept) > protocol.KeptOutputs {
		t.kept[0].stdout.drop()
		t.kept[0].stderr.drop()
		t.kept = t.kept[1:]
	}
}

func (t *Table) find(id string) (*execution, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.byID[id]; e != nil {
		return e, nil
	}
	return nil, protocol.Errorf(protocol.NotFound, "this sandbox has no execution %q", id)
}

// Wait returns the status once the execution or ctx has ended.
func (t *Table) Wait(ctx context.Context, id string) (protocol.Execution, error) {
	e, err := t.find(id)
	if err != nil {
		return protocol.Execution{}, err
	}
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	return e.status(), nil
}

// Kill begins to end a command, or keeps one that has not come yet from starting.
func (t *Table) Kill(id string) error {
	if err := protocol.CheckExecutionID(id); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.byID[id]; e != nil {
		e.cancel(errKilled)
		return nil
	}
	if err := t.checkRoom(); err != nil {
		return err
	}
	t.byID[id] = neverStarted(id)
	return nil
}

// Output reads a stream from an offset. The reader fails when ctx ends.
func (t *Table) Output(ctx context.Context, request protocol.OutputRequest) (io.Reader, error) {
	e, err := t.find(request.ID)
	if err != nil {
		return nil, err
	}
	stream := map[protocol.Stream]*output{protocol.Stdout: e.stdout, protocol.Stderr: e.stderr}[request.Stream]
	switch {
	case stream == nil:
		return nil, protocol.Errorf(protocol.Invalid, "stream must be stdout or stderr")
	case request.Offset < 0:
		return nil, protocol.Errorf(protocol.Invalid, "offset must not be negative")
	}
	return stream.reader(ctx, request.Offset, request.Follow)
}

// KillAll kills the commands that are running, and returns when they have ended.
func (t *Table) KillAll() {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.byID))
	t.mu.Unlock()
	for _, e := range all {
		e.cancel(errKilled)
	}
	for _, e := range all {
		<-e.done
	}
}
