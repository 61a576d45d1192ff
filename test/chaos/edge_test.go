//go:build e2e

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	callsPerEdge = 4
	// edgeWidth covers the time from the autoscaler's decision on zero until the pod has been told to stop and has no endpoint.
	edgeWidth = 800 * time.Millisecond
	// The calls of one edge come this close together.
	edgeSpread = 100 * time.Millisecond
)

// sleeper is an instance, and what the autoscaler wants of it.
type sleeper struct {
	*instance
	wantsNone atomic.Bool
	// decided has no buffer, so a decision on zero counts only if the caller is waiting for it.
	decided chan struct{}
}

// callOnEdges starts instances that sleep soon, and calls each just as the autoscaler takes its pod away.
func (r *run) callOnEdges(instances, edges int) {
	r.record(func(h *history.History) { h.EdgeCalls = instances * edges * callsPerEdge })
	var callers sync.WaitGroup
	defer callers.Wait()
	sleepers := map[string]*sleeper{}
	for n := range instances {
		s := &sleeper{instance: r.newInstance(workspaces[0], r.workload.With(drowsy)), decided: make(chan struct{})}
		sleepers[s.id] = s
		callers.Go(func() {
			// The errors are in the history.
			if r.create(s.instance) == nil {
				r.rideEdges(r.random(fmt.Sprint("edge ", n)), s, edges)
				_ = r.delete(s.instance)
			}
		})
	}
	serving := r.stack.Serving.ServingV1().RESTClient()
	harness.Watch(r.t, serving, "revisions", namespaceOf(workspaces[0]), &servingv1.Revision{}, func(revision *servingv1.Revision) {
		s, desired := sleepers[revision.Labels[labels.InstanceID]], revision.Status.DesiredReplicas
		if s == nil || desired == nil {
			return
		}
		if already := s.wantsNone.Swap(*desired == 0); *desired == 0 && !already {
			select {
			case s.decided <- struct{}{}:
			default:
			}
		}
	})
}

// rideEdges keeps one session, as a client does whose server sleeps.
func (r *run) rideEdges(random *rand.Rand, s *sleeper, edges int) {
	var session *harness.Session
	if r.call(history.List, func(ctx context.Context) (err error) {
		session, err = r.dial(ctx, s.instance)
		return err
	}) != nil {
		return
	}
	defer session.Close()
	call := func(kind history.Kind) {
		_ = r.call(kind, func(ctx context.Context) error { return s.checkName(ctx, session) })
	}
	call(history.Tool)
	for last := time.Now(); edges > 0 && time.Since(last) < harness.Patience; {
		select {
		case <-time.After(3 * time.Second):
			// The old pod may have answered the last calls, which then woke nothing.
			if s.wantsNone.Load() {
				call(history.Tool)
			}
		case <-s.decided:
			edges, last = edges-1, time.Now()
			// Most come early, where the race is closest.
			offset := time.Duration(random.Float64() * random.Float64() * float64(edgeWidth))
			var burst sync.WaitGroup
			for range callsPerEdge {
				delay := offset + upTo(random, edgeSpread)
				burst.Go(func() {
					time.Sleep(delay)
					call(history.Edge)
				})
			}
			burst.Wait()
		}
	}
}
