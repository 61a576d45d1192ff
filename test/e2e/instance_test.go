//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/test/harness"
)

func TestAnUnmodifiedSDKServerRunsAsADockerInstance(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "everything")
	_, err := stack.Try("env", "CGO_ENABLED=0", "go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/examples/server/everything")
	must(t, err)
	pushed, err := stack.Registry().Push(t.Context(), image.Image{Name: "e2e/everything", User: image.NonRoot}.WithProgram(program))
	must(t, err)

	// The older, flat form of the request.
	i := stack.CreateFrom(t, harness.CreateRequest(t, nil).With(object{"image": pushed.ByTag, "port": 8001, "command": []string{"-http", ":8001"}}))
	equal(t, "the greeting", i.Call("greet", object{"name": "Ada"}), "Hi Ada")

	session, err := stack.Dial(t.Context(), "/mcp/"+i.Slug, nil, nil)
	must(t, err)
	defer session.Close()
	must(t, session.Ping(t.Context(), nil))

	service := i.Service()
	server := service.Spec.Template.Spec.Containers[0]
	equal(t, "the image", server.Image, pushed.ByDigest)
	equal(t, "the memory limit", server.Resources.Limits.Memory().String(), "512Mi")
	equal(t, "the CPU limit", server.Resources.Limits.Cpu().String(), "1")
	equal(t, "managed-by", service.Labels["app.kubernetes.io/managed-by"], "pilotlight")
	equal(t, "the instance label", service.Labels["mcp.agentarea.io/instance-id"], i.ID)
	equal(t, "the workspace label", service.Labels["mcp.agentarea.io/workspace-id"], harness.Workspace)
	equal(t, "the mode label", service.Labels["mcp.agentarea.io/mode"], i.Mode)
	contains(t, "the Service's URL", service.Status.URL.Host, ".svc.cluster.local")
}

func TestAnyNameAndWorkspaceWorkWithoutCollisions(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("Ünï Çödé 数据 ", 17)[:200]
	long = strings.ToValidUTF8(long, "")
	seen := map[string]bool{}
	var all []*harness.Instance
	for _, text := range []string{"Team A", "team-a", long} {
		i := stack.CreateFrom(t, harness.CreateRequest(t, stack.HTTPServer(t)).With(object{"name": text, "workspace_id": text}))
		if seen[i.Namespace] || seen[i.Slug] {
			t.Errorf("%q shares its namespace %s or name %s", text, i.Namespace, i.Slug)
		}
		seen[i.Namespace], seen[i.Slug] = true, true
		equal(t, "the name", i.Name, text)
		equal(t, "the workspace on the Service", i.Service().Annotations["mcp.agentarea.io/workspace-id"], text)
		all = append(all, i)
	}
	for _, i := range all {
		i.Echo()
	}
	contains(t, "the Service's name", all[0].Slug, "team-a-")
}

func TestEnvironmentAndArgumentsArriveAsTypedAndStayPrivate(t *testing.T) {
	t.Parallel()
	// The API's list has other tests' instances too, so this word is only here.
	const value = "typed-s3cret $(HOME) $$ \"quoted\"\nsecond line"
	i := stack.Create(t, stack.StdioServer(t, "$(HOME)", "a $$ b").With(object{
		"environment": object{"TOKEN": value},
		"resources":   object{"memory_limit": "256m", "cpu_limit": "0.5"},
	}))
	equal(t, "the variable", i.Call("env", object{"name": "TOKEN"}), value)
	equal(t, "the arguments", i.Call("argv", nil), `["$(HOME)","a $$ b"]`)

	limits := i.Pods()[0].Spec.Containers[0].Resources.Limits
	equal(t, "the limits", fmt.Sprint(limits.Memory(), limits.Cpu()), "256Mi 500m")
	lacks(t, "the cluster's objects", stack.Kubectl(t, "get", "ksvc,revisions,pods", "-n", i.Namespace, "-l", i.Selector(), "-o", "yaml"), "typed-s3cret")
	lacks(t, "the API's list", stack.API(t, http.MethodGet, "/instances", nil).Expect(t, http.StatusOK).Body, "typed-s3cret")
}

