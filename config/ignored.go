package config

import (
	"slices"
	"strings"
)

// Ignored is a setting of AgentArea's manager that is present, and has no effect here.
type Ignored struct {
	Name    string
	Instead string
}

// replacement says what stands in for the settings whose names, less AGENTAREA_, start with one of the prefixes.
type replacement struct {
	prefixes []string
	instead  string
}

// replacements are in order: the first that matches applies.
func replacements() []replacement {
	return []replacement{
		{names("CONTAINER_RUNTIME", "CONTAINERS_", "BACKEND_", "MCP_BACKEND", "KUBERNETES_ENABLED", "K8S_ENABLED"),
			"instances always run on Knative; KUBERNETES_RUNTIME_CLASS picks the runtime"},
		{names("MCP_NETWORK", "KUBERNETES_NETWORK_POLICY"), "each workspace gets a namespace with NetworkPolicies; EGRESS_ALLOW opens private addresses"},
		{names("MCP_IDLE_SWEEP_INTERVAL", "MCP_SWEEP_INTERVAL"), "Knative's autoscaler ends idle pods, after MCP_IDLE_TIMEOUT"},
		{names("MCP_REQUEST_LEASE_TTL", "MCP_LEASE_TTL"), "Knative keeps a pod while a call is open, up to MCP_CALL_TIMEOUT"},
		{names("TRAEFIK_", "DEFAULT_DOMAIN", "MCP_PROXY_HOST", "KUBERNETES_DOMAIN", "KUBERNETES_INGRESS", "K8S_DOMAIN", "K8S_GATEWAY"),
			"every call goes through the gateway; GATEWAY_PUBLIC_URL sets its address in answers"},
		{names("KUBERNETES_RUN_AS", "KUBERNETES_READ_ONLY", "KUBERNETES_ALLOW_PRIV", "K8S_NON_ROOT", "K8S_READONLY", "K8S_SERVICE_ACCOUNT"),
			"the webhook sets the security profile; see docs/security.md"},
		{names("WARM_POOL"), "the SANDBOX_POOL settings"},
		{names("INFISICAL_TOKEN_PATH"), "INFISICAL_TOKEN, or INFISICAL_CLIENT_ID and INFISICAL_CLIENT_SECRET"},
		{names("HTTP_ALLOW_PRIVATE", "HTTP_PRIVATE_ALLOWLIST"), "EGRESS_ALLOW"},
		{names("KUBERNETES_", "K8S_", "MCP_", "SANDBOX_", "SBX_", "CONTAINER_", "SECRET_MANAGER_", "CORS_", "CORE_API_URL", "SERVER_READ_", "SERVER_WRITE_"),
			"nothing; docs/reference/settings.md lists the settings"},
	}
}

// IgnoredSettings picks from an environment, as os.Environ gives it, what looks meant for the manager but is not read.
func IgnoredSettings(environ []string) []Ignored {
	// The kubelet sets the first two, and the third is read in parts.
	notSettings := names("KUBERNETES_SERVICE_", "KUBERNETES_PORT", "AGENTAREA_DB_")
	var read []string
	for _, s := range new(Manager).settings(func(string) string { return "" }) {
		read = append(read, s.names...)
	}
	startsWith := func(name string, prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	var ignored []Ignored
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(read, name) || startsWith(name, notSettings) {
			continue
		}
		all := replacements()
		short, prefixed := strings.CutPrefix(name, "AGENTAREA_")
		if at := slices.IndexFunc(all, func(r replacement) bool { return startsWith(short, r.prefixes) }); at >= 0 {
			ignored = append(ignored, Ignored{name, all[at].instead})
		} else if prefixed {
			ignored = append(ignored, Ignored{name, all[len(all)-1].instead})
		}
	}
	return ignored
}
