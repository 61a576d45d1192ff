package e2b

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

// listenerError is the body of a refusal on the sandbox listener.
type listenerError struct {
	Code      int    `json:"code"`
	Message   string `json:"message"`
	SandboxID string `json:"sandboxId,omitempty"`
	Port      int    `json:"port,omitempty"`
}

func (e listenerError) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(e.Code)
	_ = json.NewEncoder(w).Encode(e) // It fails only if the client has left.
}

// refuseRequest answers a plain HTTP request with an error that the SDK can read.
func refuseRequest(w http.ResponseWriter, status int, message string) {
	listenerError{Code: status, Message: message}.write(w)
}

// refuseUnavailable answers with the reason why a sandbox cannot be reached.
// The SDK takes any 502 from /health to mean that the sandbox does not run, so any other failure is a 503.
func (s *Server) refuseUnavailable(w http.ResponseWriter, r *http.Request, id string, err error) {
	if errors.Is(err, live.ErrNotFound) || errors.Is(err, live.ErrPaused) {
		listenerError{Code: http.StatusBadGateway, Message: goneMessage(err), SandboxID: id}.write(w)
		return
	}
	if r.Context().Err() == nil {
		s.Log.Warn("could not open a sandbox", "sandbox", id, "error", err)
	}
	message := "the sandbox cannot be reached now: " + err.Error()
	if isDatabaseError(err) {
		message = "the manager could not use its database; see its log, and try again"
	}
	listenerError{Code: http.StatusServiceUnavailable, Message: message, SandboxID: id}.write(w)
}

// goneMessage has the words "was not found", by which the SDK knows a sandbox that does not run.
func goneMessage(cause error) string {
	if errors.Is(cause, live.ErrPaused) {
		return "The sandbox was not found among the running ones: it is paused, and connecting to it resumes it"
	}
	return "The sandbox was not found"
}

func isDatabaseError(err error) bool {
	_, failed := errors.AsType[*schema.Error](err)
	return failed || postgres.IsUnavailable(err)
}

func notOffered(w http.ResponseWriter, r *http.Request) {
	refuseRequest(w, http.StatusNotFound, "Pilotlight does not offer "+r.Method+" "+r.URL.Path+" in a sandbox")
}
