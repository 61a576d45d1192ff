package reconciler

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
)

// removeOrphans deletes this installation's objects of an instance that has no row,
// unless the database may be the wrong one: it is younger than they are, empty, or lacks many instances.
func (c *Controller) removeOrphans(ctx context.Context, id string) error {
	services := ofInstance[*servingv1.Service](c.cache.services, id)
	secrets := ofInstance[*corev1.Secret](c.cache.secrets, id)
	if len(services)+len(secrets) == 0 {
		return nil
	}
	// Read the objects first: a row is written before its objects, so a new instance then never looks like an orphan.
	objects := c.cache.topLevelObjects()
	tablesCreatedAt, err := c.Store.Born(ctx)
	if err != nil {
		return err
	}
	ids, older := make([]string, len(objects)), false
	for n, object := range objects {
		ids[n] = idOf(object)
		older = older || (ids[n] == id && object.GetCreationTimestamp().Time.Before(tablesCreatedAt))
	}
	lost, recorded, err := c.Store.Unrecorded(ctx, ids)
	if err != nil || !slices.Contains(lost, id) {
		return err
	}
	if older || !instance.PlausibleLoss(len(lost), recorded) {
		c.orphanWarnings.Do(func() {
			c.Log.Warn("keeping objects that have no record, since the database may be the wrong one; "+
				"if it is right, delete them with kubectl",
				"without_record", len(lost), "recorded", recorded, "selector", c.Build.Owner.Selector())
		})
		return nil
	}
	removeOrphan := func(client deleter, object metav1.Object) {
		c.Log.Info("removing an object that has no record",
			"instance", id, "namespace", object.GetNamespace(), "name", object.GetName())
		err = errors.Join(err, remove(ctx, client, object))
	}
	for _, service := range services {
		removeOrphan(c.Serving.ServingV1().Services(service.Namespace), service)
	}
	for _, secret := range secrets {
		removeOrphan(c.Kube.CoreV1().Secrets(secret.Namespace), secret)
	}
	return err
}
