package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/podmeta"
	"github.com/agentarea/pilotlight/internal/podstatus"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

const (
	// startTimeout covers pulling and unpacking a large image.
	startTimeout = 5 * time.Minute
	// retryTimeout is how long a failed pull is waited out. It covers three of the kubelet's retries, which
	// come after 10, 20 and 40 s, and gives an execution the cause well before its time in the queue is up.
	retryTimeout = 2 * time.Minute
	// probeInterval spaces the calls to a pod that has an address, but does not listen yet.
	probeInterval = 50 * time.Millisecond
	// probeBackoff stretches that interval to this fraction of the wait so far.
	probeBackoff = 40
	// schedulingTimeout is how long a cold pod waits for a node when there is no pool to wait in its place.
	schedulingTimeout = 20 * time.Second
)

var errNoRoom = fmt.Errorf("%w: the cluster has no room for another pod", provider.ErrFull)

func (p *Pool) create(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var err error
	if pod.OwnerReferences, err = podmeta.NamespaceOwner(call, p.kube.CoreV1(), pod.Namespace); err == nil {
		pod, err = p.pods.Create(call, pod, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, classifyAPIError("create a pod", err)
	}
	p.cache.await(ctx, pod.Name, func(cached *corev1.Pod) bool { return cached != nil })
	return pod, nil
}

// createCold makes a pod outside the pool.
func (p *Pool) createCold(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	// A warm pod that waits for a node will get the next room, and tells a cluster autoscaler to make some.
	waitsForNode := func(pod *corev1.Pod) bool { return isWarm(pod) && p.current(pod) && unschedulable(pod) }
	if slices.ContainsFunc(p.cache.list(), waitsForNode) {
		return nil, errNoRoom
	}
	return p.create(ctx, pod)
}

// awaitCold activates a pod that is outside the pool, or else deletes it. Without measure it learns no runtime.
func (p *Pool) awaitCold(ctx context.Context, made *corev1.Pod, measure bool,
) (pod *corev1.Pod, runtime provider.Runtime, err error) {
	waitForNode := schedulingTimeout
	if p.settings.Max > 0 {
		waitForNode = 0
	}
	if pod, runtime, err = p.activate(ctx, made.Name, waitForNode, measure); err == nil {
		if err = p.guard.Recheck(pod); err != nil {
			// In an upgrade the webhook and the manager disagree for some seconds.
			err = fmt.Errorf("%w: the new pod's attestation does not hold: %w", provider.ErrFull, err)
		}
	}
	if err != nil {
		return nil, runtime, errors.Join(err, p.delete(ctx, made.Name, metav1.Preconditions{UID: &made.UID}))
	}
	if measure {
		p.runtime.known.Store(&runtime)
	}
	return pod, runtime, nil
}

// activate waits for a pod's service, and has it prepare the runtime. It waits for a node only as long as waitForNode.
func (p *Pool) activate(ctx context.Context, name string, waitForNode time.Duration, measure bool,
) (_ *corev1.Pod, none provider.Runtime, _ error) {
	began := time.Now()
	var failingSince time.Time
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout,
		fmt.Errorf("pod %s did not start within %v; see its events", name, startTimeout))
	defer cancel()
	for {
		changed, pod, pause := p.cache.changed(), p.cache.get(name), resyncInterval
		if pod == nil {
			return nil, none, fmt.Errorf("%w: the new pod was deleted", provider.ErrFull)
		}
		problem, retrying := cmp.Or(endReason(pod), podstatus.CannotStart(pod)), podstatus.Retrying(pod)
		switch {
		case retrying == "":
			failingSince = time.Time{}
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= retryTimeout:
			problem = cmp.Or(problem, retrying)
		}
		if problem != "" {
			// The kubelet turns down with OutOfpods, OutOfcpu and the like what the scheduler thought would fit.
			if pod.DeletionTimestamp != nil || strings.HasPrefix(pod.Status.Reason, "OutOf") {
				return nil, none, fmt.Errorf("%w: %s", provider.ErrFull, problem)
			}
			return nil, none, errors.New("the sandbox cannot start: " + problem)
		}
		if unschedulable(pod) && time.Since(began) >= waitForNode {
			return nil, none, errNoRoom
		}
		if pod.Status.PodIP != "" && retrying == "" {
			runtime, err := p.activateService(ctx, pod, measure)
			if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
				return pod, runtime, err
			}
			// In a burst pods start slowly and change often, and calling each at every change would slow them more.
			changed, pause = nil, min(max(time.Since(began)/probeBackoff, probeInterval), resyncInterval)
		}
		if !clock.Await(ctx, pause, changed) {
			return nil, none, context.Cause(ctx)
		}
	}
}

func (p *Pool) activateService(ctx context.Context, pod *corev1.Pod, measure bool,
) (runtime provider.Runtime, err error) {
	var image *protocol.Image
	if p.image != nil {
		if image, err = p.image(ctx); err != nil {
			// Not wrapped: a registry's dial error is not the pod's.
			return runtime, errors.New("the sandbox cannot start: " + err.Error())
		}
	}
	if client := p.Client(describe(pod)); measure {
		runtime.Runtime, err = client.Activate(ctx, image)
	} else {
		err = client.ActivateUnmeasured(ctx, image)
	}
	if err != nil {
		return runtime, fmt.Errorf("the sandbox cannot be activated: %w", err)
	}
	if image != nil {
		repository, _, _ := strings.Cut(p.settings.RuntimeImage, "@")
		runtime.Image = repository + "@" + image.Digest
	} else {
		runtime.Image = runningImage(cmp.Or(p.cache.get(pod.Name), pod))
	}
	return runtime, nil
}
