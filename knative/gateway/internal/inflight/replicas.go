package inflight

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
)

const (
	// publishInterval is also how long a call runs before other replicas hear of it, so that
	// quick calls cost the database nothing. Those finish anyway while a stopped pod drains.
	publishInterval = 100 * time.Millisecond
	// publishedTTL is how long a dead replica's calls still count.
	publishedTTL = 15 * time.Second
	// useInterval is how often the calls that have ended are reported. It is less than fair.MinIdle.
	useInterval = time.Second
)

// Busy reports whether any replica has a call on the instance's server that is at least that old.
func (t *Tracker) Busy(ctx context.Context, id string, age time.Duration) (bool, error) {
	ask := func() (bool, error) {
		if _, here := t.olderThan(age)[id]; here {
			return true, nil
		}
		return t.store.HasCalls(ctx, t.replica, id, age)
	}
	if busy, err := ask(); !busy {
		return false, err
	}
	// A caller may have had its answer before the replica that carried it has said so.
	clock.Sleep(ctx, 3*publishInterval)
	return ask()
}

// olderThan returns, for each instance with a call at least that old, the age of its oldest.
func (t *Tracker) olderThan(least time.Duration) map[string]time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	ages := map[string]time.Duration{}
	for id, calls := range t.onServer {
		if age := time.Since(calls.Front().Value.(time.Time)); age >= least {
			ages[id] = age
		}
	}
	return ages
}

// publishUse reports whether any call had ended.
func (t *Tracker) publishUse(ctx context.Context) bool {
	t.mu.Lock()
	ids := slices.Collect(maps.Keys(t.used))
	clear(t.used)
	t.mu.Unlock()
	if len(ids) == 0 {
		return false
	}
	// After a failed write they only seem to have been unused for longer.
	if err := t.store.SaveUse(ctx, ids); err != nil {
		t.log.Debug("cannot record which instances were called", "error", err)
	}
	return true
}

// Publish tells the other replicas of this one's calls, until ctx ends.
func (t *Tracker) Publish(ctx context.Context) {
	var (
		published   map[string]time.Duration
		publishedAt time.Time
		usedAt      time.Time
	)
	for clock.Sleep(ctx, publishInterval) {
		ages := t.olderThan(publishInterval)
		sameInstances := maps.EqualFunc(ages, published, func(_, _ time.Duration) bool { return true })
		// This comes first, so that no instance looks idle in the moment after a long call.
		if (!sameInstances || time.Since(usedAt) >= useInterval) && t.publishUse(ctx) {
			usedAt = time.Now()
		}
		if sameInstances && (len(ages) == 0 || time.Since(publishedAt) < publishedTTL/3) {
			continue
		}
		// What a failed write leaves behind expires, or is replaced by the next.
		if err := t.store.SaveCalls(ctx, t.replica, ages, publishedTTL); err != nil {
			t.log.Debug("cannot record the calls in flight", "error", err)
		}
		published, publishedAt = ages, time.Now()
	}
}
