package observe

import (
	"strconv"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
)

// BeginTrial is Begin for an update's candidate. Its attempt is one that no Revision has had, so that
// it gets a Revision of its own even with an unchanged spec, and no other is mistaken for that one.
func BeginTrial(candidate *instance.Instance, revisions []*servingv1.Revision, now time.Time) instance.Status {
	s := Begin(candidate, now)
	if candidate.Status.Generation == candidate.Generation {
		return s
	}
	for _, r := range revisions {
		attempt, _ := strconv.Atoi(r.Annotations[resources.AttemptAnnotation]) // Pilotlight stamped it.
		s.Attempt = max(s.Attempt, attempt)
	}
	s.Attempt++
	return s
}

// Passed reports whether a candidate's status, as Next returned it, says that its own Revision serves.
func Passed(candidate instance.Status) bool {
	return candidate.Phase.Routable() && candidate.StartedAt.IsZero()
}

// DuringTrial returns an instance's own status while its Service tries a candidate. The Revision
// that served goes on serving, unless the candidate needs its volume. No start is retried meanwhile.
func DuringTrial(i *instance.Instance, candidate instance.Status, v View) Result {
	s := i.Status
	if s.Generation != i.Generation {
		s = Begin(i, v.Now)
	}
	if s.Restoring {
		s.Restoring, s.Route, s.Revision, s.Split = false, "", "", ""
	}
	s.HoldsPod = candidate.HoldsPod || v.hasServerPod()
	wait := func(detail string) {
		// If the trial fails, the instance's own start gets its whole time.
		s.Phase, s.Detail, s.StartedAt = instance.Starting, detail, time.Time{}
	}
	switch serving := v.revision(s.Revision); {
	case !candidate.HeldSince.IsZero():
		wait("an update takes over the volume")
		// With the route gone, the gateways end their streams to the old pod, which would pass for calls.
		s.HeldSince, s.Route = candidate.HeldSince, ""
	case s.Phase == instance.Failed:
	case !s.Phase.Routable() || serving == nil || v.judgeServing(serving).phase == instance.Failed:
		wait("an update is on trial")
	default:
		s.Phase = v.judgeServing(serving).phase
	}
	exited := v.recordExits(&s)
	return Result{Status: s, Exited: exited}
}
