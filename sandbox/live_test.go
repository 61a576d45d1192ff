package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/test/s3test"
)

// liveWorld has a user's key for the workspace "a".
type liveWorld struct {
	*world
	ring keyring
	key  string
}

func newLiveWorld(t *testing.T, room int) liveWorld {
	w := newWorld(t, room)
	w.settings.Sandboxes.Live.MaxTimeout, w.settings.Sandboxes.Pool.TokenSecret = time.Hour, secret
	ring := w.keyring()
	return liveWorld{w, ring, ring.create("a", "user", access.User, access.Rules{})}
}

// client calls the control plane as E2B's SDK does.
type client struct {
	*manager
	key string
}

func (w liveWorld) client() client { return client{w.start(), w.key} }

// send returns the status and the body, and the headers. headers are names and values.
func (c client) send(ctx context.Context, method, path string, body any, headers ...string) (string, http.Header) {
	content, _ := json.Marshal(body)
	request, _ := http.NewRequestWithContext(ctx, method, c.url+"/e2b"+path, bytes.NewReader(content))
	request.Header.Set("X-API-KEY", c.key)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error(), nil
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, answer), response.Header
}

func (c client) ask(method, path string, body any, headers ...string) string {
	answer, _ := c.send(c.t.Context(), method, path, body, headers...)
	return answer
}

func (c client) create(body fields, headers ...string) (id string) {
	c.t.Helper()
	var created struct{ SandboxID string }
	answer := c.ask("POST", "/v2/sandboxes", body, headers...)
	if answer[:3] != "201" || json.Unmarshal([]byte(answer[4:]), &created) != nil {
		c.t.Error(answer)
	}
	return created.SandboxID
}

func (c client) info(id string) string { return c.ask("GET", "/sandboxes/"+id, nil) }

func (c client) do(id, action string, body any) string {
	return c.ask("POST", "/sandboxes/"+id+"/"+action, body)
}

func (c client) stored(id, path string) string {
	return c.manager.stored("GET", taskOf("a", id), "content?path="+path)
}

func (c client) count(table string) (rows int) {
	must(c.t, c.pool.QueryRow(c.t.Context(), "SELECT count(*) FROM pilotlight."+table).Scan(&rows))
	return rows
}

func (w liveWorld) podOf(id string) process {
	w.t.Helper()
	pods, _ := w.snapshot()
	i := slices.IndexFunc(pods, func(pod process) bool { return pod.Task.TaskID == id })
	if i < 0 {
		w.t.Fatalf("%s has no pod", id)
	}
	return pods[i]
}

// write changes a file as a background process would, with no request.
func (w liveWorld) write(id, path, content string) {
	file := filepath.Join(w.podOf(id).Workspace, path)
	must(w.t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)))
}

func (w liveWorld) read(id, path string) string {
	content, err := os.ReadFile(filepath.Join(w.podOf(id).Workspace, path))
	must(w.t, err)
	return string(content)
}

func (c client) open(id string) live.Running {
	c.t.Helper()
	running, err := c.live.Open(c.t.Context(), id)
	must(c.t, err)
	return running
}

func awaitGone(t *testing.T, running live.Running, cause error) {
	t.Helper()
	eventually(t, "the sandbox's streams to end", func() bool { return running.Gone.Err() != nil })
	expect(t, "why they ended", context.Cause(running.Gone), cause.Error())
}

