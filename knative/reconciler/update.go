package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/observe"
	"github.com/agentarea/pilotlight/knative/store"
)

// reconcileUpdate gives an update's candidate one attempt to start. The instance's own record and status go on
// describing the version that serves, so after a failure the next ordinary reconcile leads back to that.
func (c *Controller) reconcileUpdate(ctx context.Context, i *instance.Instance, now time.Time) error {
	candidate := intent{Instance: i.Candidate(), onTrial: true, now: now}
	revisions := ofInstance[*servingv1.Revision](c.cache.revisions, i.ID)
	applied, obstacle := c.apply(ctx, candidate, observe.BeginTrial(candidate.Instance, revisions, now))
	if apierrors.IsConflict(obstacle) {
		return obstacle
	}
	if applied.pinning {
		return c.observeDuringTrial(ctx, i, candidate.Status, c.view(candidate, applied, nil))
	}
	if errors.Is(obstacle, store.ErrFull) {
		applied.refusal, obstacle = obstacle.Error(), nil // The update fails at once, since its caller is waiting.
	}
	view := c.view(candidate, applied, obstacle)
	trial := observe.Next(applied.status, view)
	output := c.explainFailure(ctx, applied, &trial)

	switch {
	case trial.Status.Failure != "":
		return c.failUpdate(ctx, candidate.Instance, applied.service, trial.Status.Failure, output)
	case observe.Passed(trial.Status):
		return c.finishUpdate(ctx, candidate.Instance, applied.service, trial.Status)
	}
	// The instance's status comes first, since it holds the calls for which the candidate's status says to wait.
	if err := c.observeDuringTrial(ctx, i, trial.Status, view); err != nil {
		return err
	}
	if trial.Status != candidate.Status {
		if err := c.Store.SaveUpdateStatus(ctx, candidate.Instance, trial.Status); err != nil {
			return fmt.Errorf("record the update's status: %w", err)
		}
	}
	if obstacle != nil {
		return obstacle
	}
	return c.requeue(candidate, applied, trial)
}

func (c *Controller) observeDuringTrial(
	ctx context.Context, i *instance.Instance, candidate instance.Status, view observe.View,
) error {
	return c.saveObserved(ctx, i, observe.DuringTrial(i, candidate, view), nil)
}

func (c *Controller) finishUpdate(
	ctx context.Context, candidate *instance.Instance, service *servingv1.Service, status instance.Status,
) error {
	if err := c.Store.FinishUpdate(ctx, candidate, status); err != nil {
		return err
	}
	c.Announce(candidate, status)
	c.event(candidate, service, corev1.EventTypeNormal,
		"UpdateFinished", fmt.Sprintf("Version %d serves, as Revision %s", candidate.Version.Number, status.Revision))
	c.logFor(candidate).Info("update finished", "version", candidate.Version.Number, "revision", status.Revision)
	return nil
}

func (c *Controller) failUpdate(
	ctx context.Context, candidate *instance.Instance, service *servingv1.Service, cause string, output *string,
) error {
	if err := c.Store.FailUpdate(ctx, candidate, cause, ptr.Deref(output, "")); err != nil {
		return err
	}
	c.event(candidate, service, corev1.EventTypeWarning,
		"UpdateFailed", fmt.Sprintf("Version %d did not start: %s", candidate.Version.Number, cause))
	c.logFor(candidate).Warn("update failed", "version", candidate.Version.Number, "cause", cause)
	return nil
}
