package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

var unruled access.Rules

// createRemote returns a url instance, which nothing here calls.
func (w *world) createRemote(members string) (created instanceView) {
	w.t.Helper()
	answer := w.send("POST /instances", `{"type": "url", "url": "https://mcp.test/", `+members+`}`, http.StatusCreated)
	must(w.t, json.Unmarshal([]byte(answer), &created))
	return created
}

func (w *world) lacks(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			w.t.Errorf("%s holds %s", text, part)
		}
	}
}

func TestAnInstanceThatAMemberMayNotSeeIsLikeOneThatDoesNotExist(t *testing.T) {
	w := newWorld(t)
	stranger := w.as(access.Admin, "other", unruled)
	narrowed := w.as(access.User, "w", access.Rules{Instances: []string{"b*"}})
	looks := []string{
		"GET /instances/%s", "GET /instances/%s/health", "POST /instances/%s/health", "GET /instances/%s/health/detailed",
		"GET /instances/health?instance_id=%s", "GET /instances/%s/logs", "GET /instances/%s/spec",
		"GET /instances/%s/history",
	}
	changes := []string{
		"PUT /instances/%s", "PATCH /instances/%s", "DELETE /instances/%s", "POST /instances/%s/start",
		"POST /instances/%s/stop", "POST /instances/%s/restart", "POST /instances/%s/rollback",
		"POST /instances/%s/rotate-token", "POST /instances/%s/hibernate",
	}
	before := w.get()
	for member, lines := range map[*world][]string{stranger: append(changes, looks...), narrowed: looks} {
		for _, line := range lines {
			w.audit.Reset()
			hidden := member.send(fmt.Sprintf(line, "a"), "{}", http.StatusNotFound)
			w.contains(w.audit.String(), "event=refusal", "caller.kind=key", "workspace=w ", "target=a ")
			w.equal(line, hidden, member.send(fmt.Sprintf(line, "absent"), "{}", http.StatusNotFound))
		}
		w.contains(member.send("GET /instances", "", http.StatusOK), `"total":0`)
		w.contains(member.send("GET /instances/health", "", http.StatusOK), `"total":0`)
		w.contains(member.send("GET /health", "", http.StatusOK), `"containers_running":0`)
	}
	w.equal("the generation", w.get().Generation, before.Generation)
	viewer := w.as(access.Viewer, "w", access.Rules{Instances: []string{"a"}})
	w.contains(viewer.send("GET /instances", "", http.StatusOK), `"total":1`)
	w.contains(viewer.send("GET /health", "", http.StatusOK), `"containers_running":1`)
}

func TestOnlyAnAdminIsShownWhatCouldHoldACredential(t *testing.T) {
	w := newWorld(t)
	w.update(`{"args": ["unmasked-word"]}`)
	token := w.get().URLToken()
	w.contains(w.send("GET /instances/a", "", http.StatusOK), "http://inside/mcp/a/t/"+token)
	admin := w.as(access.Admin, "w", unruled)
	w.contains(admin.send("GET /instances/a", "", http.StatusOK), "https://outside/mcp/a/t/"+token)
	w.contains(admin.send("GET /instances/a/spec", "", http.StatusOK), "unmasked-word")

	user := w.as(access.User, "w", unruled)
	for _, path := range []string{"", "/a", "/a/spec", "/a/history", "/a/health", "/a/logs"} {
		w.lacks(user.send("GET /instances"+path, "", http.StatusOK), token, "unmasked-word", "http://inside")
	}
	w.as(access.User, "w", access.Rules{ReadOnly: true}).send("GET /instances/a/logs", "", http.StatusForbidden)
}

