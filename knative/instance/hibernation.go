package instance

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/agentarea/pilotlight/knative/spec"
)

// Hibernation is the mark Instance.Hibernated, which anyone may set or clear under the instance's lock,
// and the recorded phase, which only the reconciler writes:
//
//	mark   recorded phase     callers see  the reconciler
//	clear  any other          that phase   keeps the objects
//	set    sleeping, running  hibernated   waits for the calls in flight, and records the phase hibernated
//	set    hibernated         hibernated   deletes the objects
//	clear  hibernated         waking       deletes what is left of them, and makes new ones
//
// A call clears the mark. In the second row that finds the objects untouched, and from the third
// on no call is sent to them. So a call is safe at any moment, and so is a manager's crash.

// CatalogKey identifies what serves, for its catalog. A Revision's name would not: a new Service counts from 1 again.
func (s Status) CatalogKey() string { return cmp.Or(s.Catalog, s.Route+"/"+s.Revision) }

// hibernatedStatus keeps what it takes to run the same code again, and nothing about the objects.
func (i *Instance) hibernatedStatus() Status {
	s := i.Status
	if s.Generation != i.Generation {
		// The spec has been edited since, so no catalog describes it.
		unread := "generation/" + strconv.FormatInt(i.Generation, 10)
		return Status{Generation: i.Generation, Phase: Hibernated, Catalog: unread}
	}
	return Status{
		Generation: s.Generation, Phase: Hibernated, SpecDigest: s.SpecDigest, Catalog: s.CatalogKey(),
		Image: s.Image, ImageWarning: s.ImageWarning, ImageUser: s.ImageUser, Launch: s.Launch,
		OwnSecrets: s.OwnSecrets, Attempt: s.Attempt, Restarts: s.Restarts, LastExit: s.LastExit,
	}
}

// Restored returns the status that follows a hibernated one. It is a wake, unless the spec has never run.
func (s Status) Restored() Status {
	s.Phase, s.Restoring, s.Detail = Waking, true, "the manager has not restored it yet"
	if s.SpecDigest == "" {
		s.Phase, s.Restoring, s.Edited = Starting, false, true
	}
	return s
}

// WhyNotHibernate says what keeps an instance from being hibernated. It is empty if nothing does.
func (i *Instance) WhyNotHibernate() string {
	s := i.Status
	switch {
	case i.Spec.Source() == spec.FromRemote:
		return "it is a url instance, which has no workload"
	case i.Mode != spec.Serverless:
		return "it is always-on"
	case i.Stopped || i.Deleted:
		return "it is stopped"
	case i.Update != nil:
		return "an update is on trial"
	case i.hasMinScale():
		return "an admin has set its min-scale"
	case s.Traffic != "":
		return "an admin has split its traffic"
	case s.Failure != "":
		return "its last start failed"
	case s.Generation != i.Generation || (s.Phase != Sleeping && s.Phase != Running):
		return "it is starting"
	}
	return ""
}

// hasMinScale knows both of Knative's spellings.
func (i *Instance) hasMinScale() bool {
	for key, pods := range i.Overrides {
		if (strings.HasSuffix(key, "/min-scale") || strings.HasSuffix(key, "/minScale")) && pods != "0" {
			return true
		}
	}
	return false
}
