package backend

import (
	"testing"

	"github.com/agentarea/pilotlight/knative/instance"
)

func TestEachRevisionGetsItsPercentOfThePlaces(t *testing.T) {
	targets := []instance.Target{{Revision: "a", Percent: 1}, {Revision: "b", Percent: 69}, {Revision: "c", Percent: 30}}
	places := map[string]int{}
	for place := range 100 {
		places[pickTarget(targets, stickiness{revision: "gone"}, place).Revision]++
	}
	for _, target := range targets {
		if places[target.Revision] != target.Percent {
			t.Errorf("%s has %d places, want %d", target.Revision, places[target.Revision], target.Percent)
		}
	}
	catalog := pickTarget(targets, stickiness{}, mainRevision)
	older := pickTarget(targets, stickiness{unmarked: true}, 0)
	if catalog.Revision != "b" || older.Revision != "b" {
		t.Error("the catalog, or a session from before the split, does not go to the main Revision")
	}
}
