package config

import (
	"fmt"
	"strings"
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

func TestAnOverrideReplacesOnlyTheCapsThatItNames(t *testing.T) {
	caps := mustLoad(t, map[string]string{
		"WORKSPACE_MAX_PODS": "3", "WORKSPACE_MAX_INSTANCES": "30",
		"WORKSPACE_CAP_OVERRIDES": `{large: {maxPods: 20}, "free": {"maxInstances": 0}}`,
	}).Instances.Workspaces
	for workspace, want := range map[string]string{"large": "20 30", "free": "3 0", "other": "3 30"} {
		if got := fmt.Sprint(caps.Of(workspace)); got != want {
			t.Errorf("%s has %s, want %s", workspace, got, want)
		}
	}
}

func TestABadBudgetOrCapIsRefusedByName(t *testing.T) {
	for name, values := range map[string][]string{
		"MAX_KNATIVE_SERVICES": {"-1", "many"},
		"HIBERNATE_AFTER":      {"-1h", "1.5d", "366d", "soon"},
		"WORKSPACE_MAX_PODS":   {"-1"},
		"WORKSPACE_CAP_OVERRIDES": {
			"{a: {pods: 1}}", "{a: {maxPods: -1}}", "{a: 1}", "[a]", `{"": {}}`, "{a: {}, a: {}}",
		},
	} {
		for _, value := range values {
			_, err := LoadManager(environment(map[string]string{name: value}))
			if err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s=%s gave %v", name, value, err)
			}
		}
	}
}
