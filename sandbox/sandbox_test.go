package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/test/s3test"
)

const completed = `"status":"completed"`

var task = taskOf("acme", "task")

func TestACommandOutlivesItsManagerAndRunsOnce(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*world, *manager){
		"stop":  func(_ *world, m *manager) { m.stop() },
		"crash": func(_ *world, m *manager) { m.crash() },
		"database outage": func(w *world, _ *manager) {
			w.database.SetAway(w.t, true)
			w.database.SetAway(w.t, false)
		},
		"taken for dead": func(w *world, m *manager) {
			_, err := m.pool.Exec(w.t.Context(), `DELETE FROM pilotlight.replicas`)
			must(w.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.settings.Sandboxes.Leases.IdleTTL = 0
			first := w.start()
			execution := first.submit(task, gate+"cat log")
			_, open := w.atGate()
			end(w, first)
			second := w.start()
			open()
			stream := second.await(execution)
			expect(t, "the stream", stream, completed)
			expect(t, "the stream", stream, `{"text":"started\n"}`)
			eventually(t, "the sandbox's release", func() bool { live, _ := w.snapshot(); return len(live) == 0 })
			expect(t, "the committed log", second.call("GET", "/sandbox/files"+query(task)+"&path=log", nil), `"size":8,`)
		})
	}
}

func TestALostSandboxFailsItsCommandAndKeepsTheCommittedFiles(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "an upload", m.put(task, "before"), "200")
	execution, next := m.submit(task, gate), m.submit(task, "echo *")
	sandbox, _ := w.atGate()
	must(t, w.Release(t.Context(), sandbox.Sandbox))
	expect(t, "the record", m.await(execution), `"error":"the sandbox was lost: it was killed; what the command wrote is not committed, and it is not run again"`)
	expect(t, "the next command", m.await(next), `{"text":"before\n"}`)
}

func TestAnExecutionIsNotCompletedUntilItsFilesAreCommitted(t *testing.T) {
	w := newWorld(t, 1)
	w.settings.Sandboxes.Executions.CompletionGrace = 2 * time.Second
	m := w.start()
	w.s3.Intercept(func(rw http.ResponseWriter, r *http.Request, server http.Handler) {
		if s3test.Call(r) == "PUT head.json" {
			s3test.Refuse(rw)
		} else {
			server.ServeHTTP(rw, r)
		}
	})
	stream := m.await(m.submit(task, "echo a > file; exit 7"))
	expect(t, "the record", stream, `"status":"failed"`)
	expect(t, "the record", stream, "the command ended with exit code 7, but committing its files failed")
	w.s3.Intercept(nil)
	expect(t, "the next command", m.await(m.submit(task, "true")), completed)
	expect(t, "the committed files", s3test.NewPython(t, w.settings.Sandboxes.Workspace.S3, "acme", "task").Stored(), "file:a\n")
}

func TestATasksCommandsRunInOrderInOneSandbox(t *testing.T) {
	w := newWorld(t, 5)
	managers := []*manager{w.start(), w.start()}
	var uploads sync.WaitGroup
	for i := range 8 {
		uploads.Go(func() { expect(t, "an upload", managers[i%2].put(task, fmt.Sprint("file", i)), "200") })
		managers[i%2].submit(task, fmt.Sprintf("echo -n %d >> order", i))
	}
	uploads.Wait()
	expect(t, "the last command", managers[0].await(managers[1].submit(task, "echo $(cat order) file*")), "01234567 file0 file1 file2 file3 file4 file5 file6 file7")
	eventually(t, "the mark idle", func() bool { live, _ := w.snapshot(); return live[0].State == provider.Idle })
	live, claims := w.snapshot()
	expect(t, "the claims", claims, "[acme/task]")
	expect(t, "the marks", live[0].marks, "[ready assigned idle]")
}

func TestReleaseNeverRacesARequestIntoAnError(t *testing.T) {
	w := newWorld(t, 100)
	w.settings.Sandboxes.Leases.IdleTTL = 0
	managers := []*manager{w.start(), w.start()}
	var callers sync.WaitGroup
	for seed := range uint64(3) {
		callers.Go(func() {
			random, task := rand.New(rand.NewPCG(seed, 0)), taskOf("acme", fmt.Sprint("task", seed))
			releases := func() int {
				_, claims := w.snapshot()
				return strings.Count(fmt.Sprint(claims), task.TaskID) - 1
			}
			for calls := 1; releases() < 3 && !t.Failed(); calls++ {
				m := managers[random.IntN(2)]
				if random.IntN(2) == 0 {
					expect(t, "an upload", m.put(task, "file"), "200")
				}
				expect(t, "a command", m.await(m.submit(task, "echo -n . >> count; cat count")), `"`+strings.Repeat(".", calls)+`"`)
				time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
			}
		})
	}
	callers.Wait()
}

