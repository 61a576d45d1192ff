//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

func envOf(i *harness.Instance, name string) string { return i.Call("env", object{"name": name}) }

func TestAnNpxPackageIsInstalledOnceAndChangesOnlyAtAnUpdate(t *testing.T) {
	t.Parallel()
	index := stack.ServeIndex(t)
	// The script leaves behind all that it can see of the install.
	index.Publish(t, "1.0.0", `{ env; cat /proc/1/cmdline; ls /run/secrets /var/run/secrets; true; } > "$HOME/left"`)
	i := stack.Create(t, index.NPX("greeter", "--key", "argument-s3cret").With(drowsy).With(object{"environment": object{"KEY": "variable-s3cret"}}))
	contains(t, "the server's arguments", i.Call("argv", object{}), `/.bin/greet","--key","argument-s3cret"]`)
	equal(t, "the server's variable", envOf(i, "KEY"), "variable-s3cret")
	seen := envOf(i, "LEFT")
	contains(t, "what the install saw", seen, "npm_package_name=greeter")
	for _, private := range []string{"s3cret", "PILOTLIGHT_BRIDGE_TOKEN", "kubernetes.io"} {
		lacks(t, "what the install saw", seen, private)
	}
	first := i.Get()
	contains(t, "the image", first.PinnedImage, "/pilotlight-packages@sha256:")
	equal(t, "the API's version", first.Package.Version, "1.0.0")
	equal(t, "what the bridge starts", i.Service().Spec.Template.Spec.Containers[0].Args[1], "greet")

	index.Publish(t, "2.0.0", "true")
	index.Down.Store(true)
	i.AwaitSleep()
	equal(t, "the version after a wake with no registry", envOf(i, "VERSION"), "1.0.0")

	index.Down.Store(false)
	stack.API(t, http.MethodPost, i.Path()+"/stop", nil).Expect(t, http.StatusOK)
	i.Put(alwaysOn)
	equal(t, "the version after a stop and a new mode", envOf(i, "VERSION"), "1.0.0")
	equal(t, "the image", i.Get().PinnedImage, first.PinnedImage)

	i.Put(object{})
	equal(t, "the version after an update", envOf(i, "VERSION"), "2.0.0")
	equal(t, "the API's version", i.Get().Package.Version, "2.0.0")
	awaitEvents(t, i, "Installed greet 1.0.0", "Installed greet 2.0.0", "InstanceStopped")
	eventually(t, "the install pods to go", func() error {
		if pods := stack.Kubectl(t, "get", "pods", "--namespace="+i.Namespace, "--output=name", "--selector=mcp.agentarea.io/install,"+i.Selector()); pods != "" {
			return fmt.Errorf("there is %s", pods)
		}
		return nil
	})
}

func TestAUvxPackageWakesWithNoIndex(t *testing.T) {
	t.Parallel()
	index := stack.ServeIndex(t)
	i := stack.Create(t, index.UVX("greeter@1.0.0", "--loud").With(drowsy))
	equal(t, "the answer", i.Call("about", object{}), "1.0.0 --loud")
	equal(t, "the API's version", i.Get().Package.Version, "1.0.0")

	asked := index.Requests.Load()
	i.AwaitSleep()
	equal(t, "the answer after a wake", i.Call("about", object{}), "1.0.0 --loud")
	equal(t, "the requests to the index", index.Requests.Load(), asked)
}

func TestTwoWorkspacesNeverShareAnInstall(t *testing.T) {
	t.Parallel()
	index := stack.ServeIndex(t)
	index.Publish(t, "1.0.0", `hostname > "$HOME/left"`)
	var both []*harness.Instance
	for _, workspace := range []string{harness.Workspace, "e2e-neighbour"} {
		both = append(both, stack.CreateFrom(t, harness.CreateRequest(t, index.NPX("greeter@1.0.0")).With(object{"workspace_id": workspace})))
	}
	for _, i := range both {
		contains(t, "the pod that installed it", envOf(i, "LEFT"), i.Slug+"-install-")
	}
}

func TestAFailedInstallIsNamedAndRetried(t *testing.T) {
	t.Parallel()
	index, down := stack.ServeIndex(t), stack.ServeIndex(t)
	down.Down.Store(true)
	failing := map[string]*harness.Instance{}
	for cause, spec := range map[string]object{
		"is down":            down.NPX("greeter"),
		"cannot be reached":  down.UVX("greeter"),
		"no such package":    index.NPX("absent"),
		"or version":         index.UVX("greeter@9"),
		"no such executable": index.UVX("--from", "greeter", "absent"),
	} {
		failing[cause] = stack.Create(t, spec)
	}
	for cause, i := range failing {
		contains(t, "the cause", startFailure(t, i), cause)
		stack.API(t, http.MethodDelete, i.Path(), nil).Expect(t, http.StatusOK) // Its retries would only load the node.
	}

	flaky := stack.ServeIndex(t)
	flaky.Publish(t, "1.0.0", "echo the script gives up; exit 1")
	i := stack.Create(t, flaky.NPX("greeter"))
	contains(t, "the cause", startFailure(t, i), "the package could not be installed: the installer exited")
	contains(t, "the logs", stack.API(t, http.MethodGet, i.Path()+"/logs", nil).Body, "the script gives up")
	flaky.Publish(t, "1.0.1", "true")
	equal(t, "the version", i.Await("running").Package.Version, "1.0.1") // No call prompts the retry.
}

func TestWhatAnInstallCannotDoRunsThePlainWay(t *testing.T) {
	t.Parallel()
	index := stack.ServeIndex(t)
	i := stack.Create(t, object{"type": "command", "command": "npx -y greeter", "environment": object{"npm_config_registry": index.URL}})
	equal(t, "the version", envOf(i, "VERSION"), "1.0.0")
	view := i.Get()
	equal(t, "the pinned image", view.PinnedImage, "")
	contains(t, "the warnings", strings.Join(view.Warnings, "\n"), "downloaded at every wake: the variable npm_config_registry")
}
