package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/controller"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/observe"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

const reconcileTimeout = time.Minute

// Reconcile brings one instance's objects and status up to date.
func (c *Controller) Reconcile(ctx context.Context, key string) error {
	id := strings.TrimPrefix(key, "/")
	if !c.IsLeaderFor(types.NamespacedName{Name: id}) {
		return controller.NewSkipKey(key)
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()

	if err := errors.Join(c.shortenGracePeriods(ctx, id), c.deleteStaleInstallPods(ctx, id)); err != nil {
		return err
	}
	i, err := c.Store.Load(ctx, id)
	// Postgres returns times in this form, so an unchanged status compares equal.
	now := c.now().UTC().Truncate(time.Millisecond)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return c.removeOrphans(ctx, id)
	case err != nil:
		return err
	case i.Deleted:
		return c.reconcileDeleted(ctx, i)
	case i.Stopped:
		return c.reconcileStopped(ctx, i)
	case i.Spec.Source() == spec.FromRemote:
		return c.reconcileRemote(ctx, i)
	case i.Hibernated:
		return c.reconcileHibernated(ctx, i)
	case i.Status.Phase == instance.Hibernated && c.hasObjects(i):
		// These may be deleted already, or be about to. Their deletion prompts the reconcile that makes new ones.
		return c.removeWorkload(ctx, i)
	case i.Update != nil:
		return c.reconcileUpdate(ctx, i, now)
	}
	return c.reconcileWorkload(ctx, i, now)
}

// reconcileDeleted keeps the row until the cache has lost the objects, or they would
// look like orphans. Their deletion prompts the next reconcile.
func (c *Controller) reconcileDeleted(ctx context.Context, i *instance.Instance) error {
	if err := c.removeWorkload(ctx, i); err != nil {
		return err
	}
	if c.hasObjects(i) {
		return nil
	}
	c.outputSaved.Delete(i.ID)
	return c.Store.Purge(ctx, i)
}

// reconcileRemote removes what a url instance may have run as another type.
func (c *Controller) reconcileRemote(ctx context.Context, i *instance.Instance) error {
	if i.Status == i.Current() {
		return nil
	}
	if err := c.removeWorkload(ctx, i); err != nil {
		return err
	}
	return c.saveStatus(ctx, i, i.Current(), nil)
}

// reconcileStopped removes the workload. The status takes the stop's generation
// only once the cache has lost the Service, so the next start cannot mistake the old one for its own.
func (c *Controller) reconcileStopped(ctx context.Context, i *instance.Instance) error {
	live, err := c.ownService(ctx, i)
	if err != nil {
		return err
	}
	if live != nil || i.Status.Generation != i.Generation {
		if err := c.saveOverrides(ctx, i, live); err != nil {
			return err
		}
		// Later the pod's Secret is gone, without which its output cannot be masked.
		c.saveOutput(ctx, i, c.newestPod(i, notEnding))
		if err := c.removeWorkload(ctx, i); err != nil {
			return err
		}
		if live != nil {
			c.event(i, live, corev1.EventTypeNormal,
				"InstanceStopped", "Deleted, since the instance was stopped; its next call creates it again")
			return nil
		}
	}
	status := instance.Status{Generation: i.Generation, Phase: instance.Stopped}
	if len(ofInstance[*corev1.Pod](c.cache.pods, i.ID)) > 0 {
		status.Phase = instance.Stopping
	}
	return c.saveStatus(ctx, i, status, nil)
}

