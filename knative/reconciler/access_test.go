package reconciler

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/agentarea/pilotlight/internal/labels"
)

func TestOnlyANamespaceInUseHasItsSecretsWatched(t *testing.T) {
	t.Parallel()
	owner := labels.Owner{Installation: "pilotlight", Name: "pilotlight"}
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: owner.Labels()}
	}
	kube := fake.NewClientset(&corev1.Pod{ObjectMeta: meta("busy", "pod")},
		&rbacv1.RoleBinding{ObjectMeta: meta("busy", workspaceRole)}, &corev1.Secret{ObjectMeta: meta("busy", "pull")},
		&rbacv1.RoleBinding{ObjectMeta: meta("idle", workspaceRole)}, &corev1.Secret{ObjectMeta: meta("idle", "pull")})
	byNamespace := func() cache.Indexers { return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc} }
	pods := coreinformers.NewPodInformer(kube, metav1.NamespaceAll, 0, byNamespace())
	a := &access{
		kube: kube, owner: owner, changed: func(any) {}, workloads: []cache.SharedIndexInformer{pods},
		secrets: cache.NewIndexer(cache.MetaNamespaceKeyFunc, byNamespace()),
	}
	synced, err := a.followBindings(t.Context())
	must(t, err)
	go pods.RunWithContext(t.Context())
	expect := func(namespace string, want bool) {
		t.Helper()
		must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true,
			func(context.Context) (bool, error) {
				_, watched := a.watches.Load(namespace)
				return synced() && watched == want && want == (len(inNamespace(a.secrets, namespace)) > 0), nil
			}))
	}
	expect("busy", true)
	expect("idle", false)
	for range 2 {
		must(t, a.bind(t.Context(), "idle"))
		a.stopIdleWatches(time.Now())
		expect("idle", true)
		a.stopIdleWatches(time.Now().Add(2 * idleWatchTimeout))
		expect("idle", false)
		expect("busy", true)
	}
}
