package installation

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
)

// TenantPods returns every pod in the namespaces that the webhook guards, whatever its own labels say.
func (i *Installation) TenantPods(ctx context.Context) ([]corev1.Pod, error) {
	namespaces, err := i.Kube.CoreV1().Namespaces().List(ctx,
		metav1.ListOptions{LabelSelector: i.Owner().Selector() + "," + labels.Tenants})
	if err != nil {
		return nil, fmt.Errorf("list the tenants' namespaces: %w", err)
	}
	guarded := map[string]bool{}
	for _, namespace := range namespaces.Items {
		guarded[namespace.Name] = true
	}
	// Most namespaces have no pod, so one paged list is far fewer calls than a list for each.
	var pods []corev1.Pod
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := i.Kube.CoreV1().Pods("").List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the tenants' pods: %w", err)
		}
		for _, pod := range page.Items {
			if guarded[pod.Namespace] {
				pods = append(pods, pod)
			}
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return pods, nil
		}
	}
}
