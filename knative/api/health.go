package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/program"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

// health is the manager's own.
func (a *API) health(c *gin.Context) {
	code, body := http.StatusOK, gin.H{
		"status": "healthy", "version": program.Version, "timestamp": time.Now().UTC(), "uptime": a.uptime(),
	}
	running, err := a.countRunning(c)
	if err != nil {
		a.log.Error("health check failed", "error", err)
		code, body["status"], body["error"] = http.StatusServiceUnavailable, "unhealthy", "the database does not answer"
	} else if err := a.lifecycle.Isolation.Check(); err != nil {
		// Running instances still serve, so this is no reason to take the API for dead.
		body["status"], body["error"] = "degraded", err.Error()
	}
	body["containers_running"] = running
	c.JSON(code, body)
}

// countRunning counts only a member's own instances, since the fleet's number would tell of other workspaces.
func (a *API) countRunning(c *gin.Context) (running int, err error) {
	if !rest.Caller(c).IsMember() {
		return a.store.CountRunning(c.Request.Context())
	}
	for i, err := range a.visibleInstances(c, store.Selection{SkipHibernated: true}) {
		if err != nil {
			return 0, err
		}
		if i.Current().Phase == instance.Running {
			running++
		}
	}
	return running, nil
}

func (a *API) uptime() string { return time.Since(a.started).Round(time.Second).String() }

// healthView is an instance's health, as the cluster shows it.
type healthView struct {
	Healthy bool   `json:"healthy"`
	Status  string `json:"status"`
	// HTTPReachable is whether a pod passes its probe, or did before it slept.
	HTTPReachable bool `json:"http_reachable"`
	// ResponseTime is always zero, since no request is made.
	ResponseTime time.Duration `json:"response_time"`
	ContainerID  string        `json:"container_id,omitempty"`
	ServiceName  string        `json:"service_name"`
	Error        string        `json:"error,omitempty"`
	Details      gin.H         `json:"details"`
	Timestamp    time.Time     `json:"timestamp"`

	InstanceID      string `json:"instance_id"`
	ContainerStatus string `json:"container_status"`
}

func (a *API) healthOf(c *gin.Context, i *instance.Instance) healthView {
	s := i.Current()
	h := healthView{
		Healthy:         s.Phase.Routable(),
		Status:          s.Wire(),
		HTTPReachable:   s.Phase == instance.Running || s.Phase.Asleep(),
		ContainerID:     s.Revision,
		ServiceName:     i.ServiceName,
		Timestamp:       time.Now().UTC(),
		InstanceID:      i.ID,
		ContainerStatus: s.Wire(),
		Details: gin.H{
			"phase": s.Phase, "instance_port": i.Spec.Port, "instance_url": a.publicURL(c, i),
			"created_at": i.CreatedAt.UTC(), "updated_at": i.UpdatedAt.UTC(),
		},
	}
	if !h.Healthy {
		h.Error = cmp.Or(s.Failure, s.Detail)
	}
	return h
}

// instanceHealth shows the verdict in the status code too, for a GET.
func (a *API) instanceHealth(c *gin.Context) (any, error) {
	i, err := a.instanceFromPath(c)
	if err != nil {
		return nil, err
	}
	h := a.healthOf(c, i)
	if !h.Healthy && c.Request.Method == http.MethodGet {
		c.Status(http.StatusServiceUnavailable)
	}
	return h, nil
}

func (a *API) detailedHealth(c *gin.Context) (any, error) {
	i, err := a.instanceFromPath(c)
	if err != nil {
		return nil, err
	}
	return a.healthOf(c, i), nil
}

func (a *API) instancesHealth(c *gin.Context) (any, error) {
	if id := c.Query("instance_id"); id != "" {
		c.AddParam("id", id)
		return a.detailedHealth(c)
	}
	return listing[healthView]{key: "health_checks", view: a.healthOf}.serve(c, a)
}

// monitor counts instances under each of the given words. A sleeping one is healthy and running.
func (a *API) monitor(words ...string) func(*gin.Context) (any, error) {
	return func(c *gin.Context) (any, error) {
		groups, err := a.store.Census(c.Request.Context())
		counts := map[string]int{}
		for _, group := range groups {
			counts["total"] += group.Count
			switch s := group.Like.Current(); {
			case group.Like.Stopped:
				counts["stopped"] += group.Count
			case s.Phase.Routable():
				counts["healthy"] += group.Count
				counts[s.Wire()] += group.Count
			default:
				counts["unhealthy"] += group.Count
				counts[s.Wire()] += group.Count
			}
		}
		answer := gin.H{"timestamp": time.Now().UTC(), "uptime": a.uptime()}
		for _, word := range append([]string{"total"}, words...) {
			answer[word+"_instances"], answer[word+"_containers"] = counts[word], counts[word]
		}
		return answer, err
	}
}

func (a *API) reservation(*gin.Context) (any, error) {
	s := a.settings.Instances
	return gin.H{
		"cpu_millicores": min(s.MilliCPURequest, s.MilliCPULimit), "memory_bytes": min(s.MemoryRequest, s.MemoryLimit),
	}, nil
}
