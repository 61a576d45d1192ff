package e2b

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// fill opens requests in a workspace, each to a sandbox of its own, until one is refused.
func fill(t *testing.T, q *quota, workspaceID string) (releases []func()) {
	for {
		id := fmt.Sprint(workspaceID, "-", len(releases))
		release, err := q.take(t.Context(), live.Sandbox{ID: id, WorkspaceID: workspaceID})
		if err != nil {
			return releases
		}
		releases = append(releases, release)
	}
}

func TestAWorkspacesSandboxesShareAQuota(t *testing.T) {
	t.Parallel()
	q := newQuota("streams", 0)
	releases := fill(t, q, "a")
	if other := fill(t, q, "b"); len(releases) != maxOpenPerWorkspace || len(other) != maxOpenPerWorkspace {
		t.Errorf("two workspaces got %d and %d places", len(releases), len(other))
	}
	releases[0]()
	if freed := fill(t, q, "a"); len(freed) != 1 {
		t.Errorf("one release made %d places", len(freed))
	}
	if used := q.sandboxes.Used(); used != 2*maxOpenPerWorkspace {
		t.Errorf("the sandboxes count %d places, so a refusal has kept one", used)
	}
}

func TestAManagersQuotaKeepsPlacesForSmallWorkspaces(t *testing.T) {
	t.Parallel()
	q := newQuota("streams", 0)
	var open, last int
	for i := range 5 {
		last = len(fill(t, q, fmt.Sprint("w", i)))
		open += last
	}
	if open > maxOpenPerManager || last == 0 {
		t.Errorf("five workspaces got %d places, and the last of them %d", open, last)
	}
}

func TestATransferWaitsForAPlaceUntilItsTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		q, sandbox := newQuota("file transfers", transferWaitTimeout), live.Sandbox{ID: "x", WorkspaceID: "a"}
		var release func()
		for range maxOpenPerSandbox {
			release, _ = q.take(t.Context(), sandbox)
		}
		time.AfterFunc(transferWaitTimeout/2, release)
		if _, err := q.take(t.Context(), sandbox); err != nil {
			t.Errorf("with a place that becomes free in time: %v", err)
		}
		if _, err := q.take(t.Context(), sandbox); err == nil {
			t.Error("a transfer passed the limit")
		}
	})
}
