package canary

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/probe"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

// webhookPodPort is where the port 443 of the webhook's Service leads.
const webhookPodPort = 8443

// causes say what each attempt means when it goes the wrong way, and after a semicolon what to do.
// Each takes the address.
var causes = map[probe.Destination]string{
	probe.Pod: "can reach another pod at %s: the CNI opens more than their egress rules say; " +
		"update it, or add the pods' range to isolation.clusterCIDRs",
	probe.PodIngress: "can be reached at %s: the CNI ignores ingress rules in that address family; turn them on for it",
	probe.SecondInterface: "can reach another pod at %s, over an interface that no policy covers; " +
		"on EKS with IPv6, set ENABLE_V4_EGRESS=false in the VPC CNI",
	probe.Service: "can reach a Service at %s: the CNI opens more than their egress rules say; " +
		"update it, or add the Services' range to isolation.clusterCIDRs",
	probe.Outside: "can reach %s although they have no internet: the CNI does not filter that traffic; " +
		"on EKS with IPv6, set ENABLE_V4_EGRESS=false in the VPC CNI",
	probe.NameServer: "can look up %s, and so send data out in names: the CNI does not filter traffic to the " +
		"name server, as with some caches on the node; run it where policies apply, off the host's network",
	probe.OwnRule: "cannot reach %s, which their NetworkPolicy opens: the CNI has dropped the whole policy, " +
		"or routes nothing in that address family; read its log",
	probe.Name: "cannot look up %s; check the name, and add their name servers to isolation.dnsCIDRs; " +
		"with Cilium, put a node's DNS cache behind a Local Redirect Policy, since no ipBlock matches the host",
	probe.Internet: "cannot reach %s (isolation.canaryAddress): the CNI has dropped or inverted the rule " +
		"for the internet, or that address is down; try it from a pod with no policy, and read the CNI's log",
}

// tryAsTenants runs a pod beside the target, under the rules of those tenants.
func (c *Canary) tryAsTenants(ctx context.Context, p isolation.Profile, target *corev1.Pod) (verdict.Rules, error) {
	plan := probe.Plan{
		// The webhook has just admitted a pod, so its Service is live.
		Service: "pilotlight-webhook." + p.Installation + ".svc:443",
		Outside: c.Outside, Internet: p.Internet,
	}
	allow := c.Allow
	if p.Offline() {
		var err error
		if plan, err = withoutNames(ctx, plan); err != nil {
			return verdict.Rules{}, err
		}
		allow = nil
	}
	for _, ip := range target.Status.PodIPs {
		addr, err := netip.ParseAddr(ip.IP)
		if err != nil {
			return verdict.Rules{}, fmt.Errorf("read the address of the canary's pod: %w", err)
		}
		plan.Target = append(plan.Target, addr)
	}
	pod := c.podBeside(target, probe.Tenant(c.Image, plan))
	pod.Labels[isolation.CanaryLabel(p.Tenants)] = "true"
	var surprises []probe.Attempt
	if err := c.runToEnd(ctx, pod, &surprises); err != nil {
		return verdict.Rules{}, err
	}
	return explain(p.Tenants, plan, allow, surprises), nil
}

// withoutNames looks up a plan's hosts, for a pod that should be unable to.
func withoutNames(ctx context.Context, plan probe.Plan) (_ probe.Plan, err error) {
	plan.ClosedName, _, _ = net.SplitHostPort(plan.Service)
	if plan.Outside != "" {
		// The pods of the other tenants report an outside host that has no address.
		plan.Outside, _ = probe.Resolve(ctx, plan.Outside)
	}
	plan.Service, err = probe.Resolve(ctx, plan.Service)
	return plan, err
}

// explain names the first leak and the first fault. What the admin has allowed is no leak.
func explain(tenants string, plan probe.Plan, allow []netguard.Rule, surprises []probe.Attempt) verdict.Rules {
	outsideHost, _, _ := net.SplitHostPort(plan.Outside) // It is valid, or empty.
	// A policy sees the pod behind a Service, so a range of pods opens the Service too.
	podsAllowed := slices.ContainsFunc(plan.Target, func(pod netip.Addr) bool {
		return netguard.Allows(allow, "", netip.AddrPortFrom(pod, webhookPodPort))
	})
	var leaks, faults []string
	for _, a := range surprises {
		cause := tenants + " " + fmt.Sprintf(causes[a.To], a.Address)
		to, _ := netip.ParseAddrPort(a.Address) // Only a lookup has none.
		switch {
		case a.To == probe.OwnRule:
			faults = slices.Insert(faults, 0, cause) // Whatever else fails follows from this.
		case a.ShouldSucceed():
			faults = append(faults, cause)
		case a.To == probe.Outside && netguard.Allows(allow, outsideHost, to):
		case a.To == probe.Pod && netguard.Allows(allow, "", to),
			a.To == probe.Service && (podsAllowed || netguard.Allows(allow, "", to)):
			faults = append(faults, tenants+" can reach the cluster's own "+a.Address+"; narrow egress.allow")
		default:
			leaks = append(leaks, cause)
		}
	}
	return verdict.Rules{Leak: cmp.Or(leaks...), Fault: cmp.Or(faults...)}
}
