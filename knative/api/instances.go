package api

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

func (a *API) create(c *gin.Context) (any, error) {
	body, err := a.createBody(c)
	if err != nil {
		return nil, err
	}
	request, err := spec.ParseCreate(body)
	if err != nil {
		return nil, err
	}
	rest.NoteWorkspace(c, request.WorkspaceID)
	rest.NoteTarget(c, request.ID)
	created, err := a.lifecycle.Create(c.Request.Context(), request)
	if err != nil {
		return nil, err
	}
	c.Status(http.StatusCreated)
	return a.view(c, created), nil
}

func (a *API) start(c *gin.Context) (any, error) {
	id, err := a.idFromPath(c)
	if err != nil {
		return nil, err
	}
	started, err := a.lifecycle.Start(c.Request.Context(), id)
	if err != nil {
		return nil, err
	}
	return a.view(c, started), nil
}

func (a *API) stop(c *gin.Context) (any, error) {
	id, err := a.idFromPath(c)
	if err != nil {
		return nil, err
	}
	return gin.H{"message": "Instance stopped", "instance_id": id}, a.lifecycle.Stop(c.Request.Context(), id)
}

func (a *API) hibernate(c *gin.Context) (any, error) {
	id, err := a.idFromPath(c)
	if err != nil {
		return nil, err
	}
	hibernated, err := a.lifecycle.Hibernate(c.Request.Context(), id)
	if err != nil {
		return nil, err
	}
	return a.view(c, hibernated), nil
}

func (a *API) update(c *gin.Context) (any, error) {
	id, err := a.idFromPath(c)
	if err != nil {
		return nil, err
	}
	body, err := rest.Body(c, spec.MaxBodyBytes)
	if err != nil {
		return nil, err
	}
	request, err := spec.ParseUpdate(id, body)
	if err != nil {
		return nil, err
	}
	return gin.H{"message": "Instance updated", "instance_id": id}, a.lifecycle.Update(c.Request.Context(), id, request)
}

// delete succeeds for an instance that is already gone, so that the Python API can repeat it. A member gets 404.
func (a *API) delete(c *gin.Context) (any, error) {
	answer := gin.H{"message": "Instance deleted", "instance_id": c.Param("id")}
	id, err := a.idFromPath(c)
	switch {
	case errors.Is(err, store.ErrNotFound) && !rest.Caller(c).IsMember():
		return answer, nil
	case err != nil:
		return nil, err
	}
	return answer, a.store.Delete(c.Request.Context(), id)
}

func (a *API) get(c *gin.Context) (any, error) {
	i, err := a.instanceFromPath(c)
	if err != nil {
		return nil, err
	}
	return a.view(c, i), nil
}

func (a *API) list(c *gin.Context) (any, error) {
	return listing[instanceView]{key: "instances", view: a.view}.serve(c, a)
}
