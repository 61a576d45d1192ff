package harness

import (
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Watch passes on each state of a namespace's objects until the test ends. An empty namespace stands for all.
// It uses an informer, because a plain watch would end, unnoticed, at the client's timeout.
func Watch[T runtime.Object](t testing.TB, from cache.Getter, resource, namespace string, kind T, see func(T)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(from, resource, namespace, fields.Everything()),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(now any) { see(now.(T)) },
			UpdateFunc: func(_, now any) { see(now.(T)) },
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { informer.RunWithContext(t.Context()) })
	cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
}
