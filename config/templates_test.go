package config

import (
	"slices"
	"strings"
	"testing"
)

func TestATemplateTakesFromTheBaseOneWhatItLeavesOut(t *testing.T) {
	got := mustLoad(t, withSandboxes(map[string]string{"SANDBOX_INTERNET": "true", "SANDBOX_TEMPLATES": `
plain:
sealed: {internet: false, pool: {min: 30}}
node.22: {image: "node:22", pool: {max: 0}, resources: {limits: {cpu: 0.05, memory: 2Gi}}}
`})).Sandboxes.Templates
	base := Template{
		Name: "base", Image: "runtime:1", Internet: true, Min: 2, Max: 20,
		MilliCPURequest: 100, MilliCPULimit: 1000, MemoryRequest: 256 << 20, MemoryLimit: 1 << 30,
	}
	node, plain, sealed := base, base, base
	node.Name, node.Image, node.Min, node.Max = "node.22", "node:22", 0, 0
	node.MilliCPURequest, node.MilliCPULimit, node.MemoryLimit = 50, 50, 2<<30
	plain.Name, plain.Min = "plain", 0
	sealed.Name, sealed.Internet, sealed.Offline, sealed.Min, sealed.Max = "sealed", false, true, 30, 30
	if want := (Templates{base, node, plain, sealed}); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	off := base.WithoutInternet()
	if off.Internet || !off.Offline || off.Min != 0 || sealed.WithoutInternet() != sealed {
		t.Errorf("without the internet they are %+v and %+v", off, sealed.WithoutInternet())
	}
}

func TestBadTemplatesAndListenersStopStartUp(t *testing.T) {
	for _, c := range [][3]string{
		{"SANDBOX_TEMPLATES", "base: {image: a}", "SANDBOX_RUNTIME_IMAGE"},
		{"SANDBOX_TEMPLATES", "Web: {}", "lower-case"},
		{"SANDBOX_TEMPLATES", "web: {online: false}", "unknown field"},
		{"SANDBOX_TEMPLATES", "web: {}\nweb: {internet: true}", "already set"},
		{"SANDBOX_TEMPLATES", "web: {pool: {min: 3, max: 2}}", `"web": pool.min (3)`},
		{"SANDBOX_TEMPLATES", "web: {resources: {limits: {memory: lots}}}", `"web": resources.limits.memory`},
		{"SANDBOX_TEMPLATES", "web: {resources: {limits: {cpu: [1]}}}", `"web": resources.limits.cpu`},
		{"SANDBOX_LISTENER_PORT", "8000", "also SERVER_PORT"},
		{"SANDBOX_DOMAIN", "https://a.example", "not a domain"},
		{"SANDBOX_DOMAIN", "*.a.example", "not a domain"},
		{"SANDBOX_DOMAIN", "192.0.2.1:80", "not a domain"},
		{"SANDBOX_DOMAIN", "Example.com:8443", "the API's host mcp.example.com is in example.com"},
		{"SANDBOX_DOMAIN", "mcp.example.com", "domain of their own"},
	} {
		env := withSandboxes(map[string]string{c[0]: c[1], "GATEWAY_EXTERNAL_URL": "https://MCP.example.com"})
		if _, err := LoadManager(environment(env)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s=%q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func FuzzTemplates(f *testing.F) {
	f.Add(`{"web": {"image": "a", "internet": true, "pool": {"min": 1}, "resources": {"limits": {"cpu": 2}}}}`)
	f.Fuzz(func(t *testing.T, value string) {
		m, err := LoadManager(environment(withSandboxes(map[string]string{"SANDBOX_TEMPLATES": value})))
		if err != nil && !strings.Contains(err.Error(), "SANDBOX_TEMPLATES") {
			t.Errorf("the error does not name the setting: %v", err)
		}
		for _, got := range m.Sandboxes.Templates {
			if got.Image == "" || got.Min > got.Max || got.MemoryLimit <= 0 || got.Internet && got.Offline {
				t.Errorf("got %+v", got)
			}
		}
	})
}