func TestALiveSandboxPausesWithItsFilesAndIsErasedByAKill(t *testing.T) {
	w := newLiveWorld(t, 1)
	one, other := w.client(), w.client()
	w.s3.Calls()
	id := one.create(fields{"envVars": fields{"TOKEN": "hunter2"}, "metadata": fields{"job": "7"}})
	expect(t, "the calls to S3 for a create", w.s3.Calls(), "[]")
	expect(t, "the rows with the variable", one.count(
		"live_sandboxes l WHERE l::text LIKE '%hunter2%' OR position('hunter2' IN env) > 0"), "0")
	running := other.open(id)
	expect(t, "the environment", running.Env, "TOKEN:hunter2")
	w.write(id, "note", "kept")
	w.write(id, "node_modules/left-pad/index.js", "installed")
	expect(t, "the metrics", one.ask("GET", "/sandboxes/"+id+"/metrics", nil), `"cpuUsedPct"`)
	expect(t, "old metrics", one.ask("GET", "/sandboxes/"+id+"/metrics?start=1&end=2", nil), "200 []")

	expect(t, "a pause", one.do(id, "pause", nil), "204")
	w.awaitPods(0)
	awaitGone(t, running, live.ErrPaused)
	expect(t, "a second pause", other.do(id, "pause", nil), "409")
	expect(t, "a timeout while paused", other.do(id, "timeout", fields{"timeout": 9}), "404")
	_, err := other.live.Open(t.Context(), id)
	expect(t, "opening it", err, live.ErrPaused.Error())

	expect(t, "a connect", other.do(id, "connect", nil), "201")
	expect(t, "the files", w.read(id, "note")+" "+w.read(id, "node_modules/left-pad/index.js"), "kept installed")
	before := one.info(id)
	expect(t, "a connect with a shorter timeout", one.do(id, "connect", fields{"timeout": 1}), "200")
	expect(t, "the sandbox after it", one.info(id), before)
	running = other.open(id)
	expect(t, "the environment", running.Env, "TOKEN:hunter2")

	expect(t, "a kill", one.ask("DELETE", "/sandboxes/"+id, nil), "204")
	awaitGone(t, running, live.ErrNotFound)
	w.awaitPods(0)
	expect(t, "a second kill", other.ask("DELETE", "/sandboxes/"+id, nil), `"code":404`)
	expect(t, "its file", one.stored(id, "note"), "404")
	expect(t, "the rows left", one.count("live_sandboxes")+one.count("stored_tasks"), "0")
}

func TestALiveSandboxIsNeverIdleAndOutlivesAManagerAndItsPod(t *testing.T) {
	w := newLiveWorld(t, 2)
	w.settings.Sandboxes.Leases.IdleTTL = time.Millisecond
	first, second := w.client(), w.client()
	id := first.create(nil)
	pod := w.podOf(id)
	first.crash()
	w.write(id, "note", "from the background")
	eventually(t, "a commit", func() bool { return second.stored(id, "note") == "200 from the background" })
	eventually(t, "the pod to count as busy", func() bool { return w.podOf(id).State == provider.Assigned })
	expect(t, "its pod", w.podOf(id).Name, pod.Name)

	running := second.open(id)
	w.write(id, "last", "words")
	must(t, pod.Terminate())
	awaitGone(t, running, live.ErrPaused)
	w.awaitPods(0)
	expect(t, "after an eviction", second.info(id), `"state":"paused"`)
	expect(t, "a connect", second.do(id, "connect", nil), "201")
	expect(t, "the last file", w.read(id, "last"), "words")

	must(t, w.Release(t.Context(), w.podOf(id).Sandbox))
	expect(t, "a connect after the pod's loss", second.do(id, "connect", nil), "Lost: any changes since")
	expect(t, "the first file", w.read(id, "note"), "from the background")
}

func TestAnOpenSandboxNeedsNoDatabaseAndCommitsWhenTold(t *testing.T) {
	w := newLiveWorld(t, 1)
	c := w.client()
	c.replica.Retire(t.Context()) // So no leader scans.
	id := c.create(nil)
	w.write(id, "note", "told")
	c.live.Changed(id)
	eventually(t, "a commit", func() bool { return c.stored(id, "note") == "200 told" })
	eventually(t, "a scan that needs nothing of S3", func() bool {
		w.s3.Calls()
		must(t, c.api.Leases.CommitChanges(t.Context(), taskOf("a", id)))
		return len(w.s3.Calls()) == 0
	})
	c.pool.Close()
	must(t, c.open(id).Pod.Assign(t.Context()))
}

