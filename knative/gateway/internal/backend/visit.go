package backend

import (
	"context"
	"errors"

	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

// Visit is a catalog.Visit: it runs f with a way to an instance's server, whose catalog f reads.
// It wakes a pod only if wake says so, and ends f's context when other Revisions take over.
func (b *Backends) Visit(ctx context.Context, id string, wake func(*instance.Instance) bool,
	f func(context.Context, *instance.Instance, upstream.Server) error,
) error {
	entry, err := b.config.Instances.Lookup(ctx, id)
	if err != nil {
		return err
	}
	mayWake := wake(entry.Instance)
	readable := func(latest *directory.Entry) bool {
		phase := latest.Current().Phase
		reachable := phase == instance.Running || mayWake && phase.Routable() && phase != instance.Hibernated
		return reachable && latest.ID == id && sameRevisions(entry, latest)
	}
	if !readable(entry) {
		return errors.New("it is not running")
	}
	if entry.Current().Phase != instance.Running {
		done, err := b.config.Policy.Admit(ctx, entry.Instance)
		if err != nil {
			return err
		}
		defer done()
	}
	ctx, stop := b.config.Instances.While(ctx, id, entry, readable)
	defer stop()
	return f(ctx, entry.Instance, b.Anonymous(entry))
}
