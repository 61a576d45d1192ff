// Package api serves the sandbox routes of the wire contract. It authenticates, parses and
// encodes: the work is left to packages execution, lease, workspace and artifact.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/artifact"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/internal/storage"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// API holds the handlers.
type API struct {
	Log                  *slog.Logger
	Settings             config.Sandboxes
	AllowUnauthenticated bool
	Provider             provider.Provider
	Leases               *lease.Leases
	Executions           *execution.Executions
	Files                *workspace.Store
	Artifacts            *artifact.Store
	Storage              *storage.Storage
	Live                 *live.Sandboxes
	// UnauthenticatedRoutes take requests with no credential. AllowUnauthenticated opens them all.
	UnauthenticatedRoutes config.RouteGroups
	// Stopping ends when the manager begins to stop. Streams and long polls end with it.
	Stopping context.Context

	// inline bounds the bytes of the bodies with inline files that are in memory at once.
	inline *semaphore.Weighted
	// sockets counts the open shells and forwarded connections, by workspace.
	sockets *budget.Budget
}

// Register adds the routes.
func (a *API) Register(router gin.IRouter) {
	a.inline = semaphore.NewWeighted(2 * maxInlineBody)
	a.sockets = budget.New(maxSockets, maxSocketsPerWorkspace)
	s := a.Settings
	router.GET("/runtime/manifest", a.handle(http.StatusServiceUnavailable, "runtime_manifest_unavailable", a.manifest))

	routes := router.Group("/sandbox")
	routes.POST("/executions", a.handle(http.StatusInternalServerError, "create_failed", a.createExecution))
	routes.GET("/executions/:id", a.handle(http.StatusInternalServerError, "read_failed", a.getExecution))
	routes.GET("/executions/:id/stream", a.handle(http.StatusInternalServerError, "read_failed", a.streamExecution))
	routes.DELETE("/executions/:id", a.handle(http.StatusInternalServerError, "cancel_failed", a.cancelExecution))

	control := rest.RequireBearerIfSent(s.ControlSecret, "SANDBOX_CONTROL_AUTH_SECRET", a.executionsAreOpen())
	routes.POST("/execute", control, a.handle(http.StatusInternalServerError, "execution_failed", a.execute))
	routes.DELETE("/workflow/:id", control, a.handle(http.StatusInternalServerError, "cleanup_failed", a.deleteWorkflow))

	sockets := routes.Group("", rest.RequireBearer(s.ControlSecret, "SANDBOX_CONTROL_AUTH_SECRET"))
	sockets.GET("/shell", a.handle(http.StatusBadGateway, "shell_failed", a.shell))
	sockets.GET("/port", a.handle(http.StatusBadGateway, "port_failed", a.forwardPort))

	file := rest.RequireBearer(s.FileSecret, "SANDBOX_FILE_AUTH_SECRET")
	fileIfSent := rest.RequireBearerIfSent(s.FileSecret, "SANDBOX_FILE_AUTH_SECRET", a.filesAreOpen())
	routes.GET("/files", fileIfSent, a.handle(http.StatusBadGateway, "file_get_failed", a.getFiles))
	routes.PUT("/files", fileIfSent, a.handle(http.StatusBadGateway, "file_put_failed", a.putFile))
	routes.GET("/file-content", file, a.handle(http.StatusBadGateway, "file_get_failed", a.getContent))
	routes.PUT("/file-content", file, a.handle(http.StatusBadGateway, "file_put_failed", a.putContent))
	routes.POST("/artifacts", file, a.handle(http.StatusBadGateway, "artifact_publish_failed", a.publishArtifact))
	routes.GET("/artifacts", file, a.handle(http.StatusBadGateway, "artifact_list_failed", a.listArtifacts))
	routes.GET("/artifacts/:id", file, a.handle(http.StatusBadGateway, "artifact_get_failed", a.getArtifact))

	stored := routes.Group("/stored", file)
	stored.GET("/files", a.handle(http.StatusBadGateway, "file_get_failed", onStored(a.listStored)))
	stored.DELETE("/files", a.handle(http.StatusBadGateway, "file_delete_failed", onStored(a.deleteStored)))
	stored.GET("/content", a.handle(http.StatusBadGateway, "file_get_failed", onStored(a.getStoredContent)))
	stored.GET("/archive", a.handle(http.StatusBadGateway, "file_get_failed", onStored(a.getArchive)))
	stored.PUT("/archive", a.handle(http.StatusBadGateway, "file_put_failed", onStored(a.putArchive)))

	routes.GET("/sessions", rest.RequireBearer(s.InspectionSecret, "SANDBOX_INSPECTION_AUTH_SECRET"),
		a.handle(http.StatusInternalServerError, "inventory_failed", a.listSessions))
	routes.DELETE("/task/:id", rest.RequireBearer(s.CleanupSecret, "SANDBOX_CLEANUP_AUTH_SECRET"),
		a.handle(http.StatusInternalServerError, "cleanup_failed", a.deleteTask))
}