func TestATimeoutKillsOrPausesAndARequestResumesUntilTheKeyIsRevoked(t *testing.T) {
	w := newLiveWorld(t, 2)
	c := w.client()
	killed, paused := c.create(nil), c.create(fields{"autoPause": true, "autoResume": fields{"enabled": true}})
	for id, cause := range map[string]error{killed: live.ErrNotFound, paused: live.ErrPaused} {
		running := c.open(id)
		w.write(id, "note", "kept")
		must(t, c.api.Leases.Save(t.Context(), taskOf("a", id)))
		expect(t, "a shorter timeout", c.do(id, "timeout", fields{"timeout": 1}), "204")
		awaitGone(t, running, cause)
	}
	expect(t, "the killed one", c.do(killed, "connect", nil), "404")
	w.awaitPods(0)
	eventually(t, "the erasure", func() bool { return c.count("live_sandboxes") == 1 })
	expect(t, "its file", c.stored(killed, "note"), "404")

	expect(t, "the paused one", c.info(paused), `"state":"paused"`)
	selected, err := c.live.Select(t.Context(), func(string) bool { return true })
	must(t, err)
	running := c.open(selected)
	expect(t, "its file", w.read(paused, "note"), "kept")

	expect(t, "a pause", c.do(paused, "pause", nil), "204")
	awaitGone(t, running, live.ErrPaused)
	_, err = w.ring.store.Revoke(t.Context(), "a", "user")
	must(t, err)
	_, err = c.live.Open(t.Context(), paused)
	expect(t, "opening it after the revocation", err, live.ErrPaused.Error())
}

func TestAPauseThatCannotSaveChangesNothingAndAKillIsFinishedLater(t *testing.T) {
	w := newLiveWorld(t, 1)
	c := w.client()
	id := c.create(nil)
	w.write(id, "huge", strings.Repeat("x", 2<<20))
	answer, header := c.send(t.Context(), "POST", "/sandboxes/"+id+"/pause", nil)
	expect(t, "a pause past a limit", answer, "413")
	expect(t, "its advice", header.Get("Should-Retry"), "false")
	w.write(id, "huge", "small")
	restart := w.stopS3()
	expect(t, "a pause without S3", c.do(id, "pause", nil), "was not paused and still runs")
	expect(t, "the sandbox", c.info(id), `"state":"running"`)
	expect(t, "what its timeout does", c.info(id), `"onTimeout":"kill"`)
	restart()
	eventually(t, "a pause", func() bool { return c.do(id, "pause", nil) == "204 " })
	expect(t, "a connect", c.do(id, "connect", nil), "201")

	w.s3.Intercept(s3test.DenyDeletes)
	expect(t, "a kill that may not erase", c.ask("DELETE", "/sandboxes/"+id, nil), "its files are not erased yet")
	w.awaitPods(0)
	expect(t, "the sandbox", c.info(id), "404")
	expect(t, "its file", c.stored(id, "huge"), "200 small")
	w.s3.Intercept(nil)
	_, err := c.pool.Exec(t.Context(), `UPDATE pilotlight.live_sandboxes SET end_at = now()`)
	must(t, err)
	eventually(t, "the erasure", func() bool { return c.count("live_sandboxes") == 0 })
	expect(t, "its file", c.stored(id, "huge"), "404")
}

// slowClaims has each claim wait until its caller has left.
type slowClaims struct {
	*processes
	claimed chan struct{}
}

func (p slowClaims) Claim(ctx context.Context, leaseID string, task protocol.Task) (provider.Sandbox, error) {
	sandbox, err := p.processes.Claim(ctx, leaseID, task)
	close(p.claimed)
	<-ctx.Done()
	return sandbox, err
}

