package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

const (
	// DefaultMaxServices is the budget of Knative Services in an installation that began with hibernation.
	DefaultMaxServices = 500
	maxCap             = 1_000_000
	maxHibernationAge  = 365 * 24 * time.Hour
)

// Hibernation decides which sleeping instances give up their cluster objects. With both bounds zero it is off.
type Hibernation struct {
	// MaxServices is the budget of Knative Services.
	MaxServices int
	// Chosen says that the admin has set MaxServices. If not, the release that the installation began with decides.
	Chosen bool
	// After is how long an instance may be unused.
	After time.Duration
}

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

func (h *Hibernation) settings() []setting {
	return []setting{
		{
			names: names("MAX_KNATIVE_SERVICES"),
			doc: "Above this many Knative Services, the sleeping instances that were unused for longest are " +
				"[hibernated](../hibernation.md). 0 is no budget. Unset, it is " + strconv.Itoa(DefaultMaxServices) +
				", or 0 in an installation that began with the first release.",
			parse: func(value string) (err error) {
				h.Chosen = true
				h.MaxServices, err = integer(0, maxCap)(value)
				return err
			},
		},
		{
			names: names("HIBERNATE_AFTER"), fallback: "0",
			doc: "Above 0, a sleeping instance is hibernated once it has been unused for this long, " +
				"such as `12h` or `7d`.",
			parse: into(&h.After, hibernationAge),
		},
	}
}

func hibernationAge(value string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(strings.ToLower(value), "d"); inDays {
		days, err := integer(0, int(maxHibernationAge.Hours()/24))(strings.TrimSpace(number))
		if err != nil {
			return 0, fmt.Errorf("the number of days %w", err)
		}
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return duration(0, maxHibernationAge)(value)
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