func TestTheCatalogShowsWhatTheGatewayWouldList(t *testing.T) {
	objects := func(texts ...string) (all []json.RawMessage) {
		for _, text := range texts {
			all = append(all, json.RawMessage(text))
		}
		return all
	}
	recorded := catalog.Summary{
		Tools:   objects(`{"name":"read","annotations":{"readOnlyHint":true}}`, `{"name":"write"}`, `{"name":"drop"}`),
		Prompts: objects(`{"name":"greet"}`), ResourceTemplates: objects(`{"name":"file"}`),
	}
	i := access.Instance{ID: "a", Workspace: "w", DenyTools: []string{"drop"}}
	for want, rules := range map[string]access.Rules{
		"read write greet file": {},
		"read":                  {ReadOnly: true},
		"write greet":           {Tools: []string{"w*", "drop"}, Methods: []string{"prompts/*"}},
	} {
		view := catalogView{Summary: recorded}
		grant := access.Grant{Workspace: "w", Role: access.Viewer, Rules: rules}
		view.narrow(access.Caller{Kind: access.Key, Grants: []access.Grant{grant}}, i)
		var names []string
		for _, list := range [][]json.RawMessage{view.Tools, view.Prompts, view.ResourceTemplates} {
			for _, raw := range list {
				var item struct{ Name string }
				must(t, json.Unmarshal(raw, &item))
				names = append(names, item.Name)
			}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("with %+v it shows %q, want %q", rules, got, want)
		}
	}
}

func TestTheServerChoosesAMembersIDAndARepeatIsHarmless(t *testing.T) {
	w := newWorld(t)
	admin := w.as(access.Admin, "other", unruled)

	// Another workspace has this id and this service name.
	const taken = `"instance_id": "a", "service_name": "a", "name": "x", "env_vars": ["Token"]`
	w.lacks(admin.send("POST /instances/validate", `{"type": "url", "url": "https://mcp.test/", "instance_id": "a", `+
		`"name": "x"}`, http.StatusOK), "instance_id", "service_name")
	first := admin.createRemote(taken)
	w.equal("the id", first.ID, instance.MemberID("other", "a"))
	w.equal("the service name", first.ServiceName, first.ID)
	w.contains(admin.send("GET /instances/"+first.ID+"/spec", "", http.StatusOK), "mcp_instance_"+first.ID+"_Token")
	w.equal("a repeat", admin.createRemote(taken), first)
	w.equal("a repeat with the answer's id", admin.createRemote(strings.Replace(taken, `"a"`, `"`+first.ID+`"`, 1)), first)
	w.equal("a repeat by name", admin.createRemote(`"name": "x", "env_vars": ["Token"]`), first)
	w.equal("the other workspace's instance", w.get().Name, "a")

	named := admin.createRemote(`"name": "y"`)
	w.equal("the id", named.ID, instance.MemberID("other", "y"))
	admin.send("PUT /instances/"+named.ID, `{"name": "z"}`, http.StatusOK)
	again := admin.createRemote(`"name": "y"`)
	w.equal("a repeat after the renaming", admin.createRemote(`"name": "y"`), again)
	w.contains(admin.send("GET /instances", "", http.StatusOK), `"total":3`, `"name":"z"`)

	w.equal("a create in another workspace",
		admin.send("POST /instances", `{"name": "x", "workspace_id": "w"}`, http.StatusNotFound),
		admin.send("POST /instances", `{"name": "x", "workspace_id": "absent"}`, http.StatusNotFound))
	w.contains(admin.send("POST /instances", `{"name": "x", "workspace_id": []}`, http.StatusBadRequest), "workspace_id")
	w.contains(admin.send("POST /instances", `{"image": "REPO:1"}`, http.StatusBadRequest), "name: is required")
}

