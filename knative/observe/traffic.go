package observe

import (
	"fmt"
	"slices"
	"strings"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
)

// serving returns the Revision with most of the traffic, provided that no call
// can reach an outdated spec, and the route's identity.
func (v View) serving(knownRoute string) (main *servingv1.Revision, route string) {
	if v.Service == nil || v.Service.Status.Address == nil || v.Service.Status.Address.URL == nil {
		return nil, ""
	}
	most := 0
	for _, target := range v.targets() {
		r := v.revision(target.Revision)
		if r == nil || (r.Annotations[resources.SpecAnnotation] != v.SpecDigest && !v.pinned()) {
			return nil, ""
		}
		if target.Percent > most {
			main, most = r, target.Percent
		}
	}
	// The Service's status names a Revision before the ingress has it, so a new route waits for RoutesReady.
	// A known one does not: that condition also drops in every rollout and crash, while the ingress still works.
	route = v.route()
	routed := v.Service.Status.GetCondition(servingv1.ServiceConditionRoutesReady).IsTrue()
	if main == nil || (route != knownRoute && !routed) {
		return nil, ""
	}
	return main, route
}

func (v View) route() string { return string(v.Service.UID) + "/" + v.SpecDigest }

// targets returns the Revisions that have traffic, in the Service's order. Knative may list
// one twice, say by its name and as the latest, and then the shares are added up.
func (v View) targets() []instance.Target {
	var targets []instance.Target
	for _, listed := range v.Service.Status.Traffic {
		name, percent := listed.RevisionName, int(resources.Share(listed))
		if percent == 0 {
			continue
		}
		if n := slices.IndexFunc(targets, func(t instance.Target) bool { return t.Revision == name }); n >= 0 {
			targets[n].Percent += percent
			continue
		}
		targets = append(targets, instance.Target{Revision: name, Percent: percent, Address: v.revisionAddress(name)})
	}
	return targets
}

// revisionAddress returns the URL of the Kubernetes Service that Knative names after a Revision. The
// namespace and the cluster's domain come from the route's address, SERVICE.NAMESPACE.svc.DOMAIN.
func (v View) revisionAddress(revision string) string {
	_, domain, _ := strings.Cut(v.Service.Status.Address.URL.URL().Hostname(), ".")
	return "http://" + revision + "." + domain
}

// pinned reports whether an admin has sent traffic to Revisions of their choice.
// A new spec ends that, so it counts only once the Service has the present one, and never for a candidate.
func (v View) pinned() bool {
	present := v.Service.Spec.Template.Annotations[resources.SpecAnnotation] == v.SpecDigest
	return present && !v.OnTrial && resources.Pinned(v.Service)
}

// pinnedTraffic describes the traffic while it is pinned.
func (v View) pinnedTraffic() string {
	if !v.pinned() {
		return ""
	}
	var shares []string
	for _, target := range v.targets() {
		shares = append(shares, fmt.Sprintf("%s=%d", target.Revision, target.Percent))
	}
	return strings.Join(shares, " ")
}
