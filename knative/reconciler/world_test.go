package reconciler

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

const (
	id, slug, namespace = "files", "files-abcd", "mcp-team"
	serverImage         = "registry.example/server:1"
	startupTimeout      = 6 * time.Second
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// world is a Controller with a real database and registry, and a cluster that moves only when it is told to.
type world struct {
	*cluster
	c        *Controller
	registry *testRegistry
	recorder *record.FakeRecorder
	events   []string
	// awaitJobs waits for the work that runs off the queue.
	awaitJobs func()
}

type noIsolation struct{}

func (noIsolation) Check() error                          { return nil }
func (noIsolation) Protect(context.Context, string) error { return nil }
func (noIsolation) Advice(string) string                  { return "" }

// testRegistry answers in this process. While gate is not nil, it answers only once that is closed.
type testRegistry struct {
	http.Handler
	gate chan struct{}
}

func (r *testRegistry) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.gate != nil {
		<-r.gate
	}
	request = request.Clone(request.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	r.ServeHTTP(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// push points serverImage at an image with that entrypoint, and returns its digest.
func (w *world) push(entrypoint string) string {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", Config: v1.Config{Entrypoint: []string{entrypoint}},
	})
	must(w.t, err)
	must(w.t, remote.Write(name.MustParseReference(serverImage), img, remote.WithTransport(w.registry)))
	digest, err := img.Digest()
	must(w.t, err)
	return digest.String()
}

func newWorld(t *testing.T) *world {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	w := &world{
		cluster: newCluster(t), recorder: record.NewFakeRecorder(100),
		registry: &testRegistry{Handler: registry.New(registry.Logger(slog.NewLogLogger(log.Handler(), 0)))},
	}
	w.push("/server")
	must(t, w.kube.Tracker().Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "disks"}}))
	w.c = New(Parts{
		Log: log, Store: records, Kube: w.kube, Serving: w.serving, Images: image.NewResolver(w.registry),
		Secrets:   secrets.NewResolver(config.Secrets{RefreshInterval: time.Minute}, pool),
		Isolation: noIsolation{}, Announce: func(*instance.Instance, instance.Status) {},
		Build: resources.Builder{Owner: labels.Owner{Installation: "pilotlight"}, Settings: config.Instances{
			StartupTimeout: startupTimeout, CallTimeout: time.Minute, MaxPods: 1,
			BridgeImage:     "registry.example/bridge:1",
			MilliCPURequest: 100, MilliCPULimit: 1000, MemoryRequest: 256 << 20, MemoryLimit: 512 << 20,
			Rollout: config.Rollout{PerMinute: 1, Burst: 1},
			Volumes: config.Volumes{StorageClass: "disks", DefaultBytes: 1000, WorkspaceBytes: 1000, WorkspaceCount: 1},
		}},
	})
	w.c.events, w.c.now = w.recorder, func() time.Time { return w.now }
	w.awaitJobs = w.c.startJobs(t.Context(), func(string) {})
	must(t, w.c.Promote(pkgreconciler.UniversalBucket(), func(pkgreconciler.Bucket, types.NamespacedName) {}))
	return w
}

// running returns a world whose instance serves a spec.
func running(t *testing.T, s spec.Spec) *world {
	t.Helper()
	w := newWorld(t)
	w.create(s)
	w.settle()
	w.expectServing(s, slug+"-00001")
	return w
}

// server returns the spec of an HTTP image with those arguments.
func server(args ...string) spec.Spec {
	return spec.Spec{Type: spec.Docker, Image: serverImage, Port: spec.DefaultPort, Args: args}
}

func withVolume(s spec.Spec) spec.Spec {
	s.Volume.Path = "/data"
	return s
}

func (w *world) create(s spec.Spec) {
	_, err := w.c.Store.Create(w.t.Context(), &instance.Instance{
		ID: id, Name: "Files", WorkspaceID: "team", Slug: slug, Namespace: namespace, Mode: spec.AlwaysOn, Spec: s,
	}, 1)
	must(w.t, err)
}

func (w *world) instance() *instance.Instance {
	i, err := w.c.Store.Load(w.t.Context(), id)
	must(w.t, err)
	return i
}

// put replaces the spec at once.
func (w *world) put(s spec.Spec) {
	_, err := w.c.Store.Update(w.t.Context(), id, func(i *instance.Instance) error {
		i.Spec = s
		return nil
	})
	must(w.t, err)
}

// update puts a spec on trial, in place of any other.
func (w *world) update(s spec.Spec) {
	w.cancelUpdate()
	w.withLock(func(ctx context.Context, r store.Record, have *instance.Instance) error {
		next := *have
		next.Spec, next.Version = s, instance.Version{Origin: instance.ByUpdate}
		return r.BeginUpdate(ctx, have, &next)
	})
}

