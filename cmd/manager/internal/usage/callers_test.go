package usage

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestAMemberGetsTheUsageOfWhatItSeesAndOnlyAnAdminThatOfOthers(t *testing.T) {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	for id, workspace := range map[string]string{"git": "acme", "pay": "acme", "far": "other"} {
		i := &instance.Instance{ID: id, Name: id, Slug: id + "-slug", WorkspaceID: workspace, Mode: spec.Serverless}
		_, err := records.Create(t.Context(), i, 10)
		must(t, err)
		total := store.CallTotal{WorkspaceID: workspace, InstanceID: id, Calls: 3, LastCallAt: time.Now()}
		ada, bob := total, total
		ada.Calls, ada.Caller = 1, store.Caller{Kind: "key", ID: "ada", Name: "ada"}
		bob.Calls, bob.Caller = 2, store.Caller{Kind: "login", ID: "ada", Name: "bob"}
		must(t, records.SaveCallTotals(t.Context(), 1, []store.CallTotal{total, ada, bob}))
	}
	log := slog.New(slog.DiscardHandler)
	router := rest.NewRouter(log)
	Service{Log: log, Instances: records}.Register(router, "secret")

	ada := func(role access.Role, instances ...string) access.Caller {
		grant := access.Grant{Workspace: "acme", Role: role, Rules: access.Rules{Instances: instances}}
		return access.Caller{Kind: access.Key, ID: "ada", Grants: []access.Grant{grant}}
	}
	for _, c := range []struct {
		caller      access.Caller
		query, want string
	}{
		{access.Caller{}, "", "200 [{6 [{git} {pay}] []} {3 [{far}] []}]"},
		{access.Caller{}, "group_by=key", "200 [{6 [{git} {pay}] [{ada 2} {bob 4}]} {3 [{far}] [{ada 1} {bob 2}]}]"},
		{ada(access.Admin), "group_by=key", "200 [{6 [{git} {pay}] [{ada 2} {bob 4}]}]"},
		{ada(access.Admin), "group_by=key&instance_id=pay", "200 [{3 [{pay}] [{ada 1} {bob 2}]}]"},
		{ada(access.Admin), "group_by=key&instance_id=far", "200 []"},
		{ada(access.Admin), "workspace_id=other", "404 []"},
		{ada(access.Viewer), "group_by=key", "200 [{6 [{git} {pay}] [{ada 2}]}]"},
		{ada(access.User, "git-slug"), "group_by=key", "200 [{3 [{git}] [{ada 1}]}]"},
		{ada(access.User, "git"), "group_by=key&instance_id=pay", "200 []"},
	} {
		ctx, response := access.WithCaller(t.Context(), c.caller), httptest.NewRecorder()
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/usage?"+c.query, nil)
		if !c.caller.IsMember() {
			request.Header.Set("Authorization", "Bearer secret")
		}
		router.ServeHTTP(response, request)
		var answer struct {
			Workspaces []struct {
				Calls     int
				Instances []struct{ Name string }
				Keys      []struct {
					Name  string
					Calls int
				}
			}
		}
		must(t, json.Unmarshal(response.Body.Bytes(), &answer))
		if got := fmt.Sprint(response.Code, " ", answer.Workspaces); got != c.want {
			t.Errorf("%v asks %q: got %s, want %s", c.caller.Grants, c.query, got, c.want)
		}
	}
}
