// Package reconciler makes the cluster match the instances in Postgres, and
// records what it then sees. It compares and acts: objects come from package
// resources, the status from package observe, and scaling is left to Knative.
package reconciler

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/kmeta"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	servingclient "knative.dev/serving/pkg/client/clientset/versioned"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/allow"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/packages"
	"github.com/agentarea/pilotlight/knative/resources"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	workers = 8
	// resyncInterval is how often every instance that is not hibernated, or that has objects,
	// is reconciled, in case a watch or a notification missed a change.
	resyncInterval      = 5 * time.Minute
	resyncRetryInterval = 2 * time.Second
	// A failed reconcile is retried after a delay that doubles between these two.
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = 15 * time.Second
)

// Parts is what a controller works with.
type Parts struct {
	Log       *slog.Logger
	Store     *store.Store
	Kube      kubernetes.Interface
	Serving   servingclient.Interface
	Images    *image.Resolver
	Secrets   *secrets.Resolver
	Allowed   allow.Lists
	Build     resources.Builder
	Installer packages.Installer
	Isolation instance.Isolation
	// ContextSecret is what MCP_CONTEXT_KEY is derived from.
	ContextSecret string
	// Announce hears of each instance whose status has been recorded anew. It must not block.
	Announce func(i *instance.Instance, next instance.Status)
}

// Controller reconciles instances, on the one replica that leads. Its queue is keyed by instance id.
type Controller struct {
	pkgreconciler.LeaderAwareFuncs
	Parts

	cache    *clusterCache
	queue    *controller.Impl
	claims   *volume.Claims
	pins     *jobs[pinnedImage]
	launches *jobs[instance.Launch]
	installs *jobs[string] // A failed one yields its masked output.
	rollout  *rollout
	events   record.EventRecorder
	now      func() time.Time
	// cacheSynced is closed once cache is filled.
	cacheSynced chan struct{}
	// outputSaved holds, by instance id, the UID of the ending pod whose output is saved.
	outputSaved sync.Map
	// resync asks for all those to be queued.
	resync chan struct{}
	// orphanWarnings spaces out the warnings about a database that lacks many instances.
	orphanWarnings rate.Sometimes
}

// New returns a controller that does nothing until Run.
func New(parts Parts) *Controller {
	c := &Controller{
		Parts: parts, rollout: newRollout(parts.Build.Settings.Rollout), cacheSynced: make(chan struct{}),
		resync: make(chan struct{}, 1), orphanWarnings: rate.Sometimes{Interval: time.Minute},
		claims: volume.New(parts.Kube, parts.Build.Owner, parts.Build.Settings.Volumes), now: time.Now,
	}
	c.PromoteFunc = func(pkgreconciler.Bucket, func(pkgreconciler.Bucket, types.NamespacedName)) error {
		c.requestResync()
		return nil
	}
	return c
}

// Run reconciles until ctx ends. ctx comes from kube.ControllerContext.
func (c *Controller) Run(ctx context.Context) error {
	if _, err := c.Serving.Discovery().ServerResourcesForGroupVersion("serving.knative.dev/v1"); err != nil {
		return fmt.Errorf("the cluster does not serve serving.knative.dev/v1; install Knative Serving: %w", err)
	}
	c.queue = controller.NewContext(ctx, c, controller.ControllerOptions{
		WorkQueueName: "instances",
		Logger:        logging.FromContext(ctx),
		RateLimiter:   workqueue.NewTypedItemExponentialFailureRateLimiter[any](minRetryDelay, maxRetryDelay),
	})
	var err error
	if c.cache, err = watchCluster(ctx, c.Kube, c.Serving, c.Build.Owner, c.objectChanged); err != nil {
		return err
	}
	close(c.cacheSynced)
	c.events = c.newEventRecorder(ctx)

	group, ctx := errgroup.WithContext(ctx)
	defer c.startJobs(ctx, c.enqueue)()
	group.Go(func() error { return c.queue.RunContext(ctx, workers) })
	group.Go(func() error {
		c.Store.Listen(ctx, c.Log, postgres.Listener{Changed: c.enqueue, Missed: c.requestResync})
		return nil
	})
	group.Go(func() error {
		c.resyncLoop(ctx)
		return nil
	})
	return group.Wait()
}

// startJobs prepares for the work that runs off the queue, until ctx ends. wait waits for that work to end.
func (c *Controller) startJobs(ctx context.Context, progressed func(id string)) (wait func()) {
	installing := c.Build.Settings.Packages
	c.installs = newJobs[string](ctx, installing.Concurrency, installing.Timeout, progressed)
	c.pins = newJobs[pinnedImage](ctx, pinConcurrency, pinTimeout, progressed)
	c.launches = newJobs[instance.Launch](ctx, launchConcurrency, max(installing.Timeout, pinTimeout), progressed)
	return func() {
		c.launches.running.Wait()
		c.installs.running.Wait()
		c.pins.running.Wait()
	}
}

func (c *Controller) enqueue(id string) { c.queue.EnqueueKey(types.NamespacedName{Name: id}) }

// objectChanged queues the instance that an object belongs to. A pull secret, or
// a copy of one, belongs to many.
func (c *Controller) objectChanged(object any) {
	meta, err := kmeta.DeletionHandlingAccessor(object)
	if err != nil {
		return
	}
	if id := idOf(meta); id != "" {
		c.enqueue(id)
	} else if slices.Contains(c.Build.Settings.PullSecrets, meta.GetName()) {
		c.pullSecretChanged(meta.GetNamespace())
	}
}

// pullSecretChanged queues the instances of one workspace for a copy, and all for the original.
func (c *Controller) pullSecretChanged(namespace string) {
	select {
	case <-c.cacheSynced:
		if namespace != c.Build.Owner.Installation {
			for _, service := range inNamespace(c.cache.services, namespace) {
				c.enqueue(idOf(service.(metav1.Object)))
			}
			return
		}
	default:
	}
	c.requestResync()
}

func (c *Controller) requestResync() {
	select {
	case c.resync <- struct{}{}:
	default:
	}
}

func (c *Controller) resyncLoop(ctx context.Context) {
	wait := resyncInterval
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.resync:
		case <-time.After(wait):
		}
		ids, err := c.Store.ActiveIDs(ctx)
		wait = resyncInterval
		if err != nil {
			c.Log.Warn("cannot list the instances to reconcile", "error", err)
			wait = resyncRetryInterval
		}
		for _, object := range c.cache.topLevelObjects() {
			ids = append(ids, idOf(object))
		}
		for _, id := range ids {
			c.queue.EnqueueSlowKey(types.NamespacedName{Name: id})
		}
		c.forgetEndedPods()
	}
}

// forgetEndedPods keeps outputSaved from having an entry for every instance that ever ran.
func (c *Controller) forgetEndedPods() {
	for id, pod := range c.outputSaved.Range {
		if len(ofInstance[any](c.cache.pods, id.(string))) == 0 {
			c.outputSaved.CompareAndDelete(id, pod)
		}
	}
}
