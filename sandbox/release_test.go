package sandbox

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/test/s3test"
)

// daemon leaves a process behind that writes the file "flushed" when it is told to end.
const daemon = `(trap 'echo flushed > flushed; exit' TERM; : > ready; while :; do sleep 0.05; done) >/dev/null 2>&1 &
	until [ -e ready ]; do sleep 0.05; done; `

func lacks(t testing.TB, what, got, part string) {
	t.Helper()
	if strings.Contains(got, part) {
		t.Errorf("%s has %q: %s", what, part, got)
	}
}

// run returns the stream of a command in the tests' usual task.
func (m *manager) run(script string) string { return m.await(m.submit(task, script)) }

func (m *manager) forceDelete() string {
	return m.call("DELETE", "/sandbox/task/"+task.TaskID+query(task)+"&force=true", nil, secret)
}

func (w *world) only() process {
	w.t.Helper()
	live, _ := w.snapshot()
	if len(live) != 1 {
		w.t.Fatalf("%d sandboxes live, want 1", len(live))
	}
	return live[0]
}

// writeUnsaved writes a file as a background process does, with no command's commit to follow.
func (w *world) writeUnsaved(name, content string) {
	path := filepath.Join(w.only().Workspace, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(w.t, os.WriteFile(path, []byte(content), 0o644))
}

func (w *world) stopS3() (restart func()) {
	w.s3.Intercept(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { s3test.Refuse(rw) })
	return func() { w.s3.Intercept(nil) }
}

// expireIdleTTL stands in for waiting.
func (m *manager) expireIdleTTL() {
	eventually(m.t, "the lease to be free", func() bool {
		aged, err := m.pool.Exec(m.t.Context(), `UPDATE pilotlight.leases SET used_at = now() - interval '1 day'
			WHERE NOT EXISTS (SELECT FROM pilotlight.holds)`)
		must(m.t, err)
		return aged.RowsAffected() > 0
	})
}

// awaitFailedSaves waits until a save has failed and so has its retry.
func (m *manager) awaitFailedSaves() {
	retries := map[time.Time]bool{}
	eventually(m.t, "two failed saves", func() bool {
		var at *time.Time
		must(m.t, m.pool.QueryRow(m.t.Context(),
			`SELECT max(retry_at) FROM pilotlight.leases WHERE unsaved_since IS NOT NULL`).Scan(&at))
		if at != nil {
			retries[*at] = true
		}
		return len(retries) >= 2
	})
}

func TestEveryReleaseSavesFirstAndTheNextResultSaysSoOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		release func(*world, *manager)
		reason  string
	}{
		"idle":        {func(_ *world, m *manager) { m.expireIdleTTL() }, "it was idle"},
		"task delete": {func(_ *world, m *manager) { m.remove(task) }, "it was deleted on request"},
		"workspace delete": {
			func(w *world, m *manager) { must(w.t, m.DeleteWorkspace(w.t.Context(), "acme")) }, "it was deleted on request",
		},
		"SIGTERM": {func(w *world, _ *manager) { must(w.t, w.only().Terminate()) }, "it was told to stop"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			m := w.start()
			lacks(t, "a first sandbox's result", m.run(daemon), "new_sandbox")
			w.writeUnsaved("node_modules/mocha", "mocha\n")
			w.writeUnsaved("late", "late\n")
			c.release(w, m)
			w.awaitPods(0)

			stream := m.run("cat late flushed node_modules/mocha; echo -n warning >&2")
			expect(t, "the files", stream, `late\n`)
			expect(t, "the files", stream, `flushed\n`)
			expect(t, "the dependency", stream, `mocha\n`)
			expect(t, "the result", stream, `"new_sandbox":{"reason":"`+c.reason)
			expect(t, "stderr", stream, `\n[this is a new sandbox (the last one ended: `+c.reason)
			lacks(t, "the result", stream, `"lost"`)
			lacks(t, "the result", stream, `_folders"`)
			lacks(t, "the result after it", m.run("true"), "new sandbox")
		})
	}
}

func TestADeleteKillsARunningCommandAndSavesItsFiles(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	running, queued := m.submit(task, "echo begun; "+gate), m.submit(task, "echo > never")
	w.atGate()
	m.remove(task)
	stream := m.await(running)
	expect(t, "the killed command", stream, `"status":"cancelled"`)
	expect(t, "its error", stream, `"error":"the task was deleted while the command ran`)
	expect(t, "its output", stream, `{"text":"begun\n"}`)
	expect(t, "the queued command", m.await(queued), "the task was deleted; the command was not started")
	expect(t, "the files", m.run("echo * $(cat log)"), `{"text":"log started\n"}`)
}

