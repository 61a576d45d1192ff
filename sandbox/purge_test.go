package sandbox

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/test/s3test"
)

func (m *manager) purge(task workspace.Task) string {
	return m.call("DELETE", "/sandbox/task/"+task.TaskID+"?purge=true&workspace_id="+task.WorkspaceID, nil, secret)
}

func (m *manager) publishArtifact(task workspace.Task, path string) string {
	body := map[string]any{"workspace_id": task.WorkspaceID, "task_id": task.TaskID, "path": path}
	return m.call("POST", "/sandbox/artifacts", body, secret)
}

// fill gives a task a file, an output, an artifact and a record, and returns the execution's path.
func (m *manager) fill(task workspace.Task) string {
	m.t.Helper()
	execution := m.submit(task, "echo private > file; cat file")
	expect(m.t, "the command", m.await(execution), `"status":"completed"`)
	expect(m.t, "the artifact", m.publishArtifact(task, "file"), "201")
	return execution
}

// keys names every version that S3 has of a task.
func (w *world) keys(task workspace.Task) []string {
	return s3test.Stored(w.t, w.settings.Sandboxes.Workspace.S3,
		"workspaces/"+task.WorkspaceID+"/tasks/"+task.TaskID+"/")
}

func (w *world) python(task workspace.Task) *s3test.Python {
	return s3test.NewPython(w.t, w.settings.Sandboxes.Workspace.S3, task.WorkspaceID, task.TaskID)
}

// keepVersions moves a world that has no manager yet to a bucket with versioning.
func (w *world) keepVersions() {
	w.settings.Sandboxes.Workspace.S3 = s3test.VersionedSettings(w.t)
	w.s3 = s3test.NewProxy(w.t, &w.settings.Sandboxes.Workspace.S3)
}

// expectErased looks in S3, and in every table that names a task.
func (w *world) expectErased(m *manager, task workspace.Task) {
	w.t.Helper()
	if keys := w.keys(task); len(keys) > 0 {
		w.t.Errorf("S3 still has %q of %v", keys, task)
	}
	var tables []string
	must(w.t, m.pool.QueryRow(w.t.Context(), `SELECT array_agg(table_name::text) FROM information_schema.columns
		WHERE table_schema = 'pilotlight' AND column_name = 'task_id'`).Scan(&tables))
	for _, table := range tables {
		var rows int
		must(w.t, m.pool.QueryRow(w.t.Context(),
			`SELECT count(*) FROM pilotlight.`+table+` WHERE workspace_id = $1 AND task_id = $2`,
			task.WorkspaceID, task.TaskID).Scan(&rows))
		if rows > 0 {
			w.t.Errorf("the table %s still has %v", table, task)
		}
	}
}

func TestAPurgeErasesOneTaskWithAllItsVersions(t *testing.T) {
	w := newWorld(t, 3)
	w.keepVersions()
	m := w.start()
	task, namesake, longer := taskOf("w", "t"), taskOf("other", "t"), taskOf("w", "t2")
	w.python(task).Commit(map[string]string{"inputs/a": "1"})
	w.python(task).Commit(map[string]string{"inputs/a": "2"})
	execution, kept := m.fill(task), m.fill(namesake)
	w.python(longer).Commit(map[string]string{"inputs/a": "1"})
	before := slices.Concat(w.keys(namesake), w.keys(longer))

	expect(t, "a purge of no workspace", m.call("DELETE", "/sandbox/task/t?purge=true", nil, secret),
		"workspace_id: is required")
	expect(t, "an empty purge", m.call("DELETE", "/sandbox/task/t?purge&workspace_id=w", nil, secret), "purge: must be")
	expect(t, "a purge without the secret", m.call("DELETE", "/sandbox/task/t?purge=true&workspace_id=w", nil), "401")
	for range 2 {
		expect(t, "the purge", m.purge(task), "204")
		w.expectErased(m, task)
	}
	expect(t, "its record", m.call("GET", execution, nil), "404")
	expect(t, "the namesake's record", m.call("GET", kept, nil), "completed")
	if after := slices.Concat(w.keys(namesake), w.keys(longer)); !slices.Equal(before, after) {
		t.Errorf("the other tasks had %q, and have %q", before, after)
	}
	expect(t, "the task's next command", m.await(m.submit(task, "echo [*] *")), `"text":"[*] *\n"`)
}

