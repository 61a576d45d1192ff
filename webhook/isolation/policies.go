package isolation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	netv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/internal/packagewire"
)

// Names of the NetworkPolicies in a managed namespace.
const (
	DenyPolicy  = "pilotlight-default-deny"
	AllowPolicy = "pilotlight-allow"
	// GatewayPolicy lets the gateway reach instances' pods, for when Knative's activator is out of the path.
	// It is not part of AllowPolicy, which an older webhook or manager would write back during an upgrade.
	GatewayPolicy = "pilotlight-allow-gateway"
	// ResolvedPolicy opens what has to be looked up first. It only ever adds, so a pod need not wait for it.
	ResolvedPolicy = "pilotlight-allow-resolved"
)

// queue-proxy's ports.
const (
	proxyHTTPPort    = 8012
	proxyHTTP2Port   = 8013
	proxyTLSPort     = 8112
	proxyMetricsPort = 9090
)

// The canary's target listens on all four. Its policies let only the first through, and CanaryPolicy the last.
const (
	CanaryOpenPort      = 8080
	CanaryNoEgressPort  = 8081
	CanaryNoIngressPort = 8082
	CanaryTenantPort    = 8083
)

// Policies returns the NetworkPolicies that a namespace must have before a pod is admitted to it.
// Each selects every pod, so that no label takes a pod out of them.
func (p Profile) Policies(namespace string) []*netv1.NetworkPolicy {
	policies := []*netv1.NetworkPolicy{
		p.policy(namespace, DenyPolicy, nil, nil),
		p.policy(namespace, AllowPolicy, p.ingress(), p.egress()),
	}
	if p.Tenants == labels.Instances {
		fromGateway := []netv1.NetworkPolicyIngressRule{{
			From: []netv1.NetworkPolicyPeer{p.component("gateway")}, Ports: tcp(proxyHTTPPort),
		}}
		policies = append(policies, p.policy(namespace, GatewayPolicy, fromGateway, nil))
	}
	return policies
}

// Resolved returns the policy for the cluster's name servers and for the allow-list's host names, given their rules.
func (p Profile) Resolved(namespace string, rules []netv1.NetworkPolicyEgressRule) *netv1.NetworkPolicy {
	return p.policy(namespace, ResolvedPolicy, nil, p.unlessOffline(rules))
}

func (p Profile) unlessOffline(rules []netv1.NetworkPolicyEgressRule) []netv1.NetworkPolicyEgressRule {
	if p.Offline() {
		return nil
	}
	return rules
}

// CanaryPolicy gives the tenants' own rules to the canary's pods that have their CanaryLabel. It also opens
// CanaryTenantPort between those pods, so that it shows when a CNI drops the whole policy.
func (p Profile) CanaryPolicy(resolved []netv1.NetworkPolicyEgressRule) *netv1.NetworkPolicy {
	in := append(p.ingress(), netv1.NetworkPolicyIngressRule{From: neighbours(), Ports: tcp(CanaryTenantPort)})
	out := slices.Concat(p.egress(), p.unlessOffline(resolved))
	out = append(out, netv1.NetworkPolicyEgressRule{To: neighbours(), Ports: tcp(CanaryTenantPort)})
	policy := p.policy(CanaryNamespace(p.Installation), "pilotlight-canary-"+p.Tenants, in, out)
	policy.Spec.PodSelector.MatchLabels = map[string]string{CanaryLabel(p.Tenants): "true"}
	return policy
}

// CanaryLabel puts a canary's pod under the CanaryPolicy of those tenants, when its value is "true".
func CanaryLabel(tenants string) string { return labels.Prefix + "as-" + tenants }

// policyDigest takes host names as they are written, since their addresses come and go.
func (p Profile) policyDigest() string {
	return digest([]any{p.Policies(""), slices.DeleteFunc(slices.Clone(p.network.allow), func(r netguard.Rule) bool { return r.Host == "" })})
}

func (p Profile) policy(namespace, name string, in []netv1.NetworkPolicyIngressRule, out []netv1.NetworkPolicyEgressRule) *netv1.NetworkPolicy {
	return &netv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Owner{Installation: p.Installation}.Labels()},
		Spec: netv1.NetworkPolicySpec{
			PolicyTypes: []netv1.PolicyType{netv1.PolicyTypeIngress, netv1.PolicyTypeEgress},
			Ingress:     in, Egress: inOwnFamilies(p.network.cluster, out),
		},
	}
}

// component selects the pods of one of this installation's programs.
func (p Profile) component(name string) netv1.NetworkPolicyPeer {
	return PodsIn(p.Installation, map[string]string{
		"app.kubernetes.io/name": "pilotlight", "app.kubernetes.io/component": name,
	})
}

func (p Profile) ingress() []netv1.NetworkPolicyIngressRule {
	manager := p.component("manager")
	switch p.Tenants {
	case Canary:
		return []netv1.NetworkPolicyIngressRule{{From: neighbours(), Ports: tcp(CanaryOpenPort, CanaryNoEgressPort)}}
	case labels.Sandboxes, labels.OfflineSandboxes, labels.OnlineSandboxes:
		return []netv1.NetworkPolicyIngressRule{{From: []netv1.NetworkPolicyPeer{manager}, Ports: tcp(p.network.sandboxPort)}}
	}
	// Knative reaches only queue-proxy: for requests in HTTP/1, HTTP/2 and TLS, and for the autoscaler's counts.
	knative := PodsIn(p.network.knativeNamespace, nil)
	routers := []netv1.NetworkPolicyPeer{knative}
	for _, namespace := range p.network.ingressNamespaces {
		routers = append(routers, PodsIn(namespace, nil))
	}
	return []netv1.NetworkPolicyIngressRule{
		{From: routers, Ports: tcp(proxyHTTPPort, proxyHTTP2Port, proxyTLSPort)},
		{From: []netv1.NetworkPolicyPeer{knative}, Ports: tcp(proxyMetricsPort)},
		// The manager collects what an install pod has made.
		{From: []netv1.NetworkPolicyPeer{manager}, Ports: tcp(packagewire.Port)},
	}
}

// PodsIn selects a namespace's pods: those with the labels, or all.
func PodsIn(namespace string, podLabels map[string]string) netv1.NetworkPolicyPeer {
	peer := netv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}}
	if len(podLabels) > 0 {
		peer.PodSelector = &metav1.LabelSelector{MatchLabels: podLabels}
	}
	return peer
}

func neighbours() []netv1.NetworkPolicyPeer {
	return []netv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}
}

func tcp(numbers ...int) (ports []netv1.NetworkPolicyPort) {
	for _, number := range numbers {
		ports = append(ports, netv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt(number))})
	}
	return ports
}
