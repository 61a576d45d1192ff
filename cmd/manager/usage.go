package main

import (
	"context"

	"github.com/agentarea/pilotlight/cmd/manager/internal/teardown"
	"github.com/agentarea/pilotlight/cmd/manager/internal/usage"
	"github.com/agentarea/pilotlight/knative/store"
)

// startUsage serves GET /usage. A deleted workspace's usage is kept until a purge. That erases only the usage
// of deleted instances, so in a teardown the returned part must come after the instances' part.
func (m *manager) startUsage(ctx context.Context, instances *store.Store) teardown.Part {
	service := usage.Service{Log: m.log, Instances: instances, Sandboxes: m.sandboxes}
	service.Register(m.router, m.settings.GatewaySecret)
	m.loop(func() { service.Expire(ctx) })
	return teardown.Part{Delete: func(context.Context, string) error { return nil }, Purge: instances.PurgeUsage}
}
