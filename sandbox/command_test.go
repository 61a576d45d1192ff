package sandbox

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

type fields = map[string]any

// postCommand returns the answer, and the execution's path if there is one.
func (m *manager) postCommand(command fields) (answer, execution string) {
	answer = m.call("POST", "/sandbox/executions",
		fields{"workspace_id": task.WorkspaceID, "task_id": task.TaskID, "command": command})
	var record struct{ ID string }
	_ = json.Unmarshal([]byte(answer[4:]), &record)
	return answer, "/sandbox/executions/" + record.ID
}

// executionRows returns how many rows have a private input, and all rows as text.
func (m *manager) executionRows() (private int, text string) {
	must(m.t, m.pool.QueryRow(m.t.Context(), `
		SELECT count(private_input), string_agg(e::text || encode(coalesce(private_input, ''), 'escape'), '')
		FROM pilotlight.executions e`).Scan(&private, &text))
	return private, text
}

func TestACommandHasItsDirectoryInputAndTheEndOfItsOutput(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	expect(t, "an upload", m.put(task, "sub/file"), "200")
	answer, execution := m.postCommand(fields{
		"command_body": `echo * >&2; cat`, "cwd": "sub", "image": "alpine",
		"stdin": "first" + strings.Repeat(".", 1<<20-9) + "last", "stdout_max_bytes": 9, "keep_output_end": true,
	})
	expect(t, "the answer", answer, `"warnings":["\"command.image\" is ignored`)
	m.await(execution)
	stream := m.await(execution)
	parts := []string{`{"text":"file\n"}`, `{"text":"firs.last"}`, `"stdout_truncated":true`, `"cwd":"sub"`}
	for _, part := range parts {
		expect(t, "the stream", stream, part)
	}
}

func TestAnEnvironmentIsHeldEncryptedUntilItsCommandStarts(t *testing.T) {
	w := newWorld(t, 1)
	first := w.start()
	private := func(script string) (answer, execution string) {
		return first.postCommand(fields{
			"command_body": script, "environment": fields{"HIDDEN_NAME": "hidden value"}, "stdin": "hidden input",
		})
	}
	const script = `name=HIDDEN; name+=_NAME; value=${!name}; input=$(cat); echo ${#value} ${#input}`
	answer, running := private(gate + script)
	_, open := w.atGate()
	_, queued := private(script)
	_, cancelled := private(script)
	eventually(t, "the started command's input to be erased", func() bool {
		n, _ := first.executionRows()
		return n == 2
	})
	_, rows := first.executionRows()
	expect(t, "a cancellation", first.call("DELETE", cancelled, nil), "200")
	if n, _ := first.executionRows(); n != 1 {
		t.Errorf("%d inputs are held, want that of the queued command", n)
	}

	// Another manager takes over one command whose input is gone, and one that needs it.
	first.crash()
	second := w.start()
	open()
	for _, execution := range []string{running, queued} {
		stream := second.await(execution)
		expect(t, "the stream", stream, `{"text":"12 12\n"}`)
		expect(t, "the stream", stream, completed)
		// The last is how JSON would write the input's bytes.
		for _, secret := range []string{"HIDDEN_NAME", "hidden", "aGlkZGVu"} {
			if strings.Contains(answer+rows+stream, secret) {
				t.Errorf("%q shows in:\n%s\n%s\n%s", secret, answer, rows, stream)
			}
		}
	}
	if n, _ := second.executionRows(); n != 0 {
		t.Errorf("%d inputs are still held", n)
	}
}

func TestACommandWhoseEnvironmentCannotBeDecryptedDoesNotRun(t *testing.T) {
	w := newWorld(t, 1)
	m := w.start()
	m.submit(task, gate)
	_, open := w.atGate()
	_, execution := m.postCommand(fields{"command_body": "touch ran", "environment": fields{"A": "b"}})
	_, err := m.pool.Exec(t.Context(), `UPDATE pilotlight.executions SET private_input = private_input || 'x'`)
	must(t, err)
	open()
	expect(t, "the record", m.await(execution), "the command was not started: its environment and input cannot be")
}

func TestNewFieldsWaitUntilNoOlderManagerIsAlive(t *testing.T) {
	w := newWorld(t, 2)
	m := w.start()
	m.joinFirstReleaseManager()
	newFields := fields{"cwd": "/", "stdin": "a", "environment": fields{"A": "b"}, "keep_output_end": true}
	for name, value := range newFields {
		answer, _ := m.postCommand(fields{"command_body": "true", name: value})
		expect(t, name, answer, `503 {"error":"upgrade_in_progress"`)
	}
	expect(t, "a plain command", m.await(m.submit(task, "true")), completed)
	synchronous := fields{"script_name": "a.sh", "script_content": "echo $A", "env": fields{"A": "b"}, "cwd": "x"}
	expect(t, "the synchronous call", m.call("POST", "/sandbox/execute", synchronous),
		`"stdout":"b\n","warnings":["\"cwd\"`)

	_, err := m.pool.Exec(t.Context(), `DELETE FROM pilotlight.replicas WHERE id = 'old'`)
	must(t, err)
	eventually(t, "the upgrade's end", m.replica.Upgraded)
	_, execution := m.postCommand(fields{"command_body": "pwd", "cwd": "/"})
	expect(t, "the stream", m.await(execution), `{"text":"/\n"}`)
	// This is all that the first release would read of it, after a rollback.
	var script string
	must(t, m.pool.QueryRow(t.Context(),
		`SELECT request->>'script' FROM pilotlight.executions WHERE request->>'dir' = '/'`).Scan(&script))
	expect(t, "the script for an older manager", script, "the command was not run")
}

func TestASandboxOfTheFirstReleaseRunsNoCommandWithoutItsFields(t *testing.T) {
	w := newWorld(t, 1)
	w.newProvider = withFirstReleaseRoutes(w.processes)
	m := w.start()
	for name, value := range (fields{"cwd": "/", "stdin": "a", "keep_output_end": true}) {
		_, execution := m.postCommand(fields{"command_body": "echo >ran", name: value})
		expect(t, name, m.await(execution),
			`"error":"the command was not started: the task's sandbox is of an earlier release`)
	}
	_, execution := m.postCommand(fields{"command_body": "echo $A r*", "environment": fields{"A": "b"}})
	expect(t, "the stream", m.await(execution), `{"text":"b r*\n"}`)
	if _, claims := w.snapshot(); len(claims) != 1 {
		t.Errorf("the sandbox was not kept: %v", claims)
	}
}

// firstRelease is a provider whose sandboxes lack the newer route for commands.
type firstRelease struct{ *processes }

func withFirstReleaseRoutes(p *processes) NewProvider {
	return func(context.Context, func() bool) (provider.Provider, error) { return firstRelease{p}, nil }
}

func (f firstRelease) Client(s provider.Sandbox) protocol.Client {
	client := f.processes.Client(s)
	client.Transport = f
	return client
}

func (firstRelease) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path == protocol.ExecuteV2Route.Path {
		request = request.Clone(request.Context())
		request.URL.Path = "/unknown"
	}
	return http.DefaultTransport.RoundTrip(request)
}
