package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

var errNoVolume = &rest.Error{
	Slug: "volume_not_found", Code: http.StatusNotFound,
	Message: "this workspace has no volume of this instance id; GET /volumes lists them",
}

// registerVolumes adds the routes of volumes. They always need a credential: no older caller uses them.
func (a *API) registerVolumes(router gin.IRouter) {
	routes := router.Group("/volumes", rest.RequireGatewaySecret(a.settings.GatewaySecret))
	routes.GET("", a.handle("volume_list_failed", a.listVolumes))
	routes.DELETE("/:id", a.handle("volume_deletion_failed", a.purgeVolume))
}

func (a *API) listVolumes(c *gin.Context) (any, error) {
	workspaceID, err := rest.WorkspaceInQuery(c, rest.Role(c))
	if err != nil {
		return nil, err
	}
	volumes, err := a.lifecycle.Volumes(c.Request.Context(), workspaceID)
	if err == nil && rest.Caller(c).IsMember() {
		volumes, err = a.visibleVolumes(c, volumes)
	}
	return gin.H{"volumes": volumes, "total": len(volumes)}, err
}

// visibleVolumes leaves a member those of the instances that it sees, or that it would see if they still existed.
func (a *API) visibleVolumes(c *gin.Context, volumes []volume.Volume) ([]volume.Volume, error) {
	visible := map[string]bool{}
	for i, err := range a.visibleInstances(c, store.Selection{IDs: volume.InstanceIDs(volumes)}) {
		if err != nil {
			return nil, err
		}
		visible[i.ID] = true
	}
	return slices.DeleteFunc(volumes, func(v volume.Volume) bool {
		if v.LeftBehind {
			former := instance.Instance{ID: v.InstanceID, Name: v.InstanceName, WorkspaceID: v.WorkspaceID}
			return !rest.Caller(c).IsFor(access.Viewer, former.ForRules())
		}
		return !visible[v.InstanceID]
	}), nil
}

func (a *API) purgeVolume(c *gin.Context) (any, error) {
	workspaceID, err := rest.OneWorkspaceInQuery(c, rest.Role(c))
	if err != nil {
		return nil, err
	}
	id, ok := spec.NormalizeID(c.Param("id"))
	if !ok {
		return nil, errNoVolume
	}
	err = a.lifecycle.PurgeVolume(c.Request.Context(), workspaceID, id)
	switch {
	case errors.Is(err, volume.ErrNotFound):
		return nil, errNoVolume
	case errors.Is(err, lifecycle.ErrVolumeInUse):
		return nil, &rest.Error{Slug: "volume_in_use", Code: http.StatusConflict, Message: err.Error()}
	}
	return gin.H{"message": "Volume deleted", "workspace_id": workspaceID, "instance_id": id}, err
}
