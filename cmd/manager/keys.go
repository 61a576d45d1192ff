package main

import (
	"github.com/agentarea/pilotlight/cmd/manager/internal/keys"
	"github.com/agentarea/pilotlight/cmd/manager/internal/teardown"
	"github.com/agentarea/pilotlight/knative/lifecycle"
)

// serveKeys adds the routes of keys. The part that it returns must be the first of a teardown,
// so that no key can create anything in a workspace that is being deleted.
func (m *manager) serveKeys(instances *lifecycle.Service) teardown.Part {
	service := keys.Service{Log: m.log, Store: m.members.Keys, CheckUpgraded: instances.CheckUpgraded}
	service.Register(m.router, m.settings.GatewaySecret)
	return teardown.Part{Delete: m.members.Keys.RevokeWorkspace, Purge: m.members.Keys.EraseWorkspace}
}
