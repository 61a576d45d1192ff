package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	syncTimeout = 2 * time.Minute
	// cacheLagTimeout bounds the wait for the cache to show a write.
	cacheLagTimeout = 5 * time.Second
)

// podCache holds the sandbox pods. They are shared: do not change them.
type podCache struct {
	namespace string
	store     cache.Store

	mu sync.Mutex
	// next is closed at the next change.
	next chan struct{}
}

// watchPods fills the cache, and keeps it current until ctx ends. changed hears of all but the first pods.
func watchPods(ctx context.Context, kube kubernetes.Interface, s Settings,
	changed func(old, pod *corev1.Pod),
) (*podCache, error) {
	informer := coreinformers.NewFilteredPodInformer(kube, s.namespace(), 0, nil, func(o *metav1.ListOptions) {
		o.LabelSelector = s.Owner.Selector() + "," + templateLabel
	})
	c := &podCache{namespace: s.namespace(), store: informer.GetStore(), next: make(chan struct{})}
	announce := func(old, current any) {
		before, _ := old.(*corev1.Pod)
		after, _ := current.(*corev1.Pod)
		changed(before, after)
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.next)
		c.next = make(chan struct{})
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(pod any, initial bool) {
			if !initial {
				announce(nil, pod)
			}
		},
		UpdateFunc: announce,
		DeleteFunc: func(pod any) {
			if missed, ok := pod.(cache.DeletedFinalStateUnknown); ok {
				pod = missed.Obj
			}
			announce(pod, nil)
		},
	})
	if err = errors.Join(err, informer.SetTransform(func(object any) (any, error) {
		if pod, ok := object.(*corev1.Pod); ok {
			pod.ManagedFields = nil
		}
		return object, nil
	})); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	wait, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(wait.Done(), informer.HasSynced) {
		return nil, fmt.Errorf("cannot list the pods of namespace %s; check the manager's RBAC: %w", c.namespace, wait.Err())
	}
	return c, nil
}

// changed returns a channel that is closed at the next change. Take it before reading the cache.
func (c *podCache) changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next
}

func (c *podCache) get(name string) *corev1.Pod {
	object, _, _ := c.store.GetByKey(c.namespace + "/" + name) // A store in memory does not fail.
	pod, _ := object.(*corev1.Pod)
	return pod
}

func (c *podCache) list() []*corev1.Pod {
	objects := c.store.List()
	pods := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*corev1.Pod)
	}
	return pods
}

// await returns once the cache shows that a write took effect, or after cacheLagTimeout.
func (c *podCache) await(ctx context.Context, name string, shows func(*corev1.Pod) bool) {
	ctx, cancel := context.WithTimeout(ctx, cacheLagTimeout)
	defer cancel()
	for changed := c.changed(); !shows(c.get(name)); changed = c.changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
