package api

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/pgtest"
)

// serve returns a function that sends a GET with no credential to the routes, which have the given instances.
func serve(t *testing.T, settings config.Manager, all ...*instance.Instance) func(path string) (int, string) {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range all {
		i.Slug, i.Mode, i.Spec = i.ID, spec.Serverless, spec.Spec{Type: spec.Docker, Image: "a"}
		if _, err := records.Create(t.Context(), i, len(all)); err != nil {
			t.Fatal(err)
		}
	}
	log := slog.New(slog.DiscardHandler)
	router := rest.NewRouter(log)
	New(log, &lifecycle.Service{Store: records}, nil, settings).Register(router)
	return func(path string) (int, string) {
		response := httptest.NewRecorder()
		router.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		return response.Code, response.Body.String()
	}
}

func TestARowsContainerGoesByTheRowsName(t *testing.T) {
	get := serve(t, config.Manager{AllowUnauthenticated: true},
		&instance.Instance{ID: "row", ServiceName: "row", Name: "My notes", RowDigest: "digest"},
		&instance.Instance{ID: "posted", ServiceName: "posted", Name: "Posted"})
	for path, want := range map[string][]string{
		"/containers":                         {"My notes", "posted"},
		"/containers/health":                  {"My notes", "posted"},
		"/containers/health?service=My+notes": {"My notes"},
		"/containers/My%20notes/health":       {"My notes"},
		"/containers/row":                     {"My notes"},
		"/containers/posted":                  {"posted"},
	} {
		_, body := get(path)
		for _, name := range want {
			if !strings.Contains(body, `"service_name":"`+name+`"`) {
				t.Errorf("%s lacks the service %q: %s", path, name, body)
			}
		}
	}
}

func TestTheInstanceRoutesOpenOnlyWithTheirOwnGroup(t *testing.T) {
	for want, open := range map[int]config.RouteGroups{
		http.StatusOK:           {Instances: true},
		http.StatusUnauthorized: {MCP: true, Executions: true, Files: true},
	} {
		get := serve(t, config.Manager{UnauthenticatedRoutes: open})
		for _, path := range []string{"/instances", "/containers", "/monitoring/status"} {
			if code, _ := get(path); code != want {
				t.Errorf("with %+v, %s gives %d", open, path, code)
			}
		}
		if code, _ := get("/instances/a/logs"); code != http.StatusUnauthorized {
			t.Errorf("with %+v, the logs give %d", open, code)
		}
	}
}
