//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/test/harness"
)

// annotate edits the revision template's annotations as `kn service update` does, stamp included.
func annotate(t *testing.T, i *harness.Instance, annotations string) {
	t.Helper()
	stack.Kubectl(t, "patch", "ksvc", i.Slug, "-n", i.Namespace, "--type=merge", "-p",
		`{"spec":{"template":{"metadata":{"annotations":{"client.knative.dev/updateTimestamp":"2026-01-01T00:00:00Z",`+annotations+`}}}}}`)
}

func awaitAutoscaling(t *testing.T, i *harness.Instance, want map[string]string) {
	t.Helper()
	eventually(t, "the autoscaling annotations", func() error {
		got := map[string]string{}
		for key, value := range i.Service().Spec.Template.Annotations {
			if name, ok := strings.CutPrefix(key, autoscaling); ok {
				got[name] = value
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("they are %v, want %v", got, want)
		}
		return nil
	})
}

// reconcile makes the manager look at an instance, and waits for the proof: it repairs a label that is not part of the template.
func reconcile(t *testing.T, i *harness.Instance) {
	t.Helper()
	stack.Kubectl(t, "annotate", "ksvc", i.Slug, "-n", i.Namespace, "mcp.agentarea.io/name=drifted", "--overwrite")
	eventually(t, "a reconcile", func() error {
		if name := i.Service().Annotations["mcp.agentarea.io/name"]; name != i.Name {
			return fmt.Errorf("the name is %q", name)
		}
		return nil
	})
}

func TestAdminEditsAndRecordedModesOutliveEverything(t *testing.T) {
	tuned := stack.Create(t, stack.HTTPServer(t))
	equal(t, "the default mode", tuned.Mode, "serverless")
	untouched := stack.Create(t, stack.HTTPServer(t))
	awaitSettled(t, tuned)
	awaitSettled(t, untouched)

	annotate(t, tuned, `"`+autoscaling+`max-scale":"3","`+autoscaling+`window":"17s","`+autoscaling+`minScale":"1","`+autoscaling+`min-scale":null`)
	edited := map[string]string{
		"max-scale": "3", "minScale": "1", "window": "17s",
		"scale-down-delay": "540s", "scale-to-zero-pod-retention-period": "0s", "target-burst-capacity": "-1",
	}
	reconcile(t, tuned)
	awaitAutoscaling(t, tuned, edited)
	contains(t, "the warnings", fmt.Sprint(tuned.Get().Warnings), "session affinity")
	generations := func() string { return fmt.Sprint(tuned.Service().Generation, untouched.Service().Generation) }
	equal(t, "the Services' generations", generations(), "2 1")

	index := stack.ServeIndex(t)
	installed := stack.Create(t, index.NPX("greeter"))
	memory := createWithVolume(t, memoryServer)
	installed.Echo()
	index.Publish(t, "2.0.0", "true")
	rememberFact(memory)
	memoryPod := &memory.Pods()[0]

	// A new default replaces every manager, so this is the restart as well.
	stack.Upgrade(t, "--set=serverless.enabled=false", "--set=images.bridge="+bridgeWith(t, installed.Get().Image, "BRIDGE=next"))
	awaitText(t, "the package to run on the new bridge", func() string { return envOf(installed, "BRIDGE") }, "next")
	equal(t, "its version", envOf(installed, "VERSION"), "1.0.0")
	awaitOtherPod(t, memory, memoryPod)
	expectFact(t, memory, "a helm upgrade with a new bridge")
	equal(t, "the new default mode", stack.Create(t, stack.HTTPServer(t)).Mode, "always-on")
	for _, i := range []*harness.Instance{tuned, untouched} {
		reconcile(t, i)
		equal(t, "an existing instance's mode", i.Get().Mode, "serverless")
	}
	equal(t, "the Services' generations after the restart", generations(), "2 1")

	tuned.Put(object{"environment": object{"V": "updated"}})
	equal(t, "the variable", tuned.Call("env", object{"text": "V"}), "updated")
	awaitAutoscaling(t, tuned, edited)

	uid := tuned.Service().UID
	stack.Kubectl(t, "delete", "ksvc", tuned.Slug, "-n", tuned.Namespace)
	equal(t, "the restored Service being the old one", tuned.Service().UID == uid, false)
	awaitAutoscaling(t, tuned, edited)

	annotate(t, tuned, `"`+autoscaling+`max-scale":null,"`+autoscaling+`window":null,"`+autoscaling+`minScale":null`)
	reconcile(t, tuned)
	tuned.Put(alwaysOn)
	awaitAutoscaling(t, tuned, map[string]string{"min-scale": "1", "max-scale": "1"})
}

func TestTenReconcilesMakeNoRevision(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t))
	i.Echo()
	for range 10 {
		reconcile(t, i)
	}
	i.Put(object{})
	i.Echo()
	equal(t, "the Service's generation", i.Service().Generation, 1)
	equal(t, "the number of Revisions", len(i.Revisions()), 1)
}

