package rest

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access/keys"
)

func isE2B(c *gin.Context) bool { return strings.HasPrefix(c.Request.URL.Path, keys.E2BPath) }

// refuseUnknownE2B answers a request that has no route. E2B's SDK would take a 404 for a missing template or volume.
func refuseUnknownE2B(c *gin.Context) {
	if isE2B(c) {
		Fail(c, http.StatusNotImplemented, "not_offered", "Pilotlight does not offer this part of E2B's API: "+
			"it has no template builds, snapshots, forks, volumes, secrets or logs, "+
			"and a sandbox's network cannot change")
	}
}
