//go:build e2e

package bench

import (
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// wakeProfile splits wakes into three stages, at the moments when the API server tells of the new pod and its address.
type wakeProfile struct {
	b      *testing.B
	stages figures.Steps

	mu sync.Mutex // guards pods
	// pods has the newest pod of each Knative Service.
	pods map[string]podTimes
}

type podTimes struct {
	name               string
	created, addressed time.Time
}

func newWakeProfile(b *testing.B) *wakeProfile {
	p := &wakeProfile{b: b, stages: figures.Steps{}, pods: map[string]podTimes{}}
	harness.Watch(b, stack.Kube.CoreV1().RESTClient(), "pods", "", &corev1.Pod{}, p.see)
	return p
}

func (p *wakeProfile) see(pod *corev1.Pod) {
	service := pod.Labels[serving.ServiceLabelKey]
	if service == "" || pod.DeletionTimestamp != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	times := p.pods[service]
	if times.name != pod.Name {
		times = podTimes{name: pod.Name, created: time.Now()}
	}
	if pod.Status.PodIP != "" && times.addressed.IsZero() {
		times.addressed = time.Now()
	}
	p.pods[service] = times
}

// add takes a wake of that kind, which has ended.
func (p *wakeProfile) add(kind string, s sleeper, began, ended time.Time) {
	var pod podTimes
	eventually(p.b, "the pod that woke "+s.service, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		pod = p.pods[s.service]
		if pod.created.Before(began) || pod.addressed.IsZero() {
			return errors.New("the watch has told of no new pod with an address")
		}
		return nil
	})
	p.stages.Add("wake_"+kind+"_1_to_pod", pod.created.Sub(began))
	p.stages.Add("wake_"+kind+"_2_to_address", pod.addressed.Sub(pod.created))
	p.stages.Add("wake_"+kind+"_3_to_answer", ended.Sub(pod.addressed))
}
