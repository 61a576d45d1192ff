package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/labels"
)

const (
	// debounceDelay lets a burst of changes to pods make one plan.
	debounceDelay = 100 * time.Millisecond
	// resyncInterval spaces the plans that notice what changes no pod: a new leader, a changed profile, falling demand.
	resyncInterval = time.Second
	failureBackoff = 3 * time.Second
	// replaceDelay is how long a bad pod of today's template keeps its place, so that a lasting fault makes few pods.
	replaceDelay        = 10 * time.Second
	maxConcurrentWrites = 8
)

// Run implements provider.Provider.
func (p *Pool) Run(ctx context.Context) {
	var (
		workers sync.WaitGroup
		warming sync.Map // by pod UID
		secrets time.Time
	)
	defer workers.Wait()
	for ctx.Err() == nil {
		changed, pause := p.cache.changed(), resyncInterval
		p.learnRuntime(ctx)
		if p.leads() {
			var err error
			if p.settings.name == "" && time.Since(secrets) > secretSyncInterval {
				if err = p.copyPullSecrets(ctx); err == nil {
					secrets = time.Now()
				}
			}
			todo := p.plan(p.cache.list(), time.Now())
			for _, pod := range todo.warm {
				if _, busy := warming.LoadOrStore(pod.UID, nil); !busy {
					workers.Go(func() {
						defer warming.Delete(pod.UID)
						p.warm(ctx, pod.Name)
					})
				}
			}
			if err = errors.Join(err, p.apply(ctx, todo)); err != nil && ctx.Err() == nil {
				p.log.Warn("cannot keep the pool full", "error", err)
				changed, pause = nil, failureBackoff
			}
		}
		clock.Await(ctx, pause, changed)
		clock.Sleep(ctx, debounceDelay)
	}
}

// changes bring the pool to its size.
type changes struct {
	create int
	delete []*corev1.Pod
	warm   []*corev1.Pod
	// patch holds the leased pods that a drain or an autoscaler would misjudge.
	patch []*corev1.Pod
}

// size is how many warm pods there should be.
func (p *Pool) size(now time.Time) int {
	return min(max(p.demand.peak(now), p.settings.Min), p.settings.Max)
}

func (p *Pool) plan(pods []*corev1.Pod, now time.Time) (todo changes) {
	var (
		kept []*corev1.Pod
		cold int
	)
	for _, pod := range pods {
		age := now.Sub(pod.CreationTimestamp.Time)
		switch {
		case pod.DeletionTimestamp != nil, !p.owns(pod):
		case pod.Labels[labels.LeaseID] != "":
			if p.needsEvictionPatch(pod) {
				todo.patch = append(todo.patch, pod)
			}
			if pod.Status.Phase == corev1.PodPending && !isActivated(pod) && startBlocker(pod) == "" {
				cold++
			}
		case !isWarm(pod):
			// A pod for measuring the runtime, whose manager may have died.
			if age > 2*startTimeout {
				todo.delete = append(todo.delete, pod)
			}
		case !p.current(pod), age > replaceDelay && (endReason(pod) != "" || p.guard.Recheck(pod) != nil):
			todo.delete = append(todo.delete, pod)
		default:
			kept = append(kept, pod)
		}
	}

	size := p.size(now)
	if len(kept) > size {
		// Pods that are not ready go first, and then the youngest.
		rank := func(pod *corev1.Pod) int {
			if isActivated(pod) {
				return 0
			}
			return 1
		}
		slices.SortFunc(kept, func(a, b *corev1.Pod) int {
			return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		kept, todo.delete = kept[:size], append(todo.delete, kept[size:]...)
	}
	if p.guard.Check() == nil {
		// A node starts only so many pods at a time, and those that tasks are waiting for come first.
		todo.create = max(size-len(kept)-cold, 0)
	}
	for _, pod := range kept {
		if !isActivated(pod) && pod.Status.PodIP != "" && endReason(pod) == "" && startBlocker(pod) == "" {
			todo.warm = append(todo.warm, pod)
		}
	}
	return todo
}

// apply returns when the cache shows its writes, so that the next plan does not repeat them.
func (p *Pool) apply(ctx context.Context, todo changes) error {
	var group errgroup.Group
	group.SetLimit(maxConcurrentWrites)
	for _, pod := range todo.delete {
		group.Go(func() error { return p.deleteUnclaimed(ctx, pod) })
	}
	// A few at a time, so that a refusal is heard only a few times.
	for range min(todo.create, maxConcurrentWrites) {
		group.Go(func() error {
			_, err := p.create(ctx, p.template.DeepCopy())
			return err
		})
	}
	for _, pod := range todo.patch {
		group.Go(func() error { return p.patchForEviction(ctx, pod) })
	}
	return group.Wait()
}

// deleteUnclaimed spares a pod that has changed since it was seen: that may have been a claim.
func (p *Pool) deleteUnclaimed(ctx context.Context, pod *corev1.Pod) error {
	unchanged := metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
	if err := p.delete(ctx, pod.Name, unchanged); err != nil {
		return err
	}
	p.cache.await(ctx, pod.Name, func(cached *corev1.Pod) bool { return cached != pod })
	return nil
}

// warm activates a pod, so that a claim need not, and marks it as claimable.
func (p *Pool) warm(ctx context.Context, name string) {
	_, runtime, err := p.activate(ctx, name, startTimeout, true)
	if err == nil {
		if err = p.setMetadata(ctx, name, "annotations", labels.RuntimeImage, runtime.Image); err == nil {
			p.cache.await(ctx, name, func(cached *corev1.Pod) bool { return cached == nil || isActivated(cached) })
			return
		}
	}
	failed := func() *corev1.Pod {
		pod := p.cache.get(name)
		if ctx.Err() == nil && pod != nil && pod.DeletionTimestamp == nil && isWarm(pod) && !isActivated(pod) {
			return pod
		}
		return nil
	}
	if failed() == nil {
		return
	}
	p.log.Warn("cannot warm a pod", "pod", name, "error", err)
	clock.Sleep(ctx, replaceDelay)
	// The kubelet goes on trying to pull an image, which a new pod would do no better.
	if pod := failed(); pod != nil && startBlocker(pod) == "" {
		if err := p.deleteUnclaimed(ctx, pod); err != nil {
			p.log.Warn("cannot replace a pod", "error", err)
		}
	}
}
