package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

func open(t *testing.T) *Store {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	s, err := Open(t.Context(), pool)
	must(t, err)
	return s
}

func example(id string) *instance.Instance {
	return &instance.Instance{ID: id, Slug: id + "-slug", WorkspaceID: "w", Mode: spec.Serverless, Spec: spec.Spec{Type: spec.Docker, Image: "a"}}
}

func TestTheCapHoldsUnderConcurrentCreatesAndSleepFreesAPlace(t *testing.T) {
	s := open(t)
	var (
		creates sync.WaitGroup
		holder  atomic.Pointer[instance.Instance]
	)
	for n := range 20 {
		creates.Go(func() {
			if i, err := s.Create(t.Context(), example(fmt.Sprint(n)), 3); err == nil {
				holder.Store(i)
			} else if !errors.Is(err, ErrFull) {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	if ids, err := s.IDs(t.Context()); len(ids) != 3 {
		t.Fatalf("recorded %v, want three: %v", ids, err)
	}
	i := holder.Load()
	must(t, s.SaveStatus(t.Context(), i, instance.Status{Phase: instance.Running, HoldsPod: true}, nil))
	must(t, s.Reserve(t.Context(), i.ID, 3))
	if err := s.HasRoom(t.Context(), "new", 3); !errors.Is(err, ErrFull) {
		t.Fatalf("got %v", err)
	}
	must(t, s.SaveStatus(t.Context(), i, instance.Status{Phase: instance.Waking, HoldsPod: true}, nil))
	must(t, s.SaveStatus(t.Context(), i, instance.Status{Phase: instance.Sleeping}, nil))
	_, err := s.Create(t.Context(), example("new"), 3)
	must(t, err)
	if err := s.Reserve(t.Context(), i.ID, 3); !errors.Is(err, ErrFull) {
		t.Errorf("the sleeper woke past the cap: %v", err)
	}
}

func TestOnlyANewerEventIsClaimed(t *testing.T) {
	s, now := open(t), time.Now()
	for n, e := range []struct {
		after         time.Duration
		deleted, want bool
	}{{0, false, true}, {0, false, false}, {0, true, true}, {0, false, false}, {-time.Second, true, false}, {time.Second, false, true}} {
		if got, err := s.ClaimEvent(t.Context(), "a", now.Add(e.after), e.deleted); got != e.want || err != nil {
			t.Errorf("event %d: %v, %v", n, got, err)
		}
	}
}

func TestAnEventIsForgottenByWhenItCameAndNotByItsOwnTime(t *testing.T) {
	s, longAgo := open(t), time.Now().Add(-10*eventRetention)
	expect := func(id string, deleted, want bool) {
		t.Helper()
		if got, err := s.ClaimEvent(t.Context(), id, longAgo, deleted); got != want || err != nil {
			t.Errorf("%s: %v, %v", id, got, err)
		}
	}
	expect("a", true, true)
	expect("b", false, true)
	expect("a", false, false)
	must(t, s.db.Exec(t.Context(), `UPDATE pilotlight.instance_events SET received_at = $1`, longAgo))
	expect("c", false, true)
	expect("a", false, true)
}

func TestANewRowIsUnannouncedOnceAndOnlyWhereEventsAreInUse(t *testing.T) {
	s := open(t)
	expect := func(want string, ids ...string) {
		t.Helper()
		if got, err := s.Unannounced(t.Context(), append([]string{}, ids...)); fmt.Sprint(got) != want || err != nil {
			t.Errorf("%v gives %v and %v, want %s", ids, got, err, want)
		}
	}
	expect("[]", "old")
	expect("[]", "old", "before-events")
	_, err := s.ClaimEvent(t.Context(), "deleted", time.Now(), true)
	must(t, err)
	expect("[]") // An emptied table must not make its rows new when they return.
	expect("[missed]", "old", "before-events", "deleted", "missed")
	expect("[]", "old", "missed")
}

func TestReplicasSeeEachOthersCalls(t *testing.T) {
	s := open(t)
	expect := func(asker string, age time.Duration, want bool) {
		t.Helper()
		if got, err := s.HasCalls(t.Context(), asker, "a", age); got != want || err != nil {
			t.Errorf("%s, for %v: %v, %v", asker, age, got, err)
		}
	}
	must(t, s.SaveCalls(t.Context(), "one", map[string]time.Duration{"a": time.Minute}, time.Hour))
	expect("two", 0, true)
	expect("two", time.Hour, false)
	expect("one", 0, false)
	must(t, s.SaveCalls(t.Context(), "one", nil, time.Hour))
	expect("two", 0, false)
	must(t, s.SaveCalls(t.Context(), "one", map[string]time.Duration{"a": 0}, -time.Second))
	expect("two", 0, false)
}

func TestTheTablesKnowTheirAge(t *testing.T) {
	if born, err := open(t).Born(t.Context()); err != nil || time.Since(born).Abs() > 30*time.Minute {
		t.Errorf("born at %v: %v", born, err)
	}
}

func TestAPackageIsPinnedOnceForItsOwnInstance(t *testing.T) {
	s := open(t)
	i, err := s.Create(t.Context(), example("a"), 1)
	must(t, err)
	namesake, outdated := *i, *i
	namesake.Key, outdated.Refreshes = []byte("another"), -1
	for _, step := range []struct {
		by                          *instance.Instance
		request, layer, image, want string
	}{
		{i, "one", "first", "installed", "installed"},
		{i, "one", "second", "by another manager", "installed"},
		{i, "one", "first", "rebased", "rebased"},
		{&namesake, "two", "third", "for a deleted namesake", "rebased"},
		{&outdated, "two", "third", "before an update", "rebased"},
		{i, "two", "third", "updated", "updated"},
	} {
		must(t, s.SavePackage(t.Context(), step.by, instance.Package{Request: step.request, Image: step.image, Layer: instance.Layer{Digest: step.layer}}))
		got, err := s.Get(t.Context(), i.ID)
		must(t, err)
		if got.Package.Image != step.want {
			t.Errorf("after %q the pin is %q, want %q", step.image, got.Package.Image, step.want)
		}
	}
}
