package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const maxCap = 1_000_000

// WorkspaceCaps limit each workspace. Zero is no limit.
type WorkspaceCaps struct {
	MaxPods, MaxInstances int
	// Overrides are by workspace id.
	Overrides map[string]CapOverride
}

// CapOverride replaces those of a workspace's caps that are not nil.
type CapOverride struct {
	MaxPods      *int `json:"maxPods"`
	MaxInstances *int `json:"maxInstances"`
}

// Of returns one workspace's caps.
func (w WorkspaceCaps) Of(workspace string) (pods, instances int) {
	own := w.Overrides[workspace]
	return ptr.Deref(own.MaxPods, w.MaxPods), ptr.Deref(own.MaxInstances, w.MaxInstances)
}

func (w *WorkspaceCaps) settings() []setting {
	return []setting{
		{
			names: names("WORKSPACE_MAX_PODS"), fallback: "0",
			doc:   "How many instances of one workspace may hold a pod at once. 0 is no limit.",
			parse: into(&w.MaxPods, integer(0, maxCap)),
		},
		{
			names: names("WORKSPACE_MAX_INSTANCES"), fallback: "0",
			doc:   "How many instances one workspace may have, of any type and in any phase. 0 is no limit.",
			parse: into(&w.MaxInstances, integer(0, maxCap)),
		},
		{
			names: names("WORKSPACE_CAP_OVERRIDES"),
			doc:   "JSON or YAML that replaces those two for some workspaces: `{acme: {maxPods: 20, maxInstances: 0}}`.",
			parse: w.parseOverrides,
		},
	}
}

func (w *WorkspaceCaps) parseOverrides(value string) error {
	if err := yaml.UnmarshalStrict([]byte(value), &w.Overrides); err != nil {
		return fmt.Errorf("is not JSON or YAML that gives workspaces maxPods and maxInstances: %q", err.Error())
	}
	for _, workspace := range slices.Sorted(maps.Keys(w.Overrides)) {
		if workspace == "" || strings.ContainsRune(workspace, 0) {
			return fmt.Errorf("%q is not a workspace's id", workspace)
		}
		if pods, instances := w.Of(workspace); min(pods, instances) < 0 || max(pods, instances) > maxCap {
			return fmt.Errorf("the caps of %q are not whole numbers from 0 to %d", workspace, maxCap)
		}
	}
	return nil
}
