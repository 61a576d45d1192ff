// Package api serves the instance routes of the wire contract. It decodes requests
// and reports the recorded status: deciding is left to package lifecycle, and
// starting a workload to the reconciler. No route here ever calls a workload.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// API holds the handlers.
type API struct {
	log       *slog.Logger
	store     *store.Store
	lifecycle *lifecycle.Service
	// current returns the output of an instance's running pod, if it has one.
	current  func(context.Context, *instance.Instance) *instance.Output
	settings config.Manager
	started  time.Time
}

// New returns the handlers.
func New(log *slog.Logger, instances *lifecycle.Service, current func(context.Context, *instance.Instance) *instance.Output, settings config.Manager) *API {
	return &API{log: log, store: instances.Store, lifecycle: instances, current: current, settings: settings, started: time.Now()}
}

// Register adds the routes.
func (a *API) Register(router gin.IRouter) {
	router.GET("/health", a.health)
	router.POST("/packages/import", a.importPackage)

	// The contract's routes, which older callers use with no credential.
	open := a.settings.AllowUnauthenticated || a.settings.UnauthenticatedRoutes.Instances
	routes := router.Group("", rest.RequireBearerIfSent(a.settings.GatewaySecret, rest.GatewaySecretSetting, open))
	routes.GET("/instances", a.handle("instance_list_failed", a.list))
	routes.POST("/instances", a.handle("instance_creation_failed", a.create))
	routes.GET("/instances/:id", a.handle("instance_read_failed", a.get))
	routes.PUT("/instances/:id", a.handle("instance_update_failed", a.update))
	routes.DELETE("/instances/:id", a.handle("instance_deletion_failed", a.delete))
	routes.POST("/instances/validate", a.handle("validation_failed", a.validateInstance))
	routes.GET("/instances/reservation", a.handle("reservation_unavailable", a.reservation))
	routes.GET("/instances/health", a.handle("health_check_failed", a.instancesHealth))
	routes.GET("/instances/:id/health", a.handle("health_check_failed", a.instanceHealth))
	routes.POST("/instances/:id/health", a.handle("health_check_failed", a.instanceHealth))
	routes.GET("/instances/:id/health/detailed", a.handle("health_check_failed", a.detailedHealth))
	routes.GET("/containers", a.handle("container_list_failed", a.containers))
	routes.POST("/containers/validate", a.handle("validation_failed", a.validateContainer))
	routes.GET("/containers/health", a.handle("health_check_failed", a.containersHealth))
	routes.GET("/containers/:service", a.handle("container_read_failed", a.container))
	routes.GET("/containers/:service/health", a.handle("health_check_failed", a.containerHealth))
	routes.GET("/monitoring/status", a.handle("monitoring_failed", a.monitor("healthy", "unhealthy", "stopped")))
	routes.GET("/monitoring/health-summary", a.handle("monitoring_failed", a.monitor("healthy", "unhealthy", "stopped", "running", "error")))

	own := router.Group("/instances/:id", rest.RequireGatewaySecret(a.settings.GatewaySecret))
	own.GET("/logs", a.handle("instance_read_failed", a.logs))
	own.POST("/start", a.handle("instance_start_failed", a.start))
	own.POST("/stop", a.handle("instance_stop_failed", a.stop))
	own.POST("/hibernate", a.handle("instance_hibernation_failed", a.hibernate))
	own.PATCH("", a.handle("instance_update_failed", a.change(a.patch)))
	own.POST("/rollback", a.handle("instance_update_failed", a.change(a.rollback)))
	own.POST("/restart", a.handle("instance_update_failed", a.change(a.restart)))
	own.POST("/rotate-token", a.handle("instance_update_failed", a.rotateToken))
	own.GET("/history", a.handle("instance_read_failed", a.history))
	own.GET("/spec", a.handle("instance_read_failed", a.servingSpec))
	a.registerVolumes(router)
}

// handle encodes a handler's answer, with 200 unless the handler set another status.
// It is the one place where errors become statuses.
func (a *API) handle(failureSlug string, handler func(*gin.Context) (any, error)) gin.HandlerFunc {
	return func(c *gin.Context) {
		answer, err := handler(c)
		if c.Writer.Written() { // A list is sent as it is read.
			if err != nil && c.Request.Context().Err() == nil {
				a.log.Warn("an answer was broken off", "route", c.FullPath(), "error", err)
			}
			return
		}
		if err == nil {
			c.JSON(c.Writer.Status(), answer)
			return
		}
		_, invalid := errors.AsType[spec.Problems](err)
		_, conflict := errors.AsType[lifecycle.ConflictError](err)
		switch {
		case invalid:
			rest.Fail(c, http.StatusBadRequest, "invalid_request", err.Error())
		case errors.Is(err, store.ErrNotFound):
			rest.Fail(c, http.StatusNotFound, "instance_not_found", "no instance has this id; GET /instances lists them")
		case errors.Is(err, store.ErrOtherWorkspace):
			rest.Fail(c, http.StatusConflict, "instance_conflict", "instance_id: "+err.Error())
		case conflict || errors.Is(err, platform.ErrNotOurs):
			rest.Fail(c, http.StatusConflict, "instance_conflict", err.Error())
		case errors.Is(err, volume.ErrRefused):
			rest.Fail(c, http.StatusConflict, "volume_refused", err.Error())
		case errors.Is(err, lifecycle.ErrUpgrading):
			rest.Fail(c, http.StatusServiceUnavailable, "upgrade_in_progress", err.Error())
		case errors.Is(err, store.ErrFull):
			rest.Fail(c, http.StatusTooManyRequests, "capacity_exceeded", err.Error())
		case errors.Is(err, lifecycle.ErrUnisolated):
			rest.Fail(c, http.StatusServiceUnavailable, "isolation_unavailable", err.Error())
		case errors.Is(err, lifecycle.ErrSlow):
			rest.Fail(c, http.StatusInternalServerError, failureSlug, err.Error())
		default:
			rest.FailWith(c, a.log, failureSlug, err)
		}
	}
}
