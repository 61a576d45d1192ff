package workspace

import (
	"context"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// slowScan is how long a scan runs before the head is read beside it. Most scans find nothing, and need no head.
const slowScan = 10 * time.Millisecond

// Commit makes the pod's source the next generation, merged with what others have committed meanwhile.
// If the pod has changed nothing, S3 is not written. However it ends, S3 has the old generation or the new one.
func (s *Store) Commit(ctx context.Context, pod protocol.Client, state State) (State, error) {
	return s.withCheckout(pod, state, func(c *checkout) error { return c.commit(ctx) })
}

func (c *checkout) commit(ctx context.Context) error {
	if _, err := c.commitSource(ctx, false); err != nil {
		return err
	}
	return c.publishIfDue(ctx)
}

// commitSource takes two round trips to S3 after the scan: the packs, and then the head.
// saving says that the dependency folders are saved next, so that the head need not say that they are in use.
func (c *checkout) commitSource(ctx context.Context, saving bool) (hasDependencies bool, err error) {
	err = untilUnchanged(func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		loadHead := c.loadBesideScan(ctx)
		found, err := c.scanSource(ctx, false)
		if err != nil {
			return err
		}
		hasDependencies = found.hasDependencies
		mark := hasDependencies && !saving && !c.state.DependenciesInUse
		if len(found.entries) == 0 && found.exceeded == nil && (!found.full || c.baseIsEmpty()) && !mark {
			return nil
		}
		if err := loadHead(); err != nil {
			return err
		}
		if behind, err := c.catchUp(ctx); err != nil {
			return err
		} else if behind {
			if found, err = c.scanSource(ctx, false); err != nil {
				return err
			}
		}
		return c.commitScan(ctx, found, mark)
	})
	return hasDependencies, err
}

// loadBesideScan returns load, for after a scan. If that is slow, the head is read meanwhile, unless ctx has ended.
func (c *checkout) loadBesideScan(ctx context.Context) func() error {
	if c.state.TreeGeneration == 0 {
		return func() error { return c.refresh(ctx) } // There is most likely no head, and load would come to this.
	}
	head := sync.OnceValue(func() headDocument { return c.readHead(ctx) })
	timer := time.AfterFunc(slowScan, func() { head() })
	context.AfterFunc(ctx, func() { timer.Stop() })
	return func() error { return c.adopt(ctx, head()) }
}

// commitScan commits a pod that has caught up with the head. mark asks that the head say that the
// dependency folders are in use, even if no source has changed.
func (c *checkout) commitScan(ctx context.Context, found scan, mark bool) error {
	changes, err := c.localChanges(ctx, c.head.Source, found)
	if err != nil {
		return err
	}
	if len(changes) == 0 && (!mark || c.head.DependenciesInUse || c.inManifest) {
		c.agree(found.id)
		c.state.DependenciesInUse = c.head.DependenciesInUse
		return nil
	}
	if err := c.checkLimits(ctx, changes); err != nil {
		return err
	}
	e := c.newEdit(ctx)
	defer e.close()
	u := &uploader{checkout: c, edit: e, limits: c.store.limits, total: c.head.Totals.After(changes).Bytes}
	if changes, err = u.run(ctx, changes); err != nil {
		return err
	}

	next := c.head
	next.Epoch, next.ByPod, next.Totals = c.state.Epoch, true, next.Totals.After(changes)
	next.DependenciesInUse = found.hasDependencies
	if !found.hasDependencies {
		next.Dependencies = format.Ref{}
	}
	if next.Source, err = e.write(next.Source, changes); err != nil {
		return err
	}
	if err := e.finish(next); err != nil {
		return err
	}
	if u.surprised {
		found.id = ""
	}
	c.agree(found.id)
	if !c.inManifest {
		c.state.DependenciesInUse = next.DependenciesInUse
		c.state.PublishDue = c.state.PublishDue || len(changes) > 0
	}
	return nil
}

func (c *checkout) publishIfDue(ctx context.Context) error {
	if !c.store.publishing() {
		c.state.PublishDue, c.state.Unpublished = false, ""
	}
	if !c.state.PublishDue {
		return nil
	}
	leftOut, err := c.publish(ctx)
	if err != nil {
		return err
	}
	c.state.PublishDue, c.state.Unpublished = false, leftOut
	if c.state.Tree == c.head.Source.String() {
		// After a rollback, a manager of the first release goes on from here.
		c.state.Generation, c.state.Manifest = c.pointer.Generation, c.pointer.ManifestSHA256
	}
	return nil
}
