package main

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/internal/rest"
)

// registerInstallation adds the route from which `pilotlight doctor` learns whether older defaults still apply.
func (m *manager) registerInstallation() {
	authenticate := rest.RequireGatewaySecret(m.settings.GatewaySecret)
	m.router.GET("/installation", authenticate, func(c *gin.Context) {
		began, err := installation.Began(c.Request.Context(), m.pool)
		if err != nil {
			m.log.Warn("request failed", "route", c.FullPath(), "error", err)
			rest.DatabaseAway().Send(c)
			return
		}
		c.JSON(http.StatusOK, gin.H{"began": began, "current": installation.Current})
	})
}
