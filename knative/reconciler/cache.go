package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	servingclient "knative.dev/serving/pkg/client/clientset/versioned"
	servinginformers "knative.dev/serving/pkg/client/informers/externalversions/serving/v1"

	"github.com/agentarea/pilotlight/internal/labels"
)

const (
	byInstance       = "instance"
	cacheSyncTimeout = 2 * time.Minute
)

// clusterCache holds this installation's objects, and the secrets of its own namespace.
type clusterCache struct {
	services, revisions, pods, secrets cache.Indexer

	access           *access
	namespaces       corelisters.NamespaceLister
	workspaceSecrets corelisters.SecretLister
	registrySecrets  corelisters.SecretNamespaceLister
}

// watchCluster fills the cache, and keeps it current until ctx ends.
func watchCluster(
	ctx context.Context, kube kubernetes.Interface, serving servingclient.Interface, owner labels.Owner,
	changed func(any),
) (*clusterCache, error) {
	ours := func(o *metav1.ListOptions) { o.LabelSelector = owner.Selector() }
	ofInstances := func(o *metav1.ListOptions) { o.LabelSelector = owner.Selector() + "," + labels.InstanceID }
	index := func() cache.Indexers {
		return cache.Indexers{byInstance: instanceOf, cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	}

	services := servinginformers.NewFilteredServiceInformer(serving, metav1.NamespaceAll, 0, index(), ofInstances)
	revisions := servinginformers.NewFilteredRevisionInformer(serving, metav1.NamespaceAll, 0, index(), ofInstances)
	pods := coreinformers.NewFilteredPodInformer(kube, metav1.NamespaceAll, 0, index(), ofInstances)
	namespaces := coreinformers.NewFilteredNamespaceInformer(kube, 0, nil, ours)
	sources := coreinformers.NewFilteredSecretInformer(kube, owner.Installation, 0, nil, func(o *metav1.ListOptions) {
		o.FieldSelector = "type!=Opaque,type!=helm.sh/release.v1,type!=kubernetes.io/tls"
	})

	access := &access{
		kube: kube, owner: owner, changed: changed, secrets: cache.NewIndexer(cache.MetaNamespaceKeyFunc, index()),
		workloads: []cache.SharedIndexInformer{services, pods},
	}
	bound, err := access.followBindings(ctx)
	if err != nil {
		return nil, err
	}
	synced := []cache.InformerSynced{bound}
	for _, informer := range []cache.SharedIndexInformer{services, revisions, pods, namespaces, sources} {
		_, err := informer.AddEventHandler(controller.HandleAll(changed))
		if err = errors.Join(err, informer.SetTransform(dropManagedFields)); err != nil {
			return nil, err
		}
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	wait, cancel := context.WithTimeout(ctx, cacheSyncTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(wait.Done(), synced...) {
		return nil, fmt.Errorf("cannot list the cluster's objects; check the manager's RBAC: %w", wait.Err())
	}
	return &clusterCache{
		services: services.GetIndexer(), revisions: revisions.GetIndexer(), pods: pods.GetIndexer(),
		secrets:          access.secrets,
		access:           access,
		namespaces:       corelisters.NewNamespaceLister(namespaces.GetIndexer()),
		workspaceSecrets: corelisters.NewSecretLister(access.secrets),
		registrySecrets:  corelisters.NewSecretLister(sources.GetIndexer()).Secrets(owner.Installation),
	}, nil
}

func instanceOf(object any) ([]string, error) {
	return []string{object.(metav1.Object).GetLabels()[labels.InstanceID]}, nil
}

func dropManagedFields(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// ofInstance returns an instance's objects in one index. They are shared: do not change them.
func ofInstance[T any](index cache.Indexer, id string) []T {
	objects, _ := index.ByIndex(byInstance, labels.Value(id)) // It fails only for an unknown index.
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

// inNamespace returns the objects of one namespace in an index. They are shared too.
func inNamespace(index cache.Indexer, namespace string) []any {
	objects, _ := index.ByIndex(cache.NamespaceIndex, namespace) // It fails only for an unknown index.
	return objects
}

// topLevelObjects returns the objects that Pilotlight itself made for instances. Knative deletes the rest with them.
func (c *clusterCache) topLevelObjects() []metav1.Object {
	var topLevelObjects []metav1.Object
	for _, object := range append(c.services.List(), c.secrets.List()...) {
		if meta := object.(metav1.Object); idOf(meta) != "" {
			topLevelObjects = append(topLevelObjects, meta)
		}
	}
	return topLevelObjects
}

// idOf returns the id of the instance that an object belongs to, if any.
func idOf(object metav1.Object) string {
	label := object.GetLabels()[labels.InstanceID]
	exact := object.GetAnnotations()[labels.InstanceID]
	if exact != "" && (label == "" || labels.Value(exact) == label) {
		return exact
	}
	return label
}