func (a *API) executionsAreOpen() bool {
	return a.AllowUnauthenticated || a.UnauthenticatedRoutes.Executions
}

func (a *API) filesAreOpen() bool { return a.AllowUnauthenticated || a.UnauthenticatedRoutes.Files }

func refuse(code int, slug string, cause error) *rest.Error {
	return &rest.Error{Code: code, Slug: slug, Message: cause.Error()}
}

// handle is the one place where errors become statuses. Those that it does not know get the route's code and slug.
func (a *API) handle(code int, slug string, handler func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		err := handler(c)
		if err == nil {
			return
		}
		if c.Writer.Written() {
			a.cutOff(c, err)
			return
		}
		refusal := classify(err)
		if refusal == nil {
			refusal = refuse(code, slug, err)
			if postgres.IsUnavailable(err) {
				refusal = rest.DatabaseAway()
			} else if is[*schema.Error](err) {
				refusal.Message = "the manager could not use its database; see its log, and try again"
			}
			if c.Request.Context().Err() == nil {
				a.Log.Error("request failed", "method", c.Request.Method, "route", c.FullPath(), "error", err)
			}
		}
		if refusal.Code == http.StatusUnauthorized {
			c.Header("WWW-Authenticate", "Bearer")
		}
		rest.Fail(c, refusal.Code, refusal.Slug, refusal.Message)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func classify(err error) *rest.Error {
	if refusal, ok := errors.AsType[*rest.Error](err); ok {
		return refusal
	}
	switch {
	case is[*lease.UnsavedError](err):
		return refuse(http.StatusConflict, "unsaved_files", err)
	case errors.Is(err, workspace.ErrInvalid):
		return refuse(http.StatusBadRequest, "invalid_request", err)
	case errors.Is(err, workspace.ErrNotFound), errors.Is(err, execution.ErrNotFound):
		return refuse(http.StatusNotFound, "not_found", err)
	case errors.Is(err, execution.ErrConflict):
		return refuse(http.StatusConflict, "execution_conflict", err)
	case errors.Is(err, lease.ErrNone):
		return refuse(http.StatusGone, "sandbox_expired", err)
	case is[*workspace.LimitError](err), protocol.CodeOf(err) == protocol.TooLarge:
		return refuse(http.StatusRequestEntityTooLarge, "workspace_file_quota_exceeded", err)
	case errors.Is(err, lease.ErrNotOffered):
		return refuse(http.StatusBadRequest, "unknown_template", err)
	case errors.Is(err, lease.ErrChosen):
		return refuse(http.StatusConflict, "template_conflict", err)
	case errors.Is(err, execution.ErrUpgrading), errors.Is(err, lease.ErrUpgrading):
		return refuse(http.StatusServiceUnavailable, "upgrade_in_progress", err)
	case errors.Is(err, execution.ErrQueueFull):
		return refuse(http.StatusTooManyRequests, "queue_full", err)
	case errors.Is(err, lease.ErrCap), errors.Is(err, lease.ErrClosed),
		errors.Is(err, provider.ErrFull), errors.Is(err, replica.ErrLost):
		return refuse(http.StatusServiceUnavailable, "sandbox_unavailable", err)
	}
	return nil
}

// cutOff breaks the connection of an answer that has begun, so that nobody takes it for whole.
func (a *API) cutOff(c *gin.Context, cause error) {
	if c.Request.Context().Err() == nil {
		a.Log.Warn("an answer broke off", "route", c.FullPath(), "error", cause)
	}
	// Gin's own writer refuses to be hijacked once it has written.
	if inner, ok := c.Writer.(interface{ Unwrap() http.ResponseWriter }); ok {
		if conn, _, err := http.NewResponseController(inner.Unwrap()).Hijack(); err == nil {
			_ = conn.Close()
		}
	}
}

// untilStopping returns the request's context, which also ends when the manager begins to stop.
func (a *API) untilStopping(c *gin.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.Request.Context())
	stop := context.AfterFunc(a.Stopping, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
