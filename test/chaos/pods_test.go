//go:build e2e

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
)

func namespaceOf(workspace string) string {
	return labels.Owner{Installation: harness.Namespace}.WorkspaceNamespace(workspace)
}

func allNamespaces() (namespaces []string) {
	for _, workspace := range allWorkspaces {
		namespaces = append(namespaces, namespaceOf(workspace))
	}
	return namespaces
}

// watchPods records every pod in the tenants' namespaces, however short its life.
func (r *run) watchPods() {
	secret, err := r.stack.Kube.CoreV1().Secrets(harness.Namespace).Get(r.t.Context(), keys.Secret, metav1.GetOptions{})
	harness.Must(r.t, err)
	public := keys.Parse(secret.Data).Public()
	for _, namespace := range append(allNamespaces(), harness.SandboxNamespace) {
		harness.Watch(r.t, r.stack.Kube.CoreV1().RESTClient(), "pods", namespace, &corev1.Pod{}, func(pod *corev1.Pod) {
			seen := history.Pod{Name: pod.Name, Owner: cmp.Or(pod.Labels[labels.TaskID], pod.Labels[labels.InstanceID])}
			if _, err := isolation.Verify(pod, public); err != nil {
				seen.Unattested = err.Error()
			}
			r.record(func(h *history.History) {
				if !slices.Contains(h.Pods, seen) {
					h.Pods = append(h.Pods, seen)
				}
			})
		})
	}
}

// selection is some pods.
type selection struct{ namespace, labels string }

var (
	programs   = selection{harness.Namespace, "app.kubernetes.io/component in (manager, gateway, webhook)"}
	activators = selection{knativeNamespace, "app=activator"}
)

func program(name string) selection {
	return selection{harness.Namespace, "app.kubernetes.io/component=" + name}
}

func (r *run) pods(ctx context.Context, s selection) ([]corev1.Pod, error) {
	list, err := r.stack.Kube.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: s.labels})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func isStopping(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func isReady(pod corev1.Pod) bool {
	return !isStopping(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (r *run) allReplicasReady() error {
	for _, s := range []selection{program("manager"), program("gateway"), program("webhook"), activators} {
		pods, err := r.pods(r.t.Context(), s)
		if err != nil {
			return err
		}
		if ready := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isReady(pod) }); len(ready) != replicas {
			return fmt.Errorf("%d pods with %s are ready, want %d", len(ready), s.labels, replicas)
		}
	}
	return nil
}
