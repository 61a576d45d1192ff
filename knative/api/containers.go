package api

import (
	"errors"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// The /containers routes are the contract's older view: instances with a workload, by service name.
// They are the operator's alone.

// workloads lists those under key.
func workloads[V any](key string, view func(*gin.Context, *instance.Instance) V) listing[V] {
	return listing[V]{
		key:  key,
		only: func(i *instance.Instance) bool { return i.Spec.Source() != spec.FromRemote },
		view: func(c *gin.Context, i *instance.Instance) V {
			nameAsContainer(i)
			return view(c, i)
		},
	}
}

// nameAsContainer shows an instance that was read from a row under the row's name, by which the Python API
// looks up its container. A row has no service name, so the record holds the id in its place.
func nameAsContainer(i *instance.Instance) {
	if i.RowDigest != "" && i.ServiceName == i.ID {
		i.ServiceName = i.Name
	}
}

func (a *API) workload(c *gin.Context, service string) (*instance.Instance, error) {
	notFound := &rest.Error{
		Slug: "container_not_found", Code: http.StatusNotFound,
		Message: "no container has this service name; GET /containers lists them",
	}
	if !utf8.ValidString(service) || strings.ContainsRune(service, 0) {
		return nil, notFound
	}
	i, err := a.store.FindByService(c.Request.Context(), service)
	if errors.Is(err, store.ErrNotFound) || (err == nil && i.Spec.Source() == spec.FromRemote) {
		return nil, notFound
	}
	if err != nil {
		return nil, err
	}
	nameAsContainer(i)
	return i, nil
}

func (a *API) containers(c *gin.Context) (any, error) {
	return workloads("containers", a.view).serve(c, a)
}

func (a *API) container(c *gin.Context) (any, error) {
	i, err := a.workload(c, c.Param("service"))
	if err != nil {
		return nil, err
	}
	return a.view(c, i), nil
}

func (a *API) containerHealth(c *gin.Context) (any, error) {
	i, err := a.workload(c, c.Param("service"))
	if err != nil {
		return nil, err
	}
	h := a.healthOf(c, i)
	if !h.Healthy {
		c.Status(http.StatusServiceUnavailable)
	}
	return gin.H{
		"service": i.ServiceName, "status": h.Status, "healthy": h.Healthy, "health": h,
		"timestamp": h.Timestamp, "container": a.view(c, i),
	}, nil
}

func (a *API) containersHealth(c *gin.Context) (any, error) {
	if service := c.Query("service"); service != "" {
		i, err := a.workload(c, service)
		if err != nil {
			return nil, err
		}
		return gin.H{"health_checks": []healthView{a.healthOf(c, i)}, "total": 1}, nil
	}
	return workloads("health_checks", a.healthOf).serve(c, a)
}
