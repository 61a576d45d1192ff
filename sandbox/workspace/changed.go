package workspace

import (
	"context"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// FirstState is what Restore returns for a task that has nothing in S3.
func FirstState() State { return State{Epoch: time.Now().UnixMicro()} }

// Changed reports whether Commit may have anything to do. It asks only the pod, and may run beside any other call.
func (s *Store) Changed(ctx context.Context, pod protocol.Client, state State) (changed bool, err error) {
	_, err = s.withCheckout(pod, state, func(c *checkout) error {
		found, err := c.scan(ctx, protocol.ChangesRequest{Since: state.Changes})
		changed = len(found.entries) > 0 || found.exceeded != nil || found.full && !c.baseIsEmpty() ||
			found.hasDependencies && !state.DependenciesInUse || state.PublishDue
		return err
	})
	return changed, err
}
