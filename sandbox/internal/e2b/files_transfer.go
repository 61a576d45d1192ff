package e2b

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/httpserve"
)

// transferWaitTimeout is how long a transfer waits for a place, since the SDK starts a batch's uploads all at once.
const transferWaitTimeout = 30 * time.Second

// registerTransfers serves downloads and uploads. Their quota is their own, so they keep no command from starting.
func (s *Server) registerTransfers(mux *http.ServeMux) {
	// Node asks for gzip on every request, so it must be cheap.
	compress, err := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))
	if err != nil {
		panic(err) // the options are constants
	}
	transfers := newQuota("file transfers", transferWaitTimeout)
	mux.Handle("GET /files", compress(s.transfer(transfers, download)))
	mux.Handle("POST /files", s.transfer(transfers, s.upload))
}

// transfer checks the user and the quota, and answers the error of serve, which then must have written nothing.
func (s *Server) transfer(transfers *quota, serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		basicUser, _, _ := r.BasicAuth()
		if err := errors.Join(checkUser(r.URL.Query().Get("username")), checkUser(basicUser)); err != nil {
			s.refuseTransfer(w, r, err)
			return
		}
		release, err := transfers.take(r.Context(), sandboxOf(r.Context()).Sandbox)
		if err != nil {
			s.refuseTransfer(w, r, protocol.Errorf(protocol.Busy, "%v", err))
			return
		}
		defer release()
		if err := serve(w, r); err != nil {
			s.refuseTransfer(w, r, err)
		}
	})
}

var transferStatuses = map[protocol.Code]int{
	protocol.Invalid:     http.StatusBadRequest,
	protocol.NotFound:    http.StatusNotFound,
	protocol.Busy:        http.StatusTooManyRequests,
	protocol.TooLarge:    http.StatusInsufficientStorage, // the SDK's NotEnoughSpaceError
	protocol.Unsupported: http.StatusNotImplemented,
	protocol.Failed:      http.StatusInternalServerError,
}

func (s *Server) refuseTransfer(w http.ResponseWriter, r *http.Request, err error) {
	sandbox := sandboxOf(r.Context())
	status, refused := transferStatuses[protocol.CodeOf(err)]
	switch {
	case sandbox.Gone.Err() != nil:
		s.refuseUnavailable(w, r, sandbox.ID, context.Cause(sandbox.Gone))
	case httpserve.BodyTimedOut(r):
		refuseRequest(w, http.StatusRequestTimeout, httpserve.ErrSlowBody.Error())
	case refused:
		refuseRequest(w, status, err.Error())
	default:
		s.refuseUnavailable(w, r, sandbox.ID, err)
	}
}
