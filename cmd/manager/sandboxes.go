package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/cmd/manager/internal/teardown"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/logins"
	"github.com/agentarea/pilotlight/sandbox"
	"github.com/agentarea/pilotlight/sandbox/opensandbox"
	"github.com/agentarea/pilotlight/sandbox/pool"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/runtimeimage"
)

// withoutSandboxes has no way to S3, where files may be left from a time with sandboxes.
var withoutSandboxes = teardown.Part{
	Delete:       func(context.Context, string) error { return nil },
	PurgeWarning: "sandboxes are off, so no task's files were erased",
}

func (m *manager) startSandboxes(ctx context.Context, guards guards) (teardown.Part, error) {
	if !m.settings.Sandboxes.Enabled {
		return withoutSandboxes, nil
	}
	service, err := sandbox.Start(ctx, m.log, m.telemetry, m.pool, m.settings, func(ctx context.Context, leads func() bool) (provider.Provider, error) {
		if m.settings.Sandboxes.Provider == config.ProviderOpenSandbox {
			return m.newOpenSandbox(ctx, guards.readiness, leads)
		}
		return m.newPools(ctx, guards.sandboxes, leads)
	})
	if err != nil {
		return teardown.Part{}, err
	}
	m.sandboxes = service
	service.Register(m.router)
	m.loops.Go(func() error {
		service.Run(ctx, m.drained)
		return nil
	})
	return teardown.Part{Delete: service.DeleteWorkspace, Purge: service.PurgeWorkspace}, nil
}

func (m *manager) newOpenSandbox(ctx context.Context, ready readiness, leads func() bool) (provider.Provider, error) {
	// Another cluster may have a namespace of the same name, but not of the same UID.
	namespace, err := m.kube.CoreV1().Namespaces().Get(ctx, m.settings.Namespace, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the namespace that names this installation: %w", err)
	}
	sandboxes, isolation := m.settings.Sandboxes, m.settings.Isolation
	external, err := opensandbox.New(ctx, m.log, opensandbox.Settings{
		OpenSandbox: sandboxes.OpenSandbox, Owner: m.owner, OwnerID: string(namespace.UID), TokenSecret: sandboxes.Pool.TokenSecret,
		TTL: sandboxes.Leases.LeaseTTL, CanaryInterval: isolation.CanaryInterval, AllowUnenforced: isolation.AllowUnenforced,
	}, leads)
	if err != nil {
		return nil, err
	}
	ready[labels.Sandboxes] = external.Check
	return external, nil
}

func (m *manager) newPools(
	ctx context.Context, guards map[string]pool.Guard, leads func() bool,
) (provider.Provider, error) {
	settings := pool.Settings{
		Pool: m.settings.Sandboxes.Pool, Owner: m.owner, Mirrors: m.settings.Instances.Mirrors, PullSecrets: m.settings.Instances.PullSecrets,
	}
	offer := pool.Offer{
		Templates: m.settings.Sandboxes.Templates, Guards: guards, Images: map[string]pool.ImageSource{},
	}
	if protocol.RootMode(settings.RootMode) == protocol.ChrootMode {
		for _, template := range offer.Templates {
			source, err := runtimeimage.New(template.Image, m.pullSecrets)
			if err != nil {
				return nil, fmt.Errorf("template %s: %w", template.Name, err)
			}
			source.Cloud = m.cloud
			offer.Images[template.Image] = source.Image
		}
	}
	return pool.NewPools(ctx, m.log, m.telemetry, m.kube, settings, offer, leads)
}

func (m *manager) pullSecrets(ctx context.Context) ([]*corev1.Secret, error) {
	return logins.Read(ctx, m.kube.CoreV1(), m.settings.Namespace, m.settings.Instances.PullSecrets...)
}
