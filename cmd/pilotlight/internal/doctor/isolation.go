package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

const installEnforcer = "install or repair a CNI that enforces NetworkPolicy, such as Calico or Cilium"

// enforcers are parts of the names of DaemonSets that can enforce NetworkPolicy.
var enforcers = []string{"calico", "canal", "cilium", "antrea", "kube-router", "kube-network-policies", "ovnkube", "anetd", "azure-npm"}

// profiles says what the installation requires of the nodes, for each kind of tenant that runs on them.
func (e exam) profiles() []isolation.Profile {
	if e.found == nil {
		return nil
	}
	profile := func(tenants, level, runtimeClass string) (p isolation.Profile) {
		p.Tenants = tenants
		p.Level, p.RuntimeClass = cmp.Or(e.setting(level), config.LevelContainer), e.setting(runtimeClass)
		p.AllowUnenforced = e.setting("ISOLATION_ALLOW_UNENFORCED") == "true"
		return p
	}
	all := []isolation.Profile{profile(labels.Instances, "MCP_ISOLATION_LEVEL", "KUBERNETES_RUNTIME_CLASS")}
	if e.found.HasPool() {
		all = append(all, profile(labels.Sandboxes, "SANDBOX_ISOLATION_LEVEL", "SANDBOX_RUNTIME_CLASS"))
	}
	return all
}

func (e exam) runtimeClasses(ctx context.Context, more []string) (findings []Finding) {
	const c = check("runtime class")
	names := slices.Clone(more)
	for _, p := range e.profiles() {
		names = append(names, p.RuntimeClass)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name != "" {
			findings = append(findings, e.runtimeClass(ctx, c, name))
		}
	}
	if len(findings) == 0 {
		return []Finding{c.ok("none is required, so tenants share the node's kernel")}
	}
	return findings
}

func (e exam) runtimeClass(ctx context.Context, c check, name string) Finding {
	class, err := e.kube.NodeV1().RuntimeClasses().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return c.fail(fmt.Sprintf("the RuntimeClass %q does not exist", name),
			"install that runtime on the nodes and create its RuntimeClass, or name one of `kubectl get runtimeclasses` in the chart's isolation.*.runtimeClass")
	}
	if err != nil {
		return c.unread(err)
	}
	var selector kubelabels.Set
	if class.Scheduling != nil {
		selector = class.Scheduling.NodeSelector
	}
	nodes, err := e.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return c.unread(err)
	}
	// A node lists its handlers only if its runtime can tell.
	if !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		handlers := node.Status.RuntimeHandlers
		return len(handlers) == 0 || slices.ContainsFunc(handlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name == class.Handler })
	}) {
		return c.fail(fmt.Sprintf("no node that the RuntimeClass %q selects has its handler %q", name, class.Handler),
			"add that handler to the container runtime of a node, and give the node the labels that the RuntimeClass selects")
	}
	return c.ok("%s exists, with the handler %s", name, class.Handler)
}

// policies reports what the canary's live pods found, which outlasts the manager.
func (e exam) policies(ctx context.Context) (findings []Finding) {
	const c = check("network policy")
	if e.found == nil {
		return []Finding{e.enforcer(ctx, c)}
	}
	namespace := isolation.CanaryNamespace(e.found.Namespace)
	board, err := e.kube.CoreV1().ConfigMaps(namespace).Get(ctx, verdict.ConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		board = &corev1.ConfigMap{}
	} else if err != nil {
		return []Finding{c.unread(err)}
	}
	for _, p := range e.profiles() {
		var v verdict.Verdict
		_ = json.Unmarshal([]byte(board.Data[p.Runtime()]), &v) // What is missing or damaged proves nothing.
		findings = append(findings, judgeVerdict(c, p, v, namespace))
		if p.Tenants == labels.Sandboxes {
			findings = append(findings, judgeTemplates(c, v)...)
		}
	}
	return slices.Compact(findings) // Tenants that share a runtime share most findings.
}

func judgeVerdict(c check, p isolation.Profile, v verdict.Verdict, canaryNamespace string) Finding {
	ignored := fmt.Sprintf("NetworkPolicies are not enforced: the canary got through a closed %s rule", v.Ignored)
	rules := v.RulesOf(p)
	// The canary writes each as a cause, a semicolon and a fix.
	cause, fix, _ := strings.Cut(cmp.Or(rules.Leak, rules.Fault), "; ")
	switch {
	case v.CheckedAt.IsZero():
		return c.warn("the canary has no verdict yet on "+p.Runtime(), "fix the other failures, and wait a minute; "+
			"`kubectl get pods --namespace "+canaryNamespace+"` shows the canary's pods")
	case p.Level == config.LevelUserNamespace && !v.UserNamespace:
		return check("user namespaces").fail("the level is user-namespace, but the canary's pod ran without one",
			"give the nodes containerd 2 or CRI-O, and Linux 6.3")
	case v.Ignored != "" && p.AllowUnenforced:
		return c.warn(ignored+", and isolation.allowUnenforced runs tenants anyway", installEnforcer)
	case v.Ignored != "":
		return c.fail(ignored, installEnforcer+"; on a laptop, set isolation.allowUnenforced=true")
	case rules.Leak != "" && p.AllowUnenforced:
		return c.warn(cause+", and isolation.allowUnenforced runs them anyway", fix)
	case cause != "":
		return c.fail(cause, fix)
	}
	return c.ok("enforced at the level %s, as the canary found %s ago", p.Runtime(), output.Age(v.CheckedAt))
}

// judgeTemplates only warns, since what it finds concerns no sandbox of the base template.
func judgeTemplates(c check, v verdict.Verdict) (findings []Finding) {
	for _, rules := range []verdict.Rules{v.OfflineSandboxes, v.OnlineSandboxes} {
		if cause, fix, _ := strings.Cut(cmp.Or(rules.Leak, rules.Fault), "; "); cause != "" {
			findings = append(findings, c.warn(cause, fix))
		}
	}
	return findings
}

// quotas finds a ResourceQuota that a task could get around by choosing another network.
func (e exam) quotas(ctx context.Context) []Finding {
	const c = check("sandbox quota")
	if e.found == nil || !e.found.HasPool() {
		return nil
	}
	var with, without []string
	for _, kind := range labels.SandboxKinds {
		namespace := e.found.Owner().SandboxNamespaceOf(kind)
		quotas, err := e.kube.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
		switch {
		case err != nil:
			return []Finding{c.unread(err)}
		case len(quotas.Items) > 0:
			with = append(with, namespace)
		default:
			without = append(without, namespace)
		}
	}
	if len(with) == 0 || len(without) == 0 {
		return nil
	}
	detail := with[0] + " has a ResourceQuota, but sandboxes can also run in " + strings.Join(without, " and ")
	return []Finding{c.warn(detail, "give each of these namespaces a ResourceQuota")}
}

// enforcer is a guess, for a cluster that has no canary yet.
func (e exam) enforcer(ctx context.Context, c check) Finding {
	sets, err := e.kube.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return c.unread(err)
	}
	for _, set := range sets.Items {
		if set.Status.NumberReady > 0 && slices.ContainsFunc(enforcers, func(name string) bool { return strings.Contains(set.Name, name) }) {
			return c.ok("%s runs; once Pilotlight is installed, its canary tests that policies hold", set.Name)
		}
	}
	return c.warn("no known enforcer runs as a DaemonSet; once Pilotlight is installed, its canary tests whether policies hold",
		"unless the cluster has one built in, "+installEnforcer)
}
