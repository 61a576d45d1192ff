//go:build e2e

// Package release installs Pilotlight as its users do: from the output of `make dist` alone, from a clone,
// with `make demo`, and as an upgrade of the first release.
// It needs the local cluster to itself, so it removes the stack's own release and puts it back afterwards.
package release

import (
	"cmp"
	"flag"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/test/harness"
)

var (
	checkout = flag.String("checkout", "", "the checkout to take dist from and to clone (default the stack's)")
	work     = flag.String("work", "",
		"where to keep the clone and its builds between runs (default a temporary folder)")
)

// Where a release's images are pushed, and the same place as the cluster names it.
const registry, pullFrom = node.HostRegistry + "/release", node.Registry + "/release"

func TestMain(m *testing.M) {
	// The tests of the chart's hook mostly wait, so all four of their installations run together.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestAReleaseInstalls(t *testing.T) {
	stack, err := harness.Connect()
	harness.Must(t, err)
	source, root := cmp.Or(*checkout, stack.Checkout), cmp.Or(*work, t.TempDir())
	dist, clone := newUser(t, stack, filepath.Join(root, "dist")), newUser(t, stack, filepath.Join(root, "clone"))
	removeOwnRelease(t, stack)

	// The demo mostly waits, and the builds need no cluster.
	passed := t.Run("side by side", func(t *testing.T) {
		t.Run("make demo", func(t *testing.T) {
			t.Parallel()
			playTheDemo(t, newUser(t, stack, source))
		})
		t.Run("build", func(t *testing.T) {
			t.Parallel()
			unpackDist(t, dist, source)
			buildClone(t, clone, source)
		})
	})
	if !passed {
		return
	}
	t.Run("from dist", func(t *testing.T) { liveALife(t, dist) })
	t.Run("from a clone", func(t *testing.T) {
		clone.begin(t)
		clone.install(t, "--set=bundled.persistent=false")
		clone.useTheCLI(t)
	})
}

// unpackDist installs the CLI and pushes the images, from nothing but the files of a release.
func unpackDist(t *testing.T, dist *user, source string) {
	dist.run(t, "rm -rf ./* && cp %q/dist/* . && sha256sum --check SHA256SUMS", source)
	version := dist.run(t, "helm show chart pilotlight-*.tgz | sed -n 's/^appVersion: //p'")
	for _, name := range []string{"pilotlight", "kn-pilotlight"} {
		dist.run(t, "install -D %[1]s-%[2]s-linux-%[3]s bin/%[1]s", name, version, runtime.GOARCH)
		expect(t, name+"'s version", dist.run(t, "%s version", name), version)
	}
	dist.run(t, "pilotlight images push pilotlight-images-%s.tar %s --pull-from %s > images.yaml",
		version, registry, pullFrom)
	dist.chart, dist.images = "pilotlight-"+version+".tgz", "images.yaml"
}

func buildClone(t *testing.T, clone *user, source string) {
	clone.run(t, "if [ -d .git ]; then git pull --rebase; else git clone %q .; fi", "file://"+source)
	clone.run(t, "make images ARCH=%s REGISTRY=%s PULL_FROM=%s", runtime.GOARCH, registry, pullFrom)
	clone.run(t, "CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/pilotlight")
	clone.chart, clone.images = "charts/pilotlight", ".local/images.yaml"
}

// liveALife installs, tests, uses, upgrades, uninstalls and installs again.
func liveALife(t *testing.T, u *user) {
	u.begin(t)
	expect(t, "an install with no StorageClass", u.failWithoutDefaultClass(t),
		"set bundled.storageClass, or bundled.persistent=false")
	u.install(t, "")
	report := u.run(t, "helm test pilotlight --namespace %s --logs", u.namespace)
	for _, promise := range []string{"ok: an MCP server starts and answers a call", "ok: a sandbox runs a command"} {
		expect(t, "helm test", report, promise)
	}
	u.useTheCLI(t)
	t.Log(u.run(t, "pilotlight doctor"))

	secrets := func() string {
		return u.run(t, "kubectl get secret pilotlight pilotlight-attestation --namespace %s --output jsonpath='{.items[*].data}' | sha256sum", u.namespace)
	}
	generated := secrets()
	expectAllKept := func(after string) {
		t.Helper()
		expect(t, "the secrets' digest after "+after, secrets(), generated)
		expect(t, "the tool's answer after "+after,
			u.run(t, "pilotlight instance call files list_allowed_directories"), "/tmp")
		expect(t, "the task's file after "+after, u.run(t, "pilotlight sandbox run --task notes -- cat note.txt"), "42")
	}
	u.install(t, "--set=log.level=DEBUG")
	expectAllKept("an upgrade")

	u.uninstall(t)
	for kinds, want := range map[string]int{
		"mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings": 0,
		"clusterroles,clusterrolebindings,deployments,statefulsets":                                                                   0,
		"persistentvolumeclaims": 3,
	} {
		if left := strings.Fields(u.run(t, "kubectl get %s --all-namespaces --selector app.kubernetes.io/name=pilotlight --output name", kinds)); len(left) != want {
			t.Errorf("the uninstall left %v, want %d", left, want)
		}
	}
	workspace := u.run(t, "kubectl get ksvc --all-namespaces --selector %s --output jsonpath='{.items[0].metadata.namespace}'", u.selector())
	u.run(t, "kubectl run any --image any --namespace %s --dry-run=server", workspace)

	u.install(t, "")
	expectAllKept("an uninstall and an install")
}

// removeOwnRelease uninstalls what `make up` installed, until the test ends. It returns a file of the release's values.
func removeOwnRelease(t *testing.T, stack *harness.Stack) (values string) {
	own := ownUser(stack)
	values = filepath.Join(t.TempDir(), "values.yaml")
	harness.Must(t, os.WriteFile(values,
		[]byte(own.run(t, "helm get values pilotlight --namespace %s --output yaml", own.namespace)), 0o600))
	t.Cleanup(func() {
		own.run(t, "helm upgrade --install pilotlight charts/pilotlight --namespace %s --values %q --wait",
			own.namespace, values)
		own.awaitIsolation(t)
	})
	own.uninstall(t)
	return values
}

// ownUser works in the checkout, on the namespace that the harness reaches.
func ownUser(stack *harness.Stack) *user {
	return &user{stack: stack, dir: stack.Checkout, namespace: harness.Namespace}
}

func expect(t *testing.T, what, got, part string) {
	t.Helper()
	if part == "" || !strings.Contains(got, part) {
		t.Errorf("%s lacks %q: %s", what, part, got)
	}
}
