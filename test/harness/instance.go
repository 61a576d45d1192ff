package harness

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

// Workspace is where instances go unless a test says otherwise.
const Workspace = "e2e"

// View is an instance as the API shows it.
type View struct {
	ID, Name, Status, Mode, Phase, Slug, Namespace, Revision, Error, URL, Image string

	InternalURL string `json:"internal_url"`
	WorkspaceID string `json:"workspace_id"`
	IdleTimeout string `json:"idle_timeout"`
	PinnedImage string `json:"pinned_image"`
	UpdatedAt   string `json:"updated_at"`
	Warnings    []string
	Package     *struct{ Version string }
	Autoscaling map[string]struct{ Value, Source string }
	Traffic     []struct {
		Revision string
		Percent  int
	}
}

// Instance belongs to one test, and is deleted when that ends. Its View is the one from its creation.
type Instance struct {
	View
	// Request is the body that created it.
	Request Object

	t     testing.TB
	stack *Stack
}

// CreateRequest returns a valid body for POST /instances, with a new id.
func CreateRequest(t testing.TB, spec Object) Object {
	id := uuid.NewString()
	return Object{"instance_id": id, "service_name": id, "name": t.Name(), "workspace_id": Workspace, "json_spec": spec}
}

// Create registers an instance of that json_spec.
func (s *Stack) Create(t testing.TB, spec Object) *Instance {
	t.Helper()
	return s.CreateFrom(t, CreateRequest(t, spec))
}

// CreateFrom registers an instance from a whole request body.
func (s *Stack) CreateFrom(t testing.TB, request Object) *Instance {
	t.Helper()
	i := &Instance{Request: request, t: t, stack: s}
	s.API(t, http.MethodPost, "/instances", request).Expect(t, http.StatusCreated).Decode(t, &i.View)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("instance: %s", s.API(t, http.MethodGet, i.Path(), nil).Body)
			t.Logf("its last failed start: %s", s.API(t, http.MethodGet, i.Path()+"/logs", nil).Body)
			s.Explain(t, i.Namespace, i.Selector())
		}
		s.API(t, http.MethodDelete, i.Path(), nil).Expect(t, http.StatusOK)
	})
	return i
}

// Path is the instance's REST path.
func (i *Instance) Path() string { return "/instances/" + i.ID }

// Selector matches the instance's cluster objects.
func (i *Instance) Selector() string { return "mcp.agentarea.io/instance-id=" + i.ID }

// Get reads the instance from the API.
func (i *Instance) Get() (v View) {
	i.t.Helper()
	i.stack.API(i.t, http.MethodGet, i.Path(), nil).Expect(i.t, http.StatusOK).Decode(i.t, &v)
	return v
}

// Put updates the instance.
func (i *Instance) Put(body Object) {
	i.t.Helper()
	i.stack.API(i.t, http.MethodPut, i.Path(), body).Expect(i.t, http.StatusOK)
}

// Hibernate asks until the API agrees, which it does not while the instance is busy.
func (i *Instance) Hibernate() {
	i.t.Helper()
	Eventually(i.t, "the hibernation", func() error {
		if answer := i.stack.API(i.t, http.MethodPost, i.Path()+"/hibernate", nil); answer.Code != http.StatusOK {
			return fmt.Errorf("status %d: %s", answer.Code, answer.Body)
		}
		return nil
	})
}

// Await waits for one of the phases.
func (i *Instance) Await(phases ...string) (v View) {
	i.t.Helper()
	Eventually(i.t, fmt.Sprint("phase ", phases), func() error {
		if v = i.Get(); !slices.Contains(phases, v.Phase) {
			return fmt.Errorf("it is %s %s", v.Phase, v.Error)
		}
		return nil
	})
	return v
}

// Service waits for the instance's Knative Service.
func (i *Instance) Service() (service *servingv1.Service) {
	i.t.Helper()
	Eventually(i.t, "the Knative Service", func() (err error) {
		service, err = i.stack.Serving.ServingV1().Services(i.Namespace).Get(context.Background(), i.Slug, metav1.GetOptions{})
		return err
	})
	return service
}

// Revisions returns the instance's Revisions.
func (i *Instance) Revisions() []servingv1.Revision {
	i.t.Helper()
	revisions, err := i.stack.Serving.ServingV1().Revisions(i.Namespace).List(context.Background(), metav1.ListOptions{LabelSelector: i.Selector()})
	Must(i.t, err)
	return revisions.Items
}