// reconcileWorkload applies an instance's intent, and records what the cluster has made of it.
func (c *Controller) reconcileWorkload(ctx context.Context, i *instance.Instance, now time.Time) error {
	want := intent{Instance: i, now: now}
	applied, obstacle := c.apply(ctx, want, observe.Begin(i, now))
	if apierrors.IsConflict(obstacle) {
		return obstacle // The cache is behind. Nothing is wrong, and there is nothing to record.
	}
	if applied.pinning {
		return nil // It is not known yet which Revision should serve. The answer prompts the next reconcile.
	}
	observed := observe.Next(applied.status, c.view(want, applied, obstacle))
	output := c.explainFailure(ctx, applied, &observed)
	if err := c.saveObserved(ctx, i, observed, output); err != nil {
		return err
	}
	if err := errors.Join(obstacle, c.recordStatusEvents(ctx, i, applied.service, observed.Status)); err != nil {
		return err
	}
	if err := c.prune(ctx, i, applied.service, applied.revisions); err != nil {
		return err
	}
	return c.requeue(want, applied, observed)
}

// view is the cluster as apply left it. obstacle is apply's error.
func (c *Controller) view(want intent, applied result, obstacle error) observe.View {
	view := observe.View{
		Service:        applied.service,
		Revisions:      applied.revisions,
		Pods:           ofInstance[*corev1.Pod](c.cache.pods, want.ID),
		SpecDigest:     applied.specDigest,
		Refusal:        applied.refusal,
		Installing:     applied.installing,
		Draining:       applied.draining,
		OnTrial:        want.onTrial,
		HTTPImage:      want.Spec.Transport() == spec.OverHTTP,
		Now:            want.now,
		StartupTimeout: c.Build.Settings.StartupTimeout,
	}
	if obstacle != nil {
		view.Obstacle = obstacle.Error()
	}
	return view
}

// requeue asks for a reconcile at the first moment when something is due that no notification will announce.
func (c *Controller) requeue(want intent, applied result, observed observe.Result) error {
	due := []time.Time{observed.Recheck}
	if len(want.Spec.SecretEnv) > 0 {
		due = append(due, want.now.Add(c.Secrets.RefreshInterval()))
	}
	if applied.status.Queued {
		due = append(due, c.rollout.turn(want.ID, want.now))
	}
	if applied.draining {
		due = append(due, want.now.Add(drainPollInterval))
	}
	if due = slices.DeleteFunc(due, time.Time.IsZero); len(due) == 0 {
		return nil
	}
	return controller.NewRequeueAfter(time.Until(slices.MinFunc(due, time.Time.Compare)))
}

// saveObserved saves a workload's status, and the output of a container or a pod that is ending.
func (c *Controller) saveObserved(
	ctx context.Context, i *instance.Instance, observed observe.Result, failedStart *string,
) error {
	if observed.Exited != nil {
		// It is saved first, since the status makes people look for it.
		c.saveExitOutput(ctx, i, observed.Exited, observed.Status.LastExit)
		if failedStart == nil && observed.Status.Failure == "" {
			failedStart = new("") // That of an earlier start would pass for this exit's.
		}
	}
	if err := c.saveStatus(ctx, i, observed.Status, failedStart); err != nil {
		return err
	}
	c.saveOutput(ctx, i, c.newestPod(i, observe.Ending))
	return nil
}

// saveStatus saves a status if it has changed. A non-nil output is that of a start that has just failed.
func (c *Controller) saveStatus(
	ctx context.Context, i *instance.Instance, status instance.Status, output *string,
) error {
	if status == i.Status {
		return nil
	}
	if err := c.Store.SaveStatus(ctx, i, status, output); err != nil {
		return fmt.Errorf("record the status: %w", err)
	}
	c.Announce(i, status)
	log := c.logFor(i).With("phase", status.Phase)
	if status.RetryAt != i.Status.RetryAt && !status.RetryAt.IsZero() {
		log.Warn("start failed", "cause", status.Failure, "retry_at", status.RetryAt)
	} else if status.Phase != i.Status.Phase {
		log.Info("phase changed", "revision", status.Revision)
	}
	return nil
}

func (c *Controller) logFor(i *instance.Instance) *slog.Logger {
	return c.Log.With("instance", i.ID, "workspace", i.WorkspaceID)
}
