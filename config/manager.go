package config

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/agentarea/pilotlight/internal/access/login"
	"github.com/agentarea/pilotlight/internal/netguard"
)

// Manager holds the manager's settings.
type Manager struct {
	Log           Log
	Server        Server
	Metrics       Metrics
	Tracing       Tracing
	DatabaseURL   string
	GatewaySecret string
	// Namespace is where Pilotlight itself runs. It also names the installation,
	// so that several can share a cluster.
	Namespace   string
	InternalURL string
	PublicURL   string
	EgressAllow []netguard.Rule
	// UnauthenticatedRoutes let in the older callers, who send no credential. AllowUnauthenticated opens them all.
	UnauthenticatedRoutes RouteGroups
	AllowUnauthenticated  bool
	// ManagedBy is the value of the label app.kubernetes.io/managed-by.
	ManagedBy string
	Platform  Platform
	Instances Instances
	Isolation Isolation
	Sandboxes Sandboxes
	// DatabaseListenURL is empty if DatabaseURL also serves to listen.
	DatabaseListenURL string
	// ExternalURL takes the place of PublicURL for a caller with a key or a login.
	ExternalURL string
	Login       login.Settings
}

// LoadManager reads and validates the manager's settings.
func LoadManager(env Env) (Manager, error) {
	var m Manager
	if err := load(env, m.settings(env)); err != nil {
		return Manager{}, err
	}
	disk := m.Isolation.Sandboxes.Storage
	if m.Sandboxes.Provider == ProviderOpenSandbox {
		disk = m.Sandboxes.OpenSandbox.Storage
	}
	m.Sandboxes.Workspace.fitTo(disk.Value())
	if err := m.Sandboxes.check(); err != nil {
		return Manager{}, err
	}
	if err := m.Sandboxes.completeTemplates(m.Isolation.Sandboxes.Internet); err != nil {
		return Manager{}, err
	}
	if err := m.Platform.Secrets.check(); err != nil {
		return Manager{}, err
	}
	if err := completeLogin(&m.Login, m.ExternalURL); err != nil {
		return Manager{}, err
	}
	if m.InternalURL == "" {
		m.InternalURL = "http://pilotlight." + m.Namespace + ".svc:8000"
	}
	if m.PublicURL == "" {
		m.PublicURL = m.InternalURL
	}
	if m.ExternalURL == "" {
		m.ExternalURL = m.PublicURL
	}
	if err := m.checkLive(); err != nil {
		return Manager{}, err
	}
	return m, nil
}

func (m *Manager) settings(env Env) []setting {
	return slices.Concat(m.Log.settings(), m.Server.settings(), m.Metrics.settings(), m.Tracing.settings(), []setting{
		databaseSetting(env, &m.DatabaseURL),
		databaseListenSetting(&m.DatabaseListenURL),
		gatewaySecretSetting(&m.GatewaySecret),
		egressAllowSetting(&m.EgressAllow),
		namespaceSetting(&m.Namespace),
		allowUnauthenticatedSetting(&m.AllowUnauthenticated),
		unauthenticatedRoutesSetting(func(open RouteGroups) { m.UnauthenticatedRoutes = open }),
		{
			names: names("SHUTDOWN_TIMEOUT"), fallback: "30s", doc: "How long the pod of a stopped or deleted instance may take to end.",
			parse: into(&m.Instances.StopTimeout, duration(time.Second, time.Hour)),
		},
		{
			names: names("CONTAINER_MANAGED_BY_LABEL"), fallback: "pilotlight",
			doc: "The value of `app.kubernetes.io/managed-by` on what the manager makes.", parse: into(&m.ManagedBy, checked(validation.IsValidLabelValue)),
		},
		{
			names: names("GATEWAY_INTERNAL_URL"),
			doc:   "The base of an instance's `internal_url`. Unset, it is the Service `pilotlight` in Pilotlight's namespace.",
			parse: into(&m.InternalURL, httpURL),
		},
		{
			names: names("GATEWAY_PUBLIC_URL"), doc: "The base of an instance's `url`. Unset, it is the internal one.",
			parse: into(&m.PublicURL, httpURL),
		},
		externalURLSetting(&m.ExternalURL),
	}, loginSettings(&m.Login),
		m.Instances.settings(), m.Platform.settings(env), m.Isolation.settings(), m.Sandboxes.settings())
}

func namespaceSetting(target *string) setting {
	return setting{
		names: names("KUBERNETES_NAMESPACE", "AGENTAREA_K8S_NAMESPACE"), fallback: "agentarea",
		doc:   "Pilotlight's own namespace, which also names the installation.",
		parse: into(target, namespaceName),
	}
}
