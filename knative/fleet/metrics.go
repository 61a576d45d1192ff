// Package fleet holds the metrics about all instances together. They come from the status that
// the leading manager records, so each wake counts once, however many gateways saw it.
package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

// maxScrapeInterval is the longest gap between two scrapes that still counts toward the seconds saved.
const maxScrapeInterval = 5 * time.Minute

// Metrics are one manager's.
type Metrics struct {
	wakes, failures, saved telemetry.Counter

	mu sync.Mutex
	// countedUntil is the time up to which saved is complete. It is zero on a replica that does not lead.
	countedUntil time.Time
}

// New registers the metrics. leads says whether this replica reconciles.
func New(t telemetry.Telemetry, records *store.Store, maxPods int, leads func() bool) *Metrics {
	m := &Metrics{
		wakes:    t.Counter("pilotlight_wakes_total", "Times that a sleeping or hibernated instance was given a pod."),
		failures: t.Counter("pilotlight_start_failures_total", "Failed attempts to start an instance."),
		saved:    t.Counter("pilotlight_pod_seconds_saved_total", "Seconds that instances spent asleep."),
	}
	t.Census(telemetry.Census{
		Name: "pilotlight_instances", Help: "Instances.",
		By: telemetry.NewLabel("phase", instance.Phases()...),
		Leads: func() bool {
			leading := leads()
			if !leading {
				m.countSleep(time.Time{}, 0)
			}
			return leading
		},
		Take: func(ctx context.Context) (map[string]int, error) {
			counts, err := records.CountByPhase(ctx)
			if err == nil {
				m.countSleep(time.Now(), counts[string(instance.Sleeping)]+counts[string(instance.Hibernated)])
			}
			return counts, err
		},
	})
	t.Census(telemetry.Census{
		Name: "pilotlight_instance_pods", Help: "Instances that hold a pod.", Leads: leads,
		Take: func(ctx context.Context) (map[string]int, error) {
			n, err := records.CountPods(ctx)
			return map[string]int{"": n}, err
		},
	})
	t.Census(telemetry.Census{
		Name: "pilotlight_instance_pods_limit", Help: "MAX_CONTAINERS.", Leads: leads,
		Take: func(context.Context) (map[string]int, error) { return map[string]int{"": maxPods}, nil },
	})
	return m
}

func (m *Metrics) countSleep(now time.Time, sleeping int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if gap := now.Sub(m.countedUntil); gap > 0 && gap <= maxScrapeInterval {
		m.saved.Add(gap.Seconds() * float64(sleeping))
	}
	m.countedUntil = now
}

// Changed hears of an instance whose status has become next.
func (m *Metrics) Changed(i *instance.Instance, next instance.Status) {
	woke := i.Current().Phase == instance.Sleeping && (next.Phase == instance.Waking || next.Phase == instance.Running)
	if woke || (i.Status.Phase == instance.Hibernated && next.Restoring) {
		m.wakes.Add(1)
	}
	if !next.RetryAt.IsZero() && !next.RetryAt.Equal(i.Status.RetryAt) {
		m.failures.Add(1)
	}
}
