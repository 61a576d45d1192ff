package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"knative.dev/pkg/kmeta"

	"github.com/agentarea/pilotlight/internal/labels"
)

// Names that the chart's RBAC expects.
const (
	workspaceRole  = "pilotlight-workspace"
	managerAccount = "pilotlight-manager"
)

const (
	// bindTimeout bounds the wait for a new RoleBinding to take effect.
	bindTimeout      = 10 * time.Second
	bindPollInterval = 5 * time.Millisecond
	// idleWatchTimeout is how long a namespace is watched after its last use. No reconcile lasts that long.
	idleWatchTimeout = 2 * reconcileTimeout
)

// access is the manager's way into workspaces' namespaces. It has no cluster-wide right to Secrets: it binds
// a role in each namespace that it makes, and watches the Secrets there while that namespace is in use.
// So a workspace whose instances are all hibernated costs no watch.
type access struct {
	kube    kubernetes.Interface
	owner   labels.Owner
	changed func(any)
	// workloads follow the objects that put a namespace in use.
	workloads []cache.SharedIndexInformer
	// secrets holds this installation's Secrets in the namespaces that are watched.
	secrets cache.Indexer
	watches sync.Map // of *secretWatch, by namespace

	// mu guards the rest and each usedAt, and is held while a watch starts or stops.
	mu sync.Mutex
	// bound starts a watch, for each namespace that has the binding.
	bound map[string]func() *secretWatch
}

type secretWatch struct {
	synced cache.InformerSynced
	stop   func()
	usedAt time.Time
}

// followBindings starts and stops the watches until ctx ends.
func (a *access) followBindings(ctx context.Context) (cache.InformerSynced, error) {
	a.bound = map[string]func() *secretWatch{}
	for _, workloads := range a.workloads {
		use := func(object any) { a.use(object.(metav1.Object).GetNamespace()) }
		if _, err := workloads.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: use}); err != nil {
			return nil, err
		}
	}
	ours := func(o *metav1.ListOptions) {
		o.LabelSelector, o.FieldSelector = a.owner.Selector(), "metadata.name="+workspaceRole
	}
	bindings := rbacinformers.NewFilteredRoleBindingInformer(a.kube, metav1.NamespaceAll, 0, nil, ours)
	handler, err := bindings.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { a.bindingAdded(ctx, object.(*rbacv1.RoleBinding).Namespace) },
		DeleteFunc: func(object any) {
			if binding, err := kmeta.DeletionHandlingAccessor(object); err == nil {
				a.bindingDeleted(binding.GetNamespace())
			}
		},
	})
	if err = errors.Join(err, bindings.SetTransform(dropManagedFields)); err != nil {
		return nil, err
	}
	go bindings.RunWithContext(ctx)
	go wait.UntilWithContext(ctx, func(context.Context) { a.stopIdleWatches(time.Now()) }, idleWatchTimeout/2)
	return handler.HasSynced, nil
}

func (a *access) bindingAdded(ctx context.Context, namespace string) {
	a.mu.Lock()
	a.bound[namespace] = func() *secretWatch { return a.watchSecrets(ctx, namespace) }
	a.mu.Unlock()
	if a.hasWorkloads(namespace) {
		a.use(namespace)
	}
}

func (a *access) bindingDeleted(namespace string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.bound, namespace)
	if w, ok := a.watches.LoadAndDelete(namespace); ok {
		w.(*secretWatch).stop()
	}
}

func (a *access) hasWorkloads(namespace string) bool {
	return slices.ContainsFunc(a.workloads, func(workloads cache.SharedIndexInformer) bool {
		return len(inNamespace(workloads.GetIndexer(), namespace)) > 0
	})
}

// use returns a namespace's watch, and starts it if need be. It returns nil if the role is not bound there.
func (a *access) use(namespace string) *secretWatch {
	a.mu.Lock()
	defer a.mu.Unlock()
	running, _ := a.watches.Load(namespace)
	w, _ := running.(*secretWatch)
	if w == nil {
		start := a.bound[namespace]
		if start == nil {
			return nil
		}
		w = start()
		a.watches.Store(namespace, w)
	}
	w.usedAt = time.Now()
	return w
}

