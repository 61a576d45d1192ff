package config

import (
	"testing"
	"time"
)

func TestABudgetOfZeroIsAChoiceAndAnAgeTakesDays(t *testing.T) {
	if got := mustLoad(t, nil).Instances.Hibernation; got != (Hibernation{}) {
		t.Errorf("unset, it is %+v", got)
	}
	got := mustLoad(t, map[string]string{"MAX_KNATIVE_SERVICES": "0", "HIBERNATE_AFTER": "7d"}).Instances.Hibernation
	if got != (Hibernation{Chosen: true, After: 7 * 24 * time.Hour}) {
		t.Errorf("got %+v", got)
	}
}

func TestABadBudgetOrAgeIsRefusedByName(t *testing.T) {
	expectRefusedByName(t, "MAX_KNATIVE_SERVICES", "-1", "many")
	expectRefusedByName(t, "HIBERNATE_AFTER", "-1h", "1.5d", "366d", "soon")
}
