package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"
)

func (e exam) runtimeClasses(ctx context.Context, more []string) (findings []Finding) {
	const c = check("runtime class")
	names := slices.Clone(more)
	for _, p := range e.profiles() {
		names = append(names, p.RuntimeClass)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name != "" {
			findings = append(findings, e.runtimeClass(ctx, c, name))
		}
	}
	if len(findings) == 0 {
		return []Finding{c.ok("none is required, so tenants share the node's kernel")}
	}
	return findings
}

func (e exam) runtimeClass(ctx context.Context, c check, name string) Finding {
	class, err := e.kube.NodeV1().RuntimeClasses().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return c.fail(fmt.Sprintf("the RuntimeClass %q does not exist", name),
			"install that runtime on the nodes and create its RuntimeClass, or name one of `kubectl get runtimeclasses` in the chart's isolation.*.runtimeClass")
	}
	if err != nil {
		return c.unread(err)
	}
	var selector kubelabels.Set
	if class.Scheduling != nil {
		selector = class.Scheduling.NodeSelector
	}
	nodes, err := e.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return c.unread(err)
	}
	// A node lists its handlers only if its runtime can tell.
	if !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		handlers := node.Status.RuntimeHandlers
		return len(handlers) == 0 || slices.ContainsFunc(handlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name == class.Handler })
	}) {
		return c.fail(fmt.Sprintf("no node that the RuntimeClass %q selects has its handler %q", name, class.Handler),
			"add that handler to the container runtime of a node, and give the node the labels that the RuntimeClass selects")
	}
	return c.ok("%s exists, with the handler %s", name, class.Handler)
}
