package main

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
)

type callerView struct {
	Kind           access.Kind `json:"kind"`
	ID             string      `json:"id"`
	Name           string      `json:"name"`
	CallsPerMinute int         `json:"calls_per_minute,omitempty"`
	Grants         []grantView `json:"grants"`
}

type grantView struct {
	WorkspaceID string      `json:"workspace_id"`
	Role        access.Role `json:"role"`
	access.Rules
}

func whoami(c *gin.Context) {
	caller := rest.Caller(c)
	grants := make([]grantView, len(caller.Grants))
	for n, grant := range caller.Grants {
		grants[n] = grantView{WorkspaceID: grant.Workspace, Role: grant.Role, Rules: grant.Rules}
	}
	c.JSON(http.StatusOK, callerView{
		Kind: caller.Kind, ID: caller.ID, Name: caller.Name, CallsPerMinute: caller.CallsPerMinute, Grants: grants,
	})
}