func TestAMemberCannotAskForWhatIsThePlatforms(t *testing.T) {
	w := newWorld(t)
	w.Settings.Packages.Repository = "registry.test/team/packages"
	host := strings.TrimSuffix(w.repository, "/app") // another name of that registry
	admin := w.as(access.Admin, "w", unruled)
	for members, field := range map[string]string{
		`"image": "REPO:1", "context": {"enabled": true}`:                            "context: ",
		`"image": "` + host + `/team/packages:theirs"`:                               "image: ",
		`"image": "REPO:1", "env": {"T": {"secret_name": "mcp_instance_b_PRIVATE"}}`: "secrets: ",
	} {
		w.contains(admin.send("POST /instances", `{"name": "new", `+members+`}`, http.StatusBadRequest), field)
		w.contains(admin.send("POST /instances/validate", `{"name": "new", `+members+`}`, http.StatusOK), field)
		w.contains(admin.send("PUT /instances/a", `{`+members+`}`, http.StatusBadRequest), field)
		w.contains(admin.send("PATCH /instances/a?wait=0", `{`+members+`}`, http.StatusBadRequest), field)
	}

	// The operator may, and a rollback does not bring it back for a member.
	w.update(`{"context": {"enabled": true}}`)
	admin.send("PATCH /instances/a?wait=0", `{"image": "REPO:2", "context": {"enabled": false}}`, http.StatusForbidden)
	w.update(`{"context": {"enabled": false}}`)
	w.contains(admin.send("POST /instances/a/rollback?wait=0", `{"version": 2}`, http.StatusBadRequest), "context: ")
	admin.propose(`{"image": "REPO:2"}`)
}

func TestAMemberCannotTakeOverARowOfThePythonAPI(t *testing.T) {
	w := newWorld(t)
	started, idle := uuid.NewString(), uuid.NewString()
	_, err := w.pool.Exec(t.Context(), fmt.Sprintf(`
		CREATE TABLE mcp_servers (id uuid);
		CREATE TABLE mcp_server_instances (id uuid, name text, workspace_id text, server_spec_id text, json_spec json);
		INSERT INTO mcp_server_instances VALUES ('%s', 'row', 'w'), ('%s', 'idle', 'w')`, started, idle))
	must(t, err)
	// This is how an older caller starts its row.
	w.createRemote(`"instance_id": "` + started + `", "name": "row", "service_name": "row", "workspace_id": "w"`)

	admin := w.as(access.Admin, "w", unruled)
	admin.send("GET /instances/"+started, "", http.StatusOK)
	for _, line := range []string{"PUT %s", "PATCH %s", "DELETE %s", "POST %s/rotate-token", "POST %s/rollback"} {
		admin.send(fmt.Sprintf(line, "/instances/"+started), "{}", http.StatusForbidden)
	}
	admin.send("POST /instances", `{"name": "row", "image": "REPO:1"}`, http.StatusForbidden)
	admin.send("POST /instances/"+idle+"/start", "", http.StatusNotFound)
	w.equal("the id", admin.createRemote(`"instance_id": "`+idle+`", "name": "idle"`).ID, instance.MemberID("w", idle))
}

func TestAMemberSeesAndPurgesOnlyItsOwnVolumes(t *testing.T) {
	w := newWorld(t)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: isolation.ClaimName("gone"), Labels: w.Owner.Labels(),
		Annotations: map[string]string{labels.InstanceID: "gone", labels.WorkspaceID: "w"},
	}}
	claim.Labels[labels.InstanceID] = "gone"
	claims := w.Kube.CoreV1().PersistentVolumeClaims(w.Owner.WorkspaceNamespace("w"))
	_, err := claims.Create(t.Context(), claim, metav1.CreateOptions{})
	must(t, err)

	stranger := w.as(access.Admin, "other", unruled)
	w.contains(stranger.send("GET /volumes", "", http.StatusOK), `"total":0`)
	stranger.send("GET /volumes?workspace_id=w", "", http.StatusNotFound)
	stranger.send("DELETE /volumes/gone?workspace_id=w", "", http.StatusNotFound)
	stranger.send("DELETE /volumes/gone", "", http.StatusNotFound)
	for pattern, total := range map[string]string{"gone": `"total":1`, "a": `"total":0`} {
		viewer := w.as(access.Viewer, "w", access.Rules{Instances: []string{pattern}})
		w.contains(viewer.send("GET /volumes", "", http.StatusOK), total)
	}
	w.as(access.Admin, "w", unruled).send("DELETE /volumes/gone", "", http.StatusOK)
}
