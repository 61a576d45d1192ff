//go:build e2e

package release

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/released"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	// newDefaults turns on what only a new installation gets by itself.
	newDefaults = "--set=sandboxes.publish=false,knative.callPath=revision,instances.hibernation.maxServices=500"
	// awaitOldPods ends when none of Pilotlight's pods is stopping, which helm does not wait for.
	awaitOldPods = "while [ -n \"$(kubectl get pods --namespace " + harness.Namespace +
		" --output jsonpath='{..deletionTimestamp}')\" ]; do sleep 1; done"
	callInterval = 50 * time.Millisecond
)

// TestTheFirstReleaseUpgradesWithNothingLost stores with the first release, and reads with the working tree.
func TestTheFirstReleaseUpgradesWithNothingLost(t *testing.T) {
	stack, err := harness.Connect()
	harness.Must(t, err)
	oldChart, oldImages := buildFirstRelease(t, stack)
	own := ownUser(stack)
	helm := fmt.Sprintf("helm upgrade --install pilotlight --namespace %s --wait --values %q",
		own.namespace, withoutLaterValues(t, removeOwnRelease(t, stack)))
	helm += " --values " + newDatabase(t, stack)
	setSecretsAside(t, stack)

	own.run(t, "%s %q --values %q", helm, oldChart, oldImages)
	t.Cleanup(func() { own.uninstall(t) })
	own.awaitIsolation(t)
	instances, tasks := storeInstances(t, stack), storeTasks(t, stack)
	secrets := readSecrets(t, stack)
	harness.Eventually(t, "the first release's policies", func() error {
		return internetRangeIs(t, stack, "--namespace="+instances["command"].Namespace, "::/0")
	})

	underTraffic(t, stack, instances, helm+" charts/pilotlight")
	harness.Eventually(t, "the new policies", func() error {
		return internetRangeIs(t, stack, "--all-namespaces", "2000::/3")
	})
	secrets.expectUnchanged(t, stack)
	instances.expectWhole(t)
	tasks.expectWhole(t)
	tasks.expectPublishing(t)

	// The admin now follows doctor's advice.
	underTraffic(t, stack, instances, helm+" charts/pilotlight "+newDefaults)
	secrets.expectUnchanged(t, stack)
	instances.expectWhole(t)
	tasks.expectWhole(t)
	tasks.expectUntouchedWhole(t)
	instances.expectWayBack(t, stack)
	instances.expectTokensHold(t, stack)
	instances.expectTeamsEndpoint(t, stack)
	instances.expectHibernation(t, stack)
	expectE2B(t, stack)
}

// buildFirstRelease pushes its images as its own manual says, and returns its chart and the values that name them.
func buildFirstRelease(t *testing.T, stack *harness.Stack) (chart, images string) {
	source, err := released.Checkout(t.Context(), command.Runner{Dir: stack.Checkout})
	harness.Must(t, err)
	registry := stack.Registry()
	newUser(t, stack, source).run(t, "make images ARCH=%s REGISTRY=%s/first PULL_FROM=%s/first", runtime.GOARCH, registry.Host, registry.Cluster)
	return filepath.Join(source, "charts/pilotlight"), filepath.Join(source, ".local/images.yaml")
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
func newDatabase(t *testing.T, stack *harness.Stack) (values string) {
	name := "upgrade_" + rand.String(5)
	execute := func(sql string) {
		// The test's own context has ended by the time of a cleanup.
		conn, err := pgx.Connect(context.Background(), stack.Vars["DATABASE_URL"])
		harness.Must(t, err)
		defer conn.Close(context.Background())
		_, err = conn.Exec(context.Background(), sql)
		harness.Must(t, err)
	}
	execute("CREATE DATABASE " + name)
	t.Cleanup(func() { execute("DROP DATABASE " + name + " WITH (FORCE)") })

	address, err := url.Parse(stack.DatabaseURL(node.Postgres))
	harness.Must(t, err)
	address.Path = name
	values = filepath.Join(t.TempDir(), "database.yaml")
	harness.Must(t, os.WriteFile(values, fmt.Appendf(nil, "database: {url: %q}", address), 0o600))
	return values
}

// underTraffic runs helm while clients call tools in their open sessions, run commands and move files.
// No call may fail, and a command that runs all the while must end well, too.
func underTraffic(t *testing.T, stack *harness.Stack, instances storedInstances, helm string) {
	busy, long := stack.Task(t), stack.Task(t)
	running := long.Start("echo before >log; until [ -e upgraded ]; do sleep 0.2; done; echo after >>log",
		harness.Object{"timeout_seconds": 600})
	long.AwaitStatus(running, "running")

	upgrading, upgraded := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer upgraded()
	clients.Go(func() {
		defer upgraded()
		if _, err := ownUser(stack).try(t, helm+" && "+awaitOldPods); err != nil {
			t.Error(err)
		}
	})
	var calls atomic.Int64
	for name, instance := range instances {
		clients.Go(func() {
			for clock.Sleep(upgrading, callInterval) {
				calls.Add(1)
				if err := instance.echo(t.Context()); err != nil {
					t.Errorf("a call to the %s instance during the upgrade: %v", name, err)
				}
			}
		})
	}
	var written strings.Builder
	commands := 0
	for ; upgrading.Err() == nil; commands++ {
		line := fmt.Sprintln(commands)
		busy.Put("next", line).Expect(t, http.StatusOK)
		busy.Output("cat next >>all")
		written.WriteString(line)
	}
	t.Logf("%d tool calls and %d commands ran during the upgrade", calls.Load(), commands)

	long.Put("upgraded", "").Expect(t, http.StatusOK)
	long.AwaitStatus(running, "completed")
	expectOnNewPod(t, busy, "cat all", strings.TrimSpace(written.String()))
	expectOnNewPod(t, long, "cat log", "before\nafter")
}
