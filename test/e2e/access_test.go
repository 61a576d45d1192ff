//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/test/harness"
)

// holder is a column of the table.
type holder struct {
	name, key string
	has       need
}

// accessWorld is a workspace with two url instances and two sandboxes, and the callers who try its routes.
type accessWorld struct {
	t                                              *testing.T
	nobody, revoked, stranger, viewer, user, admin holder
	// things are the pairs of a word in the rows and what it stands for. In absent, they do not exist.
	things, absent *strings.Replacer
	// private is what no answer to the stranger may hold.
	private               []string
	credential, tokenPath string
}

func TestEveryRouteAnswersEachKindOfCallerAsItsRoleAllows(t *testing.T) {
	t.Parallel()
	rows := accessRows()
	document, err := openapi3.NewLoader().LoadFromData([]byte(stack.API(t, http.MethodGet, "/openapi.yaml", nil).Body))
	must(t, err)
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			if !slices.ContainsFunc(rows, func(row accessRow) bool { return row.route == method+" "+path }) {
				t.Errorf("%s %s is in /openapi.yaml, and has no row in this test", method, path)
			}
		}
	}

	w := newAccessWorld(t)
	for _, row := range rows {
		w.try(row)
	}
	for _, path := range []string{"/mcp/REMOTE/mcp", "/workspaces/WORKSPACE/mcp"} {
		w.trySessionOfAnother(w.things.Replace(path))
	}
	w.checkAuditLog()
}

func newAccessWorld(t *testing.T) *accessWorld {
	unique := func(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }
	own, other := unique("team"), unique("other")
	for _, id := range []string{own, other} {
		t.Cleanup(func() { stack.API(t, http.MethodDelete, "/workspaces/"+id, nil).Expect(t, http.StatusOK) })
	}
	newKey := func(workspaceID, name, role string, has need) holder {
		return holder{name, stack.NewKey(t, workspaceID, name, role), has}
	}
	w := &accessWorld{
		t: t, credential: unique("credential"), nobody: holder{name: "nobody", has: noCredential},
		viewer: newKey(own, "viewer", "viewer", aViewer), user: newKey(own, "user", "user", aUser),
		admin: newKey(own, "admin", "admin", anAdmin), stranger: newKey(other, "stranger", "admin", anAdmin),
		revoked: newKey(own, "revoked", "admin", ignoresCredentials),
	}
	stack.API(t, http.MethodDelete, "/keys/revoked?workspace_id="+own, nil).Expect(t, http.StatusOK)

	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ping"},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "pong"}}}, nil, nil
		})
	address := stack.ServeToTenants(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	create := func(name string) (created harness.View) {
		body := object{"name": name, "type": "url", "url": address, "headers": object{"X-Api-Key": w.credential}}
		w.send(w.admin, "POST", "/instances", body, "").Expect(t, http.StatusCreated).Decode(t, &created)
		return created
	}
	remote, spare := create("remote"), create("spare")
	tokenURL, err := url.Parse(remote.InternalURL)
	must(t, err)
	w.tokenPath = tokenURL.Path

	var execution, artifact struct{ ID string }
	run := object{"task_id": "t", "command": object{"command_body": "echo noted > note"}}
	w.send(w.user, "POST", "/sandbox/executions", run, "").Expect(t, http.StatusAccepted).Decode(t, &execution)
	eventually(t, "the command to complete", func() error {
		record := w.send(w.user, "GET", "/sandbox/executions/"+execution.ID+"?wait=10", nil, "")
		if !strings.Contains(record.Body, `"status":"completed"`) {
			return fmt.Errorf("it is %s", record.Body)
		}
		return nil
	})
	w.send(w.user, "POST", "/sandbox/artifacts", object{"task_id": "t", "path": "note"}, "").
		Expect(t, http.StatusCreated).Decode(t, &artifact)

	var live struct{ SandboxID string }
	eventually(t, "a sandbox of E2B's", func() error {
		created := w.send(w.user, "POST", "/e2b/v2/sandboxes", object{"timeout": 1800}, "")
		if created.Code != http.StatusCreated {
			return fmt.Errorf("the answer is %s", created.Body)
		}
		created.Decode(t, &live)
		return nil
	})

	same := []string{"ADDRESS", address, "CREDENTIAL", w.credential, "TOKENPATH", w.tokenPath, "ARTIFACT", artifact.ID}
	w.things = strings.NewReplacer(slices.Concat(same, []string{
		"WORKSPACE", own, "REMOTE", remote.ID, "SLUG", remote.Slug, "SPARE", spare.ID, "EXECUTION", execution.ID,
		"LIVE", live.SandboxID,
	})...)
	w.absent = strings.NewReplacer(slices.Concat(same, []string{
		"WORKSPACE", unique("absent"), "REMOTE", uuid.NewString(), "SLUG", unique("absent"), "SPARE", uuid.NewString(),
		"EXECUTION", uuid.NewString(), "LIVE", strings.Repeat("a", len(live.SandboxID)),
	})...)
	w.private = []string{own, remote.ID, remote.Slug, spare.ID, execution.ID, live.SandboxID}
	return w
}

func (h holder) header(session string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if h.key != "" {
		header.Set("Authorization", "Bearer "+h.key)
	}
	if session != "" {
		header.Set(mcpwire.SessionHeader, session)
	}
	return header
}