func TestARepeatedOrAbandonedCreateLeaksNoSandbox(t *testing.T) {
	w := newLiveWorld(t, 2)
	w.settings.Sandboxes.Leases.MaxPerWorkspace = 1
	clients := []client{w.client(), w.client()}
	ids := make([]string, 4)
	var creates sync.WaitGroup
	for i := range ids {
		creates.Go(func() { ids[i] = clients[i%2].create(nil, "Idempotency-Key", "k") })
	}
	creates.Wait()
	c := clients[0]
	expect(t, "the different ids", len(slices.Compact(slices.Clone(ids))), "1")
	expect(t, "another body", c.ask("POST", "/sandboxes", fields{"timeout": 9}, "Idempotency-Key", "k"), "409")
	expect(t, "a create past the cap", c.ask("POST", "/sandboxes", nil), "429")
	expect(t, "a kill", c.ask("DELETE", "/sandboxes/"+ids[0], nil), "204")

	slow := slowClaims{w.processes, make(chan struct{})}
	w.newProvider = func(context.Context, func() bool) (provider.Provider, error) { return slow, nil }
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-slow.claimed
		leave()
	}()
	answer, _ := w.client().send(ctx, "POST", "/sandboxes", nil)
	expect(t, "the abandoned create", answer, "canceled")
	w.awaitPods(0)
	eventually(t, "its rows to go", func() bool { return c.count("stored_tasks")+c.count("leases") == 0 })
}

func TestAnAbandonedConnectRestoresTheFilesAndLeavesTheSandboxPaused(t *testing.T) {
	w := newLiveWorld(t, 1)
	c := w.client()
	id := c.create(nil)
	w.write(id, "note", "kept")
	expect(t, "a pause", c.do(id, "pause", nil), "204")
	ctx, leave := context.WithCancel(t.Context())
	w.s3.Intercept(func(rw http.ResponseWriter, r *http.Request, server http.Handler) {
		leave()
		server.ServeHTTP(rw, r)
	})
	_, _, err := c.live.Connect(ctx, id, time.Second, "")
	expect(t, "the connect", err, "canceled")
	expect(t, "the sandbox", c.info(id), `"state":"paused"`)
	expect(t, "the file", w.read(id, "note"), "kept")
	expect(t, "the next connect", c.do(id, "connect", nil), "201")
	_, claims := w.snapshot()
	expect(t, "the claims", len(claims), "2")
}

func TestACreateWaitsBehindAWorkspaceWithFewerPodsAndForAnUpgrade(t *testing.T) {
	w := newLiveWorld(t, 2)
	c := w.client()
	first, second := c.create(nil), c.create(nil)
	execution := c.submit(taskOf("b", "t"), "true")
	eventually(t, "the command to wait", func() bool { return c.count("executions WHERE waiting_for <> ''") == 1 })
	expect(t, "a create", c.ask("POST", "/sandboxes", nil), "goes to a command that waits")
	expect(t, "a pause", c.do(first, "pause", nil), "204")
	expect(t, "a connect", c.do(first, "connect", nil), "503")
	expect(t, "the command", c.await(execution), `"status":"completed"`)

	c.joinFirstReleaseManager()
	for _, path := range []string{"/sandboxes", "/sandboxes/" + first + "/connect"} {
		answer, header := c.send(t.Context(), "POST", path, nil)
		expect(t, path, answer+" retry:"+header.Get("Should-Retry")+".", `"code":503`)
		expect(t, path, answer+" retry:"+header.Get("Should-Retry")+".", `upgrade has finished"} retry:.`)
	}
	expect(t, "a connect to one that runs", c.do(second, "connect", nil), "200")
}

func TestTheOtherRoutesAndTheRetentionKeepLiveSandboxesTrue(t *testing.T) {
	w := newLiveWorld(t, 2)
	w.settings.Sandboxes.Retention = time.Second
	c := w.client()
	deleted, purged := c.create(nil), c.create(nil)
	w.write(deleted, "note", "kept")
	c.remove(taskOf("a", deleted))
	expect(t, "a deleted task", c.info(deleted), `"state":"paused"`)
	expect(t, "a purge", c.call("DELETE", "/sandbox/task/"+purged+"?purge=true", nil, w.key), "204")
	expect(t, "a purged task", c.info(purged), "404")

	// A task that was used later is gone, so the retention has passed over the paused sandbox.
	plain := taskOf("a", "plain")
	expect(t, "an upload", c.put(plain, "note"), "200")
	c.remove(plain)
	eventually(t, "the retention", func() bool { return c.count("stored_tasks WHERE task_id = 'plain'") == 0 })
	expect(t, "a connect", c.do(deleted, "connect", nil), "201")
	expect(t, "the file", w.read(deleted, "note"), "kept")

	running := c.open(deleted)
	must(t, c.DeleteWorkspace(t.Context(), "a"))
	awaitGone(t, running, live.ErrNotFound)
	w.awaitPods(0)
	expect(t, "the list", c.ask("GET", "/v2/sandboxes", nil), "200 []")
}

