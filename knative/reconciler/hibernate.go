package reconciler

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/controller"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
	"github.com/agentarea/pilotlight/knative/store"
)

// The table in package instance, at hibernation.go, has the states that this file moves between.

// reconcileHibernated reads no secret and no setting, so neither a rotation nor an upgrade starts anything.
func (c *Controller) reconcileHibernated(ctx context.Context, i *instance.Instance) error {
	if i.Status.Phase != instance.Hibernated {
		return c.finishHibernation(ctx, i)
	}
	if c.hasObjects(i) {
		return c.removeWorkload(ctx, i)
	}
	c.outputSaved.Delete(i.ID)
	return c.saveStatus(ctx, i, i.Current(), nil) // An edited row brings a new generation.
}

// finishHibernation takes the last look at the objects of an instance that is marked, and then deletes them.
func (c *Controller) finishHibernation(ctx context.Context, i *instance.Instance) error {
	live, err := c.ownService(ctx, i)
	if err != nil {
		return err
	}
	if err := c.saveOverrides(ctx, i, live); err != nil {
		return err
	}
	// An admin may have tuned the Service since the mark was set.
	if i.WhyNotHibernate() != "" || live != nil && resources.Pinned(live) {
		return c.Store.CancelHibernation(ctx, i)
	}
	recorded, busy, err := c.Store.FinishHibernation(ctx, i, holdDelay)
	if busy {
		// A call left just before the mark. If there is no place for its pod now, that goes when the call has ended.
		if _, err = c.Store.Wake(ctx, i.ID, c.Build.Settings.MaxPods); errors.Is(err, store.ErrFull) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("record the hibernation: %w", err)
	}
	if !recorded {
		return controller.NewRequeueAfter(drainPollInterval)
	}
	c.Announce(i, i.Current())
	c.logFor(i).Info("phase changed", "phase", instance.Hibernated, "had_pod", i.Status.HoldsPod)
	c.event(i, live, corev1.EventTypeNormal, "InstanceHibernated",
		"Deleted, since the instance was hibernated; a call that needs its server creates it again")
	c.Secrets.Forget(i)
	// Later the pod's Secret is gone, without which its output cannot be masked.
	c.saveOutput(ctx, i, c.newestPod(i, notEnding))
	return c.removeWorkload(ctx, i)
}

// hasObjects reports whether the cache has any of the objects that Pilotlight made for an instance.
func (c *Controller) hasObjects(i *instance.Instance) bool {
	return len(ofInstance[any](c.cache.services, i.ID))+len(ofInstance[any](c.cache.secrets, i.ID)) > 0
}
