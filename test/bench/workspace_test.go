//go:build e2e

package bench

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/test/harness"
)

// listWorkspace sets all of a workspace's tools, at its endpoint, beside one instance's. Both use one key.
func listWorkspace(b *testing.B, workspace string, instances []*harness.Instance) {
	for _, i := range instances {
		i.AwaitSleep()
	}
	pods := watchForPods(b, instances[0].Namespace)
	defer pods.Stop()

	key := newKey(b, workspace)
	all, one := withKey("/workspaces/"+workspace+"/mcp", key), withKey(instances[0].MCPPath(), key)
	var toolsOfOne int
	one.first(b, func(s session) { toolsOfOne = s.countTools() })
	side := func(e endpoint, want int) func(int) time.Duration {
		return func(int) time.Duration {
			return e.first(b, func(s session) {
				if got := s.countTools(); got != want || got == 0 {
					b.Fatalf("%s lists %d tools, want %d", e.url, got, want)
				}
			})
		}
	}
	ours, baseline := side(all, len(instances)*toolsOfOne), side(one, toolsOfOne)
	interleave(10, ours, baseline)
	awaitCalm(b, 5*time.Second)
	ourTimes, baselineTimes := interleave(100, ours, baseline)

	// A pod is made some time after the request that wakes it.
	select {
	case event := <-pods.ResultChan():
		b.Fatalf("listing started a pod, or the watch on pods ended: %s %v", event.Type, event.Object)
	case <-time.After(3 * time.Second):
	}
	compareTimes("list_workspace", 3, ourTimes, baselineTimes)
}

// watchForPods takes a namespace that has none, and has an event for each that it gets.
func watchForPods(b *testing.B, namespace string) watch.Interface {
	pods := stack.Kube.CoreV1().Pods(namespace)
	now, err := pods.List(b.Context(), metav1.ListOptions{})
	must(b, err)
	if len(now.Items) > 0 {
		b.Fatalf("%s still has the pod %s", namespace, now.Items[0].Name)
	}
	// Without a version, the API server ends a watch if its cache of pods lags behind etcd.
	events, err := pods.Watch(b.Context(), metav1.ListOptions{ResourceVersion: now.ResourceVersion})
	must(b, err)
	return events
}

// countTools reads every page of the list.
func (s session) countTools() (count int) {
	for _, err := range s.Tools(s.b.Context(), nil) {
		must(s.b, err)
		count++
	}
	return count
}

// newWorkspace returns the id of one that ends with the row, and its keys with it.
func newWorkspace(b *testing.B) string {
	id := "bench-" + uuid.NewString()
	b.Cleanup(func() { purge(b, id) })
	return id
}

// purge asks again while the removal is slow, as it is behind that of many Services.
func purge(b *testing.B, workspace string) {
	eventually(b, "the purge of "+workspace, func() error {
		response := stack.TryPurge(b, workspace)
		if strings.Contains(response.Body, lifecycle.ErrSlow.Error()) {
			return lifecycle.ErrSlow
		}
		response.Expect(b, http.StatusOK)
		return nil
	})
}
