//go:build e2e

package bench

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/harness"
)

// startSleepers makes ordinary instances in one workspace: each starts once, has its catalog read, and sleeps.
func startSleepers(b *testing.B, workspace string, count int) (sleepers []*harness.Instance) {
	// Enough to keep two cores busy, and few enough for each to start in time.
	const atOnce = 12
	defer logTime(b, "starting the sleepers")()
	spec := stack.HTTPServer(b).With(drowsy)
	for n := range count + atOnce {
		if n >= atOnce {
			awaitRecorded(b, sleepers[n-atOnce])
		}
		if n < count {
			own := object{"name": fmt.Sprint("server-", n), "workspace_id": workspace}
			sleepers = append(sleepers, stack.CreateFrom(b, harness.CreateRequest(b, spec).With(own)))
		}
	}
	awaitFleetAsleep(b)
	return sleepers
}

func awaitRecorded(b *testing.B, i *harness.Instance) {
	eventually(b, "the catalog of "+i.ID, func() error {
		body := stack.API(b, http.MethodGet, i.Path()+"/tools", nil).Body
		if !strings.Contains(body, `"state":"recorded"`) {
			return fmt.Errorf("it is %s", body)
		}
		return nil
	})
}

// awaitFleetAsleep waits until only the harness's own workspace has pods.
// It spares those that are stopping the 30 s for which Knative would wait for more requests.
func awaitFleetAsleep(b *testing.B) {
	eventually(b, "the fleet to sleep", func() error {
		pods := listPods(b, "", labels.InstanceID+","+labels.WorkspaceID+"!="+harness.Workspace)
		for _, pod := range pods {
			if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 1 {
				// If this fails, the next round tries again.
				_ = stack.Kube.CoreV1().Pods(pod.Namespace).Delete(b.Context(), pod.Name, *metav1.NewDeleteOptions(1))
			}
		}
		if len(pods) > 0 {
			return fmt.Errorf("it has %d pods", len(pods))
		}
		return nil
	})
}

// unstarted is instances that are born asleep, ten to a workspace. Each has every
// cluster object and route, but has had no pod, and so takes half the time to make.
type unstarted struct {
	b   *testing.B
	ids []string
}

// newUnstarted comes first in a row, so that its instances are removed last.
// Any other cleanup would wait behind the removal of so many Services.
func newUnstarted(b *testing.B) *unstarted {
	u := &unstarted{b: b}
	b.Cleanup(u.deleteAll)
	return u
}

// fill adds instances until the cluster has that many Knative Services.
func (u *unstarted) fill(services int) {
	// Knative, kube-proxy and the ingress take changes in batches. Each new instance also counts as a pod at first.
	const atOnce = 40
	defer logTime(u.b, fmt.Sprint("filling the cluster to ", services))()
	b, spec := u.b, stack.HTTPServer(u.b).With(drowsy).With(object{"passthrough": true})
	for missing := services - countServices(b); missing > 0; {
		for range min(missing, atOnce-awaitStartingBelow(b, atOnce/2)) {
			n := len(u.ids)
			own := object{"name": fmt.Sprint("server-", n), "workspace_id": fmt.Sprint("fleet-", n/10)}
			request := harness.CreateRequest(b, spec).With(own)
			stack.API(b, http.MethodPost, "/instances", request).Expect(b, http.StatusCreated)
			u.ids = append(u.ids, request["instance_id"].(string))
			missing--
		}
	}
	awaitStartingBelow(b, 1)
	awaitFleetAsleep(b)
	if got := countServices(b); got != services {
		b.Fatalf("the cluster has %d Knative Services, want %d", got, services)
	}
}

// awaitStartingBelow returns how many instances are starting, once that is fewer than limit.
func awaitStartingBelow(b *testing.B, limit int) int {
	var list struct{ Total int }
	eventually(b, "instances to start", func() error {
		stack.API(b, http.MethodGet, "/instances?phase=starting,failed", nil).Expect(b, http.StatusOK).Decode(b, &list)
		if list.Total >= limit {
			time.Sleep(500 * time.Millisecond) // Asking takes from the processors that they need.
			return fmt.Errorf("%d have not", list.Total)
		}
		return nil
	})
	return list.Total
}

// deleteAll is done before the cluster gets busy with the first of them.
func (u *unstarted) deleteAll() {
	var deletions errgroup.Group
	deletions.SetLimit(16)
	for _, id := range u.ids {
		deletions.Go(func() error {
			response, err := stack.Send(context.Background(), http.MethodDelete, "/instances/"+id, asOperator(), nil)
			if err == nil && response.Code != http.StatusOK {
				err = fmt.Errorf("deleting %s gives %d: %s", id, response.Code, response.Body)
			}
			return err
		})
	}
	must(u.b, deletions.Wait())
}

func asOperator() http.Header { return http.Header{"Authorization": {"Bearer " + stack.Secret}} }

func countServices(b *testing.B) int {
	ours := metav1.ListOptions{LabelSelector: labels.InstanceID}
	services, err := stack.Serving.ServingV1().Services("").List(b.Context(), ours)
	must(b, err)
	return len(services.Items)
}