func TestAWorkspacesPurgeFindsEveryTask(t *testing.T) {
	w := newWorld(t, 3)
	m := w.start()
	live, released, supplied, neighbour := taskOf("w", "live"), taskOf("w", "released"), taskOf("w",
		"supplied"), taskOf("w2", "live")
	m.fill(released)
	m.remove(released)
	m.submit(live, gate)
	w.atGate()
	m.submit(live, "echo queued")
	w.python(supplied).Commit(map[string]string{"inputs/a": "1"})
	w.python(neighbour).Commit(map[string]string{"inputs/a": "1"})

	must(t, m.PurgeWorkspace(t.Context(), ""))
	must(t, m.PurgeWorkspace(t.Context(), "w"))
	for _, task := range []workspace.Task{live, released, supplied} {
		w.expectErased(m, task)
	}
	expect(t, "the neighbour", w.python(neighbour).Files(), "inputs/a:1")
}

func TestWithoutTheRightToDeleteAPurgeFailsAndChangesNothing(t *testing.T) {
	w := newWorld(t, 1)
	m, task := w.start(), taskOf("w", "t")
	execution := m.fill(task)
	w.s3.Intercept(s3test.DenyDeletes)
	for _, answer := range []any{m.purge(task), m.PurgeWorkspace(t.Context(), "w")} {
		expect(t, "the purge", answer, "s3:DeleteObject")
	}
	expect(t, "the record", m.call("GET", execution, nil), "completed")
	expect(t, "the sandbox", m.call("GET", "/sandbox/file-content"+query(task)+"&path=file&ensure=false", nil, secret),
		"200 private")
}

// Each case holds one kind of write back in S3 until the purge, on another manager, has had time to overtake it.
func TestAWriteInFlightDoesNotUndoAPurge(t *testing.T) {
	task := taskOf("w", "t")
	for name, c := range map[string]struct {
		holds func(key string) bool
		write func(*manager)
	}{
		"a commit": {
			func(key string) bool { return strings.HasSuffix(key, ".json") && !strings.HasSuffix(key, "lease.json") },
			func(m *manager) { m.put(task, "uploaded") },
		},
		"an output": {
			func(key string) bool { return strings.HasSuffix(key, s3test.Digest("late\n")) },
			func(m *manager) { m.submit(task, "echo late") },
		},
		"an artifact": {
			func(key string) bool { return strings.Contains(key, "/artifacts/art_") },
			func(m *manager) { m.publishArtifact(task, "second") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3)
			writer, purger := w.start(), w.start()
			expect(t, "the command", writer.await(writer.submit(task, "echo 2 > second")), "completed")
			held := w.holdCalls(http.MethodPut, c.holds)
			var writing sync.WaitGroup
			writing.Go(func() { c.write(writer) })
			<-held.arrived

			purged := make(chan string, 1)
			go func() { purged <- purger.purge(task) }()
			select {
			case answer := <-purged:
				t.Fatalf("the purge did not wait for the write: %s", answer)
			case <-time.After(2 * time.Second):
			}
			held.proceed()
			expect(t, "the purge", <-purged, "204")
			writing.Wait()
			w.expectErased(purger, task)
		})
	}
}

func TestTheRetentionPurgesOnlyTasksThatNobodyUses(t *testing.T) {
	w := newWorld(t, 3)
	w.settings.Sandboxes.Retention = 5 * time.Second
	m := w.start()
	live, read, supplied := taskOf("w", "live"), taskOf("w", "read"), taskOf("w", "supplied")
	released, older := taskOf("w", "released"), taskOf("old", "stored-before-any-record")
	for _, task := range []workspace.Task{live, released, read} {
		m.fill(task)
	}
	w.python(supplied).Put("objects/first", "1")
	m.remove(read)
	m.remove(released)
	w.python(older).Commit(map[string]string{"a": "1"})

	eventually(t, "the unused tasks to go", func() bool {
		expect(t, "the artifacts of the task that is read",
			m.call("GET", "/sandbox/artifacts"+query(read), nil, secret), "art_")
		w.python(supplied).Put("objects/next", time.Now().String())
		return len(w.keys(released))+len(w.keys(older)) == 0
	})
	expect(t, "the task with a sandbox", w.keys(live), "art_")
	expect(t, "the task that the Python API writes", w.keys(supplied), "objects/first")
}

func TestAFolderIsNoArtifactAndTheAnswerSaysWhy(t *testing.T) {
	m, task := newWorld(t, 1).start(), taskOf("w", "t")
	expect(t, "an upload", m.put(task, "results/a"), "200")
	answer := m.publishArtifact(task, "results")
	expect(t, "the answer", answer, `404 {"error":"file_not_found"`)
	expect(t, "the answer", answer, "pack a folder first")
}
