package pool

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

// runtimeQueryTimeout bounds a question to a warm pod, which answers from memory.
const runtimeQueryTimeout = 2 * time.Second

// runtimeCache keeps a route that needs no credential from making pods at will.
type runtimeCache struct {
	// known comes only from pods that no task has had.
	known atomic.Pointer[provider.Runtime]

	// flight guards the rest.
	flight   singleflight.Group
	failure  error
	failedAt time.Time
}

// Runtime implements provider.Provider.
func (p *Pool) Runtime(ctx context.Context) (provider.Runtime, error) {
	if known := p.runtime.known.Load(); known != nil {
		return *known, nil
	}
	select {
	case <-ctx.Done():
		return provider.Runtime{}, context.Cause(ctx)
	// It goes on for the next caller, within the deadlines of starting a pod.
	case answer := <-p.runtime.flight.DoChan("", func() (any, error) { return p.measure(context.WithoutCancel(ctx)) }):
		return answer.Val.(provider.Runtime), answer.Err
	}
}

// learnRuntime asks the youngest warm pod, which shows if the image's tag has moved. Every replica
// does so unasked, since on a busy day there may be no warm pod when a caller wants to know.
func (p *Pool) learnRuntime(ctx context.Context) {
	warm := p.claimable()
	if len(warm) == 0 {
		return
	}
	pod := warm[len(warm)-1]
	image := pod.Annotations[labels.RuntimeImage]
	if known := p.runtime.known.Load(); known != nil && known.Image == image {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, runtimeQueryTimeout)
	defer cancel()
	if facts, err := p.Client(describe(pod)).Activate(ctx, nil); err == nil {
		p.runtime.known.Store(&provider.Runtime{Runtime: facts, Image: image})
	}
}

// measure starts a pod only to learn the runtime.
func (p *Pool) measure(ctx context.Context) (provider.Runtime, error) {
	c := &p.runtime
	if time.Since(c.failedAt) < replaceDelay {
		return provider.Runtime{}, c.failure
	}
	if err := p.guard.Check(); err != nil {
		return provider.Runtime{}, err
	}
	pod := p.template.DeepCopy()
	pod.Labels[labels.Status] = string(provider.Activating)
	var runtime provider.Runtime
	pod, err := p.createCold(ctx, pod)
	if err == nil {
		pod, runtime, err = p.awaitCold(ctx, pod, true)
	}
	if err != nil {
		c.failure, c.failedAt = err, time.Now()
		return runtime, err
	}
	if err := p.delete(ctx, pod.Name, metav1.Preconditions{UID: &pod.UID}); err != nil {
		p.log.Warn("cannot delete the pod that measured the runtime", "error", err)
	}
	return runtime, nil
}
