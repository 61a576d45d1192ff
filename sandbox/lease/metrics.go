package lease

import (
	"context"
	"errors"
	"time"

	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// The reasons for releasing a sandbox that still works. Any other says how it was lost, or why it was closed.
const (
	wasIdle     = "it was idle"
	wasDeleted  = "it was deleted on request"
	wasPaused   = "it was paused"
	wasOrphaned = "it has no lease"
)

type metrics struct {
	claims, releases, saveFailures telemetry.Counter
	claimTime                      telemetry.Durations
}

func (l *Leases) register(t telemetry.Telemetry) {
	l.metrics = metrics{
		claims: t.Counter("pilotlight_claims_total", "Requests to the provider for a sandbox.",
			telemetry.NewLabel("outcome", "ok", "full", "cancelled", "error")),
		claimTime: t.Durations("pilotlight_claim_duration_seconds", "How long it took to get a sandbox."),
		releases: t.Counter("pilotlight_releases_total", "Sandboxes that were released.",
			telemetry.NewLabel("reason", "idle", "deleted", "closed", "disowned", "lost")),
		saveFailures: t.Counter("pilotlight_save_failures_total", "Failed attempts to save a sandbox before its release.",
			telemetry.NewLabel("outcome", "kept", "lost")),
	}
	t.Census(telemetry.Census{
		Name: "pilotlight_leases", Help: "Tasks that have a sandbox.", Leads: l.replica.Leads,
		By: telemetry.NewLabel("state", provider.Activating, provider.Ready, provider.Assigned, provider.Idle),
		Take: func(ctx context.Context) (map[string]int, error) {
			leases, err := l.List(ctx, Scope{})
			counts := map[string]int{}
			for _, lease := range leases {
				counts[string(lease.State)]++
			}
			return counts, err
		},
	})
}

// claim is the provider's Claim, measured.
func (l *Leases) claim(ctx context.Context, id string, task workspace.Task, choice Choice) (provider.Sandbox, error) {
	ctx, span := telemetry.Step(ctx, "claim")
	defer span.End()
	began := time.Now()
	sandbox, err := l.claimChosen(ctx, id, task, choice)
	outcome := "error"
	switch {
	case err == nil:
		outcome = "ok"
		l.metrics.claimTime.Observe(time.Since(began))
	case ctx.Err() != nil:
		outcome = "cancelled"
	case errors.Is(err, provider.ErrFull):
		outcome = "full"
	}
	l.metrics.claims.Add(1, outcome)
	span.Set("pilotlight.outcome", outcome)
	span.Set("pilotlight.sandbox", sandbox.Name)
	span.FailIf(err != nil)
	return sandbox, err
}

// released counts a sandbox's end. lost says that it was not saved.
func (m metrics) released(reason string, lost bool) {
	kind := "closed"
	switch {
	case lost:
		kind = "lost"
	case reason == wasIdle, reason == wasPaused:
		kind = "idle"
	case reason == wasDeleted:
		kind = "deleted"
	case reason == wasOrphaned:
		kind = "disowned"
	}
	m.releases.Add(1, kind)
}