func TestCapsQueueExecutionsAndRefuseOtherCalls(t *testing.T) {
	w := newWorld(t, 5)
	w.settings.Sandboxes.Leases.MaxPerWorkspace, w.settings.Sandboxes.Executions.MaxQueuedPerWorkspace = 1, 2
	patient := w.start()
	w.settings.Sandboxes.Executions.QueueTimeout = time.Second
	hasty := w.start()
	second := taskOf("acme", "second")
	expect(t, "the first task", patient.put(task, "file"), "200")
	expect(t, "a second task's upload", patient.put(second, "file"), `503 {"error":"sandbox_unavailable"`)
	expect(t, "another workspace", patient.put(taskOf("other", "task"), "file"), "200")
	expect(t, "an expired execution", hasty.await(hasty.submit(second, "true")),
		"the command was not started: it was still queued at queue_expires_at, because the workspace had all the sandboxes that SANDBOX_MAX_PER_WORKSPACE allows")

	waiting, cancelled := patient.submit(second, "true"), patient.submit(second, "true")
	expect(t, "one too many", patient.post(second, "true"), `429 {"error":"queue_full"`)
	expect(t, "a cancel", hasty.call("DELETE", cancelled, nil), `"status":"cancelled"`)
	patient.remove(task)
	expect(t, "the one that waited", patient.await(waiting), completed)

	queued := patient.submit(task, "true")
	must(t, patient.DeleteWorkspace(t.Context(), ""))
	must(t, patient.DeleteWorkspace(t.Context(), "acme"))
	expect(t, "a deleted workspace's execution", patient.await(queued), "the task was deleted; the command was not started")
	live, _ := w.snapshot()
	if len(live) != 1 || live[0].Task.WorkspaceID != "other" {
		t.Errorf("left: %v", live)
	}
}

func TestOnAFullClusterTheWorkspaceWithFewestSandboxesGoesNext(t *testing.T) {
	w := newWorld(t, 2)
	m := w.start()
	for _, id := range []string{"a", "b"} {
		expect(t, "an upload", m.put(taskOf("flood", id), "file"), "200")
	}
	expect(t, "an upload without room", m.put(task, "file"), "503")
	for i := range 30 {
		m.submit(taskOf("flood", fmt.Sprint("queued", i)), "true")
	}
	late := m.submit(task, "true")
	eventually(t, "the flood to stand back", func() bool {
		var owned []string
		must(t, m.pool.QueryRow(t.Context(), `SELECT array(SELECT workspace_id FROM pilotlight.executions WHERE owner IS NOT NULL)`).Scan(&owned))
		return slices.Equal(owned, []string{"acme"})
	})
	m.remove(taskOf("flood", "a"))
	expect(t, "the latecomer", m.await(late), completed)
	_, claims := w.snapshot()
	expect(t, "the claims", claims, "[flood/a flood/b acme/task]")
}

func TestWhatACrashedManagerLeavesBehindGoes(t *testing.T) {
	w := newWorld(t, 2)
	w.settings.Sandboxes.Leases.IdleTTL, w.settings.Sandboxes.Leases.LeaseTTL = 0, 3*time.Second
	m := w.start()
	_, err := w.Claim(t.Context(), "unrecorded", task)
	must(t, err)
	hold, err := m.api.Leases.Acquire(t.Context(), task, "a request", true)
	must(t, err)
	hold.Abandon()
	eventually(t, "both sandboxes to go", func() bool { live, _ := w.snapshot(); return len(live) == 0 })
	expect(t, "a command that outlasts the lease TTL", m.await(m.submit(task, "sleep 5")), completed)
}

func TestEachGroupOfRoutesCanBeOpenedAlone(t *testing.T) {
	w := newWorld(t, 1)
	w.settings.AllowUnauthenticated = false
	for _, open := range []config.RouteGroups{{Instances: true, MCP: true}, {Executions: true}, {Files: true}} {
		w.settings.UnauthenticatedRoutes = open
		m := w.start()
		for route, want := range map[string]bool{
			"GET /sandbox/executions/a": open.Executions, "POST /sandbox/execute": open.Executions,
			"GET /sandbox/files": open.Files, "GET /sandbox/file-content": false,
		} {
			method, path, _ := strings.Cut(route, " ")
			if answer := m.call(method, path, nil); strings.HasPrefix(answer, "401") == want {
				t.Errorf("with %+v, %s gives %s", open, route, answer)
			}
		}
	}
}

func TestOlderCallersNeedNoCredentialOnlyWhereThatIsAllowed(t *testing.T) {
	w := newWorld(t, 1)
	lenient := w.start()
	w.settings.AllowUnauthenticated = false
	strict := w.start()
	for route, open := range map[string]bool{
		"POST /sandbox/executions": true, "GET /sandbox/executions/a": true, "DELETE /sandbox/executions/a": true,
		"POST /sandbox/execute": true, "DELETE /sandbox/workflow/a": true, "GET /sandbox/files": true, "PUT /sandbox/files": true,
		"GET /sandbox/file-content": false, "GET /sandbox/artifacts": false, "GET /sandbox/sessions": false, "DELETE /sandbox/task/a": false,
	} {
		method, path, _ := strings.Cut(route, " ")
		if answer := lenient.call(method, path, nil); strings.HasPrefix(answer, "401") == open {
			t.Errorf("%s: %s", route, answer)
		}
		expect(t, route+" with a wrong credential", lenient.call(method, path, nil, "wrong"), "401")
		expect(t, route+" where it is not allowed", strict.call(method, path, nil), "401")
	}
	expect(t, "a synchronous call", lenient.call("POST", "/sandbox/execute", map[string]any{"script_name": "a b.sh", "script_content": "echo $1", "args": []any{7}}),
		`"exit_code":0,"stderr":"","stdout":"7\n"`)
	eventually(t, "its sandbox to go", func() bool { live, _ := w.snapshot(); return len(live) == 0 })
}

func TestALeaderThatLosesPostgresStopsLeading(t *testing.T) {
	w := newWorld(t, 0)
	m := w.start()
	eventually(t, "the lead", m.replica.Leads)
	w.database.SetAway(t, true)
	eventually(t, "the lead to expire", func() bool { return !m.replica.Leads() })
	w.database.SetAway(t, false)
	eventually(t, "the lead to return", m.replica.Leads)
}
