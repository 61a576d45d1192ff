// Package observe works out an instance's status from its cluster objects. It is
// the instance's state machine, as pure functions: it never calls the workload,
// so looking at an instance neither wakes it nor keeps it awake.
package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
)

const (
	// The delay before a failed start is tried again doubles each time, between these two.
	minRetryDelay = 5 * time.Second
	maxRetryDelay = 10 * time.Minute
)

// View is an instance's part of the cluster at one moment.
type View struct {
	// Service is nil if there is none. Revisions and Pods may hold those of an earlier Service.
	Service   *servingv1.Service
	Revisions []*servingv1.Revision
	Pods      []*corev1.Pod
	// SpecDigest identifies the spec that should be serving.
	SpecDigest string
	// Refusal is a lasting reason why the Service cannot match the intent. It fails the start.
	Refusal string
	// Obstacle is a passing reason, such as an API error. The start waits, and names it if it times out.
	Obstacle string
	// Installing says how far the package is, while the start waits for it. That has a deadline of its own.
	Installing string
	// Draining says that the start waits for the calls on the pod that has the volume. That too has its own deadline.
	Draining bool
	// OnTrial says that the status is a candidate's. It succeeds only once its own Revision has all the traffic.
	OnTrial bool
	// HTTPImage says that the server is an image which is expected to serve HTTP by itself.
	HTTPImage bool

	Now            time.Time
	StartupTimeout time.Duration
}

// Result is a status, with what the reconciler should do about it.
type Result struct {
	Status instance.Status
	// Crashed is the pod whose output explains a failure that was just found.
	Crashed *corev1.Pod
	// Exited is the serving pod whose container was just found to have ended.
	Exited *corev1.Pod
	// Recheck is when the status changes if nothing else happens. It is zero for never.
	Recheck time.Time
}

// Begin returns the status to build the Service from. It opens a new attempt
// when the intent is new, a hibernation has ended or a retry is due.
func Begin(i *instance.Instance, now time.Time) instance.Status {
	s := i.Status
	s.Queued = false // The reconciler sets it again if the change must still wait.
	switch {
	case s.Generation != i.Generation:
		next := instance.Status{
			Generation: i.Generation, Phase: instance.Starting, StartedAt: now, Edited: true,
			Route: s.Route, HoldsPod: s.HoldsPod, Attempt: s.Attempt,
		}
		if s.Failure != "" {
			next.Attempt++ // The same template would lead to the same dead Revision.
		}
		return next
	case s.Phase == instance.Hibernated:
		s = s.Restored()
		s.StartedAt = now
	case !s.RetryAt.IsZero() && !now.Before(s.RetryAt):
		s.Attempt++
		s.StartedAt, s.RetryAt = now, time.Time{}
	}
	return s
}

// Next returns the status that follows s, as Begin returned it.
func Next(s instance.Status, v View) Result {
	if s.SpecDigest != v.SpecDigest {
		// A secret was changed or created, so the start and its timeout begin again.
		s.SpecDigest, s.StartedAt, s.RetryAt = v.SpecDigest, v.Now, time.Time{}
		s.Catalog = ""
	}
	if s.Restoring {
		s.Route = "" // showRestore may have named one that does not work yet.
	}
	result := next(s, v)
	if result.Status.Traffic != "" {
		result.Status.Catalog = "" // An admin's choice of Revisions may run another spec.
	}
	hasWorkload := v.Service != nil || v.Installing != ""
	starting := result.Status.Phase == instance.Starting && hasWorkload && v.Obstacle == ""
	result.Status.HoldsPod = starting || v.hasServerPod()
	if result.Status.Phase.Routable() {
		result.Status.HeldSince = time.Time{}
	}
	if s.Restoring {
		v.showRestore(&result.Status)
	}
	if !v.OnTrial {
		result.Exited = v.recordExits(&result.Status)
	}
	return result
}

func next(s instance.Status, v View) Result {
	newest := v.newest(s.Attempt)
	serving, route := v.serving(s.Route)
	if !s.HeldSince.IsZero() {
		// The Revision that has the volume is about to be deleted, so calls may reach only its successor.
		if v.Draining || v.Service == nil || !resources.Observed(v.Service) {
			newest = nil
		}
		if serving != newest {
			serving, route = nil, ""
		}
	}
	s.Route = route
	s.Address, s.Revision, s.EarlierImage, s.Split, s.Traffic, s.Detail = "", "", "", "", "", ""

	var health verdict
	if serving != nil {
		s.Address = v.Service.Status.Address.URL.String()
		s.Revision = serving.Name
		if serving.Annotations[resources.SpecAnnotation] != v.SpecDigest {
			// A stdio image may run as a copy that has the bridge in it.
			s.EarlierImage = cmp.Or(serving.Annotations[resources.ImageAnnotation], serving.Spec.GetContainer().Image)
		}
		s.Split = instance.NewSplit(v.targets()...)
		s.Traffic = v.pinnedTraffic()
		health = v.judgeServing(serving)
	}
	// current says that the Revision that serves is the one that should.
	current := serving != nil && v.Refusal == "" && (serving == newest || v.pinned())
	// A Revision that has failed is trusted again only with a ready pod: between
	// two crashes it looks like any other that is waking.
	failedBefore := s.Failure != "" && (!s.RetryAt.IsZero() || !current) && !s.Phase.Routable()
	mayWake := health.phase == instance.Sleeping || health.phase == instance.Waking
	usable := health.phase == instance.Running || (mayWake && !failedBefore)

	switch {
	case current && usable:
		s.Phase, s.Failure, s.Failures, s.StartedAt, s.RetryAt = health.phase, "", 0, time.Time{}, time.Time{}
		return Result{Status: s, Recheck: health.deadline}
	case v.Installing != "":
		s.Phase, s.Detail, s.StartedAt = instance.Starting, v.Installing, time.Time{}
		return Result{Status: s}
	case v.Draining:
		s.Phase, s.Detail, s.StartedAt = instance.Starting, "waiting for the calls in flight to end", time.Time{}
		return Result{Status: s}
	case current:
		return recordAttempt(s, health, instance.Failed, v.Now)
	}

	// The newest Revision is still to come, or to take the traffic.
	if s.StartedAt.IsZero() {
		s.StartedAt = v.Now
	}
	start := v.judgeStart(newest, s.StartedAt)
	switch {
	case usable:
		return recordAttempt(s, start, health.phase, v.Now)
	case start.phase == instance.Failed || !s.RetryAt.IsZero():
		return recordAttempt(s, start, instance.Failed, v.Now)
	}
	s.Detail = instance.OneLine(start.cause)
	return recordAttempt(s, start, instance.Starting, v.Now)
}

// recordAttempt puts s in phase, and schedules a retry if the attempt has failed. It keeps
// the first cause of that failure, since later ones usually follow from it.
func recordAttempt(s instance.Status, attempt verdict, phase instance.Phase, now time.Time) Result {
	result := Result{Recheck: attempt.deadline}
	s.Phase = phase
	if attempt.phase == instance.Failed && s.RetryAt.IsZero() {
		s.Failure = instance.OneLine(attempt.cause)
		s.RetryAt = now.Add(min(minRetryDelay<<min(s.Failures, 10), maxRetryDelay))
		s.Failures++
		result.Crashed = attempt.pod
	}
	result.Status, result.Recheck = s, cmp.Or(s.RetryAt, result.Recheck)
	return result
}