func TestATerminatedSandboxKillsItsCommandAndSavesItsFiles(t *testing.T) {
	w := newWorld(t, 2)
	m := w.start()
	running, queued := m.submit(task, "echo begun; "+gate), m.submit(task, "cat log")
	sandbox, _ := w.atGate()
	must(t, sandbox.Terminate())
	stream := m.await(running)
	expect(t, "the killed command", stream,
		`"error":"the command was killed: the sandbox is ending, because it was told to stop`)
	expect(t, "its output", stream, `{"text":"begun\n"}`)
	stream = m.await(queued)
	expect(t, "the next command", stream, completed)
	expect(t, "the next command", stream, `{"text":"started\n"}`)
}

func TestTheNextSandboxWaitsUntilATerminatingOneIsSaved(t *testing.T) {
	w := newWorld(t, 2)
	managers := []*manager{w.start(), w.start()}
	expect(t, "an upload", managers[0].put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	restart := w.stopS3()
	must(t, w.only().Terminate())
	managers[0].awaitFailedSaves()
	next := managers[0].submit(task, "cat late")
	managers[0].awaitFailedSaves()
	_, claims := w.snapshot()
	expect(t, "the claims", claims, "[acme/task]")

	managers[1].crash() // The leader.
	restart()
	expect(t, "the next command", managers[0].await(next), `{"text":"late\n"}`)
}

func TestASandboxThatIsTerminatedDuringItsRestoreFailsNoCommand(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	terminate := sync.OnceFunc(func() {
		if err := w.only().Terminate(); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second) // S3 is slow.
	})
	w.s3.Intercept(func(rw http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "/tasks/task/") {
			terminate()
		}
		server.ServeHTTP(rw, r)
	})
	expect(t, "the command", m.run("true"), completed)
	_, claims := w.snapshot()
	expect(t, "the claims", claims, "[acme/task acme/task]")
}

func TestACommitMayOutlastTheCompletionGrace(t *testing.T) {
	w := newWorld(t, 1)
	limits := &w.settings.Sandboxes.Executions
	limits.DefaultTimeout, limits.CompletionGrace = 3*time.Second, time.Second
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	stalled, resume := context.WithCancel(t.Context())
	defer resume()
	w.s3.Intercept(func(rw http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut {
			<-stalled.Done()
		}
		server.ServeHTTP(rw, r)
	})
	execution := m.submit(task, "echo > file")
	eventually(t, "the first deadline to pass, and a later one to stand", func() (extended bool) {
		must(t, m.pool.QueryRow(t.Context(), `
			SELECT coalesce(now() BETWEEN started_at + interval '5 s' AND execution_expires_at, false)
			FROM pilotlight.executions`).Scan(&extended))
		return extended
	})
	resume()
	expect(t, "the command", m.await(execution), completed)
}

func TestAnIdleSandboxIsKeptWhileS3IsAway(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "a command", m.run(daemon), completed)
	w.writeUnsaved("late", "late\n")
	restart := w.stopS3()
	m.expireIdleTTL()
	m.awaitFailedSaves()
	if _, err := os.Stat(filepath.Join(w.only().Workspace, "flushed")); err == nil {
		t.Error("the background process was ended, though the task may yet come back")
	}
	restart()
	w.awaitPods(0)
	stream := m.run("cat late")
	expect(t, "the file", stream, `{"text":"late\n"}`)
	lacks(t, "the result", stream, `"lost"`)
}

func TestPastTheSaveTimeoutTheLossIsReported(t *testing.T) {
	w := newWorld(t, 1)
	w.settings.Sandboxes.Leases.SaveTimeout = time.Second
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	restart := w.stopS3()
	m.expireIdleTTL()
	w.awaitPods(0)
	restart()

	// A sandbox that ran no command has told nobody.
	expect(t, "an upload", m.put(task, "between"), "200")
	m.remove(task)
	stream := m.run("echo *")
	expect(t, "the files", stream, `{"text":"between early\n"}`)
	expect(t, "the result", stream, `"lost":["the changes to \"late\", and`)
	expect(t, "the result", stream, "which could not be saved")
}

