//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/test/fixtures/infisical"
	"github.com/agentarea/pilotlight/test/harness"
)

func logged(t *testing.T, component, part string) error {
	if !strings.Contains(stack.Kubectl(t, "logs", "-n", harness.Namespace, "-l", "app.kubernetes.io/component="+component, "--tail=-1"), part) {
		return fmt.Errorf("the %s has not logged %q", component, part)
	}
	return nil
}

// One upgrade serves all of these, since each takes a rollout.
func TestAnAgentAreaDeploymentsSettingsApply(t *testing.T) {
	vault := infisical.New("project", "prod", "client", "client-secret")
	server := stack.HTTPServer(t)
	repository := strings.TrimSuffix(server["image"].(string), ":latest")
	forbidden := stack.Create(t, stack.HTTPServer(t, "-delay=1ms"))
	forbidden.Service()
	stack.Upgrade(t, "--set-json="+jsonText(object{
		"auth":    object{"allowUnauthenticated": true},
		"secrets": object{"backend": "infisical", "infisical": object{"url": stack.ServeToTenants(t, vault), "projectID": "project", "clientID": "client", "clientSecret": "client-secret"}},
		"instances": object{
			"maxPods": 2, "namePrefix": "mcp-", "managedBy": "mcp-manager", "resources": object{"limits": object{"memory": "300M", "cpu": "0.5"}},
			"allowed": object{"enforced": true, "images": []string{repository}, "commands": []string{"node /tmp/absent.js"}},
		},
		"sandboxes": object{"publish": true},
		"manager":   object{"env": object{"CONTAINER_RUNTIME": "podman", "MCP_IDLE_SWEEP_INTERVAL": "60s"}},
	}))

	t.Run("settings with no meaning are logged", func(t *testing.T) {
		must(t, logged(t, "manager", `"setting":"CONTAINER_RUNTIME","instead":"instances always run on Knative`))
		must(t, logged(t, "manager", `"setting":"MCP_IDLE_SWEEP_INTERVAL"`))
	})

	t.Run("a project task's changes hold, and are published", func(t *testing.T) {
		followPythonAPI(t, "published-project")
	})

	t.Run("the allow-lists hold on every path", func(t *testing.T) {
		const list = "MCP_ALLOWED_IMAGE_REPOSITORIES"
		contains(t, "an existing instance's error", forbidden.Await("failed").Error, list)
		awaitGone(t, "ksvc", "-n", forbidden.Namespace, "-l", forbidden.Selector())
		request := harness.CreateRequest(t, object{"image": "registry.example/other"})
		contains(t, "a create", stack.API(t, http.MethodPost, "/instances", request).Expect(t, http.StatusBadRequest).Body, list)
		contains(t, "a dry run", stack.API(t, http.MethodPost, "/instances/validate", request.With(object{"json_spec": stack.HTTPServer(t, "-x")})).Body, list)
		contains(t, "an update", stack.API(t, http.MethodPut, forbidden.Path(), object{"args": []string{"-x"}}).Expect(t, http.StatusBadRequest).Body, list)
		row := stack.Row(t, harness.Workspace, object{"type": "command", "command": "node /tmp/absent.js"}, object{"environment": object{"NODE_OPTIONS": "-r x"}})
		contains(t, "a row's call", startFailure(t, row), "environment.NODE_OPTIONS")
	})

	t.Run("an older caller's instance reads Infisical", func(t *testing.T) {
		request := harness.CreateRequest(t, server.With(alwaysOn).With(object{"environment": object{"KEY": "secret_ref:KEY"}}))
		for code, credential := range map[int][]string{http.StatusCreated: nil, http.StatusUnauthorized: {"Bearer wrong"}} {
			response, err := stack.Send(t.Context(), http.MethodPost, "/instances", http.Header{"Authorization": credential}, request)
			must(t, err)
			response.Expect(t, code)
		}
		i := stack.CreateFrom(t, request)
		name := "mcp_instance_" + i.ID + "_KEY"
		contains(t, "the cause", startFailure(t, i), name)
		vault.Set("/", name, "from Infisical")
		awaitEnv(t, i, "KEY", "from Infisical")

		service := i.Service()
		limits := service.Spec.Template.Spec.Containers[0].Resources.Limits
		equal(t, "the names and limits", fmt.Sprint(i.Slug[:4], " ", service.Labels["app.kubernetes.io/managed-by"], " ", limits.Memory(), limits.Cpu()),
			"mcp- mcp-manager 300Mi 500m")
	})

	t.Run("the cap holds under concurrent starts, and sleepers do not count", func(t *testing.T) {
		eventually(t, "earlier tests' pods to go", func() error {
			if body := stack.API(t, http.MethodGet, "/health", nil).Body; !strings.Contains(body, `"containers_running":0`) {
				return fmt.Errorf("%s", body)
			}
			return nil
		})
		sleeper := stack.Create(t, server.With(drowsy))
		sleeper.AwaitSleep()

		created := make(chan object, 8)
		for range cap(created) {
			go func() {
				request := harness.CreateRequest(t, server.With(alwaysOn))
				response, err := stack.Send(t.Context(), http.MethodPost, "/instances", nil, request)
				if err != nil || response.Code != http.StatusCreated {
					equal(t, "a refusal", fmt.Sprint(response.Code, err), "429 <nil>")
					request = nil
				}
				created <- request
			}()
		}
		var holders []*harness.Instance
		for range cap(created) {
			if request := <-created; request != nil {
				holders = append(holders, stack.CreateFrom(t, request))
			}
		}
		if len(holders) != 2 {
			t.Fatalf("%d instances were created, want 2", len(holders))
		}
		stack.Create(t, object{"type": "url", "url": "https://mcp.example/mcp"})
		contains(t, "a dry run", stack.API(t, http.MethodPost, "/instances/validate", harness.CreateRequest(t, server)).Body, "MAX_CONTAINERS")
		_, err := sleeper.TryCall("echo", nil)
		equal(t, "a wake being refused", err != nil && len(sleeper.Pods()) == 0, true)

		holders[0].Stop().Expect(t, http.StatusNoContent)
		sleeper.Echo()
	})
}
