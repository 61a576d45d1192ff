// Package usage reports what workspaces have used, which spans instances and sandboxes, and
// erases what is too old. Counting is left to the gateways and to each domain's tables.
package usage

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/humantime"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/sandbox"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

const (
	day           = 24 * time.Hour
	defaultPeriod = 30 * day
	// retention leaves time to compare a month with that of the year before.
	retention      = 400 * day
	expiryInterval = time.Hour
	// maxRows bounds an answer's instances, and its callers.
	maxRows = 50_000
)

// Service is the usage of both domains.
type Service struct {
	Log       *slog.Logger
	Instances *store.Store
	// Sandboxes is nil while they are off.
	Sandboxes *sandbox.Service
}

// Register adds GET /usage.
func (s Service) Register(router gin.IRouter, secret string) {
	router.GET("/usage", rest.RequireGatewaySecret(secret), func(c *gin.Context) {
		answer, err := s.report(c)
		if err != nil {
			rest.FailWith(c, s.Log, "usage_read_failed", err)
			return
		}
		c.JSON(http.StatusOK, answer)
	})
}

func (s Service) report(c *gin.Context) (report, error) {
	parameters, err := rest.Query(c, "since", "until", "workspace_id", "instance_id", "group_by")
	if err != nil {
		return report{}, err
	}
	groupBy, byCaller := parameters["group_by"]
	if byCaller && groupBy != "key" {
		return report{}, rest.Invalid("group_by", "must be key, or be left out")
	}
	ctx, now := c.Request.Context(), time.Now().UTC()
	q, err := parseQuery(parameters, now)
	if err != nil {
		return report{}, err
	}
	if q.WorkspaceID, err = rest.Workspace(c, access.Viewer, q.WorkspaceID); err != nil {
		return report{}, err
	}
	instances, err := s.Instances.Usage(ctx, q)
	if err != nil {
		return report{}, err
	}
	if len(instances) > maxRows {
		return report{}, rest.Invalid("query",
			"selects more than %d instances; give a workspace_id, or a shorter period", maxRows)
	}
	if instances, err = s.visible(ctx, q.WorkspaceID, instances); err != nil {
		return report{}, err
	}
	var sandboxes []lease.Usage
	if s.Sandboxes != nil && q.InstanceID == "" {
		if sandboxes, err = s.Sandboxes.Usage(ctx, q.WorkspaceID, q.Since, q.Until); err != nil {
			return report{}, err
		}
	}
	answer := report{Since: q.Since, Until: q.Until, Workspaces: byWorkspace(instances, sandboxes)}
	if answer.Until.After(now) {
		answer.Until = now.Truncate(time.Second)
	}
	if !byCaller {
		return answer, nil
	}
	callers, err := s.callers(ctx, q, instances)
	addCallers(answer.Workspaces, callers)
	return answer, err
}

// parseQuery widens the period to whole hours, and narrows it to what is kept.
func parseQuery(parameters map[string]string, now time.Time) (q store.UsageQuery, err error) {
	q = store.UsageQuery{Until: now, WorkspaceID: parameters["workspace_id"], Limit: maxRows + 1}
	if text, given := parameters["instance_id"]; given {
		var ok bool
		if q.InstanceID, ok = spec.NormalizeID(text); !ok {
			return q, rest.Invalid("instance_id", "is not an instance's id")
		}
	}
	if text, given := parameters["until"]; given {
		if q.Until, err = humantime.Parse(text, now); err != nil {
			return q, rest.Invalid("until", "%v", err)
		}
	}
	if q.Until.After(now) {
		q.Until = now
	}
	q.Since = q.Until.Add(-defaultPeriod)
	if text, given := parameters["since"]; given {
		if q.Since, err = humantime.Parse(text, now); err != nil {
			return q, rest.Invalid("since", "%v", err)
		}
	}
	oldest := oldestKept(now)
	switch {
	case !q.Since.Before(q.Until):
		return q, rest.Invalid("since", "must be before until, and in the past; a date means its first moment, in UTC")
	case !q.Until.After(oldest):
		return q, rest.Invalid("until", "usage is kept for %d days", retention/day)
	case q.Since.Before(oldest):
		q.Since = oldest
	}
	q.Since = q.Since.Truncate(time.Hour)
	q.Until = q.Until.Add(time.Hour - 1).Truncate(time.Hour)
	return q, nil
}

func oldestKept(now time.Time) time.Time { return now.Add(-retention).Truncate(time.Hour) }

// Expire erases what has passed the retention, every hour until ctx ends. Any number of replicas may do so.
func (s Service) Expire(ctx context.Context) {
	for clock.Sleep(ctx, expiryInterval) {
		before := oldestKept(time.Now())
		err := s.Instances.ExpireUsage(ctx, before)
		if err == nil && s.Sandboxes != nil {
			err = s.Sandboxes.ExpireUsage(ctx, before)
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot erase old usage", "error", err)
		}
	}
}
