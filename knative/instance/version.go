package instance

import (
	"cmp"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/knative/spec"
)

// Origin says what made a version.
type Origin string

// The origins of a version.
const (
	ByCreate   Origin = "create"
	ByEdit     Origin = "edit" // a PUT, a repeated create or a changed row, which replace what serves at once
	ByUpdate   Origin = "update"
	ByRollback Origin = "rollback"
	ByRestart  Origin = "restart"
)

// Version identifies one spec in an instance's history. Its JSON form is stored.
type Version struct {
	// Number starts at 1, and is never used twice.
	Number    int       `json:"number"`
	Origin    Origin    `json:"origin"`
	CreatedAt time.Time `json:"created_at"`
	// Image is the digest that the spec's tag stands for in this version. While it is
	// empty, the reconciler resolves the tag for each generation.
	Image string `json:"image,omitempty"`
	// Tag is the spec's image that Image was resolved from. An older manager can change the spec without
	// changing these two, so Image counts only while Tag is the spec's.
	Tag string `json:"tag,omitempty"`
	// Restores is the number of the version that a rollback brought back.
	Restores int `json:"restores,omitempty"`
	// Held keeps the image or package that a rollback brought back, until an update asks for another.
	Held bool `json:"held,omitempty"`
}

// Update is a version on trial. The record goes on describing what serves until this
// one is ready, so there is nothing to undo if it fails. Its JSON form is stored.
type Update struct {
	// Generation is the one that the record takes if the update succeeds.
	Generation         int64         `json:"generation"`
	Version            Version       `json:"version"`
	Name               string        `json:"name"`
	Mode               spec.Mode     `json:"mode"`
	DefaultIdleTimeout time.Duration `json:"default_idle_timeout_ns"`
	Spec               spec.Spec     `json:"spec"`
	Refreshes          int64         `json:"refreshes"`
	Package            Package       `json:"package"`
	Status             Status        `json:"status"`
}

// Candidate returns the instance as it will be if its update succeeds, with the
// update's own generation and status. It returns nil if no update is under way.
func (i *Instance) Candidate() *Instance {
	u := i.Update
	if u == nil {
		return nil
	}
	next := *i
	next.Update = nil
	next.Generation, next.Version, next.Status = u.Generation, u.Version, u.Status
	next.Name, next.Mode, next.DefaultIdleTimeout = u.Name, u.Mode, u.DefaultIdleTimeout
	next.Spec, next.Refreshes, next.Package = u.Spec, u.Refreshes, u.Package
	return &next
}

// PinnedImage returns the digest reference that the spec's image runs by, or "" if none is known.
func (i *Instance) PinnedImage() string {
	if i.Spec.Source() != spec.FromImage {
		return ""
	}
	pinned := cmp.Or(i.Version.Image, i.Current().Image)
	if !strings.Contains(pinned, "@") {
		return "" // The registry could not be asked, so it runs by its tag.
	}
	return pinned
}

// Snapshot is all that is needed to run a version again, and what became of it.
// Its JSON form is stored.
type Snapshot struct {
	Version
	Spec      spec.Spec `json:"spec"`
	Refreshes int64     `json:"refreshes"`
	Package   Package   `json:"package,omitzero"`
	// Served is whether the version was ever seen to take calls.
	Served bool `json:"served,omitempty"`
	// Failure is why it did not start.
	Failure string `json:"failure,omitempty"`
}

// Snapshot returns the instance's present version.
func (i *Instance) Snapshot() Snapshot {
	status := i.Current()
	s := Snapshot{Version: i.Version, Spec: i.Spec, Refreshes: i.Refreshes}
	s.Image, s.Tag = i.PinnedImage(), i.Spec.Image
	if i.Spec.Source() == spec.FromPackage && status.Image != "" {
		s.Package = i.Package
	}
	s.Served = status.Phase.Routable() && status.EarlierImage == ""
	if !status.Phase.Routable() {
		s.Failure = status.Failure
	}
	return s
}

// VersionState is what has become of a version.
type VersionState string

// The states of a version.
const (
	VersionStarting  VersionState = "starting"
	VersionServing   VersionState = "serving"
	VersionStopped   VersionState = "stopped"
	VersionFailed    VersionState = "failed"
	VersionReplaced  VersionState = "replaced"  // it served, until another did
	VersionCancelled VersionState = "cancelled" // another change came before it had started
)

// StateOf returns the state of one of the instance's versions.
func (i *Instance) StateOf(s Snapshot) VersionState {
	present := s.Number == i.Version.Number
	switch {
	case i.Update != nil && s.Number == i.Update.Version.Number:
		return VersionStarting
	case present && i.Stopped:
		return VersionStopped
	case present && i.Current().EarlierImage != "":
		return VersionReplaced
	case present && i.Current().Phase.Routable():
		return VersionServing
	case present && s.Failure == "":
		return VersionStarting
	case !present && s.Served:
		return VersionReplaced
	case s.Failure != "":
		return VersionFailed
	}
	return VersionCancelled
}

// ImageDigestSetting names the change that a moved tag makes.
const ImageDigestSetting = "image digest"

// ChangesSince lists how a version differs from another, with a tag that has moved or a package that is newer.
func (s Snapshot) ChangesSince(before Snapshot) []spec.Change {
	changes := spec.Changes(before.Spec, s.Spec)
	note := func(setting, from, to string) {
		if from != "" && to != "" && from != to {
			changes = append(changes, spec.Change{Setting: setting, Action: spec.Changed, From: from, To: to})
		}
	}
	if s.Spec.Image == before.Spec.Image {
		note(ImageDigestSetting, shortDigest(before.Image), shortDigest(s.Image))
	}
	note("package version", before.Package.Version, s.Package.Version)
	return changes
}

func shortDigest(reference string) string {
	const length = len("sha256:") + 12
	_, digest, _ := strings.Cut(reference, "@")
	return digest[:min(len(digest), length)]
}
