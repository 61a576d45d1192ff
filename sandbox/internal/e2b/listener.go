package e2b

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"

	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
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
	protectSharedOrigin(w.Header())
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
		defer s.endAtStop(r, end)()
	}
	next.ServeHTTP(w, r.WithContext(ctx))
}
