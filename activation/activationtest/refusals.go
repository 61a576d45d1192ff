package activationtest

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// CheckRefusals checks that every route of the client's pod, which must be assigned, takes
// a right token and refuses each one that differs from it in a single respect.
func CheckRefusals(t *testing.T, client protocol.Client) {
	t.Helper()
	const head = "{}\n"
	for _, route := range []protocol.Route{
		protocol.ActivateRoute, protocol.InspectRoute, protocol.AssignRoute, protocol.StopProcessesRoute, protocol.ReleaseRoute,
		protocol.ExecuteRoute, protocol.WaitRoute, protocol.KillRoute, protocol.OutputRoute,
		protocol.PutFileRoute, protocol.GetFileRoute, protocol.ListRoute,
		protocol.ScanRoute, protocol.ReadRoute, protocol.WriteRoute, protocol.ChangesRoute, protocol.ApplyRoute,
		protocol.StartProcessRoute, protocol.AttachProcessRoute, protocol.ListProcessesRoute, protocol.SendInputRoute,
		protocol.CloseInputRoute, protocol.ResizeTerminalRoute, protocol.SignalProcessRoute,
		protocol.ReadPathRoute, protocol.WritePathRoute, protocol.StatPathRoute, protocol.ListPathRoute,
		protocol.MakeDirRoute, protocol.MovePathRoute, protocol.RemovePathRoute,
		protocol.CreateWatcherRoute, protocol.PollWatcherRoute, protocol.RemoveWatcherRoute,
		protocol.DialPortRoute, protocol.MetricsRoute,
	} {
		right := protocol.Claims{
			PodUID: client.PodUID, Task: client.Task, Scope: route.Scope, Path: route.Path,
			HeadSHA256: protocol.Digest([]byte(head)), ExpiresAt: time.Now().Add(time.Minute).Unix(),
		}
		changed := func(change func(*protocol.Claims)) string {
			claims := right
			change(&claims)
			return client.Signer.Sign(claims)
		}
		refused := func(reason, token, body string) {
			t.Helper()
			if status, answer := post(t, client, route, token, body); status != http.StatusUnauthorized || !strings.Contains(answer, reason) {
				t.Errorf("%s answered %d %s, want 401 and %q", route.Path, status, answer, reason)
			}
		}
		if status, answer := post(t, client, route, client.Signer.Sign(right), head); status == http.StatusUnauthorized {
			t.Errorf("%s refused a right token: %s", route.Path, answer)
		}
		refused("missing", "", head)
		refused("not signed", NewSigner(t).Sign(right), head)
		refused("another body", client.Signer.Sign(right), `{"id":"x"}`+"\n")
		refused("expired", changed(func(c *protocol.Claims) { c.ExpiresAt -= 120 }), head)
		refused("lasts more", changed(func(c *protocol.Claims) { c.ExpiresAt += 3600 }), head)
		refused("another pod", changed(func(c *protocol.Claims) { c.PodUID += "x" }), head)
		refused("another route", changed(func(c *protocol.Claims) { c.Path += "x" }), head)
		for _, scope := range []protocol.Scope{protocol.ScopeActivate, protocol.ScopeExecute, protocol.ScopeFiles, protocol.ScopeWriteback} {
			if scope != route.Scope {
				refused("another scope", changed(func(c *protocol.Claims) { c.Scope = scope }), head)
			}
		}
		if route != protocol.ActivateRoute && route != protocol.InspectRoute { // which come before there is a task
			refused("another task", changed(func(c *protocol.Claims) { c.Task.TaskID += "x" }), head)
			refused("another task", changed(func(c *protocol.Claims) { c.Task.WorkspaceID += "x" }), head)
		}
	}
}

func post(t *testing.T, client protocol.Client, route protocol.Route, token, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+client.Address+route.Path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a short answer fails the caller's check
	return response.StatusCode, string(answer)
}
