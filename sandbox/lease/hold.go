package lease

import (
	"context"
	"errors"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// Hold keeps a sandbox from being released, and heartbeats until Release or Abandon.
type Hold struct {
	Sandbox provider.Sandbox
	Pod     protocol.Client

	leases *Leases
	holder string
	stop   context.CancelFunc
	// isNew says that the sandbox was claimed for this hold.
	isNew bool
	// nothingToReport says that there is no Replacement. None can arise while the lease lasts.
	nothingToReport bool
}

// handle reaches a sandbox without holding it.
func (l *Leases) handle(sandbox provider.Sandbox) *Hold {
	return &Hold{Sandbox: sandbox, Pod: l.provider.Client(sandbox), leases: l}
}

func (l *Leases) newHold(sandbox provider.Sandbox, holder string) *Hold {
	h := l.handle(sandbox)
	ctx, stop := context.WithCancel(context.Background())
	h.holder, h.stop = holder, stop
	go func() {
		for clock.Sleep(ctx, l.settings.LeaseTTL/3) {
			if _, err := l.db.Exec(ctx, `UPDATE pilotlight.holds SET expires_at = now() + $3 WHERE lease = $1 AND holder = $2`,
				sandbox.LeaseID, holder, l.settings.LeaseTTL); err != nil {
				l.log.Warn("cannot renew a lease", "sandbox", sandbox.Name, "error", err)
			}
		}
	}()
	return h
}

// Release ends the hold, and starts the idle TTL.
func (h *Hold) Release() {
	h.stop()
	// The lease's row is locked before the hold's, as everywhere.
	h.leases.replica.Insist(h.leases.replica.Session(), func() {}, `
		WITH lease AS (UPDATE pilotlight.leases SET used_at = clock_timestamp() WHERE id = $1 RETURNING id)
		DELETE FROM pilotlight.holds WHERE lease = (SELECT id FROM lease) AND holder = $2`, h.Sandbox.LeaseID, h.holder)
}

// Abandon leaves the hold for another replica to take over, or else to expire.
func (h *Hold) Abandon() { h.stop() }

// Close gives the sandbox no more requests. Once its holders are done, its processes are ended and its files saved,
// and then the task gets a new one.
func (h *Hold) Close(ctx context.Context, reason string) error {
	_, err := h.leases.db.Exec(ctx, `
		UPDATE pilotlight.leases SET closed_at = now(), release_reason = $2, retry_at = NULL
		WHERE id = $1 AND closed_at IS NULL`, h.Sandbox.LeaseID, schema.Message(reason))
	return err
}

// Discard destroys a sandbox that cannot be saved, so that the task's next request gets a new one and is told of
// the loss. It returns a *LostError. For a sandbox that still answers, use Close.
func (h *Hold) Discard(ctx context.Context, reason string) error {
	if err := h.end(ctx, reason, uncommitted); err != nil {
		return err
	}
	return &LostError{reason}
}

// Check returns a *LostError if the provider knows that the sandbox is gone.
func (h *Hold) Check(ctx context.Context) error {
	if reason := h.leases.provider.Lost(ctx, h.Sandbox); reason != "" {
		return h.Discard(ctx, reason)
	}
	return nil
}

// Explain returns a *LostError if that is the cause of a failure, and else the failure.
func (h *Hold) Explain(ctx context.Context, failure error) error {
	switch {
	case failure == nil || ctx.Err() != nil || IsLost(failure):
		return failure
	case errors.Is(failure, workspace.ErrStale):
		return h.Discard(ctx, "a newer sandbox of the task has committed files")
	}
	if lost := h.Check(ctx); lost != nil {
		return lost
	}
	return failure
}
