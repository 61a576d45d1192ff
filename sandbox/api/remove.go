package api

import (
	"context"

	"github.com/agentarea/pilotlight/sandbox/lease"
)

// Remove ends the selected tasks' executions, saves their files and releases their sandboxes.
// A sandbox that cannot be saved is kept, and gives a *lease.UnsavedError.
func (a *API) Remove(ctx context.Context, scope lease.Scope) error {
	// The executions end first. Otherwise a queued one would find its sandbox gone, and claim a new one.
	if err := a.Executions.StopAll(ctx, scope); err != nil {
		return err
	}
	return a.Leases.Remove(ctx, scope)
}

// Destroy is Remove without the saving, for tasks whose files nobody will read again.
func (a *API) Destroy(ctx context.Context, scope lease.Scope) error {
	if err := a.Executions.CancelAll(ctx, scope); err != nil {
		return err
	}
	return a.Leases.Destroy(ctx, scope)
}
