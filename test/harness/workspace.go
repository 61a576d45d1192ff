package harness

import (
	"net/http"
	"testing"
)

// NewKey creates a key to a workspace, and returns its value.
func (s *Stack) NewKey(t testing.TB, workspaceID, name, role string) string {
	t.Helper()
	var created struct{ Key string }
	s.API(t, http.MethodPost, "/keys", Object{"workspace_id": workspaceID, "name": name, "role": role}).
		Expect(t, http.StatusCreated).Decode(t, &created)
	return created.Key
}

// Purge removes a workspace with all that it has stored.
func (s *Stack) Purge(t testing.TB, workspaceID string) {
	t.Helper()
	s.TryPurge(t, workspaceID).Expect(t, http.StatusOK)
}

// TryPurge is Purge for a caller that looks at the answer itself.
func (s *Stack) TryPurge(t testing.TB, workspaceID string) Response {
	t.Helper()
	return s.API(t, http.MethodDelete, "/workspaces/"+workspaceID+"?purge=true", nil)
}