// stopIdleWatches spares a namespace that has an instance's Secret, which may have to be removed yet.
func (a *access) stopIdleWatches(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	isInstances := func(secret any) bool { return idOf(secret.(metav1.Object)) != "" }
	for key, running := range a.watches.Range {
		namespace, w := key.(string), running.(*secretWatch)
		switch {
		case a.hasWorkloads(namespace) || slices.ContainsFunc(inNamespace(a.secrets, namespace), isInstances):
			w.usedAt = now
		case now.Sub(w.usedAt) > idleWatchTimeout:
			a.watches.Delete(namespace)
			w.stop()
		}
	}
}

func (a *access) watchSecrets(ctx context.Context, namespace string) *secretWatch {
	// The indexer fails only for an object without metadata.
	put := func(secret any) { _ = a.secrets.Add(secret); a.changed(secret) }
	drop := func(secret any) { _ = a.secrets.Delete(secret); a.changed(secret) }
	seen, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: a.secretSource(namespace),
		ObjectType:    &corev1.Secret{},
		Transform:     dropManagedFields,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    put,
			UpdateFunc: func(_, secret any) { put(secret) },
			DeleteFunc: func(secret any) {
				if missed, ok := secret.(cache.DeletedFinalStateUnknown); ok {
					secret = missed.Obj
				}
				drop(secret)
			},
		},
	})
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	return &secretWatch{synced: informer.HasSynced, stop: func() {
		cancel()
		running.Wait()
		for _, secret := range seen.List() {
			drop(secret)
		}
	}}
}

func (a *access) secretSource(namespace string) *cache.ListWatch {
	secrets := a.kube.CoreV1().Secrets(namespace)
	// A new binding takes some milliseconds to count, and the informer's own retry would wait a second.
	backoff := wait.Backoff{Duration: bindPollInterval, Factor: 2, Steps: 8}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (list runtime.Object, err error) {
			o.LabelSelector = a.owner.Selector()
			err = retry.OnError(backoff, apierrors.IsForbidden, func() (err error) {
				list, err = secrets.List(ctx, o)
				return err
			})
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.LabelSelector = a.owner.Selector()
			return secrets.Watch(ctx, o)
		},
	}
}

// bind gives the manager its rights in a namespace of this installation's, and waits until the cache
// has the Secrets there. It makes no remote call while the namespace is in use.
func (a *access) bind(ctx context.Context, namespace string) error {
	if a.use(namespace) == nil {
		_, err := a.kube.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: workspaceRole, Labels: a.owner.Labels()},
			RoleRef: rbacv1.RoleRef{
				APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: workspaceRole + "-" + a.owner.Installation,
			},
			Subjects: []rbacv1.Subject{
				{Kind: rbacv1.ServiceAccountKind, Name: managerAccount, Namespace: a.owner.Installation},
			},
		}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create the RoleBinding %s/%s: %w", namespace, workspaceRole, err)
		}
	}
	synced := func(context.Context) (bool, error) {
		w := a.use(namespace)
		return w != nil && w.synced(), nil
	}
	if err := wait.PollUntilContextTimeout(ctx, bindPollInterval, bindTimeout, true, synced); err != nil {
		return fmt.Errorf("cannot list the Secrets of namespace %s; if its RoleBinding %s was edited, delete it: %w",
			namespace, workspaceRole, err)
	}
	return nil
}

// bindIfPresent is bind, but reports false for a namespace that is missing, terminating or another installation's.
func (a *access) bindIfPresent(ctx context.Context, namespace string) (present bool, err error) {
	if a.use(namespace) == nil {
		live, err := a.kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return false, nil
		case err != nil:
			return false, fmt.Errorf("look for namespace %s: %w", namespace, err)
		case live.DeletionTimestamp != nil || live.Labels[labels.Installation] != a.owner.Installation:
			return false, nil
		}
	}
	return true, a.bind(ctx, namespace)
}
