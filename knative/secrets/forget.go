package secrets

import "github.com/agentarea/pilotlight/knative/instance"

// Forget drops what was read for an instance, so that the next Resolve reads afresh.
func (r *Resolver) Forget(i *instance.Instance) { r.known.Remove(version{i.ID, i.Generation}) }
