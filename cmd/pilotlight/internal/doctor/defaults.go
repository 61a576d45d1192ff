package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/config"
)

// keptDefault is a default that has changed, but that an older installation keeps until its admin chooses.
type keptDefault struct {
	check check
	// changedAt is the level of the first release with the new default.
	changedAt int
	// deployment and variable say where the admin's choice shows.
	deployment, variable string
	detail, fix          string
}

var keptDefaults = []keptDefault{{
	check: "call path", changedAt: 2, deployment: "pilotlight-gateway", variable: "KNATIVE_CALL_PATH",
	detail: "calls still pass Knative's ingress, as when this installation began; straight to the Revision is quicker",
	fix:    "set the chart's knative.callPath to revision, or to route to keep the ingress in the path",
}, {
	check: "publishing", changedAt: 2, deployment: "pilotlight-manager", variable: "SANDBOX_WORKSPACE_PUBLISH",
	detail: "tasks' files are still copied into the Python API's manifest, as when this installation began; " +
		"that slows commits, and can collide with the Python API's lease",
	fix: "set the chart's sandboxes.publish to false, or to true if something reads results from the manifest",
}, {
	check: "hibernation", changedAt: 2, deployment: "pilotlight-manager", variable: "MAX_KNATIVE_SERVICES",
	detail: "every sleeping instance still keeps its Knative Service, as when this installation began; " +
		"many of them slow all calls, and an idle pod never makes room for a wake",
	fix: fmt.Sprintf("set the chart's instances.hibernation.maxServices to %d, or to 0 to keep every Service",
		config.DefaultMaxServices),
}}

// defaults recommends each new default that the admin has neither taken nor declined.
func (e exam) defaults(ctx context.Context, api *client.Client) (findings []Finding) {
	began, err := api.Began(ctx)
	// The other checks name what keeps the manager from answering. One of the first release has no such route.
	if err != nil || e.found == nil {
		return nil
	}
	for _, kept := range keptDefaults {
		if began >= kept.changedAt {
			continue
		}
		d, err := e.kube.AppsV1().Deployments(e.found.Namespace).Get(ctx, kept.deployment, metav1.GetOptions{})
		if err != nil {
			findings = append(findings, kept.check.unread(err))
		} else if !setsVariable(d, kept.variable) {
			findings = append(findings, kept.check.warn(kept.detail, kept.fix))
		}
	}
	return findings
}

func setsVariable(d *appsv1.Deployment, variable string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable && v.Value != "" })
	})
}
