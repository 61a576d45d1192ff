package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/podstatus"
)

// deployments returns a finding for each that is unwell, or else one for all.
func (e exam) deployments(ctx context.Context, c check, namespace string, names ...string) (findings []Finding) {
	for _, name := range names {
		switch d, err := e.kube.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			findings = append(findings, c.fail(fmt.Sprintf("the Deployment %s/%s is missing", namespace, name),
				"apply the chart or the manifests that it came from again"))
		case err != nil:
			findings = append(findings, c.unread(err))
		default:
			findings = append(findings, e.deployment(ctx, c, d)...)
		}
	}
	if len(findings) == 0 {
		return []Finding{c.ok("ready in %s: %s", namespace, strings.Join(names, ", "))}
	}
	return findings
}

// deployment returns nothing if all is well.
func (e exam) deployment(ctx context.Context, c check, d *appsv1.Deployment) []Finding {
	wanted, ready := *cmp.Or(d.Spec.Replicas, new(int32(1))), d.Status.ReadyReplicas
	if wanted == 0 {
		return []Finding{c.fail(d.Name+" is scaled to 0",
			fmt.Sprintf("kubectl scale deployment %s --namespace %s --replicas 1", d.Name, d.Namespace))}
	}
	// In a rollout that is stuck, the old pods are ready and the new ones are not.
	if ready >= max(wanted, d.Status.Replicas) {
		return nil
	}
	detail := fmt.Sprintf("%s has %d of %d pods ready", d.Name, ready, max(wanted, d.Status.Replicas))
	if cause := e.cause(ctx, d); cause != "" {
		detail += ": " + cause
	}
	fix := fmt.Sprintf("remove the cause; `kubectl describe pods --namespace %s --selector %s` has more",
		d.Namespace, metav1.FormatLabelSelector(d.Spec.Selector))
	if ready == 0 {
		return []Finding{c.fail(detail, fix)}
	}
	return []Finding{c.warn(detail, fix)}
}

func (e exam) cause(ctx context.Context, d *appsv1.Deployment) string {
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return condition.Message
		}
	}
	pods, err := e.kube.CoreV1().Pods(d.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return ""
	}
	for _, pod := range pods.Items {
		if trouble := podstatus.Trouble(&pod); trouble != "" {
			return trouble
		}
	}
	return ""
}
