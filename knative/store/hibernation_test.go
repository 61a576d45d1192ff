package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// add records an instance in a phase, last used that long ago. Its workspace is its id's first letter.
func add(t *testing.T, s *Store, id string, phase instance.Phase, unused time.Duration) *instance.Instance {
	t.Helper()
	i := example(id)
	i.WorkspaceID = id[:1]
	i, err := s.Create(t.Context(), i, 1000)
	must(t, err)
	i.Status = instance.Status{
		Generation: i.Generation, Phase: phase, HoldsPod: phase == instance.Running, SpecDigest: "digest",
	}
	must(t, s.SaveStatus(t.Context(), i, i.Status, nil))
	must(t, s.db.Exec(t.Context(), `WITH unreserved AS (DELETE FROM pilotlight.pod_reservations WHERE id = $1)
		UPDATE pilotlight.instances SET updated_at = now() - $2::interval WHERE id = $1`, id, unused))
	return i
}

func expectHibernated(t *testing.T, s *Store, want string) {
	t.Helper()
	got, err := postgres.Value[string](t.Context(), s.db, `SELECT coalesce(string_agg(id, ' ' ORDER BY id), '')
		FROM pilotlight.instances WHERE hibernated_at IS NOT NULL`)
	if err != nil || got != want {
		t.Fatalf("the hibernated are %q, want %q: %v", got, want, err)
	}
}

func wake(t *testing.T, s *Store, id string, maxPods int) error {
	_, err := s.Wake(t.Context(), id, maxPods)
	return err
}

func TestAWakeAtTheLimitTakesTheLongestIdlePodOfTheLargestWorkspace(t *testing.T) {
	t.Parallel()
	s := open(t)
	add(t, s, "a-oldest", instance.Running, 9*time.Hour)
	add(t, s, "b-old", instance.Running, 2*time.Hour)
	add(t, s, "b-new", instance.Running, time.Hour)
	add(t, s, "b-busy", instance.Running, 8*time.Hour)
	tuned := add(t, s, "b-tuned", instance.Running, 8*time.Hour)
	must(t, s.SaveOverrides(t.Context(), tuned, map[string]string{"autoscaling.knative.dev/minScale": "1"}))
	must(t, s.SaveCalls(t.Context(), "gateway", map[string]time.Duration{"b-busy": time.Second}, time.Hour))
	for n := range 4 {
		add(t, s, fmt.Sprint("c", n), instance.Sleeping, time.Hour)
	}
	if err := wake(t, s, "c0", 5); !errors.Is(err, ErrFull) {
		t.Fatalf("with no policy: %v", err)
	}
	must(t, s.SavePolicy(t.Context(), Policy{Evict: true}))
	if err := s.Reserve(t.Context(), "c0", 5); !errors.Is(err, ErrFull) {
		t.Fatalf("a rollout took another's pod: %v", err)
	}
	must(t, s.HasRoom(t.Context(), "c0", 5))
	expectHibernated(t, s, "")

	for n, want := range []string{"b-old", "b-new b-old", "a-oldest b-new b-old"} {
		for range 2 { // The second gateway finds the place taken.
			must(t, wake(t, s, fmt.Sprint("c", n), 5))
			expectHibernated(t, s, want)
		}
	}
	if err := wake(t, s, "c3", 5); !errors.Is(err, ErrFull) || errors.Is(err, ErrIdleSoon) {
		t.Fatalf("with no idle pod: %v", err)
	}
	if err := wake(t, s, "b-old", 5); !errors.Is(err, ErrFull) {
		t.Fatalf("one that has handed its place on: %v", err)
	}
	must(t, s.SaveCalls(t.Context(), "gateway", nil, time.Hour))
	must(t, s.db.Exec(t.Context(), `INSERT INTO pilotlight.instance_use VALUES ('b-busy', now() + '1 hour')`))
	if err := wake(t, s, "c3", 5); !errors.Is(err, ErrIdleSoon) {
		t.Fatalf("right after a call: %v", err)
	}
}

func TestAWakeWithRoomDoesNotWaitForTheGlobalLock(t *testing.T) {
	t.Parallel()
	s := open(t)
	add(t, s, "a-idle", instance.Running, time.Hour)
	add(t, s, "b1", instance.Sleeping, time.Hour)
	add(t, s, "b2", instance.Sleeping, time.Hour)
	must(t, s.SavePolicy(t.Context(), Policy{Evict: true}))
	must(t, s.db.Transaction(t.Context(), func(ctx context.Context, tx postgres.DB) error {
		return errors.Join(tx.Lock(ctx, capacityLock), wake(t, s, "b1", 3), wake(t, s, "b2", 2))
	}))
	expectHibernated(t, s, "a-idle")
}

