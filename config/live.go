package config

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Live is the settings of the sandboxes that E2B's SDK makes, and of the listener that leads into them.
type Live struct {
	// ListenerPort is the port of the sandbox listener. With 0 there is none.
	ListenerPort int
	// Domain ends the host names PORT-ID.DOMAIN. It is in lower case, may have a port, and may be empty.
	Domain string
	// PublicPorts is whether a sandbox's creator may open its ports to callers without its token.
	PublicPorts bool
	// MaxTimeout is the longest timeout that a sandbox may be given.
	MaxTimeout time.Duration
}

// DomainHost returns Domain without its port.
func (l Live) DomainHost() string { return (&url.URL{Host: l.Domain}).Hostname() }

func (l *Live) settings() []setting {
	return []setting{
		{
			names: names("SANDBOX_LISTENER_PORT"), parse: into(&l.ListenerPort, integer(1, 65535)),
			doc: "The port of the sandbox listener, for the processes, files and ports of E2B's SDK. " +
				"Unset, there is none.",
		},
		{
			names: names("SANDBOX_DOMAIN"), parse: into(&l.Domain, sandboxDomain),
			doc: "The `host[:port]` below which `PORT-ID.DOMAIN` leads to the sandbox listener. " +
				"No address of the API may be in it.",
		},
		{
			names: names("SANDBOX_PUBLIC_PORTS"), fallback: "false", parse: into(&l.PublicPorts, boolean),
			doc: "Whether a sandbox's creator may open its ports to callers without its token.",
		},
		{
			names: names("SANDBOX_MAX_TIMEOUT"), fallback: "24h",
			parse: into(&l.MaxTimeout, duration(time.Second, 365*24*time.Hour)),
			doc:   "The longest timeout that E2B's SDK may give a sandbox.",
		},
	}
}

func sandboxDomain(value string) (string, error) {
	domain := strings.ToLower(value)
	host, port, err := net.SplitHostPort(domain)
	if err != nil {
		host, port = domain, "443"
	}
	_, err = integer(1, 65535)(port)
	isDomain := net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(host)) == 0
	if err != nil || !isDomain {
		return "", fmt.Errorf("%.80q is not a domain with an optional port, such as sandboxes.example.net", value)
	}
	return domain, nil
}

// checkLive keeps the pages that sandboxes serve apart from the API.
func (m *Manager) checkLive() error {
	live := m.Sandboxes.Live
	if port := live.ListenerPort; port != 0 && (port == m.Server.Port || port == m.Metrics.Port) {
		return fmt.Errorf("SANDBOX_LISTENER_PORT: %d is also SERVER_PORT or METRICS_PORT", port)
	}
	if live.Domain == "" {
		return nil
	}
	for _, address := range []string{m.ExternalURL, m.PublicURL, m.InternalURL} {
		api, err := url.Parse(strings.ToLower(address))
		// A page can set cookies for every host in its domain, whatever the port.
		if err == nil && strings.HasSuffix("."+api.Hostname(), "."+live.DomainHost()) {
			return fmt.Errorf("SANDBOX_DOMAIN: the API's host %s is in %s; give sandboxes a domain of their own",
				api.Hostname(), live.DomainHost())
		}
	}
	return nil
}
