package lease

import (
	"context"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// A live sandbox's row names its lease, which is then never idle. This file has what else such a sandbox needs.

// Start gives a task with a new id its first sandbox. There is nothing to restore, so S3 is not asked. keep runs
// before anything can release the sandbox. If Start fails, the task may be left with a lease, for Destroy to end.
func (l *Leases) Start(ctx context.Context, task workspace.Task, keep func(provider.Sandbox) error) error {
	return l.Locked(ctx, task, func(ctx context.Context) error {
		for attempt := 1; ; attempt++ {
			sandbox, err := l.startEmpty(ctx, task)
			if err == nil {
				return keep(sandbox)
			}
			if !IsLost(err) || attempt == maxAttempts {
				return err
			}
		}
	})
}

// startEmpty needs the task's lock.
func (l *Leases) startEmpty(ctx context.Context, task workspace.Task) (provider.Sandbox, error) {
	id, choice, err := l.reserve(ctx, task)
	if err != nil {
		return provider.Sandbox{}, err
	}
	sandbox, err := l.claim(ctx, id, task, choice)
	if err != nil {
		return sandbox, err
	}
	// The sandbox is bound to its task while the lease is written.
	h := l.handle(sandbox)
	bound := make(chan bool, 1)
	go func() {
		call, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		status, err := h.Pod.Probe(call, 0)
		bound <- err == nil && !status.Terminating
	}()
	filled, err := l.db.Exec(ctx,
		`UPDATE pilotlight.leases SET sandbox = $2, files = $3, used_at = clock_timestamp() WHERE id = $1`,
		id, sandbox, workspace.FirstState())
	switch isBound := <-bound; {
	case err != nil:
		return sandbox, err
	case !filled:
		return sandbox, &LostError{wasDeleted}
	case isBound:
		return sandbox, nil
	}
	return sandbox, h.probe(ctx)
}

// Client returns the way to a sandbox.
func (l *Leases) Client(sandbox provider.Sandbox) protocol.Client { return l.provider.Client(sandbox) }

// Check is Hold.Check for a sandbox that is not held.
func (l *Leases) Check(ctx context.Context, sandbox provider.Sandbox) error {
	return l.handle(sandbox).Check(ctx)
}

// CommitChanges commits what has changed in the task's sandbox, if it has one. It renews no lease,
// and with nothing to commit it takes no lock and asks only the sandbox.
func (l *Leases) CommitChanges(ctx context.Context, task workspace.Task) error {
	held, err := l.CopyOf(ctx, task)
	if held == nil || err != nil {
		return err
	}
	h := l.handle(held.sandbox)
	changed, err := l.files.Changed(ctx, h.Pod, held.State)
	if err != nil || !changed {
		return h.Explain(ctx, err)
	}
	_, err = h.Commit(ctx)
	return err
}

// SaveAll is Save for one sandbox, but returns a *LostError if that is gone.
func (l *Leases) SaveAll(ctx context.Context, sandbox provider.Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, saveAttemptTimeout)
	defer cancel()
	return l.Locked(ctx, sandbox.Task, func(ctx context.Context) error {
		h := l.handle(sandbox)
		return h.Explain(ctx, h.save(ctx))
	})
}

// Pause is Remove for a task that is expected back.
func (l *Leases) Pause(ctx context.Context, task workspace.Task) error {
	return l.remove(ctx, Scope(task), wasPaused)
}
