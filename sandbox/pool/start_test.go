package pool

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// anyService answers for the activation service of every pod.
type anyService struct{}

func (anyService) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}\n"))}, nil
}

// activations answers for every pod, and keeps the requests.
type activations chan string

func (a activations) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	a <- string(body)
	return anyService{}.RoundTrip(request)
}

func TestAMissTakesAPodThatIsStartingAndMeasuresOnlyAnUnknownRuntime(t *testing.T) {
	scheduled := func(pod *corev1.Pod) {
		pod.Spec.NodeName = "node"
		// Ahead of any delay of this test.
		pod.CreationTimestamp.Time = pod.CreationTimestamp.Add(time.Hour)
	}
	p := newPool(t, guard{}, warmPod("stuck", 2*time.Hour, starting, scheduled), warmPod("unscheduled", 0, starting),
		warmPod("first", time.Minute, starting, scheduled), warmPod("second", 0, starting, scheduled))
	requests := make(activations, 1)
	p.transport = requests
	for _, name := range []string{"first", "second"} {
		sandbox, err := p.Claim(t.Context(), name, task)
		if err != nil || sandbox.Name != name || sandbox.LeaseID != name {
			t.Fatalf("got %+v and %v, want the pod %s", sandbox, err, name)
		}
		if request := <-requests; strings.Contains(request, "skip_measuring") != (name == "second") {
			t.Errorf("the pod %s was activated with %s", name, request)
		}
	}
}

func TestAStartWaitsOutAPassingPullFailureAndNamesALastingOne(t *testing.T) {
	for _, c := range []struct {
		message  string
		failsFor time.Duration
		want     string
		after    time.Duration
	}{
		{"pull QPS exceeded", time.Minute, "<nil>", time.Minute},
		{"connection refused", time.Hour, "cannot be pulled so far: connection refused", retryTimeout},
		{"r/i: not found", time.Hour, "is missing or cannot be pulled", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			pod, pods := warmPod("pod", 0, starting), cache.NewStore(cache.MetaNamespaceKeyFunc)
			waiting := &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: c.message}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
			signer, err := protocol.NewSigner([]byte(settings.TokenSecret))
			if err = errors.Join(err, pods.Add(pod)); err != nil {
				t.Fatal(err)
			}
			// An informer would keep the test's clock from moving.
			p := &Pool{signer: signer, transport: anyService{}, cache: &podCache{namespace: pod.Namespace, store: pods}}
			kubelet := time.AfterFunc(c.failsFor-time.Millisecond, func() {
				if err := pods.Update(warmPod("pod", 0)); err != nil {
					t.Error(err)
				}
			})
			defer kubelet.Stop()

			began := time.Now()
			_, _, err = p.activate(t.Context(), "pod", 0, true)
			if took := time.Since(began); !strings.Contains(fmt.Sprint(err), c.want) || took != c.after {
				t.Errorf("%s: got %v after %v, want %q after %v", c.message, err, took, c.want, c.after)
			}
		})
	}
}
