package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

// Claim implements provider.Provider.
func (p *Pool) Claim(ctx context.Context, leaseID string, task protocol.Task) (provider.Sandbox, error) {
	if err := p.guard.Check(); err != nil {
		return provider.Sandbox{}, fmt.Errorf("%w: %w", provider.ErrFull, err)
	}
	pod, err := p.claimFirst(ctx, p.claimable(), leaseID, task)
	if err == nil && pod == nil {
		p.misses.Add(1)
		pod, err = p.claimCold(ctx, leaseID, task)
	}
	if err != nil {
		return provider.Sandbox{}, err
	}
	sandbox := describe(pod)
	sandbox.Isolation = p.guard.Level()
	return sandbox, nil
}

// claimCold takes a pod that the refill is starting, which has a head start, or else starts one.
func (p *Pool) claimCold(ctx context.Context, leaseID string, task protocol.Task) (*corev1.Pod, error) {
	pod, err := p.claimFirst(ctx, p.starting(time.Now()), leaseID, task)
	if err == nil && pod == nil {
		pod, err = p.createCold(ctx, claimed(p.template, leaseID, task))
	}
	if err != nil {
		return nil, err
	}
	p.cache.await(ctx, pod.Name, func(cached *corev1.Pod) bool { return cached == nil || !isWarm(cached) })
	// Warm pods keep the runtime known, if there are any.
	measure := p.runtime.known.Load() == nil || p.settings.Max == 0
	pod, _, err = p.awaitCold(ctx, pod, measure)
	return pod, err
}

// claimable returns the warm pods that are ready and of today's template, oldest first.
func (p *Pool) claimable() []*corev1.Pod { return p.warmPods(isActivated) }

// starting returns the warm pods that are as likely to start as a new one, oldest first.
func (p *Pool) starting(now time.Time) []*corev1.Pod {
	return p.warmPods(func(pod *corev1.Pod) bool {
		young := now.Sub(pod.CreationTimestamp.Time) < replaceDelay
		// In chroot mode the refill may be sending the image, which a claim would send again.
		return isActivated(pod) || p.image == nil && young && pod.Spec.NodeName != "" && startBlocker(pod) == ""
	})
}

func (p *Pool) warmPods(wanted func(*corev1.Pod) bool) []*corev1.Pod {
	pods := slices.DeleteFunc(p.cache.list(), func(pod *corev1.Pod) bool {
		return !isWarm(pod) || !wanted(pod) || !p.current(pod) || endReason(pod) != "" || onDeadNode(pod)
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

func (p *Pool) current(pod *corev1.Pod) bool {
	return pod.Labels[templateLabel] == p.template.Labels[templateLabel]
}

// claimFirst returns nil if none of the warm pods is to be had.
func (p *Pool) claimFirst(ctx context.Context, pods []*corev1.Pod, leaseID string, task protocol.Task,
) (*corev1.Pod, error) {
	for _, pod := range pods {
		if _, taken := p.taken.LoadOrStore(pod.UID, nil); taken {
			continue
		}
		won, err := p.labelForTask(ctx, pod, leaseID, task)
		if won != nil {
			return won, nil
		}
		p.taken.Delete(pod.UID)
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// labelForTask puts the task's labels on a pod, unless it has become another's. The resource version makes that atomic.
func (p *Pool) labelForTask(ctx context.Context, pod *corev1.Pod, leaseID string, task protocol.Task) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for isWarm(pod) && endReason(pod) == "" && p.guard.Recheck(pod) == nil {
		next := claimed(pod, leaseID, task)
		p.settings.annotateForEviction(next)
		won, err := p.pods.Update(ctx, next, metav1.UpdateOptions{})
		if err == nil {
			return won, nil
		}
		if apierrors.IsConflict(err) {
			// It may have been only the kubelet's report.
			pod, err = p.pods.Get(ctx, pod.Name, metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) {
			break
		}
		if err != nil {
			return nil, classifyAPIError("claim a pod", err)
		}
	}
	return nil, nil
}

// classifyAPIError marks the temporary failures of the API server and the webhook with provider.ErrFull.
func classifyAPIError(action string, err error) error {
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"),
		strings.Contains(err.Error(), "status unknown for quota"):
		return fmt.Errorf("%w: the sandboxes' ResourceQuota is used up", provider.ErrFull)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err):
		return fmt.Errorf("cannot %s: %w", action, err)
	}
	return fmt.Errorf("%w: cannot %s: %w", provider.ErrFull, action, err)
}
