package e2b

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

var idempotencyKeySyntax = regexp.MustCompile(`^[!-~]{0,255}$`)

func (s *Server) createSandbox(c *gin.Context) error {
	workspaceID, err := callersWorkspace(c)
	if err != nil {
		return err
	}
	var body newSandboxBody
	if err := readControlBody(c, &body); err != nil {
		return err
	}
	request, err := body.request(s.Settings.Live)
	if err != nil {
		return err
	}
	request.WorkspaceID, request.KeyID = workspaceID, callersKeyID(c)
	request.RequestKey = c.GetHeader("Idempotency-Key")
	if !idempotencyKeySyntax.MatchString(request.RequestKey) {
		return rest.Invalid("Idempotency-Key", "must be at most 255 ASCII characters, without spaces")
	}
	sandbox, err := s.Live.Create(c.Request.Context(), request)
	if err != nil {
		return err
	}
	rest.NoteTarget(c, sandbox.ID)
	c.JSON(http.StatusCreated, s.connectionView(sandbox))
	return nil
}

func (s *Server) connectSandbox(c *gin.Context, sandbox live.Sandbox) error {
	var body struct {
		Timeout *int64 `json:"timeout"`
		// A sandbox always resumes from its files alone.
		Memory bool `json:"memory"`
	}
	if err := readControlBody(c, &body); err != nil {
		return err
	}
	return s.connectFor(c, sandbox, body.Timeout)
}

// resumeSandbox is what SDKs called before there was connect.
func (s *Server) resumeSandbox(c *gin.Context, sandbox live.Sandbox) error {
	var body struct {
		Timeout   *int64 `json:"timeout"`
		AutoPause *bool  `json:"autoPause"`
	}
	switch err := readControlBody(c, &body); {
	case err != nil:
		return err
	case sandbox.State == live.StateRunning:
		return &rest.Error{Code: http.StatusConflict, Slug: "sandbox_running", Message: "the sandbox is running"}
	case body.AutoPause != nil && *body.AutoPause && !sandbox.AutoPause:
		return optionNotOffered("autoPause", "it can be asked for only when a sandbox is created")
	}
	return s.connectFor(c, sandbox, body.Timeout)
}

func (s *Server) connectFor(c *gin.Context, sandbox live.Sandbox, seconds *int64) error {
	timeout, err := sandboxTimeout(seconds, 1, s.Settings.Live)
	if err != nil {
		return err
	}
	sandbox, resumed, err := s.Live.Connect(c.Request.Context(), sandbox.ID, timeout, callersKeyID(c))
	if err != nil {
		return err
	}
	status := http.StatusOK
	if resumed {
		status = http.StatusCreated
	}
	c.JSON(status, s.connectionView(sandbox))
	return nil
}

func (s *Server) setSandboxTimeout(c *gin.Context, sandbox live.Sandbox) error {
	var body struct {
		Timeout *int64 `json:"timeout"`
	}
	if err := readControlBody(c, &body); err != nil {
		return err
	}
	if body.Timeout == nil {
		return rest.Invalid("timeout", "is required")
	}
	timeout, err := sandboxTimeout(body.Timeout, 0, s.Settings.Live)
	if err != nil {
		return err
	}
	err = s.Live.SetTimeout(c.Request.Context(), sandbox.ID, timeout)
	if errors.Is(err, live.ErrPaused) {
		// On this answer, older SDKs' connect goes on to resume.
		return &rest.Error{Code: http.StatusNotFound, Slug: "sandbox_paused", Message: goneMessage(err)}
	}
	return noContent(c, err)
}

func (s *Server) pauseSandbox(c *gin.Context, sandbox live.Sandbox) error {
	var body struct {
		// Memory is never kept. Some SDKs ask for it by default, so it is not refused.
		Memory bool `json:"memory"`
	}
	if err := readControlBody(c, &body); err != nil {
		return err
	}
	err := s.Live.Pause(c.Request.Context(), sandbox.ID)
	if lease.IsLost(err) {
		// A repetition would find it paused, and hide the loss.
		return &rest.Error{Code: http.StatusInternalServerError, Slug: "unsaved_files", Message: err.Error()}
	}
	return noContent(c, err)
}

func (s *Server) killSandbox(c *gin.Context, sandbox live.Sandbox) error {
	return noContent(c, s.Live.Kill(c.Request.Context(), sandbox.ID))
}

func noContent(c *gin.Context, err error) error {
	if err == nil {
		c.Status(http.StatusNoContent)
	}
	return err
}
