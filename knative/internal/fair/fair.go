// Package fair decides who gives up a pod when there are none to spare, and who gives up a Knative Service.
// Its functions are pure: counting, locking and hibernating are left to package store.
package fair

import (
	"cmp"
	"slices"
	"time"
)

// MinIdle is how long after its last call a pod counts as idle. It is more than a gateway takes to report a call.
const MinIdle = 2 * time.Second

// Holder is an instance that has a pod, or a place for one.
type Holder struct {
	ID, Workspace string
	// Free says that it is serverless, and has a ready pod with no call in flight.
	Free bool
	// Unused is the time since its last call.
	Unused time.Duration
}

// Shortage says which limit leaves no room for one more pod.
type Shortage int

// The shortages.
const (
	None        Shortage = iota
	InWorkspace          // only the workspace's own pods can make room
	InCluster            // any can
)

// ShortageOf compares the others' pods, in all and in the newcomer's workspace, with the limits.
// A workspaceLimit of zero is none.
func ShortageOf(pods, limit, workspacePods, workspaceLimit int) Shortage {
	switch {
	case workspaceLimit > 0 && workspacePods >= workspaceLimit:
		return InWorkspace
	case pods >= limit:
		return InCluster
	}
	return None
}

// Victims returns the holders that could make room for a newcomer of a workspace, first choice first: of the
// workspace with the most pods, the newcomer's included, the one that has been idle longest.
// soon says that another will be idle within MinIdle, unless it is called.
func Victims(holders []Holder, workspace string, shortage Shortage) (victims []Holder, soon bool) {
	pods := map[string]int{workspace: 1}
	for _, h := range holders {
		pods[h.Workspace]++
		helps := shortage == InCluster || shortage == InWorkspace && h.Workspace == workspace
		switch {
		case !helps || !h.Free:
		case h.Unused < MinIdle:
			soon = true
		default:
			victims = append(victims, h)
		}
	}
	slices.SortFunc(victims, func(a, b Holder) int {
		return cmp.Or(
			cmp.Compare(pods[b.Workspace], pods[a.Workspace]), cmp.Compare(b.Unused, a.Unused), cmp.Compare(a.ID, b.ID))
	})
	return victims, soon
}

// Budget bounds the Knative Services that sleeping instances keep. Zero is no bound, for either field.
type Budget struct {
	Services int
	Age      time.Duration
}

// Ends reports whether the sleeper that has been unused longest is to hibernate, while there are so many Services.
func (b Budget) Ends(services int, unused time.Duration) bool {
	return b.Services > 0 && services > b.Services || b.Age > 0 && unused >= b.Age
}
