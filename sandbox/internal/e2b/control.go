package e2b

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
)

// RegisterControl adds the control plane. Older SDKs use the routes without /v2.
func (s *Server) RegisterControl(router gin.IRouter) {
	routes := router.Group("/e2b", requireMember)
	for _, version := range []string{"", "/v2"} {
		routes.POST(version+"/sandboxes", s.control(s.createSandbox))
		routes.POST(version+"/sandboxes/:id/connect", s.controlOne(s.connectSandbox))
	}
	routes.GET("/sandboxes", s.control(s.listRunningSandboxes))
	routes.GET("/v2/sandboxes", s.control(s.listSandboxes))
	routes.GET("/sandboxes/:id", s.controlOne(s.describeSandbox))
	routes.GET("/sandboxes/:id/metrics", s.controlOne(s.measureSandbox))
	routes.POST("/sandboxes/:id/resume", s.controlOne(s.resumeSandbox))
	routes.POST("/sandboxes/:id/timeout", s.controlOne(s.setSandboxTimeout))
	routes.POST("/sandboxes/:id/pause", s.controlOne(s.pauseSandbox))
	routes.DELETE("/sandboxes/:id", s.controlOne(s.killSandbox))
}

// requireMember refuses the operator's secrets too, since the SDK names no workspace.
func requireMember(c *gin.Context) {
	if !rest.Caller(c).IsMember() {
		c.Header("WWW-Authenticate", "Bearer")
		rest.Fail(c, http.StatusUnauthorized, "unauthorized",
			"X-API-KEY: send a workspace's key, as E2B_API_KEY; `pilotlight key create` makes one")
	}
}

// callersWorkspace returns the workspace in which a request creates or lists.
func callersWorkspace(c *gin.Context) (string, error) {
	return member.Workspace(c, rest.Role(c), c.Query("workspace_id"))
}

// callersKeyID is empty for a login.
func callersKeyID(c *gin.Context) string {
	if caller := rest.Caller(c); caller.Kind == access.Key {
		return caller.ID
	}
	return ""
}

// controlOne serves a route about one sandbox. Another workspace's looks like one that does not exist.
func (s *Server) controlOne(handler func(*gin.Context, live.Sandbox) error) gin.HandlerFunc {
	return s.control(func(c *gin.Context) error {
		sandbox, err := s.Live.Describe(c.Request.Context(), c.Param("id"))
		if err != nil {
			return err
		}
		if !rest.Caller(c).Is(access.Viewer, sandbox.WorkspaceID) {
			rest.NoteWorkspace(c, sandbox.WorkspaceID)
			rest.NoteRefusal(c)
			return live.ErrNotFound
		}
		if _, err := member.Workspace(c, rest.Role(c), sandbox.WorkspaceID); err != nil {
			return err
		}
		return handler(c, sandbox)
	})
}

func (s *Server) control(handler func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		err := handler(c)
		if err == nil {
			return
		}
		refusal := controlError(err)
		if refusal.Code >= http.StatusInternalServerError && c.Request.Context().Err() == nil {
			s.Log.Warn("request failed", "method", c.Request.Method, "route", c.FullPath(), "error", err)
		}
		refusal.Send(c)
	}
}

// controlError is the one place where the control plane's errors become statuses. The SDK repeats a request on 429
// and 503, and takes 409 from a pause to mean that all is well.
func controlError(err error) *rest.Error {
	if refusal, ok := errors.AsType[*rest.Error](err); ok {
		return refusal
	}
	_, unsaved := errors.AsType[*lease.UnsavedError](err)
	_, overLimit := errors.AsType[*workspace.LimitError](err)
	// An error that is not listed comes from the cluster, a pod or S3, and a retry may succeed.
	code, slug := http.StatusServiceUnavailable, "sandbox_unavailable"
	switch {
	case isDatabaseError(err):
		return rest.DatabaseAway()
	case errors.Is(err, live.ErrNotFound):
		code, slug = http.StatusNotFound, "not_found"
	case errors.Is(err, live.ErrPaused):
		code, slug = http.StatusConflict, "sandbox_paused"
	case unsaved:
		code, slug = http.StatusInternalServerError, "unsaved_files"
	case overLimit:
		code, slug = http.StatusRequestEntityTooLarge, "workspace_file_quota_exceeded"
	case errors.Is(err, workspace.ErrInvalid), errors.Is(err, lease.ErrNotOffered):
		code, slug = http.StatusBadRequest, "invalid_request"
	case errors.Is(err, live.ErrKeyReused):
		return &rest.Error{Code: http.StatusConflict, Slug: "key_reused", Message: "Idempotency-Key: " + err.Error()}
	case errors.Is(err, lease.ErrChosen), errors.Is(err, live.ErrUndecryptable):
		code, slug = http.StatusGone, "not_resumable"
	case errors.Is(err, live.ErrTooMany):
		code, slug = http.StatusForbidden, "too_many_sandboxes"
	case errors.Is(err, lease.ErrCap):
		code = http.StatusTooManyRequests
	case errors.Is(err, live.ErrUnsupported), protocol.CodeOf(err) == protocol.Unsupported:
		code, slug = http.StatusNotImplemented, "not_offered"
	case errors.Is(err, live.ErrUpgrading), errors.Is(err, lease.ErrUpgrading):
		slug = "upgrade_in_progress"
	case errors.Is(err, bucket.ErrDenied):
		code, slug = http.StatusInternalServerError, "storage_denied"
	}
	return &rest.Error{Code: code, Slug: slug, Message: err.Error()}
}
