package isolation

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	netv1 "k8s.io/api/networking/v1"

	"github.com/agentarea/pilotlight/internal/labels"
)

// opens reads egress rules as the NetworkPolicy API defines them. It sends nothing.
func opens(p Profile, destination string) bool {
	to := netip.MustParseAddrPort(destination)
	covers := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(to.Addr()) }
	for _, policy := range p.Policies("ns") {
		for _, rule := range policy.Spec.Egress {
			address := len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(peer netv1.NetworkPolicyPeer) bool {
				return peer.IPBlock != nil && covers(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, covers)
			})
			port := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(port netv1.NetworkPolicyPort) bool {
				return int32(to.Port()) == port.Port.IntVal || (port.EndPort != nil && int32(to.Port()) > port.Port.IntVal && int32(to.Port()) <= *port.EndPort)
			})
			if address && port {
				return true
			}
		}
	}
	return false
}

func TestWhatTenantsMayReach(t *testing.T) {
	settings := []string{
		"EGRESS_ALLOW", "10.1.2.3:5000-5001, 172.20.0.0/16, mirror.corp", "ISOLATION_DNS_CIDRS", "169.254.20.10",
		"ISOLATION_CLUSTER_CIDRS", "34.118.224.0/20, 172.16.0.0/12, 172.20.9.0/24",
	}
	instances, sandboxes := profile(t, labels.Instances, settings...), profile(t, labels.Sandboxes, settings...)
	for destination, want := range map[string][2]bool{
		"93.184.216.34:443": {true, false}, "[2606:2800::1]:443": {true, false},
		"10.1.2.3:5001": {true, true}, "172.20.0.1:1": {true, true}, "169.254.20.10:53": {true, true},
		"10.1.2.3:5002": {}, "10.1.2.4:53": {}, "169.254.20.10:80": {}, "169.254.7.7:80": {}, "100.64.0.1:80": {},
		"34.118.224.1:443": {}, "172.20.9.1:1": {}, "[fd00::1]:80": {}, "[fe80::1]:80": {}, "[64:ff9b::a00:1]:80": {},
	} {
		if got := [2]bool{opens(instances, destination), opens(sandboxes, destination)}; got != want {
			t.Errorf("%s is open to instances and sandboxes: %v, want %v", destination, got, want)
		}
	}
}

func TestOnlyTheManagerReachesASandbox(t *testing.T) {
	want := []netv1.NetworkPolicyIngressRule{{
		From:  []netv1.NetworkPolicyPeer{PodsIn("pl", map[string]string{"app.kubernetes.io/name": "pilotlight", "app.kubernetes.io/component": "manager"})},
		Ports: tcp(9000),
	}}
	if diff := cmp.Diff(want, profile(t, labels.Sandboxes, "SANDBOX_ACTIVATION_PORT", "9000").Policies("ns")[1].Spec.Ingress); diff != "" {
		t.Error(diff)
	}
}

func TestTheGatewayReachesOnlyAnInstancesQueueProxy(t *testing.T) {
	gateway := PodsIn("pl", map[string]string{
		"app.kubernetes.io/name": "pilotlight", "app.kubernetes.io/component": "gateway",
	})
	instances := profile(t, labels.Instances)
	policies := instances.Policies("ns")
	added := policies[len(policies)-1]
	want := []netv1.NetworkPolicyIngressRule{{From: []netv1.NetworkPolicyPeer{gateway}, Ports: tcp(8012)}}
	diff := cmp.Diff(want, added.Spec.Ingress)
	if added.Name != GatewayPolicy || diff != "" || added.Spec.Egress != nil {
		t.Errorf("%s opens %v, and differs in what it lets in:\n%s", added.Name, added.Spec.Egress, diff)
	}
	for _, other := range []Profile{profile(t, labels.Sandboxes), instances.ForCanary()} {
		if n := len(other.Policies("ns")); n != 2 {
			t.Errorf("%s has %d policies", other.Tenants, n)
		}
	}
}

// In an upgrade two releases write these policies. Were they to differ, each would undo the other, and every warm
// sandbox would be stale. A rule that must be added goes in a policy of its own.
func TestThePoliciesThatOlderReleasesWriteAreUnchanged(t *testing.T) {
	for tenants, want := range map[string]string{
		labels.Instances: "sha256:8146fd680d94299321b3da191a672ad53e429058a9a40e3eb5f370aa5cc802ba",
		labels.Sandboxes: "sha256:5f83d1dc0b566b03473e355e29a0a7f61401131921422db65ee05b2097aadb58",
	} {
		if got := digest(profile(t, tenants).Policies("ns")[:2]); got != want {
			t.Errorf("the digest of the %s' policies is %s", tenants, got)
		}
	}
}

func TestOfflineSandboxesReachNothingAndOnlineOnesTheInternet(t *testing.T) {
	settings := []string{"SANDBOX_INTERNET", "true", "EGRESS_ALLOW", "10.1.2.3", "ISOLATION_DNS_CIDRS", "10.0.0.53"}
	offline := profile(t, labels.OfflineSandboxes, settings...)
	resolved := []netv1.NetworkPolicyEgressRule{DNSRule([]netip.Prefix{netip.MustParsePrefix("10.0.0.53/32")})}
	for _, policy := range append(offline.Policies("ns"), offline.Resolved("ns", resolved)) {
		if len(policy.Spec.Egress) > 0 || !slices.Contains(policy.Spec.PolicyTypes, netv1.PolicyTypeEgress) {
			t.Errorf("%s opens %v", policy.Name, policy.Spec.Egress)
		}
	}
	if rules := offline.CanaryPolicy(resolved).Spec.Egress; len(rules) != 1 {
		t.Errorf("the canary has more than its own port: %v", rules)
	}
	online, usual := profile(t, labels.OnlineSandboxes), profile(t, labels.Sandboxes)
	if !opens(online, "93.184.216.34:443") || opens(online, "10.1.2.4:80") {
		t.Errorf("online sandboxes have %v", online.egress())
	}
	for _, p := range []Profile{offline, online} {
		if !cmp.Equal(p.ingress(), usual.ingress()) || !p.Storage.Equal(usual.Storage) {
			t.Errorf("%s are not confined as sandboxes: %+v", p.Tenants, p)
		}
	}
}
