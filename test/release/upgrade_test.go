//go:build e2e

package release

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/released"
	"github.com/agentarea/pilotlight/test/harness"
)

// newDefaults turns on what only a new installation gets by itself.
const newDefaults = "--set=sandboxes.publish=false,knative.callPath=revision,instances.hibernation.maxServices=500"

// TestTheFirstReleaseUpgradesWithNothingLost stores with the first release, and reads with the working tree.
func TestTheFirstReleaseUpgradesWithNothingLost(t *testing.T) {
	stack, err := harness.Connect()
	harness.Must(t, err)
	first := buildFirstRelease(t, stack)
	own := ownUser(stack)
	helm := fmt.Sprintf("helm upgrade --install pilotlight --namespace %s --wait --values %q",
		own.namespace, withoutLaterValues(t, removeOwnRelease(t, stack)))
	helm += " --values " + newDatabase(t, stack)
	setSecretsAside(t, stack)

	own.run(t, "%s %q --values %q", helm, first.chart, first.images)
	t.Cleanup(func() {
		if t.Failed() {
			logWarnings(t, stack)
		}
		own.uninstall(t)
	})
	own.awaitIsolation(t)
	sleepers := createSleepers(t, stack)
	instances, tasks := storeInstances(t, stack), storeTasks(t, stack)
	sleepers.awaitSleep(t)
	bridged := append(instances.commands(), sleepers.npx, sleepers.uvx)
	oldImages := servedImages(bridged)
	secrets := readSecrets(t, stack)
	harness.Eventually(t, "the first release's policies", func() error {
		return internetRangeIs(t, stack, "--namespace="+instances["always-on command"].Namespace, "::/0")
	})

	stopCalls := instances.keepCalling(t)
	upgradeUnderCommands(t, stack, helm+" charts/pilotlight")
	harness.Eventually(t, "the commands to move to the new bridge", func() error {
		for n, image := range servedImages(bridged) {
			if image == "" || image == oldImages[n] {
				return fmt.Errorf("%s still runs %s: %q", bridged[n].Slug, image, bridged[n].Get().Warnings)
			}
		}
		return nil
	})
	harness.Eventually(t, "the new policies", func() error {
		return internetRangeIs(t, stack, "--all-namespaces", "2000::/3")
	})
	secrets.expectUnchanged(t, stack)
	instances.expectWhole(t)
	tasks.expectWhole(t)
	tasks.expectPublishing(t)
	sleepers.expectWhole(t)
	first.expectOldClientsWork(t, stack)

	// The admin now follows doctor's advice.
	upgradeUnderCommands(t, stack, helm+" charts/pilotlight "+newDefaults)
	stopCalls()
	secrets.expectUnchanged(t, stack)
	instances.expectWhole(t)
	tasks.expectWhole(t)
	tasks.expectUntouchedWhole(t)
	sleepers.expectWhole(t)
	instances.expectWayBack(t, stack)
	instances.expectTokensHold(t, stack)
	instances.expectTeamsEndpoint(t, stack)
	instances.expectHibernation(t)
	expectE2B(t, stack)
}

// firstRelease has the paths of its source and chart, of the values that name its images, and of its CLI's folder.
type firstRelease struct{ source, chart, images, bin string }

// buildFirstRelease takes it from the history, and pushes its images as its own manual says.
func buildFirstRelease(t *testing.T, stack *harness.Stack) firstRelease {
	source, err := released.Checkout(t.Context(), command.Runner{Dir: stack.Checkout})
	harness.Must(t, err)
	first := firstRelease{
		source: source,
		chart:  filepath.Join(source, "charts/pilotlight"),
		images: filepath.Join(source, ".local/images.yaml"),
		bin:    filepath.Join(source, ".local/cli"),
	}
	builder, registry := newUser(t, stack, source), stack.Registry()
	builder.run(t, "make images ARCH=%s REGISTRY=%s/first PULL_FROM=%s/first",
		runtime.GOARCH, registry.Host, registry.Cluster)
	builder.run(t, "CGO_ENABLED=0 go build -trimpath -o %q/ ./cmd/pilotlight", first.bin)
	return first
}

// servedImages returns the image of each instance's newest ready Revision.
func servedImages(instances []*harness.Instance) []string {
	images := make([]string, len(instances))
	for n, instance := range instances {
		ready := instance.Service().Status.LatestReadyRevisionName
		for _, revision := range instance.Revisions() {
			if revision.Name == ready {
				images[n] = revision.Spec.Containers[0].Image
			}
		}
	}
	return images
}

// withoutLaterValues copies a file of the stack's values, without those that the first release's chart would refuse.
func withoutLaterValues(t *testing.T, file string) (older string) {
	content, err := os.ReadFile(file)
	harness.Must(t, err)
	var values map[string]any
	harness.Must(t, yaml.Unmarshal(content, &values))
	delete(values, "external")
	unstructured.RemoveNestedField(values, "auth", "oidc")
	unstructured.RemoveNestedField(values, "sandboxes", "templates")
	unstructured.RemoveNestedField(values, "sandboxes", "listener")
	unstructured.RemoveNestedField(values, "instances", "perWorkspace")
	return harness.WriteJSON(t, values)
}

// newDatabase makes one that no release has migrated, and returns a file of the chart's values that names it.
// From then on the stack's SQL goes to it, too.
func newDatabase(t *testing.T, stack *harness.Stack) (values string) {
	name, own := "upgrade_"+rand.String(5), stack.Vars["DATABASE_URL"]
	execute := func(sql string) {
		// The test's own context has ended by the time of a cleanup.
		conn, err := pgx.Connect(context.Background(), own)
		harness.Must(t, err)
		defer conn.Close(context.Background())
		_, err = conn.Exec(context.Background(), sql)
		harness.Must(t, err)
	}
	execute("CREATE DATABASE " + name)
	t.Cleanup(func() { execute("DROP DATABASE " + name + " WITH (FORCE)") })

	renamed := func(databaseURL string) string {
		address, err := url.Parse(databaseURL)
		harness.Must(t, err)
		address.Path = name
		return address.String()
	}
	stack.Vars["DATABASE_URL"] = renamed(own)
	address := renamed(stack.DatabaseURL(node.Postgres))
	values = filepath.Join(t.TempDir(), "database.yaml")
	harness.Must(t, os.WriteFile(values, fmt.Appendf(nil, "database: {url: %q}", address), 0o600))
	return values
}
