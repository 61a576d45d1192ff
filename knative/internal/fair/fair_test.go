package fair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func randomHolders(random *rand.Rand) []Holder {
	holders := make([]Holder, random.IntN(12))
	for n := range holders {
		holders[n] = Holder{
			ID: fmt.Sprint(n), Workspace: fmt.Sprint(random.IntN(4)), Free: random.IntN(3) > 0,
			Unused: time.Duration(random.IntN(8)) * time.Second,
		}
	}
	return holders
}

func TestTheVictimIsTheLongestIdleOfTheWorkspaceWithTheMostPods(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		holders, workspace, shortage := randomHolders(random), fmt.Sprint(random.IntN(4)), Shortage(random.IntN(3))
		pods := func(of string) int {
			all := append(slices.Clone(holders), Holder{Workspace: workspace})
			return len(slices.DeleteFunc(all, func(h Holder) bool { return h.Workspace != of }))
		}
		victims, soon := Victims(holders, workspace, shortage)
		wantSoon := false
		for _, h := range holders {
			helps := h.Free && shortage != None && (shortage == InCluster || h.Workspace == workspace)
			idle := helps && h.Unused >= MinIdle
			wantSoon = wantSoon || helps && !idle
			if slices.Contains(victims, h) != idle {
				t.Fatalf("seed %d: %+v is idle: %v, and the victims are %+v", seed, h, idle, victims)
			}
			if !idle {
				continue
			}
			first := victims[0]
			more := pods(h.Workspace) - pods(first.Workspace)
			if more > 0 || more == 0 && h.Unused > first.Unused {
				t.Fatalf("seed %d: %+v goes before %+v", seed, first, h)
			}
		}
		random.Shuffle(len(holders), func(a, b int) { holders[a], holders[b] = holders[b], holders[a] })
		if again, _ := Victims(holders, workspace, shortage); !slices.Equal(again, victims) || soon != wantSoon {
			t.Fatalf("seed %d: got %+v and then %+v, with soon %v", seed, victims, again, soon)
		}
	}
}

func TestWorkspacesThatKeepWakingEndWithEqualShares(t *testing.T) {
	const limit, workspaces = 12, 4
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		holders, pods := make([]Holder, limit), map[string]int{"0": limit}
		for n := range holders {
			holders[n] = Holder{ID: fmt.Sprint("old-", n), Workspace: "0", Free: true, Unused: time.Hour}
		}
		for n := range 200 {
			workspace := fmt.Sprint(random.IntN(workspaces))
			victims, _ := Victims(holders, workspace, ShortageOf(len(holders), limit, pods[workspace], 0))
			pods[victims[0].Workspace]--
			pods[workspace]++
			holders[slices.Index(holders, victims[0])] = Holder{fmt.Sprint(n), workspace, true, MinIdle}
		}
		for workspace, n := range pods {
			if n != limit/workspaces {
				t.Fatalf("seed %d: workspace %s ends with %d of %v", seed, workspace, n, pods)
			}
		}
	}
}

func TestAWorkspacesOwnLimitComesFirst(t *testing.T) {
	got := []Shortage{ShortageOf(4, 5, 4, 0), ShortageOf(5, 5, 0, 1), ShortageOf(1, 5, 1, 1), ShortageOf(5, 5, 2, 1)}
	if want := []Shortage{None, InCluster, InWorkspace, InWorkspace}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABudgetEndsOnlyWhatIsOverItOrTooOld(t *testing.T) {
	for _, c := range []struct {
		Budget
		services int
		unused   time.Duration
		ends     bool
	}{
		{Budget{}, 1000, time.Hour, false},
		{Budget{Services: 5}, 5, time.Hour, false},
		{Budget{Services: 5}, 6, 0, true},
		{Budget{Services: 5, Age: time.Hour}, 1, time.Hour, true},
		{Budget{Age: time.Hour}, 1000, time.Minute, false},
	} {
		if c.Ends(c.services, c.unused) != c.ends {
			t.Errorf("%+v does not hold", c)
		}
	}
}
