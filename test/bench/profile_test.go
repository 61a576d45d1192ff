//go:build e2e

package bench

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// wakeProfile splits wakes into three stages, at the moments when the API server tells of the new pod and its address.
type wakeProfile struct {
	mu sync.Mutex // guards pods
	// pods has the newest pod of each Knative Service.
	pods map[string]*podTimes
	// stages are by the names of their reports.
	stages map[string]*samples
}

type podTimes struct {
	name               string
	created, addressed time.Time
}

// newWakeProfile must come before the Services do. It reports when the row ends.
func newWakeProfile(b *testing.B) *wakeProfile {
	p := &wakeProfile{pods: map[string]*podTimes{}, stages: map[string]*samples{}}
	events, err := stack.Kube.CoreV1().Pods("").Watch(b.Context(),
		metav1.ListOptions{LabelSelector: serving.ServiceLabelKey, ResourceVersion: "0"})
	must(b, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range events.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && pod.DeletionTimestamp == nil {
				p.see(pod)
			}
		}
	})
	b.Cleanup(func() {
		events.Stop()
		watching.Wait()
		for name, times := range p.stages {
			sheet.Reports[name] = figures.Summarise(*times, "ms", nil)
		}
	})
	return p
}

func (p *wakeProfile) see(pod *corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	service := pod.Labels[serving.ServiceLabelKey]
	if p.pods[service] == nil || p.pods[service].name != pod.Name {
		p.pods[service] = &podTimes{name: pod.Name, created: time.Now()}
	}
	if times := p.pods[service]; pod.Status.PodIP != "" && times.addressed.IsZero() {
		times.addressed = time.Now()
	}
}

// add takes a wake of that kind. One whose pod the watch has not told of in time is left out, as the count shows.
func (p *wakeProfile) add(kind string, s sleeper, began, ended time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pod := p.pods[s.service]
	if pod == nil || pod.created.Before(began) || pod.addressed.IsZero() {
		return
	}
	for stage, took := range map[string]time.Duration{
		"1_to_pod": pod.created.Sub(began), "2_to_address": pod.addressed.Sub(pod.created),
		"3_to_answer": ended.Sub(pod.addressed),
	} {
		name := "wake_" + kind + "_" + stage
		if p.stages[name] == nil {
			p.stages[name] = &samples{}
		}
		p.stages[name].AddTime(took)
	}
}

// profileExecutions reports the steps of that many more executions, from their traces. run makes one.
func profileExecutions(b *testing.B, key string, count int, run func(caller, int)) {
	c, collector := newCaller(b), stack.Collect(b)
	var traces []string
	for round := range count {
		var trace string
		trace, c.traceparent = harness.NewTrace()
		traces = append(traces, trace)
		run(c, round)
	}
	steps := map[string]samples{}
	for _, trace := range traces {
		eventually(b, "an execution's trace", func() error { return hasExecution(collector.Joined(trace)) })
		for _, span := range collector.Joined(trace) {
			if span.Name == "execution" || span.Parent != nil && span.Parent.Name == "execution" {
				times := steps[span.Name]
				times.AddTime(span.Duration)
				steps[span.Name] = times
			}
		}
	}
	for name, times := range steps {
		sheet.Reports[key+"_span_"+name] = figures.Summarise(times, "ms", nil)
	}
}

func hasExecution(spans []*harness.Span) error {
	if !slices.ContainsFunc(spans, func(span *harness.Span) bool { return span.Name == "execution" }) {
		return fmt.Errorf("it has only %d other spans", len(spans))
	}
	return nil
}
