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

// policies reports the canary's last verdict. It reads that from the cluster, so it works while the manager is down.
func (e exam) policies(ctx context.Context) (findings []Finding) {
	const c = check("network policy")
	if e.found == nil {
		return []Finding{e.enforcer(ctx, c)}
	}
	namespace := isolation.CanaryNamespace(e.found.Namespace)
	verdicts, err := e.kube.CoreV1().ConfigMaps(namespace).Get(ctx, verdict.ConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		verdicts = &corev1.ConfigMap{}
	} else if err != nil {
		return []Finding{c.unread(err)}
	}
	for _, p := range e.profiles() {
		var v verdict.Verdict
		_ = json.Unmarshal([]byte(verdicts.Data[p.Runtime()]), &v) // What is missing or damaged proves nothing.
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
	return c.warn(
		"no known enforcer runs as a DaemonSet; once Pilotlight is installed, its canary tests whether policies hold",
		"unless the cluster has one built in, "+installEnforcer)
}
