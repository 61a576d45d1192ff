package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
)

func (c *Controller) findService(ctx context.Context, want intent, r *result) (err error) {
	r.service, err = c.ownService(ctx, want.Instance)
	return err
}

// ownService returns the instance's Service from the cache. It deletes any that a deleted instance of that id left.
func (c *Controller) ownService(ctx context.Context, i *instance.Instance) (own *servingv1.Service, err error) {
	for _, service := range ofInstance[*servingv1.Service](c.cache.services, i.ID) {
		if fromEarlierLife(i, service) {
			err = errors.Join(err, remove(ctx, c.Serving.ServingV1().Services(service.Namespace), service))
		} else if service.Namespace == i.Namespace && service.Name == i.Slug {
			own = service
		}
	}
	return own, err
}

// fromEarlierLife reports whether an object was made for a deleted instance that had the same id.
func fromEarlierLife(i *instance.Instance, object metav1.Object) bool {
	life := object.GetAnnotations()[resources.LifeAnnotation]
	return life != "" && life != resources.Life(i)
}

func (c *Controller) keepOverrides(ctx context.Context, want intent, r *result) error {
	return c.saveOverrides(ctx, want.Instance, r.service)
}

// saveOverrides copies an admin's edits to Postgres, where they outlive the Service.
// It leaves out those that would give a volume a second writer.
func (c *Controller) saveOverrides(ctx context.Context, i *instance.Instance, live *servingv1.Service) error {
	overrides := i.Overrides
	if live != nil && resources.Overrides(live) != nil {
		overrides = resources.Overrides(live)
	}
	if allowed, refused := resources.ForOneWriter(overrides); i.Spec.HasVolume() && len(refused) > 0 {
		c.refuseTuning(i, live, strings.Join(refused, ", "))
		overrides = allowed
	}
	if maps.Equal(overrides, i.Overrides) {
		return nil
	}
	i.Overrides = overrides
	if err := c.Store.SaveOverrides(ctx, i, overrides); err != nil {
		return err
	}
	_, admin := resources.Autoscaling(i)
	listed, _ := json.Marshal(admin) // A map of strings always encodes.
	c.event(i, live, corev1.EventTypeNormal,
		"OverridesSaved", fmt.Sprintf("An admin's autoscaling values are now %s; the rest are the mode's", listed))
	return nil
}

// ensureService makes the Service match, unless its new Revision has to wait for its turn or for the volume.
func (c *Controller) ensureService(ctx context.Context, want intent, r *result) error {
	if err := c.ensureSecret(ctx, c.Build.EnvSecret(want.Instance)); err != nil {
		return err
	}
	live := r.service
	next, startsPod := c.nextService(want, r)
	if startsPod && c.mustQueue(want, r, next) {
		next, _ = resources.Postpone(live, next)
		startsPod = false
		// A retry has to wait too, so the Revision to judge is still the last one made.
		r.status.Attempt, _ = strconv.Atoi(live.Spec.Template.Annotations[resources.AttemptAnnotation])
		r.status.Queued = true
		r.specDigest = live.Spec.Template.Annotations[resources.SpecAnnotation]
	}
	if startsPod {
		if err := c.makeRoom(ctx, want, r); err != nil || r.blocked() {
			return err
		}
	}
	if !equality.Semantic.DeepEqual(next, live) {
		written, err := c.writeService(ctx, live, next)
		r.refusal = refusalOf(err)
		if r.blocked() {
			return nil
		}
		if err != nil {
			return fmt.Errorf("write the Knative Service: %w", err)
		}
		c.recordWriteEvents(want, live, written, r.status.Edited)
		r.service = written
	}
	r.status.Edited = false
	if !r.status.Queued {
		c.rollout.leave(want.ID)
	}
	return nil
}

// nextService returns the Service as it should be, and whether writing that starts a pod.
func (c *Controller) nextService(want intent, r *result) (next *servingv1.Service, startsPod bool) {
	live, desired := r.service, c.Build.Service(want.Instance, r.status)
	if want.onTrial {
		next = resources.MergeTrial(live, desired, r.revisions)
		return next, live == nil || resources.MakesRevision(live, next)
	}
	if live == nil {
		return desired, true
	}
	next, _ = resources.Merge(live, desired)
	if want.Spec.HasVolume() && resources.Pinned(next) {
		c.refuseTuning(want.Instance, live, "a traffic split")
		next.Spec.Traffic = desired.Spec.Traffic
	}
	if !resources.MakesRevision(live, next) {
		return next, false
	}
	// After a failed update, the pod that served all along goes on, with whatever it remembers.
	if back := resources.WithDefaultsOf(live, next); resources.OnTrial(live) && resources.Reuse(back, r.revisions) {
		return back, false
	}
	return next, true
}

// mustQueue reports whether a new Revision is one that nobody asked for, and its turn has not come.
func (c *Controller) mustQueue(want intent, r *result, next *servingv1.Service) bool {
	live := r.service
	if live == nil || !resources.Rebuilds(live, next) {
		return false
	}
	asked := r.status.Edited || resources.OnTrial(live)
	begun := !r.status.HeldSince.IsZero()
	return !asked && !begun && c.rollout.turn(want.ID, want.now).After(want.now)
}

// makeRoom gets what a new pod needs: a place under MAX_CONTAINERS, and a volume that no call is using.
func (c *Controller) makeRoom(ctx context.Context, want intent, r *result) error {
	if err := c.reserve(ctx, want, r); err != nil {
		return err
	}
	if r.service == nil || !want.Spec.HasVolume() || len(resources.Writers(r.service, r.revisions)) == 0 {
		return nil
	}
	return c.drain(ctx, want, r)
}

func (c *Controller) reserve(ctx context.Context, want intent, r *result) error {
	if r.status.HoldsPod {
		return nil
	}
	// A rollout or a retry waits for a place. What someone has asked for may take an idle pod's.
	if asked := r.status.Edited || r.status.Restoring; asked && r.status.Failures == 0 {
		_, err := c.Store.Wake(ctx, want.ID, c.Build.Settings.MaxPods)
		return err
	}
	return c.Store.Reserve(ctx, want.ID, c.Build.Settings.MaxPods)
}

func (c *Controller) writeService(ctx context.Context, live, next *servingv1.Service) (*servingv1.Service, error) {
	services := c.Serving.ServingV1().Services(next.Namespace)
	if live != nil {
		return services.Update(ctx, next, metav1.UpdateOptions{})
	}
	created, err := services.Create(ctx, next, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	// Either the cache is behind, or someone took off the labels that it selects
	// by. The rest waits until the cache has the Service, and any overrides on it.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": next.Labels}})
	if err != nil {
		return nil, err
	}
	if _, err := services.Patch(ctx, next.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return nil, err
	}
	return nil, apierrors.NewConflict(servingv1.Resource("services"), next.Name,
		errors.New("it is not in the cache yet"))
}

// refusalOf says why the cluster will never take a Service. It is empty for any other outcome of a write.
func refusalOf(err error) string {
	switch {
	case !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err):
		return ""
	case strings.Contains(err.Error(), "must not set the field"):
		return "the cluster refused the Service; turn on the field's flag in Knative's config-features: " + err.Error()
	}
	return "the cluster refused the Service: " + err.Error()
}
