package harness

import (
	"errors"
	"net/http"
	"strings"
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

// Purge removes a workspace with all that it has stored. It asks again while the API says that the removal is slow.
func (s *Stack) Purge(t testing.TB, workspaceID string) {
	t.Helper()
	Eventually(t, "the purge of "+workspaceID, func() error {
		response := s.API(t, http.MethodDelete, "/workspaces/"+workspaceID+"?purge=true", nil)
		if strings.Contains(response.Body, "has not been removed yet") {
			return errors.New(response.Body)
		}
		response.Expect(t, http.StatusOK)
		return nil
	})
}
