package sandbox

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/postgres"
)

// keyring makes real keys for a world whose managers have not started yet.
type keyring struct {
	t     testing.TB
	store *keys.Store
}

func (w *world) keyring() keyring {
	pool, err := postgres.Connect(w.t.Context(), w.database.URL)
	must(w.t, err)
	w.t.Cleanup(pool.Close)
	store, err := keys.Open(w.t.Context(), pool)
	must(w.t, err)
	verifier := keys.NewVerifier(slog.New(slog.DiscardHandler), store)
	go verifier.Run(w.t.Context())
	w.verifiers = access.Verifiers{verifier}
	return keyring{w.t, store}
}

func (k keyring) create(workspaceID, name string, role access.Role, rules access.Rules) string {
	key := keys.Key{WorkspaceID: workspaceID, Name: name, Role: role, Rules: rules}
	_, value, err := k.store.Create(k.t.Context(), key)
	must(k.t, err)
	return value
}

// submitWith queues a script in the task "t" of the key's workspace, and returns the execution's path.
func (m *manager) submitWith(key, script string) string {
	m.t.Helper()
	answer := m.call("POST", "/sandbox/executions",
		map[string]any{"task_id": "t", "command": map[string]any{"command_body": script}}, key)
	var record struct{ ID string }
	if answer[:3] != "202" || json.Unmarshal([]byte(answer[4:]), &record) != nil {
		m.t.Fatal(answer)
	}
	return "/sandbox/executions/" + record.ID
}

func TestAKeyAloneUsesItsOwnWorkspacesSandboxesAndNoOthers(t *testing.T) {
	w := newWorld(t, 1)
	ring := w.keyring()
	user := ring.create("a", "user", access.User, access.Rules{})
	stranger := ring.create("b", "x", access.Admin, access.Rules{})
	m := w.start()

	execution := m.submitWith(user, "echo private > note; cat note")
	expect(t, "the stream", m.call("GET", execution+"/stream", nil, user), `"text":"private\n"`)
	expect(t, "the file", m.call("GET", "/sandbox/file-content?task_id=t&path=note", nil, user), "200 private")
	note := map[string]any{"task_id": "t", "path": "note"}
	expect(t, "publishing", m.call("POST", "/sandbox/artifacts", note, user), "201")

	// Neither an id nor an answer tells of the other workspace.
	for _, route := range []string{"GET %s", "GET %s/stream", "DELETE %s"} {
		method, path, _ := strings.Cut(route, " ")
		absent := m.call(method, fmt.Sprintf(path, "/sandbox/executions/"+uuid.NewString()), nil, stranger)
		expect(t, "an absent execution", absent, "404")
		expect(t, route, m.call(method, fmt.Sprintf(path, execution), nil, stranger), absent)
	}
	expect(t, "all sessions", m.call("GET", "/sandbox/sessions?all=true", nil, stranger), `"total":0`)
	expect(t, "artifacts", m.call("GET", "/sandbox/artifacts?task_id=t", nil, stranger), `"items":[]`)
	expect(t, "a named workspace", m.call("GET", "/sandbox/artifacts?task_id=t&workspace_id=a", nil, stranger), "404")
	// Without a workspace, the operator's request would end every task of that id.
	expect(t, "a deletion", m.call("DELETE", "/sandbox/task/t?force=true", nil, stranger), "204")
	expect(t, "a purge", m.call("DELETE", "/sandbox/task/t?purge=true", nil, stranger), "204")
	expect(t, "its own sessions", m.call("GET", "/sandbox/sessions", nil, user), `"total":1`)
	expect(t, "the stored file", m.call("GET", "/sandbox/stored/content?task_id=t&path=note", nil, user), "200 private")

	viewer := ring.create("a", "viewer", access.Viewer, access.Rules{})
	expect(t, "a viewer's look", m.call("GET", "/sandbox/stored/files?task_id=t", nil, viewer), `"path":"note"`)
	expect(t, "a viewer's save", m.call("GET", "/sandbox/stored/files?task_id=t&save=true", nil, viewer), "403")
	oldest := ring.create("sandbox-execute", "x", access.Admin, access.Rules{})
	expect(t, "the synchronous call's tasks", m.call("GET", "/sandbox/sessions", nil, oldest), "403")

	for name, rules := range map[string]access.Rules{
		"instances": {Instances: []string{"*"}}, "tools": {Tools: []string{"*"}, Methods: []string{"*"}},
		"deny": {DenyTools: []string{"x"}}, "read-only": {ReadOnly: true},
	} {
		ruled := ring.create("a", name, access.User, rules)
		run := map[string]any{"task_id": "t", "command": map[string]any{"command_body": "true"}}
		expect(t, name, m.call("POST", "/sandbox/executions", run, ruled), "403")
		expect(t, name, m.call("GET", execution, nil, ruled), "403")
		expect(t, name, m.call("GET", "/sandbox/stored/content?task_id=t&path=note", nil, ruled), "403")
	}
}

func TestARevocationEndsAnExecutionsStream(t *testing.T) {
	w := newWorld(t, 1)
	ring := w.keyring()
	user := ring.create("a", "user", access.User, access.Rules{})
	m := w.start()
	execution := m.submitWith(user, gate+"echo later")
	_, open := w.atGate()
	defer open()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.url+execution+"/stream", nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+user)
	response, err := (&http.Client{Timeout: waitTimeout / 2}).Do(request)
	must(t, err)
	defer response.Body.Close()
	expect(t, "the stream's status", response.Status, "200")

	_, err = ring.store.Revoke(t.Context(), "a", "user")
	must(t, err)
	_, err = io.ReadAll(response.Body)
	must(t, err)
	expect(t, "the command", m.call("GET", execution, nil), `"status":"running"`)
	expect(t, "the next request", m.call("GET", execution+"/stream", nil, user), "401")
}