func TestADeletedOrEditedServiceIsRestored(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t).With(object{"environment": object{"V": "intended"}}))
	i.Echo()

	stack.Kubectl(t, "delete", "ksvc,secrets", "-n", i.Namespace, "-l", i.Selector())
	awaitSettled(t, i)
	equal(t, "the variable", i.Call("env", object{"text": "V"}), "intended")

	stack.Kubectl(t, "patch", "ksvc", i.Slug, "-n", i.Namespace, "--type=json", "-p", `[
		{"op":"remove","path":"/metadata/labels"},
		{"op":"add","path":"/spec/template/spec/containers/0/env","value":[{"name":"V","value":"drifted"}]}]`)
	eventually(t, "the edit to be undone", func() error {
		service := i.Service()
		if service.Spec.Template.Spec.Containers[0].Env != nil || service.Labels["networking.knative.dev/visibility"] != "cluster-local" {
			return fmt.Errorf("generation %d has it still", service.Generation)
		}
		return nil
	})
}

func TestWithoutPostgresWarmCallsWorkAndRESTSaysToTryAgain(t *testing.T) {
	i := stack.Create(t, stack.HTTPServer(t).With(alwaysOn))
	session := i.Connect(nil)
	i.Await("running")
	// Enough connections for each gateway replica to have met the instance.
	for range 20 {
		i.Post(harness.Initialize).Expect(t, http.StatusOK)
	}

	task := stack.Task(t)

	t.Run("during the outage", func(t *testing.T) {
		must(t, stack.StopService(t.Context(), node.ServicePostgres))
		t.Cleanup(func() {
			must(t, stack.StartService(context.Background(), node.ServicePostgres))
			stack.AwaitAPI(t)
		})
		_, err := session.Text(t.Context(), "echo", nil)
		must(t, err)
		stack.API(t, http.MethodGet, "/health", nil).Expect(t, http.StatusServiceUnavailable)

		answers := map[string]harness.Response{
			"a create":     stack.API(t, http.MethodPost, "/instances", i.Request),
			"an update":    stack.API(t, http.MethodPut, i.Path(), object{"name": "Renamed"}),
			"an execution": task.Submit(task.Body("true")),
			"an upload":    task.Put("file", "content"),
		}
		for _, route := range []string{
			"GET /instances", "GET " + i.Path(), "GET " + i.Path() + "/health", "GET " + i.Path() + "/tools",
			"POST " + i.Path() + "/stop", "DELETE " + i.Path(), "GET /containers/" + i.ID + "/health",
			"GET /monitoring/status", "GET /installation", "DELETE /workspaces/" + task.WorkspaceID,
		} {
			method, path, _ := strings.Cut(route, " ")
			answers[route] = stack.API(t, method, path, nil)
		}
		for what, answer := range answers {
			if answer.Code != http.StatusServiceUnavailable || answer.Header.Get("Retry-After") == "" {
				t.Errorf("%s gets %d, want 503 with Retry-After: %s", what, answer.Code, answer.Body)
			}
		}
	})
	i.Put(object{"environment": object{"V": "after the outage"}})
	eventually(t, "an update to work again", func() error {
		if got, err := i.TryCall("env", object{"text": "V"}); got != "after the outage" {
			return fmt.Errorf("got %q, %w", got, err)
		}
		return nil
	})
}
