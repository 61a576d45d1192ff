package chart

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	netv1 "k8s.io/api/networking/v1"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
)

func sandboxSettings(t *testing.T, manifest string) config.Sandboxes {
	t.Helper()
	env := environment(t, manifest, "manager")
	settings, err := config.LoadManager(func(name string) string { return env[name] })
	must(t, err)
	return settings.Sandboxes
}

func TestAWildcardIngressLeadsToTheSandboxListener(t *testing.T) {
	t.Parallel()
	manifest := render(t, "", values(t, `
external: {url: "https://mcp.example.com"}
sandboxes:
  listener:
    domain: Sandboxes.example.net:8443
    allowFrom: [{namespaceSelector: {matchLabels: {role: ingress}}}]
    ingress: {enabled: true}
    httpRoute: {enabled: true, parentRefs: [{name: public}]}
`))
	live := sandboxSettings(t, manifest).Live
	rule := objects[netv1.Ingress](t, manifest, "Ingress")["pilotlight-sandboxes"].Spec.Rules[0]
	if rule.Host != "*.sandboxes.example.net" || live.Domain != "sandboxes.example.net:8443" || live.PublicPorts {
		t.Errorf("the Ingress serves %s, and the manager has %+v", rule.Host, live)
	}
	backend := rule.HTTP.Paths[0].Backend.Service
	port := objects[corev1.Service](t, manifest, "Service")[backend.Name].Spec.Ports[0]
	reached := 0
	for _, open := range podOf(t, manifest, "manager").Spec.Containers[0].Ports {
		if open.Name == port.TargetPort.StrVal && port.Port == backend.Port.Number {
			reached = int(open.ContainerPort)
		}
	}
	allowed := objects[netv1.NetworkPolicy](t, manifest, "NetworkPolicy")["pilotlight-sandbox-listener"].Spec.Ingress[0]
	if reached == 0 || reached != live.ListenerPort || allowed.Ports[0].Port.IntValue() != reached {
		t.Errorf("the Ingress has port %d, the listener %d, and the policy %+v", reached, live.ListenerPort, allowed)
	}
	if objects[map[string]any](t, manifest, "HTTPRoute")["pilotlight-sandboxes"] == nil {
		t.Error("there is no HTTPRoute")
	}
}

func TestAnUpgradeThatReusesValuesGetsOnlyTheBaseTemplate(t *testing.T) {
	t.Parallel()
	manifest := render(t, "sandboxes.listener=null,sandboxes.templates=null,sandboxes.maxTimeout=null")
	got := sandboxSettings(t, manifest)
	if len(got.Templates) != 1 || got.Live.ListenerPort == 0 || got.Live.PublicPorts || got.Live.MaxTimeout == 0 {
		t.Errorf("got %+v and %+v", got.Templates, got.Live)
	}
}

func TestATemplateReachesTheManager(t *testing.T) {
	t.Parallel()
	manifest := render(t, "", values(t, `
sandboxes:
  templates:
    web: {image: r.example/node, internet: true, pool: {min: 1, max: 3}, resources: {limits: {cpu: 2, memory: 4Gi}}}
`))
	want := config.Template{
		Name: "web", Image: "r.example/node", Internet: true, Min: 1, Max: 3,
		MilliCPURequest: 100, MilliCPULimit: 2000, MemoryRequest: 256 << 20, MemoryLimit: 4 << 30,
	}
	if got, _ := sandboxSettings(t, manifest).Templates.Find("web"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadValuesForTemplatesAndTheListenerAreNamed(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		`sandboxes: {templates: {base: {image: a}}}`:                        "cannot have base",
		`sandboxes: {templates: {web: {online: false}}}`:                    "online",
		`sandboxes: {listener: {ingress: {enabled: true}}}`:                 "sandboxes.listener.domain is required",
		`sandboxes: {listener: {enabled: false, ingress: {enabled: true}}}`: "need sandboxes.listener.enabled",

		`{publicURL: "https://API.a.example:8443", sandboxes: {listener: {domain: a.example}}}`: "domain of their own",
	} {
		if _, err := template(t, "", values(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestEachNamespaceOfSandboxesIsGuardedEvenWithALongName(t *testing.T) {
	t.Parallel()
	owner := labels.Owner{Installation: strings.Repeat("n", 53)}
	manifest := render(t, "", "--namespace="+owner.Installation)
	namespaces := objects[corev1.Namespace](t, manifest, "Namespace")
	for _, kind := range labels.SandboxKinds {
		name := owner.SandboxNamespaceOf(kind)
		if len(name) > 63 || namespaces[name].Labels[labels.Tenants] != kind {
			t.Errorf("%s has the labels %v", name, namespaces[name].Labels)
		}
		role := `"namespace":"` + name + `"`
		for _, part := range []string{"/mutate/" + kind + "}", "/validate/" + kind + "}", role} {
			if !strings.Contains(manifest, part) {
				t.Errorf("the webhooks and roles lack %s", part)
			}
		}
	}
}
