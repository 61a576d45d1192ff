package ranges

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	netinformers "k8s.io/client-go/informers/networking/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/webhook/watch"
)

// republishInterval is how soon a copy that someone deleted comes back.
const republishInterval = 5 * time.Minute

// Finder follows the objects that describe the cluster's network.
type Finder struct {
	services     netinformers.ServiceCIDRInformer
	nodes        coreinformers.NodeInformer
	apiServers   discoveryinformers.EndpointSliceInformer
	testInternet bool
}

// Watch returns a finder that is kept fresh until ctx ends.
func Watch(ctx context.Context, kube kubernetes.Interface, testInternet bool) (*Finder, error) {
	trimmed := informers.WithTransform(trimNode)
	clusterWide := informers.NewSharedInformerFactoryWithOptions(kube, republishInterval, trimmed)
	named := watch.Named(kube, metav1.NamespaceDefault, "kubernetes")
	f := &Finder{
		services: clusterWide.Networking().V1().ServiceCIDRs(), nodes: clusterWide.Core().V1().Nodes(),
		apiServers: named.Discovery().V1().EndpointSlices(), testInternet: testInternet,
	}
	f.services.Informer()
	f.nodes.Informer()
	f.apiServers.Informer()
	return f, errors.Join(watch.Start(ctx, clusterWide), watch.Start(ctx, named))
}

// trimNode keeps a large cluster's nodes from filling the manager's memory.
func trimNode(object any) (any, error) {
	node, isNode := object.(*corev1.Node)
	if !isNode {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion},
		Spec:       corev1.NodeSpec{PodCIDRs: node.Spec.PodCIDRs},
		Status:     corev1.NodeStatus{Addresses: node.Status.Addresses},
	}, nil
}

// Cluster returns the network as it is now, with no remote call.
func (f *Finder) Cluster() netguard.Cluster {
	var o objects
	// Listing a cache cannot fail.
	o.services, _ = f.services.Lister().List(kubelabels.Everything())
	o.nodes, _ = f.nodes.Lister().List(kubelabels.Everything())
	o.apiServers, _ = f.apiServers.Lister().List(kubelabels.Everything())
	return o.network(f.testInternet)
}

// Run calls publish now and whenever the network changes, until ctx ends.
// It needs no leader: every manager publishes after a change, so the last write is up to date.
func (f *Finder) Run(
	ctx context.Context, log *slog.Logger, publish func(context.Context, netguard.Cluster) error,
) error {
	var (
		published   netguard.Cluster
		publishedAt time.Time
	)
	update := func(ctx context.Context) error {
		cluster := f.Cluster()
		if reflect.DeepEqual(cluster, published) && time.Since(publishedAt) < republishInterval {
			return nil
		}
		publishedAt = time.Time{} // A failure may leave some copies changed.
		if err := publish(ctx, cluster); err != nil {
			return err
		}
		published, publishedAt = cluster, time.Now()
		return nil
	}
	report := func(err error) { log.Warn("cannot publish the cluster's ranges", "error", err) }
	return watch.Keep(ctx, update, report, f.services.Informer(), f.nodes.Informer(), f.apiServers.Informer())
}
