package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

// expect compares the sums, over registries, of every series that is not 0.
func expect(t *testing.T, want map[string]float64, registries ...*prometheus.Registry) {
	t.Helper()
	got := map[string]float64{}
	for _, registry := range registries {
		families, err := registry.Gather()
		must(t, err)
		for _, family := range families {
			for _, m := range family.Metric {
				name := family.GetName()
				for _, label := range m.Label {
					name += " " + label.GetValue()
				}
				if value := m.Counter.GetValue() + m.Gauge.GetValue(); value != 0 {
					got[name] += value
				}
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheSumOverReplicasCountsEachInstanceOnceInItsCurrentPhase(t *testing.T) {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	for n, c := range []struct {
		kind   spec.Type
		status instance.Status
		behind int64
	}{
		{spec.Docker, instance.Status{Phase: instance.Sleeping}, 0},
		{spec.Command, instance.Status{Phase: instance.Sleeping}, 0},
		{spec.Docker, instance.Status{Phase: instance.Running, HoldsPod: true}, 0},
		{spec.Docker, instance.Status{Phase: instance.Sleeping}, 1},
		{kind: spec.Docker},
		{kind: spec.URL},
	} {
		id := fmt.Sprint(n)
		i, err := records.Create(t.Context(), &instance.Instance{ID: id, Slug: id, Mode: spec.Serverless, Spec: spec.Spec{Type: c.kind}}, 100)
		must(t, err)
		if c.status.Generation = i.Generation - c.behind; c.status.Phase != "" {
			must(t, records.SaveStatus(t.Context(), i, c.status, nil))
		}
	}
	leader, follower := prometheus.NewRegistry(), prometheus.NewRegistry()
	New(telemetry.Telemetry{Registry: leader}, records, 50, func() bool { return true })
	New(telemetry.Telemetry{Registry: follower}, records, 50, func() bool { return false })
	expect(t, map[string]float64{
		"pilotlight_instances sleeping": 2, "pilotlight_instances running": 1, "pilotlight_instances starting": 2, "pilotlight_instances remote": 1,
		"pilotlight_instance_pods": 1, "pilotlight_instance_pods_limit": 50,
	}, leader, follower)
}

func TestSleepIsCountedOnlyBetweenOneLeadersScrapes(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := New(telemetry.Telemetry{Registry: registry}, nil, 0, func() bool { return false })
	start := time.Now()
	m.countSleep(start, 100)
	m.countSleep(start.Add(30*time.Second), 2)
	m.countSleep(start.Add(time.Hour), 100)
	m.countSleep(start.Add(time.Hour+10*time.Second), 1)
	expect(t, map[string]float64{"pilotlight_pod_seconds_saved_total": 70}, registry)
	// At that scrape another replica led, and counted.
	m.countSleep(start.Add(time.Hour+time.Minute), 100)
	expect(t, map[string]float64{"pilotlight_pod_seconds_saved_total": 70}, registry)
}

func TestEachWakeAndEachFailedStartCountsOnce(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := New(telemetry.Telemetry{Registry: registry}, nil, 0, func() bool { return false })
	i, retry := &instance.Instance{}, time.Now()
	for _, next := range []instance.Status{
		{Phase: instance.Starting}, {Phase: instance.Failed, RetryAt: retry}, {Phase: instance.Failed, RetryAt: retry, Detail: "more"},
		{Phase: instance.Starting}, {Phase: instance.Running}, {Phase: instance.Sleeping}, {Phase: instance.Waking}, {Phase: instance.Running},
		{Phase: instance.Sleeping}, {Phase: instance.Running}, {Phase: instance.Sleeping}, {Phase: instance.Starting}, {Phase: instance.Running},
	} {
		m.Changed(i, next)
		i.Status = next
	}
	expect(t, map[string]float64{"pilotlight_wakes_total": 2, "pilotlight_start_failures_total": 1}, registry)
}
