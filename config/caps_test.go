package config

import (
	"fmt"
	"testing"
)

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

func TestABadCapIsRefusedByName(t *testing.T) {
	expectRefusedByName(t, "WORKSPACE_MAX_PODS", "-1")
	expectRefusedByName(t, "WORKSPACE_CAP_OVERRIDES",
		"{a: {pods: 1}}", "{a: {maxPods: -1}}", "{a: 1}", "[a]", `{"": {}}`, "{a: {}, a: {}}")
}
