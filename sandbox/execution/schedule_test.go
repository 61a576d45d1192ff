package execution

import (
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/sandbox/workspace"
)

func TestTheScheduleIsFairAndKeepsToTheCap(t *testing.T) {
	// A task's workspace is its first letter. A head with "!" has a job already, and one with "+" is running.
	task := func(name string) workspace.Task { return workspace.Task{WorkspaceID: name[:1], TaskID: name[:2]} }
	for _, c := range []struct {
		promise, heads, leased string
		mayClaim               bool
		want                   string
	}{
		{"the oldest goes first", "b1 a1 c1", "", true, "b1 a1 c1"},
		{"workspaces take turns", "a1 a2 b1 b2", "", true, "a1 b1 a2 b2"},
		{"the workspace with fewer sandboxes goes first", "a2 b1", "a1", true, "b1 a2"},
		{"a claim under way counts", "a1! a2 b1", "", true, "b1 a2"},
		{"a job in a sandbox counts once", "a1! a2", "a1", true, "a2"},
		{"the cap holds", "a1 a2 a3", "", true, "a1 a2"},
		{"a task that has a sandbox goes first, even at the cap", "b1 a3 a1", "a1 a2", true, "a1 b1"},
		{"on a full cluster only those go that need no sandbox", "b1 a1 c1+", "a1", false, "c1+ a1"},
	} {
		var (
			heads  []head
			leased []workspace.Task
			order  []string
		)
		for name := range strings.FieldsSeq(c.heads) {
			heads = append(heads, head{
				id: name, task: task(name), free: !strings.HasSuffix(name, "!"),
				hasSandbox: strings.HasSuffix(name, "+"),
			})
		}
		for name := range strings.FieldsSeq(c.leased) {
			leased = append(leased, task(name))
		}
		s := newSchedule(heads, leased, 2)
		for next, found := s.next(c.mayClaim); found; next, found = s.next(c.mayClaim) {
			order = append(order, next.id)
		}
		if got := strings.Join(order, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.promise, got, c.want)
		}
	}
}
