package observe

import (
	"strings"

	"github.com/agentarea/pilotlight/knative/instance"
)

// showRestore turns the start that ends a hibernation into a wake, until it has succeeded or failed.
// Once the pod is ready it names the Revision, which gateways can call while Knative still makes the route.
func (v View) showRestore(s *instance.Status) {
	if s.Phase != instance.Starting || s.Failure != "" {
		s.Restoring = false
		return
	}
	s.Phase = instance.Waking
	newest := v.newest(s.Attempt)
	if newest == nil || v.Service.Status.URL == nil {
		return
	}
	// The URL is there before the route. It tells the cluster's domain, unless an admin has made the Service public.
	domain, isLocal := strings.CutPrefix(v.Service.Status.URL.URL().Hostname(), v.Service.Name+".")
	if pod, _ := v.judgePods(newest, false); pod.phase != instance.Running || !isLocal ||
		!strings.HasPrefix(domain, v.Service.Namespace+".svc.") {
		return
	}
	s.Route, s.Revision = v.route(), newest.Name
	s.Split = instance.NewSplit(instance.Target{
		Revision: newest.Name, Percent: 100, Address: "http://" + newest.Name + "." + domain,
	})
}
