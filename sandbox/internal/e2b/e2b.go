// Package e2b speaks the protocol of E2B's SDK: its control plane, and the sandbox listener with processes, files and
// ports. It only translates. Package live keeps the sandboxes, and their activation service does the work.
package e2b

import (
	"context"
	"log/slog"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// Server holds the handlers.
type Server struct {
	Log       *slog.Logger
	Sandboxes Sandboxes
	// Live is Sandboxes with all its methods, for the control plane.
	Live     *live.Sandboxes
	Settings config.Sandboxes
	// Stopping is closed when the manager begins to stop.
	Stopping <-chan struct{}

	// Listener makes these.
	streams, portRequests *quota
	signatures            *signatureGuard
}

// Sandboxes is a *live.Sandboxes, which describes the methods. Tests of the listener use one without a database.
type Sandboxes interface {
	Get(ctx context.Context, id string) (live.Sandbox, error)
	Open(ctx context.Context, id string) (live.Running, error)
	Changed(id string)
	Select(ctx context.Context, matches func(id string) bool) (string, error)
	AccessToken(id string) string
	TrafficToken(id string) string
}