func TestRepeatingACreateIsHarmless(t *testing.T) {
	t.Parallel()
	request := harness.CreateRequest(t, stack.HTTPServer(t))
	header := http.Header{"Authorization": {"Bearer " + stack.Secret}}
	codes := make(chan string, 8)
	for range cap(codes) {
		go func() {
			response, err := stack.Send(t.Context(), http.MethodPost, "/instances", header, request)
			codes <- fmt.Sprint(response.Code, err)
		}()
	}
	for range cap(codes) {
		equal(t, "a simultaneous create's answer", <-codes, "201 <nil>")
	}
	i := stack.CreateFrom(t, request)
	i.Echo()

	again := stack.CreateFrom(t, request.With(alwaysOn))
	equal(t, "the mode", again.Mode, i.Mode)
	equal(t, "updated_at", again.UpdatedAt, i.UpdatedAt)
	equal(t, "the number of Revisions", len(i.Revisions()), 1)
	stack.API(t, http.MethodPost, "/instances", request.With(object{"workspace_id": "another"})).Expect(t, http.StatusConflict)
}

func TestAnUpdateTakesEffectForTheVeryNextCall(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t).With(object{"environment": object{"V": "version 0"}}))
	i.Echo()
	for n := 1; n <= 3; n++ {
		want := fmt.Sprint("version ", n)
		i.Put(object{"environment": object{"V": want}})
		equal(t, "the variable", i.Call("env", object{"text": "V"}), want)
	}
	eventually(t, "all but two Revisions, and their secrets, to go", func() error {
		secrets := strings.Fields(stack.Kubectl(t, "get", "secrets", "-n", i.Namespace, "-l", i.Selector(), "-o", "name"))
		if revisions := i.Revisions(); len(revisions) != 2 || len(secrets) != 2 {
			return fmt.Errorf("%d Revisions and %d secrets", len(revisions), len(secrets))
		}
		return nil
	})
}

func TestDeletingRemovesEverythingAndTheIDCanBeUsedAgain(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t).With(object{"environment": object{"V": "first life"}}))
	i.Echo()

	stack.API(t, http.MethodDelete, i.Path(), nil).Expect(t, http.StatusOK)
	reborn := stack.CreateFrom(t, i.Request.With(object{"json_spec": stack.HTTPServer(t)}))
	equal(t, "the first life's variable", reborn.Call("env", object{"text": "V"}), "")

	for range 2 {
		stack.API(t, http.MethodDelete, i.Path(), nil).Expect(t, http.StatusOK)
	}
	contains(t, "the answer", stack.API(t, http.MethodGet, i.Path(), nil).Expect(t, http.StatusNotFound).Body, "instance_not_found")
	eventually(t, "the objects to go", func() error {
		if left := stack.Kubectl(t, "get", "ksvc,revisions,secrets", "-n", i.Namespace, "-l", i.Selector(), "-o", "name"); left != "" || len(i.Pods()) > 0 {
			return fmt.Errorf("left: %s", left)
		}
		return nil
	})
	i.Post(harness.Initialize).Expect(t, http.StatusBadGateway)
}

func TestBadRequestsNameTheFieldAndCreateNothing(t *testing.T) {
	t.Parallel()
	id := uuid.NewString()
	body := func(spec object) object { return harness.CreateRequest(t, spec).With(object{"instance_id": id}) }
	for field, request := range map[string]any{
		"line 1":         `{"instance_id": "` + id + `",`,
		"json_spec.type": body(object{"type": "podman", "image": "x"}),
		"json_spec.port": body(object{"image": "x", "port": 8012}),
		"memory_limit":   body(object{"image": "x", "resources": object{"memory_limit": "-1g"}}),
		"idle_timeout":   body(object{"image": "x", "idle_timeout": "1s"}),
		"workspace_id":   body(object{"image": "x"}).With(object{"workspace_id": nil}),
	} {
		contains(t, "the refusal", stack.API(t, http.MethodPost, "/instances", request).Expect(t, http.StatusBadRequest).Body, field)
	}
	huge := body(object{"image": "x", "padding": strings.Repeat("x", 1<<20)})
	contains(t, "the refusal", stack.API(t, http.MethodPost, "/instances", huge).Expect(t, http.StatusRequestEntityTooLarge).Body, "body")

	stack.API(t, http.MethodGet, "/instances/"+id, nil).Expect(t, http.StatusNotFound)
	stack.API(t, http.MethodPut, "/instances/"+id, object{"port": 8001}).Expect(t, http.StatusNotFound)
	equal(t, "the Services", stack.Kubectl(t, "get", "ksvc", "-A", "-l", "mcp.agentarea.io/instance-id="+id, "-o", "name"), "")
}

