//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

// startFailure makes a call, which must be refused for a failed start, and returns the cause.
func startFailure(t *testing.T, i *harness.Instance) string {
	t.Helper()
	// Real work, since the gateway answers initialize for an instance that sleeps.
	response := i.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`).Expect(t, http.StatusServiceUnavailable)
	if response.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	return response.Header.Get("X-AgentArea-MCP-Start-Failure")
}

func TestAServerThatCannotStartGivesItsCause(t *testing.T) {
	t.Parallel()
	registry := stack.Vars["PILOTLIGHT_CLUSTER_REGISTRY"]
	for cause, spec := range map[string]object{
		"not found in its registry":    {"image": registry + "/e2e/absent:1"},
		"missing or cannot be pulled":  {"image": fmt.Sprintf("%s/e2e/absent@sha256:%064d", registry, 0)},
		"exited with code 7":           stack.HTTPServer(t, "-exit=7"),
		"out of memory":                stack.HTTPServer(t, "-hog").With(object{"resources": object{"memory_limit": "48m"}}),
		"code 127 (command not found)": {"type": "command", "command": "no-such-program"},
	} {
		t.Run(cause, func(t *testing.T) {
			i := stack.Create(t, spec)
			got := startFailure(t, i)
			contains(t, "the cause", got, cause)
			lacks(t, "the cause, which must not wait for the timeout,", got, "not ready within")
			view := i.Get()
			equal(t, "the status", view.Status, "error")
			contains(t, "the API's error", view.Error, cause)
		})
	}
}

func TestAServerThatNeverListensFailsAtTheStartupTimeout(t *testing.T) {
	stack.Upgrade(t, "--set=manager.env.STARTUP_TIMEOUT=10s")
	i := stack.Create(t, stack.HTTPServer(t, "-delay=1h"))
	contains(t, "the cause", startFailure(t, i), "not ready within 10s")
	// On a busy node the container may start only after the timeout.
	awaitText(t, "the API's error", func() string { return i.Get().Error }, "does not answer on port 8000")
}

func TestAFailedStartsOutputIsMaskedAndKeptForItsOwnRoute(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t, "-exit=1").With(object{"environment": object{"API_KEY": "sk-very-private"}}))
	lacks(t, "the cause", startFailure(t, i), "cannot start with")

	logs := stack.API(t, http.MethodGet, i.Path()+"/logs", nil).Expect(t, http.StatusOK).Body
	contains(t, "the output", logs, "API_KEY=***")
	lacks(t, "the output", logs, "sk-very-private")
	lacks(t, "the instance", stack.API(t, http.MethodGet, i.Path(), nil).Body, "cannot start with")
	lacks(t, "the cluster's objects", stack.Kubectl(t, "get", "ksvc,revisions,pods,events", "-n", i.Namespace, "-o", "yaml"), "sk-very-private")
	lacks(t, "Pilotlight's logs", stack.Kubectl(t, "logs", "-n", harness.Namespace, "-l", "app.kubernetes.io/name=pilotlight", "--tail=-1"), "sk-very-private")
}

func TestAShortNpmOutageLeavesNothingDead(t *testing.T) {
	t.Parallel()
	mirror, err := url.Parse(stack.Vars["PILOTLIGHT_NPM_MIRROR"])
	must(t, err)
	registry, down := stack.Outage(t, &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(mirror) },
		Transport: &http.Transport{DialContext: stack.DialContext},
	})
	down.Store(true)
	i := stack.Create(t, object{
		"type": "command", "command": "npx", "args": []string{"-y", "@modelcontextprotocol/server-filesystem", "/tmp"},
		"environment": object{"npm_config_registry": registry, "npm_config_fetch_retries": 0},
	})
	contains(t, "the cause", startFailure(t, i), "exited with code")

	down.Store(false)
	i.Await("running") // No call prompts the retry.
	contains(t, "the directories", i.Call("list_allowed_directories", object{}), "/tmp")
	equal(t, "the error", i.Get().Error, "")
}

func TestAFailedWakeGivesItsCauseAndRecovers(t *testing.T) {
	t.Parallel()
	gate, down := stack.Outage(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	i := stack.Create(t, stack.HTTPServer(t, "-gate="+gate).With(drowsy))
	i.AwaitColdSleep()

	down.Store(true)
	contains(t, "the cause", startFailure(t, i), "exited with code 3")
	down.Store(false)
	i.Await("running", "sleeping")
	i.Echo()
}

func TestTheOldRevisionNeverPassesForAFailedUpdate(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t).With(alwaysOn))
	i.Echo()

	i.Put(object{"command": []string{"-exit=9"}})
	contains(t, "the cause", startFailure(t, i), "exited with code 9")
	equal(t, "the status", i.Get().Status, "error")

	i.Put(object{"command": []string{}})
	i.Echo()
	equal(t, "the status after the repair", i.Get().Status, "running")
}
