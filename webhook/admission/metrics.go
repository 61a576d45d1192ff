package admission

import (
	"time"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

type metrics struct {
	reviews    telemetry.Counter
	reviewTime telemetry.Durations
}

func newMetrics(t telemetry.Telemetry) metrics {
	tenants := append([]string{labels.Instances, isolation.Canary}, labels.SandboxKinds...)
	return metrics{
		reviews: t.Counter("pilotlight_admission_reviews_total", "Reviews of tenants' pods. An admitted write takes two or more.",
			telemetry.NewLabel("tenants", tenants...),
			telemetry.NewLabel("outcome", "allowed", "refused")),
		reviewTime: t.Durations("pilotlight_admission_duration_seconds", "How long the webhook took over a review."),
	}
}

// reviewed leaves out dry runs, some of which the manager sends in order to see them refused.
func (m metrics) reviewed(r review, began time.Time, err error) {
	if r.dryRun {
		return
	}
	outcome := "allowed"
	if err != nil {
		outcome = "refused"
	}
	m.reviews.Add(1, r.profile.Tenants, outcome)
	m.reviewTime.Observe(time.Since(began))
}
