package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/podstatus"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

// poolStatus counts the pods of all templates. Min and Max are those of the base one.
type poolStatus struct {
	Provider string `json:"provider"`
	// Pooled is false for an external provider, which keeps no pods here.
	Pooled   bool     `json:"pooled"`
	Min      int      `json:"min"`
	Max      int      `json:"max"`
	Warm     int      `json:"warm"`
	Starting int      `json:"starting"`
	InUse    int      `json:"in_use"`
	Idle     int      `json:"idle"`
	Problems []string `json:"problems,omitempty"`
}

func (a *app) poolCommand() *cobra.Command {
	return group("pool", "Inspect the pool of warm sandboxes", &cobra.Command{
		Use: "status", Short: "Count warm and leased sandboxes, and say why any cannot start", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := a.poolStatus(cmd.Context())
			if err != nil {
				return err
			}
			for _, problem := range status.Problems {
				a.say("note: %s", problem)
			}
			return a.print(status, func(t *output.Table) {
				if !status.Pooled {
					t.Row(fmt.Sprintf("The provider %s has no pool. `pilotlight sandbox list` shows its sandboxes.",
						status.Provider))
					return
				}
				t.Row("WARM", "STARTING", "IN USE", "IDLE", "MIN", "MAX")
				t.Row(status.Warm, status.Starting, status.InUse, status.Idle, status.Min, status.Max)
			})
		},
	})
}

func (a *app) poolStatus(ctx context.Context) (poolStatus, error) {
	found, err := a.installation(ctx)
	if err != nil {
		return poolStatus{}, err
	}
	if !found.HasSandboxes() {
		return poolStatus{}, errors.New("sandboxes are off; set the chart's sandboxes.enabled")
	}
	status := poolStatus{Provider: found.Setting("SANDBOX_PROVIDER"), Pooled: found.HasPool()}
	if !status.Pooled {
		return status, nil
	}
	// The chart always sets both, and the manager would not start with anything but numbers.
	status.Min, _ = strconv.Atoi(found.Setting("SANDBOX_POOL_MIN"))
	status.Max, _ = strconv.Atoi(found.Setting("SANDBOX_POOL_MAX"))
	inBasePool := 0
	for _, kind := range labels.SandboxKinds {
		namespace := found.Owner().SandboxNamespaceOf(kind)
		pods, err := found.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Status})
		if apierrors.IsForbidden(err) && kind != labels.Sandboxes {
			status.Problems = append(status.Problems, "you may not list the pods in "+namespace)
			continue
		}
		if err != nil {
			return status, fmt.Errorf("list the sandboxes' pods: %w", err)
		}
		for _, pod := range pods.Items {
			status.count(pod)
			isBase := kind == labels.Sandboxes && pod.Labels[labels.Template] == ""
			if isBase && pod.DeletionTimestamp == nil && pod.Labels[labels.Status] == string(provider.Waiting) {
				inBasePool++
			}
		}
	}
	if inBasePool < status.Min {
		status.Problems = append(status.Problems,
			"the pool is below its minimum; if that lasts, run `pilotlight doctor` and look for a ResourceQuota")
	}
	return status, nil
}

func (s *poolStatus) count(pod corev1.Pod) {
	switch state := provider.State(pod.Labels[labels.Status]); {
	case pod.DeletionTimestamp != nil:
		return
	case state == provider.Idle:
		s.Idle++
	case state != provider.Waiting:
		s.InUse++
	case pod.Annotations[labels.RuntimeImage] != "":
		s.Warm++
	default:
		s.Starting++
	}
	if trouble := podstatus.Trouble(&pod); trouble != "" {
		s.Problems = append(s.Problems, pod.Name+": "+trouble)
	}
}
