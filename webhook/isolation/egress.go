package isolation

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	netv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/agentarea/pilotlight/internal/netguard"
)

func (p Profile) egress() []netv1.NetworkPolicyEgressRule {
	if p.Tenants == Canary {
		return []netv1.NetworkPolicyEgressRule{{To: neighbours(), Ports: tcp(CanaryOpenPort, CanaryNoIngressPort)}}
	}
	if p.Offline() {
		return nil
	}
	dns := DNSRule(p.network.dns)
	dns.To = append(dns.To, PodsIn(metav1.NamespaceSystem, nil))
	rules := []netv1.NetworkPolicyEgressRule{dns}
	if p.Internet {
		rules = append(rules, p.internet())
	}
	neverAllowed := slices.Concat(p.network.closed, p.network.cluster.APIServers)
	for _, rule := range p.network.allow {
		if rule.Host == "" {
			to := []netv1.NetworkPolicyPeer{block(rule.Prefix, neverAllowed)}
			rules = append(rules, netv1.NetworkPolicyEgressRule{To: to, Ports: Ports(rule)})
		}
	}
	return rules
}

func (p Profile) internet() netv1.NetworkPolicyEgressRule {
	// kube-router reads ::/0 as including fd00::/8, which then wins over every wider exception.
	ipv6 := netip.MustParsePrefix("2000::/3")
	if !p.network.cluster.Known() {
		ipv6 = netip.MustParsePrefix("::/0") // Only an older manager runs. It writes this, and checks its digest.
	}
	closed := slices.Concat(p.network.cluster.Closed(), p.network.closed)
	return netv1.NetworkPolicyEgressRule{To: []netv1.NetworkPolicyPeer{
		block(netip.MustParsePrefix("0.0.0.0/0"), closed), block(ipv6, closed),
	}}
}

// inOwnFamilies leaves out the ranges that no pod could reach. Azure's enforcer would drop the whole policy
// for an IPv6 range, and some versions of Amazon's would read its exceptions as IPv4.
func inOwnFamilies(c netguard.Cluster, rules []netv1.NetworkPolicyEgressRule) (kept []netv1.NetworkPolicyEgressRule) {
	foreign := func(peer netv1.NetworkPolicyPeer) bool {
		if peer.IPBlock == nil {
			return false
		}
		prefix, err := netip.ParsePrefix(peer.IPBlock.CIDR)
		return err == nil && !c.HasFamilyOf(prefix.Addr())
	}
	for _, rule := range rules {
		hadPeers := len(rule.To) > 0
		rule.To = slices.DeleteFunc(slices.Clone(rule.To), foreign)
		// A rule without peers would open everything.
		if len(rule.To) > 0 || !hadPeers {
			kept = append(kept, rule)
		}
	}
	return kept
}

// DNSRule opens name servers. With none given it has no peers, which a policy takes for everyone.
func DNSRule(servers []netip.Prefix) netv1.NetworkPolicyEgressRule {
	return netv1.NetworkPolicyEgressRule{To: Blocks(servers), Ports: Ports(netguard.Rule{FromPort: 53, ToPort: 53})}
}

// Blocks returns the peers at those addresses.
func Blocks(ranges []netip.Prefix) (peers []netv1.NetworkPolicyPeer) {
	for _, r := range ranges {
		peers = append(peers, block(r, nil))
	}
	return peers
}

// block is a range without those of closed that are a part of it.
func block(within netip.Prefix, closed []netip.Prefix) netv1.NetworkPolicyPeer {
	b := &netv1.IPBlock{CIDR: within.String()}
	var cut []netip.Prefix
	for _, c := range closed {
		cutAlready := slices.ContainsFunc(cut, func(earlier netip.Prefix) bool { return netguard.Covers(earlier, c) })
		if netguard.Covers(within, c) && c != within && !cutAlready {
			cut, b.Except = append(cut, c), append(b.Except, c.String())
		}
	}
	return netv1.NetworkPolicyPeer{IPBlock: b}
}

// Ports returns a rule's ports, over TCP and UDP. None means all.
func Ports(rule netguard.Rule) (ports []netv1.NetworkPolicyPort) {
	if rule.FromPort == 0 {
		return nil
	}
	for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
		port := netv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(int32(rule.FromPort)))}
		if rule.ToPort > rule.FromPort {
			port.EndPort = new(int32(rule.ToPort))
		}
		ports = append(ports, port)
	}
	return ports
}
