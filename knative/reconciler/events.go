package reconciler

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/resources"
)

// newEventRecorder returns a recorder that writes until ctx ends.
func (c *Controller) newEventRecorder(ctx context.Context) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.Kube.CoreV1().Events(metav1.NamespaceAll)})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "pilotlight"})
}

// event explains something on an instance's Knative Service, which is nil if there is none.
func (c *Controller) event(i *instance.Instance, service *servingv1.Service, kind, reason, message string) {
	if _, bound := c.cache.access.watches.Load(i.Namespace); !bound {
		return
	}
	about := &corev1.ObjectReference{
		APIVersion: servingv1.SchemeGroupVersion.String(), Kind: "Service", Namespace: i.Namespace, Name: i.Slug,
	}
	if service != nil {
		about.UID = service.UID
	}
	c.events.Event(about, kind, reason, message)
}

// recordWriteEvents says why the Service was written. before is nil if it is new.
func (c *Controller) recordWriteEvents(want intent, before, after *servingv1.Service, edited bool) {
	i := want.Instance
	say := func(reason, message string) { c.event(i, after, corev1.EventTypeNormal, reason, message) }
	if before == nil && i.Status.Phase == instance.Hibernated {
		say("InstanceRestored", "Created again, since the instance's hibernation has ended")
		return
	}
	if before == nil {
		say("InstanceStarted",
			fmt.Sprintf("Created for the %s instance %q of workspace %q", i.Mode, i.Name, i.WorkspaceID))
		return
	}
	const attempt = resources.AttemptAnnotation
	switch {
	case !resources.MakesRevision(before, after):
	case want.onTrial:
		say("UpdateStarted", fmt.Sprintf("Version %d is on trial, with a new Revision", i.Version.Number))
	case resources.OnTrial(before) && !edited:
		say("UpdateUndone", fmt.Sprintf("Set the template back to version %d", i.Version.Number))
	case resources.Rebuilds(before, after) && edited:
		say("InstanceUpdated", "The instance was edited, and gets a new Revision")
	case resources.Rebuilds(before, after):
		say("RolledOut",
			"Pilotlight's settings, its bridge or a shared secret changed, and the instance gets a new Revision")
	case before.Spec.Template.Annotations[attempt] != after.Spec.Template.Annotations[attempt]:
		say("StartRetried", "The failed start is tried again, with a new Revision")
	default:
		say("TemplateRestored",
			"Set the template back to the instance's spec and mode; only autoscaling annotations can be overridden")
	}
	const spec = resources.SpecAnnotation
	changed := want.onTrial || before.Spec.Template.Annotations[spec] != after.Spec.Template.Annotations[spec]
	if changed && resources.Pinned(before) && !resources.Pinned(after) {
		say("TrafficReset", "The spec changed, so all traffic goes to the newest Revision again")
	}
}

// recordStatusEvents reports what is new in a status, and keeps the Service's summary in step with it.
func (c *Controller) recordStatusEvents(
	ctx context.Context, i *instance.Instance, service *servingv1.Service, status instance.Status,
) error {
	if status.Failures > i.Status.Failures || (status.Failures > 0 && status.Generation != i.Status.Generation) {
		c.event(i, service, corev1.EventTypeWarning, "StartFailed", status.Failure)
	}
	if status.ImageWarning != "" && status.ImageWarning != i.Status.ImageWarning {
		c.event(i, service, corev1.EventTypeWarning, "ImageNotPinned", status.ImageWarning)
	}
	if status.Restarts > 0 && status.LastExit != i.Status.LastExit {
		c.event(i, service, corev1.EventTypeWarning, "ServerExited", status.LastExit.Cause)
	}
	if status.Queued && !i.Status.Queued {
		c.event(i, service, corev1.EventTypeNormal,
			"RolloutQueued", "A new Revision waits for its turn; the present one serves until then")
	}
	about := resources.About(i, status)
	if service == nil || service.Annotations[resources.AboutAnnotation] == about {
		return nil
	}
	metadata := map[string]any{"annotations": map[string]string{resources.AboutAnnotation: about}}
	patch, _ := json.Marshal(map[string]any{"metadata": metadata}) // Strings always encode.
	_, err := c.Serving.ServingV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch,
		metav1.PatchOptions{})
	return err
}