func TestADeleteThatCannotSaveKeepsTheSandboxAndSaysSo(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	restart := w.stopS3()
	answer := m.forceDelete()
	expect(t, "the answer", answer, `409 {"error":"unsaved_files"`)
	expect(t, "the answer", answer, "its sandbox is kept and the save retried until ")
	expect(t, "the answer", answer, `this would be lost: the changes to \"late\", and`)
	expect(t, "a workspace's deletion", lease.UnsavedErrors(m.DeleteWorkspace(t.Context(), "acme")),
		"files of task task")
	restart()
	w.awaitPods(0)
	expect(t, "the file", m.run("cat late"), `{"text":"late\n"}`)
}

func TestASandboxPastALimitIsKeptUntilTheTaskHasMadeRoom(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	w.writeUnsaved("large", strings.Repeat("x", 2<<20))
	answer := m.forceDelete()
	expect(t, "the answer", answer, `409 {"error":"unsaved_files"`)
	expect(t, "the answer", answer, "SANDBOX_WORKSPACE_MAX_FILE_BYTES")
	m.awaitFailedSaves()

	stream := m.run(": > large")
	expect(t, "the command that makes room", stream, completed)
	lacks(t, "its result", stream, "new_sandbox")
	m.remove(task)
	expect(t, "the file", m.run("cat late"), `{"text":"late\n"}`)
}

// answerRoute has the sandboxes answer one route with a status and a body, for as long as the flag is set.
func (w *world) answerRoute(route protocol.Route, status int, body string) *atomic.Bool {
	var on atomic.Bool
	inner := w.transport
	w.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if on.Load() && r.URL.Path == route.Path {
			return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body + "\n"))}, nil
		}
		return inner.RoundTrip(r)
	})
	return &on
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestASandboxThatRefusesCommandsIsSavedBeforeItIsReplaced(t *testing.T) {
	w := newWorld(t, 1)
	refusing := w.answerRoute(protocol.ExecuteRoute, http.StatusRequestEntityTooLarge,
		`{"code":"too_large","message":"no more"}`)
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	refusing.Store(true)
	expect(t, "the record", m.run("true"), `"error":"the sandbox is being replaced: it refused the command: no more;`)
	refusing.Store(false)
	stream := m.run("cat late")
	expect(t, "the file", stream, `{"text":"late\n"}`)
	expect(t, "the result", stream, `"new_sandbox":{"reason":"it refused the command: no more"}`)
}

func TestASandboxOfTheFirstReleaseIsSavedWithoutTheNewRoutes(t *testing.T) {
	w := newWorld(t, 1)
	w.answerRoute(protocol.StopProcessesRoute, http.StatusNotFound, "404 page not found").Store(true)
	w.answerRoute(protocol.ReleaseRoute, http.StatusNotFound, "404 page not found").Store(true)
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("late", "late\n")
	m.remove(task)
	expect(t, "the file", m.run("cat late"), `{"text":"late\n"}`)
}

func TestAfterACrashTheNextResultSaysWhatIsLost(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("node_modules/mocha", "mocha\n")
	expect(t, "a command", m.run("true"), completed)
	must(t, w.Release(t.Context(), w.only().Sandbox))
	stream := m.run("true")
	expect(t, "the result", stream, `"missing_folders":["node_modules"]`)
	expect(t, "stderr", stream, `these dependency folders are missing: \"node_modules\"]`)
	expect(t, "the result", stream, `"new_sandbox":{"reason":"it was killed",`+
		`"lost":["any changes since the task's last completed command or upload"]`)

	must(t, w.Release(t.Context(), w.only().Sandbox))
	expect(t, "an upload", m.put(task, "later"), "200")
	must(t, m.api.Destroy(t.Context(), lease.Scope(task)))
	lacks(t, "the result of a task that was destroyed", m.run("true"), "new_sandbox")
}

func TestInAnUpgradeADeletedSandboxWaitsForItsDependenciesToBeSaved(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	m.joinFirstReleaseManager()
	expect(t, "an upload", m.put(task, "early"), "200")
	w.writeUnsaved("node_modules/mocha", "mocha\n")
	m.remove(task)
	m.awaitFailedSaves()

	_, err := m.pool.Exec(t.Context(), `DELETE FROM pilotlight.replicas WHERE id = 'old'`)
	must(t, err)
	w.awaitPods(0)
	expect(t, "the dependency", m.run("cat node_modules/mocha"), `{"text":"mocha\n"}`)
}
