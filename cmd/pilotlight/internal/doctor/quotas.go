package doctor

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
)

// quotas finds a ResourceQuota that a task could get around by choosing another network.
func (e exam) quotas(ctx context.Context) []Finding {
	const c = check("sandbox quota")
	if e.found == nil || !e.found.HasPool() {
		return nil
	}
	var with, without []string
	for _, kind := range labels.SandboxKinds {
		namespace := e.found.Owner().SandboxNamespaceOf(kind)
		quotas, err := e.kube.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
		switch {
		case err != nil:
			return []Finding{c.unread(err)}
		case len(quotas.Items) > 0:
			with = append(with, namespace)
		default:
			without = append(without, namespace)
		}
	}
	if len(with) == 0 || len(without) == 0 {
		return nil
	}
	detail := with[0] + " has a ResourceQuota, but sandboxes can also run in " + strings.Join(without, " and ")
	return []Finding{c.warn(detail, "give each of these namespaces a ResourceQuota")}
}