func (w *world) cancelUpdate() {
	w.withLock(func(ctx context.Context, r store.Record, have *instance.Instance) error {
		return r.CancelUpdate(ctx, have)
	})
}

func (w *world) withLock(work func(context.Context, store.Record, *instance.Instance) error) {
	_, err := w.c.Store.WithLock(w.t.Context(), id, func(ctx context.Context, r store.Record) error {
		have, err := r.Get(ctx)
		if err != nil {
			return err
		}
		return work(ctx, r, have)
	})
	must(w.t, err)
}

func indexOf[T any](t *testing.T, objects ...*T) cache.Indexer {
	index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{byInstance: instanceOf})
	for _, object := range objects {
		if object != nil {
			must(t, index.Add(object))
		}
	}
	return index
}

// reconcile runs one reconcile on a cache that is up to date, and returns its error.
func (w *world) reconcile() error {
	stored, err := w.kube.CoreV1().Secrets(namespace).List(w.t.Context(), metav1.ListOptions{})
	must(w.t, err)
	secrets, namespaces, none := indexOf[any](w.t), indexOf[any](w.t), indexOf[any](w.t)
	if made, err := w.kube.CoreV1().Namespaces().Get(w.t.Context(), namespace, metav1.GetOptions{}); err == nil {
		must(w.t, namespaces.Add(made))
	}
	for n := range stored.Items {
		must(w.t, secrets.Add(&stored.Items[n]))
	}
	w.c.cache = &clusterCache{
		services: indexOf(w.t, w.service), revisions: indexOf(w.t, w.revisions...), pods: indexOf(w.t, w.pods...),
		secrets: secrets, workspaceSecrets: corelisters.NewSecretLister(secrets), access: &access{},
		namespaces:      corelisters.NewNamespaceLister(namespaces),
		registrySecrets: corelisters.NewSecretLister(none).Secrets("pilotlight"),
	}
	w.c.cache.access.watches.Store(namespace, &secretWatch{synced: func() bool { return true }})

	err = w.c.Reconcile(w.t.Context(), id)
	for len(w.recorder.Events) > 0 {
		w.events = append(w.events, <-w.recorder.Events)
	}
	if requeued, _ := controller.IsRequeueKey(err); requeued {
		return nil
	}
	return err
}

// step reconciles, lets the cluster move, and returns the status that a gateway would act on.
func (w *world) step() instance.Status {
	w.t.Helper()
	must(w.t, w.reconcile())
	w.awaitJobs()
	status := w.instance().Current()
	held := status.Phase == instance.Hibernated || status.Restoring && status.Split == ""
	if status.Phase.Routable() && !held && w.revision(status.Revision) == nil {
		w.t.Fatalf("calls go to %s, which is deleted", status.Revision)
	}
	w.tick()
	return status
}

// settle takes steps until there is a verdict and nothing moves, and returns the phases on the way, without repeats.
func (w *world) settle() (phases []instance.Phase) {
	w.t.Helper()
	var last instance.Status
	for steps, quiet := 0, 0; quiet < 3; steps++ {
		status := w.step()
		quiet++
		if status != last || status.Phase == instance.Starting || status.Restoring || w.instance().Update != nil {
			quiet = 0
		}
		if steps == 200 {
			w.t.Fatalf("it does not settle: %+v\n%s", status, strings.Join(w.events, "\n"))
		}
		last, phases = status, append(phases, status.Phase)
	}
	return slices.Compact(phases)
}

// expectServing checks that the record has a spec, and that calls reach that. revision may be empty for any.
func (w *world) expectServing(s spec.Spec, revision string) {
	w.t.Helper()
	i := w.instance()
	status := i.Current()
	if !status.Phase.Routable() || status.Failure != "" || (revision != "" && status.Revision != revision) {
		w.t.Fatalf("want %q to serve, got %+v\n%s", revision, status, strings.Join(w.events, "\n"))
	}
	served := w.revision(status.Revision).Spec.Containers[0].Args
	if !slices.Equal(i.Spec.Args, s.Args) || !strings.HasSuffix(strings.Join(served, " "), strings.Join(s.Args, " ")) {
		w.t.Fatalf("the record has %q and the Revision %q, want %q", i.Spec.Args, served, s.Args)
	}
}

func (w *world) expectEvent(part string) {
	w.t.Helper()
	if all := strings.Join(w.events, "\n"); !strings.Contains(all, part) {
		w.t.Errorf("no Event has %q:\n%s", part, all)
	}
}
