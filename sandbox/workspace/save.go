package workspace

import (
	"context"
	"errors"
	"math"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Save is Commit for a pod that is about to go, and also saves its dependency folders. If nothing has changed
// since the last Save, it writes nothing. ErrUpgrading says that only those folders remain to be saved.
func (s *Store) Save(ctx context.Context, pod protocol.Client, state State) (State, error) {
	return s.withCheckout(pod, state, func(c *checkout) error {
		hasDependencies, err := c.commitSource(ctx, true)
		if err != nil {
			return err
		}
		if hasDependencies {
			if err := untilUnchanged(func() error { return c.commitDependencies(ctx) }); err != nil {
				return err
			}
		}
		err = c.publishIfDue(ctx)
		if _, leased := errors.AsType[*LeaseError](err); leased {
			return nil // publishing needs no pod, and the task's next commit does it
		}
		return err
	})
}

func (c *checkout) commitDependencies(ctx context.Context) error {
	if err := c.load(ctx); err != nil {
		return err
	}
	if err := c.fence(); err != nil {
		return err
	}
	if c.inManifest {
		return ErrUpgrading
	}
	found, err := c.scan(ctx, protocol.ChangesRequest{Dependencies: true, HashBytes: c.store.diskBytes})
	if err != nil {
		return err
	}
	changes, err := c.localChanges(ctx, c.head.Dependencies, found)
	if err != nil {
		return err
	}
	c.state.DependenciesInUse = false
	if len(changes) == 0 && !c.head.DependenciesInUse {
		return nil
	}
	total, err := c.store.checkDependencies(found.entries)
	if err != nil {
		return err
	}
	e := c.newEdit(ctx)
	defer e.close()
	limits := Limits{Files: math.MaxInt, FileBytes: c.store.diskBytes, Bytes: c.store.diskBytes}
	if changes, err = (&uploader{checkout: c, edit: e, limits: limits, total: total}).run(ctx, changes); err != nil {
		return err
	}
	next := c.head
	next.Epoch, next.ByPod, next.DependenciesInUse = c.state.Epoch, false, false
	if next.Dependencies, err = e.write(next.Dependencies, changes); err != nil {
		return err
	}
	return e.finish(next)
}
