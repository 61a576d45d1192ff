package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// withTemplates is the provider of processes, which notes the templates that it is asked for. "huge" never fits.
type withTemplates struct {
	*processes
	names []string

	askedMu sync.Mutex
	asked   []string
}

func (w *world) offer(names ...string) *withTemplates {
	p := &withTemplates{processes: w.processes, names: append([]string{config.BaseTemplate}, names...)}
	w.newProvider = func(context.Context, func() bool) (provider.Provider, error) { return p, nil }
	return p
}

func (p *withTemplates) Templates() (all config.Templates) {
	for _, name := range p.names {
		all = append(all, config.Template{Name: name, Internet: true})
	}
	return all
}

func (p *withTemplates) ClaimFrom(ctx context.Context, template config.Template, leaseID string, task protocol.Task,
) (provider.Sandbox, error) {
	p.askedMu.Lock()
	p.asked = append(p.asked, fmt.Sprintf("%s:offline=%t", template.Name, template.Offline))
	p.askedMu.Unlock()
	if template.Name == "huge" {
		return provider.Sandbox{}, provider.ErrFull
	}
	return p.Claim(ctx, leaseID, task)
}

func (p *withTemplates) askedFor() string {
	p.askedMu.Lock()
	defer p.askedMu.Unlock()
	return fmt.Sprint(p.asked)
}

// postChoosing sends a command with more members, given as JSON.
func (m *manager) postChoosing(task workspace.Task, members string) string {
	return m.call("POST", "/sandbox/executions", json.RawMessage(fmt.Sprintf(
		`{"workspace_id": %q, "task_id": %q, "command": {"command_body": "true"}, %s}`,
		task.WorkspaceID, task.TaskID, members)))
}

// runChoosing waits for the command, too.
func (m *manager) runChoosing(task workspace.Task, members string) {
	m.t.Helper()
	var record struct{ ID string }
	if answer := m.postChoosing(task, members); json.Unmarshal([]byte(answer[4:]), &record) != nil || record.ID == "" {
		m.t.Fatal(answer)
	}
	expect(m.t, members, m.await("/sandbox/executions/"+record.ID), `"status":"completed"`)
}

func TestATaskKeepsItsChoiceByEveryRouteUntilItIsPurged(t *testing.T) {
	w := newWorld(t, 2)
	p, task := w.offer("web", "big"), taskOf("acme", "t")
	m := w.start()
	expect(t, "an unknown name", m.postChoosing(task, `"template": "wbe"`), `is not one of base, web, big`)
	m.runChoosing(task, `"template": "web", "no_internet": true`)
	m.remove(task)
	expect(t, "a command that chooses nothing", m.await(m.submit(task, "true")), `"status":"completed"`)
	m.remove(task)
	m.runChoosing(task, `"template": "web", "no_internet": false`)
	expect(t, "another template", m.postChoosing(task, `"template": "big"`), `409 {"error":"template_conflict"`)
	expect(t, "the pods", p.askedFor(), "[web:offline=true web:offline=true web:offline=true]")

	expect(t, "a purge", m.purge(task), "204")
	m.runChoosing(task, `"template": "big"`)
	expect(t, "the pods", p.askedFor(), "web:offline=true big:offline=false]")
	expect(t, "turning it off later", m.postChoosing(task, `"no_internet": true`), "began without turning the internet")

	m.remove(task)
	m.stop()
	w.offer("web")
	m = w.start()
	expect(t, "a removed template", m.await(m.submit(task, "true")), "no longer offered")
	expect(t, "a change from it", m.postChoosing(task, `"template": "web"`), "409")
}

func TestAChoiceThatCannotHoldIsRefused(t *testing.T) {
	w := newWorld(t, 2)
	task := taskOf("acme", "t")
	m := w.start()
	for _, members := range []string{`"template": "web"`, `"no_internet": true`} {
		expect(t, "a provider without templates", m.postChoosing(task, members), `400 {"error":"unknown_template"`)
	}
	expect(t, "the wrong place", m.postChoosing(task, `"runtime": {"no_internet": true}`), "only at the top")
	expect(t, "a command that chooses nothing", m.await(m.submit(task, "true")), `"status":"completed"`)
	m.stop()

	w.offer("web")
	m = w.start()
	expect(t, "a task with a sandbox", m.postChoosing(task, `"no_internet": true`), "already has a sandbox")
	m.remove(task)
	m.runChoosing(task, `"no_internet": true`)

	m.joinFirstReleaseManager()
	expect(t, "in an upgrade", m.postChoosing(taskOf("acme", "u"), `"template": "web"`), `503 {"error":"upgrade_in_`)
}

func TestATemplateThatFitsNowhereHoldsUpNoOtherTask(t *testing.T) {
	w := newWorld(t, 1)
	p := w.offer("huge")
	m := w.start()
	expect(t, "the record", m.postChoosing(taskOf("acme", "first"), `"template": "huge"`), `"template":"huge"`)
	eventually(t, "a second claim", func() bool { return len(p.askedFor()) > len("[huge:offline=false]") })
	expect(t, "the next task", m.await(m.submit(taskOf("acme", "second"), "true")), `"status":"completed"`)
	if unfinished, err := m.api.Executions.Unfinished(t.Context(), taskOf("acme", "first")); err != nil || !unfinished {
		t.Errorf("it ran only after the first had left the queue (%v)", err)
	}
}
