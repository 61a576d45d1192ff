// Package keys serves the routes that create, list and revoke workspaces' keys.
// Storing and verifying them is left to internal/access/keys.
package keys

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/lifecycle"
)

// maxListed is more than one workspace can have.
const maxListed = 10_000

// Service holds the handlers.
type Service struct {
	Log   *slog.Logger
	Store *keys.Store
	// CheckUpgraded returns lifecycle.ErrUpgrading while an older replica is alive.
	CheckUpgraded func(context.Context) error
}

type keyView struct {
	ID          string      `json:"id"`
	Name        string      `json:"name"`
	WorkspaceID string      `json:"workspace_id"`
	Role        access.Role `json:"role"`
	access.Rules
	CallsPerMinute int          `json:"calls_per_minute,omitempty"`
	CreatedAt      time.Time    `json:"created_at"`
	CreatedBy      keys.Creator `json:"created_by"`
	ExpiresAt      *time.Time   `json:"expires_at"`
	RevokedAt      *time.Time   `json:"revoked_at"`
	// Value is only in the answer to the creation.
	Value string `json:"key,omitempty"`
}

func viewOf(key keys.Key) keyView {
	return keyView{
		ID: key.ID, Name: key.Name, WorkspaceID: key.WorkspaceID, Role: key.Role, Rules: key.Rules,
		CallsPerMinute: key.CallsPerMinute, CreatedAt: key.CreatedAt.UTC(), CreatedBy: key.CreatedBy,
		ExpiresAt: inUTC(key.ExpiresAt), RevokedAt: inUTC(key.RevokedAt),
	}
}

func inUTC(at *time.Time) *time.Time {
	if at == nil {
		return nil
	}
	return new(at.UTC())
}

// Register adds the routes.
func (s Service) Register(router gin.IRouter, secret string) {
	routes := router.Group("", rest.RequireGatewaySecret(secret))
	routes.POST("/keys", s.handle(http.StatusCreated, s.create))
	routes.GET("/keys", s.handle(http.StatusOK, s.list))
	routes.DELETE("/keys/:name", s.handle(http.StatusOK, s.revoke))
}

func (s Service) create(c *gin.Context) (any, error) {
	if c.Request.URL.RawQuery != "" {
		return nil, rest.Invalid("query", "this route takes none; put workspace_id and the rest in the body")
	}
	body, err := rest.Body(c, maxBodyBytes)
	if err != nil {
		return nil, err
	}
	want, err := parseKey(body, time.Now())
	if err != nil {
		return nil, err
	}
	rest.NoteTarget(c, want.Name)
	if want.WorkspaceID, err = rest.OneWorkspace(c, access.Admin, want.WorkspaceID); err != nil {
		return nil, err
	}
	// An older gateway would take a key for a server's own credential, and pass it on.
	ctx, caller := c.Request.Context(), rest.Caller(c)
	if err := s.CheckUpgraded(ctx); err != nil {
		return nil, err
	}
	want.CreatedBy = keys.Creator{Kind: caller.Kind, ID: caller.ID, Name: caller.Name}
	created, value, err := s.Store.Create(ctx, want)
	view := viewOf(created)
	view.Value = value
	c.Header("Cache-Control", "no-store")
	return view, err
}

func (s Service) list(c *gin.Context) (any, error) {
	workspaceID, err := rest.WorkspaceInQuery(c, access.Admin)
	if err != nil {
		return nil, err
	}
	all, err := s.Store.List(c.Request.Context(), workspaceID, maxListed+1)
	if len(all) > maxListed {
		return nil, rest.Invalid("query", "selects more than %d keys; give a workspace_id", maxListed)
	}
	views := make([]keyView, len(all))
	for n, key := range all {
		views[n] = viewOf(key)
	}
	return gin.H{"keys": views}, err
}

func (s Service) revoke(c *gin.Context) (any, error) {
	workspaceID, err := rest.OneWorkspaceInQuery(c, access.Admin)
	if err != nil {
		return nil, err
	}
	if err := checkName(c.Param("name")); err != nil {
		return nil, err
	}
	// A key that revokes itself must get its answer, although its request's context ends.
	revoked, err := s.Store.Revoke(context.WithoutCancel(c.Request.Context()), workspaceID, c.Param("name"))
	return viewOf(revoked), err
}

// handle is the one place where errors become statuses.
func (s Service) handle(status int, handler func(*gin.Context) (any, error)) gin.HandlerFunc {
	return func(c *gin.Context) {
		answer, err := handler(c)
		switch {
		case err == nil:
			c.JSON(status, answer)
		case errors.Is(err, keys.ErrNotFound):
			rest.Fail(c, http.StatusNotFound, "key_not_found", "name: "+err.Error())
		case errors.Is(err, keys.ErrNameTaken):
			rest.Fail(c, http.StatusConflict, "key_conflict", "name: "+err.Error())
		case errors.Is(err, keys.ErrTooMany):
			rest.Fail(c, http.StatusConflict, "too_many_keys", err.Error())
		case errors.Is(err, access.ErrRevoked):
			c.Header("WWW-Authenticate", `Bearer error="invalid_token"`)
			rest.Fail(c, http.StatusUnauthorized, "unauthorized", err.Error())
		case errors.Is(err, lifecycle.ErrUpgrading):
			rest.Fail(c, http.StatusServiceUnavailable, "upgrade_in_progress", err.Error())
		default:
			rest.FailWith(c, s.Log, "key_request_failed", err)
		}
	}
}
