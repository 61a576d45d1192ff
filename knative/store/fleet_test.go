package store_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/fleettest"
)

var must = ensure.NoError

const fleetSize, workspaces = 4000, 800

func ids(t *testing.T, s *store.Store, chosen store.Selection) (all []string) {
	t.Helper()
	for i, err := range s.Each(t.Context(), chosen) {
		must(t, err)
		all = append(all, i.ID)
	}
	return all
}

func openFleet(t *testing.T, size int) (*store.Store, *pgxpool.Pool, string) {
	url := fleettest.NewDatabase(t, size, workspaces)
	pool := fleettest.OneConnection(t, url)
	s, err := store.Open(t.Context(), pool)
	must(t, err)
	return s, pool, url
}

func TestNoRoutineQueryReadsTheHibernatedFleet(t *testing.T) {
	t.Parallel()
	s, pool, _ := openFleet(t, fleetSize)
	ctx, last := t.Context(), fleettest.ID(fleetSize-1)
	list := func(chosen store.Selection) func() (any, error) {
		return func() (any, error) { return ids(t, s, chosen), nil }
	}
	oneWorkspace := []string{fleettest.Workspace(7)}
	const share = fleetSize / workspaces
	for name, c := range map[string]struct {
		query func() (any, error)
		want  any
	}{
		"the resync":   {func() (any, error) { return s.ActiveIDs(ctx) }, "[running]"},
		"the phases":   {func() (any, error) { return s.CountByPhase(ctx) }, "map[hibernated:4001 running:1]"},
		"the pods":     {func() (any, error) { return s.CountPods(ctx) }, 1},
		"the health":   {func() (any, error) { return s.CountRunning(ctx) }, 1},
		"a phase":      {list(store.Selection{SkipHibernated: true}), "[running]"},
		"a name":       {list(store.Selection{Name: "SERVER-3999"}), []string{last}},
		"some ids":     {list(store.Selection{IDs: []string{last, "absent"}}), []string{last}},
		"no workspace": {list(store.Selection{Workspaces: []string{}}), "[]"},
		"a workspace": {func() (any, error) {
			return len(ids(t, s, store.Selection{Workspaces: oneWorkspace})), nil
		}, share},
		"the orphans": {func() (any, error) {
			lost, recorded, err := s.Unrecorded(ctx, []string{"running", last, "lost", "lost"})
			return fmt.Sprint(lost, recorded), err
		}, "[lost] 2"},
		"a service": {func() (any, error) {
			i, err := s.FindByService(ctx, "server-3999")
			must(t, err)
			return i.ID, nil
		}, last},
		"the active rows": {func() (any, error) {
			active, err := s.ActiveFollowers(ctx, "", 500)
			return len(active), err
		}, 1},
		"a page of rows": {func() (any, error) {
			page, err := s.Followers(ctx, fleettest.ID(2), 10)
			return len(page), err
		}, 10},
		"a workspace's usage": {func() (any, error) {
			used, err := s.Usage(ctx, store.UsageQuery{Until: time.Now(), WorkspaceID: oneWorkspace[0], Limit: 100})
			return len(used), err
		}, share},
		"a wake": {func() (any, error) {
			_, err := s.Wake(ctx, "running", 10)
			return nil, err
		}, nil},
		"the budget":          {func() (any, error) { return s.KeepBudget(ctx, 1, time.Hour, 10) }, "[]"},
		"the expiry of usage": {func() (any, error) { return nil, s.ExpireUsage(ctx, time.Now().Add(-time.Hour)) }, nil},
	} {
		// From its sixth run on, Postgres may give a statement a plan that does not look at the arguments.
		for run := range 8 {
			read := fleettest.RowsRead(t, pool, func() {
				got, err := c.query()
				must(t, err)
				if fmt.Sprint(got) != fmt.Sprint(c.want) {
					t.Errorf("%s gives %v, want %v", name, got, c.want)
				}
			})
			if read > fleetSize/20 {
				t.Errorf("in run %d, %s reads %d rows", run, name, read)
				break
			}
		}
	}

	_, err := pool.Exec(ctx, `UPDATE pilotlight.instances SET hibernated_at = NULL WHERE name LIKE '%00'; ANALYZE`)
	must(t, err)
	if read := fleettest.RowsRead(t, pool, func() { _, err = s.Census(ctx) }); read > fleetSize/20 || err != nil {
		t.Errorf("with one in a hundred restored, the census reads %d rows: %v", read, err)
	}

	var all []string
	read := fleettest.RowsRead(t, pool, func() { all = ids(t, s, store.Selection{}) })
	if len(all) != fleetSize+2 || len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) {
		t.Errorf("the whole list has %d instances, or some twice", len(all))
	}
	if read < fleetSize {
		t.Errorf("the whole list reads only %d rows, so the counts above prove nothing", read)
	}
}

func TestTheCountOfHibernatedInstancesFollowsEveryWrite(t *testing.T) {
	t.Parallel()
	s, pool, url := openFleet(t, 10)
	expect := func(after string) {
		t.Helper()
		want := map[string]int{}
		for i, err := range s.Each(t.Context(), store.Selection{}) {
			must(t, err)
			want[string(i.Current().Phase)]++
		}
		got, err := s.CountByPhase(t.Context())
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("after %s: %s", after, diff)
		}
	}
	for _, write := range []string{
		`UPDATE pilotlight.instances SET hibernated_at = NULL WHERE name IN ('server-0', 'server-1')`,
		`UPDATE pilotlight.instances SET hibernated_at = now() WHERE name IN ('server-1', 'server-2')`,
		`UPDATE pilotlight.instances SET stopped = true, generation = DEFAULT WHERE name = 'server-3'`,
		`UPDATE pilotlight.instances SET deleted = true WHERE name = 'server-4'`,
		`DELETE FROM pilotlight.instances WHERE name IN ('server-4', 'server-5')`,
		`BEGIN; UPDATE pilotlight.instances SET hibernated_at = NULL; ROLLBACK`,
	} {
		_, err := pool.Exec(t.Context(), write)
		must(t, err)
		expect(write)
	}
	must(t, fleettest.Remove(t.Context(), url))
	expect("the fleet's removal")
}

func TestNewRowsAreFoundAPageAtATime(t *testing.T) {
	t.Parallel()
	s, _, _ := openFleet(t, 0)
	_, err := s.WithLock(t.Context(), "any", func(ctx context.Context, record store.Record) error {
		_, err := record.RememberEvent(ctx, time.Now(), false)
		return err
	})
	must(t, err)
	for n, step := range []struct {
		page store.RowPage
		want string
	}{
		{store.RowPage{IDs: []string{"a", "c"}}, "[]"},
		{store.RowPage{After: "c", IDs: []string{"e"}, Last: true}, "[]"},
		{store.RowPage{IDs: []string{"b", "c"}}, "[b]"},
		{store.RowPage{After: "c", IDs: []string{"e", "f"}, Last: true}, "[f]"},
		{store.RowPage{IDs: []string{"a", "b"}}, "[a]"},
		{store.RowPage{After: "b", IDs: []string{"c", "e", "f"}, Last: true}, "[]"},
	} {
		if got, err := s.UnannouncedIn(t.Context(), step.page); fmt.Sprint(got) != step.want || err != nil {
			t.Errorf("page %d gives %v and %v, want %s", n, got, err, step.want)
		}
	}
}