func TestSandboxesAreListedByFilterAndPageToTheirOwnWorkspace(t *testing.T) {
	w := newLiveWorld(t, 2)
	c := w.client()
	as := func(workspaceID string, role access.Role, rules access.Rules) client {
		return client{c.manager, w.ring.create(workspaceID, "other-"+string(role), role, rules)}
	}
	const odd = "a b&c=%+é"
	old := c.create(fields{"metadata": fields{odd: odd, "both": "1"}})
	recent := c.create(fields{"metadata": fields{"both": "1"}})
	expect(t, "a pause", c.do(old, "pause", nil), "204")
	list := func(path string) (ids, next string) {
		answer, header := c.send(t.Context(), "GET", path, nil)
		var page []struct{ SandboxID string }
		if json.Unmarshal([]byte(answer[4:]), &page) != nil || strings.Contains(answer, "Token") {
			t.Fatal(answer)
		}
		return strings.NewReplacer(old, "old", recent, "recent").Replace(fmt.Sprint(page)), header.Get("X-Next-Token")
	}
	_, next := list("/v2/sandboxes?limit=1")
	twice := url.QueryEscape(url.Values{url.PathEscape(odd): {url.PathEscape(odd)}}.Encode())
	for path, want := range map[string]string{
		"/v2/sandboxes": "[{recent} {old}]",
		"/v2/sandboxes?order=asc&state=running,paused":    "[{old} {recent}]",
		"/v2/sandboxes?state=paused&metadata=both%3D1":    "[{old}]",
		"/v2/sandboxes?metadata=" + twice:                 "[{old}]",
		"/v2/sandboxes?limit=1&nextToken=" + next:         "[{old}]",
		"/v2/sandboxes?template=other":                    "[]",
		"/v2/sandboxes?startedAfter=2999-01-01T00:00:00Z": "[]",
		"/sandboxes?metadata=":                            "[{recent}]",
	} {
		if got, next := list(path); got != want || next != "" {
			t.Errorf("%s gives %s and the token %q, want %s", path, got, next, want)
		}
	}

	stranger, viewer := as("b", access.Admin, access.Rules{}), as("a", access.Viewer, access.Rules{})
	expect(t, "a stranger's list", stranger.ask("GET", "/v2/sandboxes", nil), "200 []")
	for _, route := range []string{"GET ", "GET /metrics", "POST /connect", "POST /pause", "POST /timeout", "DELETE "} {
		method, action, _ := strings.Cut(route, " ")
		absent := stranger.ask(method, "/sandboxes/"+strings.Repeat("a", len(recent))+action, nil)
		expect(t, "an absent sandbox", absent, "404")
		expect(t, route, stranger.ask(method, "/sandboxes/"+recent+action, nil), absent)
	}
	token := c.live.AccessToken(recent)
	if seen := viewer.info(recent); seen[:3] != "200" || strings.Contains(seen, token) {
		t.Errorf("a viewer sees %s", seen)
	}
	expect(t, "a viewer's connect", viewer.do(recent, "connect", nil), "403")
	expect(t, "a key with rules", as("a", access.Admin, access.Rules{ReadOnly: true}).info(recent), "403")
	expect(t, "the operator's secret", client{c.manager, secret}.info(recent), "401")
	expect(t, "a key that begins as E2B's", client{c.manager, "e2b_" + w.key[4:]}.info(recent), token)
	expect(t, "an unknown template", c.ask("POST", "/sandboxes", fields{"templateID": "gpu"}), "400")
	for _, route := range []string{"POST /v3/templates", "POST /sandboxes/" + recent + "/fork", "PUT /sandboxes"} {
		method, path, _ := strings.Cut(route, " ")
		answer, header := c.send(t.Context(), method, path, nil)
		expect(t, route, answer, `"code":501,"message":"Pilotlight does not offer`)
		expect(t, route, header.Get("Should-Retry"), "false")
	}
}