// send reads only the status of a session's stream, which has no end.
func (w *accessWorld) send(h holder, method, path string, body any, session string) harness.Response {
	w.t.Helper()
	if method != http.MethodGet || session == "" {
		response, err := stack.Send(context.Background(), method, path, h.header(session), body)
		must(w.t, err)
		return response
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, stack.URL+path, nil)
	must(w.t, err)
	request.Header, request.Close = h.header(session), true
	response, err := http.DefaultClient.Do(request)
	must(w.t, err)
	defer response.Body.Close()
	return harness.Response{Code: response.StatusCode}
}

// connect returns a new session, or a made-up one to a caller who gets none.
func (w *accessWorld) connect(h holder, path string) string {
	session := w.send(h, http.MethodPost, path, harness.Initialize, "").Header.Get(mcpwire.SessionHeader)
	if session != "" {
		w.send(h, http.MethodPost, path, `{"jsonrpc": "2.0", "method": "notifications/initialized"}`, session)
	}
	return cmp.Or(session, "none")
}

func (w *accessWorld) ask(h holder, row accessRow, names *strings.Replacer) harness.Response {
	method, route, _ := strings.Cut(row.route, " ")
	path := strings.ReplaceAll(names.Replace(cmp.Or(row.path, route)), "CALLER", h.name)
	session := ""
	if isStop := row.needs == anAdmin; strings.Contains(route, "/mcp") && row.body != harness.Initialize && !isStop {
		session = w.connect(h, path)
	}
	return w.send(h, method, path, strings.ReplaceAll(names.Replace(row.body), "CALLER", h.name), session)
}

// try has the admin come last, so that every refusal is of something that would have worked.
func (w *accessWorld) try(row accessRow) {
	t := w.t
	request := row.path + row.body
	isNamed := w.things.Replace(request) != w.absent.Replace(request) || row.path == "TOKENPATH"
	var hidden harness.Response
	for _, h := range []holder{w.nobody, w.revoked, w.stranger, w.viewer, w.user, w.admin} {
		what := fmt.Sprintf("the answer to %s for %s at %s", h.name, row.route, row.path)
		if h == w.admin && row.route == "DELETE /e2b/sandboxes/{id}" {
			continue // The user has killed it.
		}
		got := w.ask(h, row, w.things)
		hasToken := h == w.nobody && row.path == "TOKENPATH"
		switch {
		case row.needs == impossible, h.has < min(row.needs, aViewer) && !hasToken:
			equal(t, what, got.Code, http.StatusUnauthorized)
		case h.has < row.needs && !hasToken:
			equal(t, what, got.Code, http.StatusForbidden)
		case h == w.stranger && isNamed:
			hidden = got
			absent := w.ask(h, row, w.absent)
			equal(t, what, got.Code, http.StatusNotFound)
			equal(t, what, fmt.Sprint(got.Code, got.Body), fmt.Sprint(absent.Code, absent.Body))
		case row.status == 0 && got.Code >= 300, row.status != 0 && got.Code != row.status:
			t.Errorf("%s is %d %s, want %d", what, got.Code, got.Body, cmp.Or(row.status, http.StatusOK))
		case got.Code == hidden.Code && got.Body == hidden.Body:
			t.Errorf("%s is also the stranger's: %d %s", what, got.Code, got.Body)
		case strings.Contains(row.body, "tools/call"):
			contains(t, what, got.Body, "pong")
		}
		lacks(t, what, got.Body, w.credential)
		if h != w.admin {
			lacks(t, what, got.Body, w.tokenPath)
		}
		if h == w.stranger {
			for _, name := range w.private {
				lacks(t, what, got.Body, name)
			}
		}
	}
}

func (w *accessWorld) trySessionOfAnother(path string) {
	const list = `{"jsonrpc": "2.0", "id": 2, "method": "tools/list"}`
	session := w.connect(w.user, path)
	for method, body := range map[string]any{http.MethodPost: list, http.MethodGet: nil, http.MethodDelete: nil} {
		got := w.send(w.admin, method, path, body, session)
		equal(w.t, "the answer to the admin's "+method+" in the user's session at "+path, got.Code, http.StatusNotFound)
	}
	contains(w.t, "the user's own list", w.send(w.user, http.MethodPost, path, list, session).Body, "ping")
}

func (w *accessWorld) checkAuditLog() {
	// The last refusal, so that no rotation of a busy log has taken it.
	w.send(w.viewer, http.MethodPut, "/secrets/audited", object{"value": w.credential}, "").
		Expect(w.t, http.StatusForbidden)
	want := w.things.Replace(`"name":"viewer"},"workspace":"WORKSPACE","route":"PUT /secrets/{name}","target":"audited"`)
	var log string
	eventually(w.t, "the refusal's line", func() (err error) {
		log, err = stack.Try("kubectl", "logs", "--namespace="+harness.Namespace, "--tail=2000",
			"--selector=app.kubernetes.io/component in (manager,gateway)")
		if err == nil && !strings.Contains(log, want) {
			err = fmt.Errorf("no line has %s", want)
		}
		return err
	})
	for _, secret := range []string{w.credential, w.tokenPath, w.viewer.key, w.admin.key, w.revoked.key} {
		if strings.Contains(log, secret) {
			w.t.Errorf("a log holds %s", secret)
		}
	}
}
