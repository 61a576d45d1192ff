package main

import (
	"context"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/verifiers"
	"github.com/agentarea/pilotlight/internal/rest"
)

// startVerifiers lets the manager recognize keys and logins, until the last request has been answered.
func (m *manager) startVerifiers(ctx context.Context) (err error) {
	if m.members, err = verifiers.Open(ctx, m.log, m.pool, m.settings.Login); err != nil {
		return err
	}
	untilDrained, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.loop(func() { m.members.Run(untilDrained) })
	m.loop(func() {
		<-m.drained
		stop()
	})
	return nil
}

// guardRoutes must come after the verifiers and before the first route.
func (m *manager) guardRoutes() {
	sandboxes := m.settings.Sandboxes
	guard := rest.Guard{Log: m.log, Verifiers: m.members.Verifiers, Limiter: access.NewLimiter(), Secrets: []string{
		m.settings.GatewaySecret,
		sandboxes.ControlSecret, sandboxes.FileSecret, sandboxes.InspectionSecret, sandboxes.CleanupSecret,
	}}
	m.router.Use(guard.Handle)
	m.router.GET("/whoami", rest.RequireGatewaySecret(m.settings.GatewaySecret), whoami)
}