func TestOnlyHealthAnswersWithoutTheSecret(t *testing.T) {
	t.Parallel()
	id := uuid.NewString()
	wrong := http.Header{"Authorization": {"Bearer wrong"}, "X-Agentarea-Manager-Authorization": {"Bearer wrong"}}
	for _, route := range []string{
		"GET /instances", "POST /instances", "GET /instances/" + id, "PUT /instances/" + id, "DELETE /instances/" + id,
		"GET /instances/" + id + "/logs", "POST /mcp/" + id + "/mcp", "GET /mcp/some-slug",
	} {
		method, path, _ := strings.Cut(route, " ")
		for _, header := range []http.Header{nil, wrong} {
			response, err := stack.Send(t.Context(), method, path, header, nil)
			must(t, err)
			equal(t, "the status of "+route, response.Code, http.StatusUnauthorized)
		}
	}
	health, err := stack.Send(t.Context(), http.MethodGet, "/health", nil, nil)
	must(t, err)
	contains(t, "health", health.Expect(t, http.StatusOK).Body, `"status":"healthy"`)
}

func TestPullSecretsAndPlacementReachTenantPods(t *testing.T) {
	setLogin := func(password string) {
		manifest := stack.Kubectl(t, "create", "secret", "docker-registry", "e2e-pull", "--docker-server=registry.example",
			"--docker-username=u", "--docker-password="+password, "--dry-run=client", "-o", "jsonpath={.data}")
		stack.Kubectl(t, "patch", "secret", "e2e-pull", "-n", harness.Namespace, "-p", `{"data":`+manifest+`}`)
	}
	stack.Kubectl(t, "create", "secret", "docker-registry", "e2e-pull", "-n", harness.Namespace,
		"--from-file=.dockerconfigjson="+stack.PrivateRegistryLogin(t))
	t.Cleanup(func() { stack.Kubectl(t, "delete", "secret", "e2e-pull", "-n", harness.Namespace) })
	// The same upgrade shows a deployment with no registry for packages.
	stack.Upgrade(t, "--set=imagePullSecrets={e2e-pull}", "--set=packages.registry=", `--set-json=instances.pod={
		"nodeSelector": {"kubernetes.io/os": "linux"}, "priorityClassName": "e2e-tenants",
		"tolerations": [{"key": "tenants", "operator": "Exists"}],
		"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
			{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}}}}`)
	stack.Kubectl(t, "create", "priorityclass", "e2e-tenants", "--value=-5")
	t.Cleanup(func() { stack.Kubectl(t, "delete", "priorityclass", "e2e-tenants") })

	t.Run("a stdio image gets the bridge from an init container", func(t *testing.T) {
		expectStartAsByDocker(t, stack.Create(t, scratchStdioImage(t)), 1)
	})

	t.Run("an image is pinned and pulled with the login", expectPrivateImageRuns)

	i := stack.Create(t, stack.ServeIndex(t).NPX("greeter"))
	i.Echo()
	pod := i.Pods()[0].Spec
	equal(t, "what the bridge starts", pod.Containers[0].Args[1], "npx")
	equal(t, "the pull secret", pod.ImagePullSecrets[0].Name, "e2e-pull")
	equal(t, "the node selector", pod.NodeSelector["kubernetes.io/os"], "linux")
	equal(t, "the toleration", pod.Tolerations[0], corev1.Toleration{Key: "tenants", Operator: corev1.TolerationOpExists})
	equal(t, "the priority", *pod.Priority, -5)
	equal(t, "having a node affinity", pod.Affinity != nil && pod.Affinity.NodeAffinity != nil, true)

	data := func(namespace string) string {
		output, _ := stack.Try("kubectl", "get", "secret", "e2e-pull", "-n", namespace, "-o", "jsonpath={.data}")
		return output
	}
	for _, disturb := range []func(){
		func() { setLogin("second") },
		func() { stack.Kubectl(t, "delete", "secret", "e2e-pull", "-n", i.Namespace) },
	} {
		disturb()
		eventually(t, "a fresh copy", func() error {
			if data(i.Namespace) != data(harness.Namespace) {
				return fmt.Errorf("the copy differs")
			}
			return nil
		})
	}
}
