package inflight

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/instance"
)

func TestAWorkspaceCannotPassItsLimitWithManyInstances(t *testing.T) {
	t.Parallel()
	tracker := New(slog.New(slog.DiscardHandler), nil)
	add := func(workspace string) (*call.Call, error) {
		i := &instance.Instance{ID: uuid.NewString(), WorkspaceID: workspace}
		c := &call.Call{Entry: &directory.Entry{Instance: i}}
		return c, tracker.Calls.Add(c)
	}
	mustAdd := func(workspace string) *call.Call {
		t.Helper()
		c, err := add(workspace)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}

	first := mustAdd("busy")
	for range MaxCallsPerWorkspace - 1 {
		mustAdd("busy")
	}
	if _, err := add("busy"); !strings.Contains(fmt.Sprint(err), "this workspace is at its limit of 4096 calls") {
		t.Errorf("one call too many gives %v", err)
	}
	mustAdd("other")
	first.Release()
	mustAdd("busy")
}
