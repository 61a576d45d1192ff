package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/jackc/pgx/v5/pgxpool"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

// credential is in the instance's variables and arguments, and may be in no answer.
const credential = "hunter2"

type enforced struct{ instance.Isolation }

func (enforced) Check() error { return nil }

// world is the routes on a real database and registry, with one instance, "a". The test plays the reconciler.
type world struct {
	*lifecycle.Service
	t      *testing.T
	pool   *pgxpool.Pool
	router http.Handler
	keys   *keys.Store
	audit  *bytes.Buffer
	// token is what requests show: the shared secret, unless as has made this world.
	token string
	// repository has the tags 1 and 2. In a request's body it is REPO.
	repository string
}

// newWorld's instance serves.
func newWorld(t *testing.T) *world {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(images.Close)

	settings := config.Manager{Instances: config.Instances{MaxPods: 10, MemoryLimit: 512 << 20, MilliCPULimit: 1000}}
	settings.GatewaySecret, settings.InternalURL, settings.ExternalURL = "secret", "http://inside", "https://outside"
	w := &world{t: t, pool: pool, repository: images.Listener.Addr().String() + "/app", Service: &lifecycle.Service{
		Log: slog.New(slog.DiscardHandler), Store: records, Kube: fake.NewClientset(), Isolation: enforced{},
		Images: image.NewResolver(http.DefaultTransport), Secrets: secrets.NewResolver(config.Secrets{}, pool),
		Owner: labels.Owner{Installation: "system"}, Settings: settings.Instances, Platform: platform.Tables{Pool: pool},
	}}
	w.token, w.audit = settings.GatewaySecret, new(bytes.Buffer)
	w.keys, err = keys.Open(t.Context(), pool)
	must(t, err)
	router := rest.NewRouter(w.Log)
	router.Use(rest.Guard{
		Log: slog.New(slog.NewTextHandler(w.audit, nil)), Verifiers: access.Verifiers{keys.NewVerifier(w.Log, w.keys)},
	}.Handle)
	noOutput := func(context.Context, *instance.Instance) *instance.Output { return nil }
	New(w.Log, w.Service, noOutput, settings).Register(router)
	w.router = router

	w.push("1")
	w.push("2")
	w.create(`"image": "REPO:1", "args": ["--token=hunter2-arg"], "resources": {"memory": "1Gi"},
		"env": {"API_KEY": "hunter2-old", "LOG": "info"}`, http.StatusCreated)
	w.start()
	return w
}

// as returns the same world to the holder of a new key.
func (w *world) as(role access.Role, workspaceID string, rules access.Rules) *world {
	w.t.Helper()
	key := keys.Key{WorkspaceID: workspaceID, Name: rand.Text(), Role: role, Rules: rules}
	_, value, err := w.keys.Create(w.t.Context(), key)
	must(w.t, err)
	member := *w
	member.token = value
	return &member
}

// push points a tag at a new image, and returns its reference by digest.
func (w *world) push(tag string) string {
	w.t.Helper()
	built, err := random.Image(16, 1)
	must(w.t, err)
	reference, err := name.NewTag(w.repository + ":" + tag)
	must(w.t, err)
	must(w.t, remote.Write(reference, built))
	digest, err := built.Digest()
	must(w.t, err)
	return w.repository + "@" + digest.String()
}

// send makes a request such as "PATCH /instances/a", and returns the answer's body.
func (w *world) send(line, body string, want int) string {
	w.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, path, strings.NewReader(strings.ReplaceAll(body, "REPO", w.repository)))
	request.Header.Set("Authorization", "Bearer "+w.token)
	response := httptest.NewRecorder()
	w.router.ServeHTTP(response, request)
	answer := strings.ReplaceAll(response.Body.String(), w.repository, "REPO")
	if response.Code != want || strings.Contains(answer, credential) {
		w.t.Fatalf("%s %s gives %d %s, want %d and no credential", line, body, response.Code, answer, want)
	}
	return answer
}

func (w *world) create(members string, want int) string {
	w.t.Helper()
	const names = `"instance_id": "a", "name": "a", "service_name": "a", "workspace_id": "w"`
	return w.send("POST /instances", "{"+names+", "+members+"}", want)
}

// propose sends a PATCH that must put a version on trial.
func (w *world) propose(body string) string {
	w.t.Helper()
	return w.send("PATCH /instances/a?wait=0", body, http.StatusAccepted)
}

// update sends a PATCH, and lets its version start.
func (w *world) update(body string) {
	w.t.Helper()
	w.propose(body)
	w.start()
}

func (w *world) get() *instance.Instance {
	w.t.Helper()
	i, err := w.Store.Get(w.t.Context(), "a")
	must(w.t, err)
	return i
}

// start lets the version on trial start, or else the record's.
func (w *world) start() {
	w.t.Helper()
	i := w.get()
	if i.Update != nil {
		must(w.t, w.Store.FinishUpdate(w.t.Context(), i.Candidate(), w.running(i.Candidate())))
		return
	}
	must(w.t, w.Store.SaveStatus(w.t.Context(), i, w.running(i), nil))
}

func (w *world) running(i *instance.Instance) instance.Status {
	w.t.Helper()
	status := instance.Status{Generation: i.Generation, Phase: instance.Running, Image: i.Version.Image}
	if status.Image == "" && i.Spec.Source() == spec.FromImage {
		pinned, err := w.Images.Pin(w.t.Context(), i.Spec.Image, nil)
		must(w.t, err)
		status.Image = pinned.Reference
	}
	return status
}

// crash fails the start of the version on trial, or else of the record's.
func (w *world) crash() {
	w.t.Helper()
	const cause = "the server exited with code 5"
	i := w.get()
	if i.Update != nil {
		must(w.t, w.Store.FailUpdate(w.t.Context(), i.Candidate(), cause, "last words"))
		return
	}
	status := instance.Status{Generation: i.Generation, Phase: instance.Failed, Failure: cause}
	must(w.t, w.Store.SaveStatus(w.t.Context(), i, status, nil))
}

// expectHistory takes "NUMBER STATE" for each version, between commas.
func (w *world) expectHistory(want string) {
	w.t.Helper()
	var answer struct{ Versions []versionView }
	must(w.t, json.Unmarshal([]byte(w.send("GET /instances/a/history", "", http.StatusOK)), &answer))
	var got []string
	for _, v := range answer.Versions {
		got = append(got, fmt.Sprint(v.Version, " ", v.State))
	}
	w.equal("the history", strings.Join(got, ", "), want)
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func (w *world) contains(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%s lacks %s", text, part)
		}
	}
}

func TestMain(m *testing.M) { pgtest.Main(m) }

// beginUpgrade runs a component's pods of two releases side by side, until finish is called.
func (w *world) beginUpgrade(component string) (finish func()) {
	w.t.Helper()
	pods := w.Kube.CoreV1().Pods(w.Owner.Installation)
	for _, release := range []string{"old", "new"} {
		_, err := pods.Create(w.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: release, Labels: map[string]string{
				"app.kubernetes.io/name": "pilotlight", "app.kubernetes.io/component": component,
			}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: component, Image: release}}},
		}, metav1.CreateOptions{})
		must(w.t, err)
	}
	return func() { must(w.t, pods.Delete(w.t.Context(), "old", metav1.DeleteOptions{})) }
}
