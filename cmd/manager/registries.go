package main

import (
	"context"

	"github.com/agentarea/pilotlight/internal/logins"
	"github.com/agentarea/pilotlight/knative/packages"
)

// checkPackagePush pushes to the packages' repository with the logins that an install would have.
func (m *manager) checkPackagePush(ctx context.Context) (err error) {
	registry := packages.Registry{Settings: m.settings.Instances.Packages, Cloud: m.cloud}
	if registry.PullSecrets, err = m.pullSecrets(ctx); err != nil {
		return err
	}
	if name := registry.Settings.PushSecret; name != "" {
		secrets, err := logins.Read(ctx, m.kube.CoreV1(), m.settings.Namespace, name)
		if err != nil {
			return err
		}
		registry.PushSecret = secrets[0]
	}
	return registry.CheckPush(ctx)
}