func TestRacingWakesAndCreatesFillTheLimitsAndNeverPassThem(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s, random := open(t), rand.New(rand.NewPCG(seed, 0))
		idle, free := random.IntN(4), 1+random.IntN(4)
		for n := range idle {
			add(t, s, fmt.Sprint("a", n), instance.Running, time.Hour)
		}
		const sleepers = 12
		for n := range sleepers {
			add(t, s, fmt.Sprint("b", n), instance.Sleeping, time.Hour)
		}
		must(t, s.SavePolicy(t.Context(), Policy{Evict: true}))
		var (
			racers  sync.WaitGroup
			granted atomic.Int64
		)
		for n := range sleepers + 3 {
			racers.Go(func() {
				var err error
				if n < sleepers {
					err = wake(t, s, fmt.Sprint("b", n), idle+free)
				} else {
					_, err = s.Create(t.Context(), example(fmt.Sprint("c", n)), idle+free)
				}
				if err == nil {
					granted.Add(1)
				} else if !errors.Is(err, ErrFull) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		r, err := countRoom(t.Context(), s.db, "", "", 0)
		if err != nil || r.Others > idle+free || int(granted.Load()) < free || int(granted.Load()) > r.Others {
			t.Errorf("seed %d: %d idle and %d free gave %d places to %d: %v",
				seed, idle, free, r.Others, granted.Load(), err)
		}
	}
}

func TestAWorkspaceAtItsCapsMakesRoomOnlyAmongItsOwn(t *testing.T) {
	t.Parallel()
	s := open(t)
	for _, id := range []string{"a1", "a2", "b1"} {
		add(t, s, id, instance.Running, time.Hour)
	}
	for _, id := range []string{"a3", "b2", "b3"} {
		add(t, s, id, instance.Sleeping, time.Hour)
	}
	must(t, s.SavePolicy(t.Context(), Policy{
		Evict: true, Caps: Caps{Pods: 1, Instances: 3}, Workspaces: map[string]Caps{"a": {}},
	}))
	must(t, wake(t, s, "a3", 100))
	must(t, wake(t, s, "b2", 100))
	expectHibernated(t, s, "b1")
	if err := wake(t, s, "b3", 100); !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "limit of 1 pods") {
		t.Errorf("past the cap on pods: %v", err)
	}

	remote := func(id string) error {
		i := example(id)
		i.WorkspaceID, i.Spec = id[:1], spec.Spec{Type: spec.URL, URL: "https://mcp.example"}
		_, err := s.Create(t.Context(), i, 100)
		return err
	}
	for _, err := range []error{remote("b4"), s.HasRoomIn(t.Context(), "b", "b4", 100)} {
		if !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "limit of 3 instances") {
			t.Errorf("past the cap on instances: %v", err)
		}
	}
	must(t, errors.Join(remote("a4"), remote("b3"), s.Delete(t.Context(), "b3"), remote("b4")))
}

func TestTheBudgetTakesTheSleepersThatWereUnusedForLongest(t *testing.T) {
	t.Parallel()
	s := open(t)
	add(t, s, "awake", instance.Running, 9*time.Hour)
	split := add(t, s, "split", instance.Sleeping, 9*time.Hour)
	split.Status.Traffic = "one=50 two=50"
	must(t, s.SaveStatus(t.Context(), split, split.Status, nil))
	add(t, s, "waking", instance.Sleeping, 9*time.Hour)
	must(t, s.Reserve(t.Context(), "waking", 100))
	for n := range 5 {
		add(t, s, fmt.Sprint("s", n), instance.Sleeping, time.Duration(n+1)*time.Hour)
	}
	must(t, s.SaveUse(t.Context(), []string{"s4", "unknown"}))
	for _, c := range []struct {
		services, limit int
		age             time.Duration
		want            []string
	}{
		{services: 8, limit: 9},
		{services: 5, limit: 1, want: []string{"s3"}},
		{services: 6, limit: 9, want: []string{"s2"}},
		{age: 90 * time.Minute, limit: 9, want: []string{"s1"}},
		{services: 1, limit: 9, want: []string{"s0", "s4"}},
	} {
		if got, err := s.KeepBudget(t.Context(), c.services, c.age, c.limit); err != nil || !slices.Equal(got, c.want) {
			t.Fatalf("%+v: got %v: %v", c, got, err)
		}
	}
}

func TestHibernationIsRecordedOnlyOnceNoCallCanBeOnItsWay(t *testing.T) {
	t.Parallel()
	s := open(t)
	i := add(t, s, "a", instance.Sleeping, time.Hour)
	mark := func() {
		_, err := s.KeepBudget(t.Context(), 0, time.Nanosecond, 1)
		must(t, err)
		i, err = s.Get(t.Context(), "a")
		must(t, err)
	}
	expect := func(when string, delay time.Duration, want string) {
		t.Helper()
		recorded, busy, err := s.FinishHibernation(t.Context(), i, delay)
		if got := fmt.Sprint(recorded, busy, err); got != want {
			t.Fatalf("%s: recorded, busy and the error are %s, want %s", when, got, want)
		}
	}
	mark()
	expect("before the gateways have heard", time.Hour, "false false <nil>")
	must(t, s.SaveCalls(t.Context(), "gateway", map[string]time.Duration{"a": 0}, time.Hour))
	expect("during a call", 0, "false true <nil>")
	must(t, s.SaveCalls(t.Context(), "gateway", nil, time.Hour))
	must(t, wake(t, s, "a", 1))
	expect("after a wake", 0, "false false <nil>")

	must(t, s.db.Exec(t.Context(), `DELETE FROM pilotlight.pod_reservations`))
	mark()
	expect("at rest", 0, "true false <nil>")
	for range 2 {
		if restored, err := s.Wake(t.Context(), "a", 1); err != nil || !restored {
			t.Fatalf("a gateway is not told that its copy is old: %v", err)
		}
	}
	i, err := s.Get(t.Context(), "a")
	must(t, err)
	must(t, s.SaveStatus(t.Context(), i, i.Current(), nil))
	usage, err := s.Usage(t.Context(), UsageQuery{Until: time.Now().Add(2 * time.Hour).Truncate(time.Hour), Limit: 1})
	if err != nil || usage[0].Wakes != 1 {
		t.Errorf("the usage is %+v, want one wake: %v", usage, err)
	}
}
