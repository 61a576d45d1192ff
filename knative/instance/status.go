package instance

import (
	"strings"
	"time"
)

// Phase is where an instance is in its life.
type Phase string

// The phases, and what the gateway does with a call in each.
const (
	Starting Phase = "starting" // nothing serves the present spec yet: hold the call
	Running  Phase = "running"  // a pod is ready: forward it
	Sleeping Phase = "sleeping" // no pod: forward it, and Knative wakes one
	Waking   Phase = "waking"   // a pod is on its way: forward it, and Knative holds it
	Failed   Phase = "failed"   // waiting for the next attempt: refuse it, with the cause
	Stopping Phase = "stopping" // told to stop, with pods left: start it again
	Stopped  Phase = "stopped"  // no workload: start it again
	Remote   Phase = "remote"   // a url instance, with no workload: forward it

	Hibernated Phase = "hibernated" // no pod and no Service: have them restored, and hold the call
)

// Routable reports whether an instance takes calls in this phase, if need be after a wake.
func (p Phase) Routable() bool { return p == Running || p.Asleep() || p == Waking || p == Remote }

// Asleep reports whether a call has to wake a pod in this phase.
func (p Phase) Asleep() bool { return p == Sleeping || p == Hibernated }

// Status is what the reconciler last observed. It is stored as JSON, apart from
// the intent, so sleeping and waking leave the instance's own row alone.
type Status struct {
	// Generation is the intent that this status is about.
	Generation int64 `json:"generation"`
	Phase      Phase `json:"phase"`
	// Detail says what a start is waiting for.
	Detail string `json:"detail,omitempty"`
	// HoldsPod is whether the instance has a pod, or is about to, and so counts against MAX_CONTAINERS.
	HoldsPod bool `json:"holds_pod,omitempty"`
	// SpecDigest is a keyed hash of the spec with its secrets, as the Revision that should serve has it.
	SpecDigest string `json:"spec_digest,omitempty"`

	// Image is what a docker instance's tag was pinned to for this generation, or the image of a command instance's package.
	Image        string `json:"image,omitempty"`
	ImageWarning string `json:"image_warning,omitempty"`
	// ImageUser is the USER that a docker instance's image declares, if that is known.
	ImageUser string `json:"image_user,omitempty"`
	// Launch is how a stdio image is started.
	Launch Launch `json:"launch,omitzero"`

	// Edited is whether an edit of this one instance has yet to reach its Service. Such a change never waits.
	Edited bool `json:"edited,omitempty"`
	// OwnSecrets is a keyed hash of the secrets that no other instance uses. A change of them is an edit.
	OwnSecrets string `json:"own_secrets,omitempty"`
	// Queued is whether any other change waits for its turn in a rollout.
	Queued bool `json:"queued,omitempty"`

	// Address is the Service's cluster-local URL, once it serves the present spec.
	Address string `json:"address,omitempty"`
	// Route changes when Address comes to lead to another Service or another spec.
	Route string `json:"route,omitempty"`
	// Revision is the one with most of the traffic.
	Revision string `json:"revision,omitempty"`
	// EarlierImage is that Revision's image, if an admin has sent the traffic back to an earlier spec.
	EarlierImage string `json:"earlier_image,omitempty"`
	// Split says where Address leads: to each Revision with traffic, once, with percents that add up to 100.
	// It is empty in a status that an older manager recorded.
	Split Split `json:"split,omitempty"`
	// Traffic shows people an admin's split or rollback, as "REVISION=PERCENT" between spaces.
	Traffic string `json:"traffic,omitempty"`

	// Catalog is the CatalogKey from before a hibernation. It holds for as long as SpecDigest does.
	Catalog string `json:"catalog,omitempty"`
	// Restoring marks the phase Waking after a hibernation, in which Address is empty and the gateway holds the call.
	// Split is set as soon as the pod is ready, which is before Knative's route is.
	Restoring bool `json:"restoring,omitempty"`

	// Attempt is stamped on the revision template. Raising it makes a new Revision.
	Attempt int `json:"attempt,omitempty"`
	// StartedAt is when the present attempt began. It is zero once that has succeeded.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Failure is the cause of the last failed start, in one line and free of the
	// workload's output. It stays through the retries, until one succeeds. In a
	// routable phase it is about a replacement Revision with the same spec.
	Failure string `json:"failure,omitempty"`
	// Failures counts the failed attempts in a row.
	Failures int `json:"failures,omitempty"`
	// RetryAt is when the next attempt begins. It is zero while one is under way.
	RetryAt time.Time `json:"retry_at,omitzero"`

	// HeldSince is when calls began to wait for the volume to pass to a new Revision. It is zero once that serves.
	HeldSince time.Time `json:"held_since,omitzero"`

	// Restarts counts the exits of the serving container in this generation. LastExit is the latest of them.
	Restarts int  `json:"restarts,omitempty"`
	LastExit Exit `json:"last_exit,omitzero"`
}

// Exit is an end of a server's container that nobody asked for.
type Exit struct {
	// Cause is one line, such as "the server exited with code 7". It is free of the workload's output.
	Cause string    `json:"cause"`
	Code  int       `json:"code"`
	At    time.Time `json:"at"`
	Pod   string    `json:"pod"`
	// Count is how many exits that pod has had.
	Count int `json:"count"`
}

// SentCalls is the id under which gateways publish the requests that have left for an instance's pod.
// The instance's own id also counts the calls that they hold.
func SentCalls(id string) string { return "sent/" + id }

// Wire returns the status as the REST API names it. To a caller a sleeping or hibernated instance is running.
func (s Status) Wire() string {
	switch {
	case s.Phase == Stopping || s.Phase == Stopped:
		return string(s.Phase)
	case s.Failure != "" && !s.Phase.Routable():
		return "error"
	case s.Phase == Starting || s.Phase == Waking:
		return "starting"
	}
	return "running"
}

// OneLine makes a cause fit for a header.
func OneLine(cause string) string {
	const maxBytes = 500
	cause = strings.Join(strings.FieldsFunc(cause, func(r rune) bool { return r <= ' ' || r == 0x7f }), " ")
	if len(cause) > maxBytes {
		return strings.ToValidUTF8(cause[:maxBytes], "") + "..."
	}
	return cause
}
