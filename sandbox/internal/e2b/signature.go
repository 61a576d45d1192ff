package e2b

import (
	"net/http"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// sandboxOfSignedURL returns the sandbox whose token signed the URL. The text of its error is answered with 401.
func (s *Server) sandboxOfSignedURL(*http.Request) (id string, err error) {
	return "", live.ErrNotFound
}
