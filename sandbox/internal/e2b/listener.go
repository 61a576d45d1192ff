package e2b

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

const accessTokenHeader = "X-Access-Token"

// Listener returns the handler of the sandbox listener. It serves what is inside sandboxes, and nothing of the API.
// Call it once.
func (s *Server) Listener() http.Handler {
	s.streams, s.portRequests = newQuota("streams", 0), newQuota("requests to ports", 0)
	s.signatures = newSignatureGuard()
	mux := http.NewServeMux()
	s.registerProcesses(mux)
	s.registerFiles(mux)
	mux.HandleFunc("/", notOffered)
	ports := newPortTransport()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to, err := targetOf(r, s.Settings.Live.Domain)
		switch {
		case err != nil:
			refuseRequest(w, http.StatusBadRequest, err.Error())
		case to.id == "" && r.URL.Path == httpserve.LivePath:
			w.WriteHeader(http.StatusOK)
		case to.port == envdPort:
			s.serveEnvd(w, r, to.id, mux)
		default:
			s.servePort(w, r, to, ports)
		}
	})
}

// serveEnvd serves processes and files, which in E2B is the job of a daemon named envd.
func (s *Server) serveEnvd(w http.ResponseWriter, r *http.Request, id string, routes http.Handler) {
	shareOrigin(w.Header())
	if isPreflight(r) {
		answerPreflight(w, r)
		return
	}
	id, ok := s.authenticate(w, r, id)
	switch {
	case !ok:
	case r.URL.Path == "/health":
		s.serveHealth(w, r, id)
	default:
		s.serveInSandbox(w, r, id, routes)
	}
}

// authenticate returns the sandbox that the request may use, or else answers it. named is the sandbox that the request
// names, if any. A token is checked without a look-up, so a refusal says nothing about any sandbox.
func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, named string) (id string, ok bool) {
	token := r.Header.Get(accessTokenHeader)
	switch {
	case token == "" && r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		id, err := s.sandboxOfSignedURL(r)
		if err == nil && named != "" && named != id {
			err = live.ErrNotFound
		}
		if err != nil {
			s.refuseSignedURL(w, r, err)
		}
		return id, err == nil
	case named == "":
		refuseRequest(w, http.StatusBadRequest,
			"name a sandbox, by the host name PORT-ID.DOMAIN or by the headers "+idHeader+" and "+portHeader)
		return "", false
	case !sameToken(token, s.Sandboxes.AccessToken(named)):
		refuseRequest(w, http.StatusUnauthorized, accessTokenHeader+": it is missing, or not this sandbox's")
		return "", false
	}
	return named, true
}

func (s *Server) refuseSignedURL(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, live.ErrNotFound):
		refuseRequest(w, http.StatusUnauthorized, "signature: it is not that of this path in any sandbox")
	case errors.Is(err, errTooManySignatures):
		w.Header().Set("Retry-After", "1")
		refuseRequest(w, http.StatusTooManyRequests, err.Error())
	case isDatabaseError(err):
		s.refuseUnavailable(w, r, "", err)
	default:
		refuseRequest(w, http.StatusUnauthorized, err.Error())
	}
}

func sameToken(got, want string) bool {
	return subtle.ConstantTimeCompare([]byte(got), []byte(want)) == 1
}

// serveHealth says whether a sandbox runs. Asking does not resume it.
func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request, id string) {
	sandbox, err := s.Sandboxes.Get(r.Context(), id)
	if err == nil && sandbox.State != live.StateRunning {
		err = live.ErrPaused
	}
	if err != nil {
		s.refuseUnavailable(w, r, id, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

type sandboxKey struct{}

// sandboxOf returns the sandbox of a request on the sandbox listener, whose token has been checked.
func sandboxOf(ctx context.Context) live.Running { return ctx.Value(sandboxKey{}).(live.Running) }

// serveInSandbox calls next with the sandbox in the context, which ends when the sandbox does.
func (s *Server) serveInSandbox(w http.ResponseWriter, r *http.Request, id string, next http.Handler) {
	sandbox, err := s.Sandboxes.Open(r.Context(), id)
	if err != nil {
		s.refuseUnavailable(w, r, id, err)
		return
	}
	ctx, end := context.WithCancelCause(context.WithValue(r.Context(), sandboxKey{}, sandbox))
	defer end(nil)
	defer context.AfterFunc(sandbox.Gone, func() { end(nil) })()
	if isEndless(r) {
		defer s.endAtStop(w, end)()
	}
	next.ServeHTTP(w, r.WithContext(ctx))
}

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
// The SDK takes any 502 from /health to mean that the sandbox does not run, so a doubt is a 503.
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
