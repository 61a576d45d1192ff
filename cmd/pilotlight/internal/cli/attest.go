package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
)

// maxPodBytes is more than the API server stores.
const maxPodBytes = 4 << 20

// verified is the verdict on one pod. What the attestation says is there only if it holds.
type verified struct {
	Namespace       string `json:"namespace"`
	Pod             string `json:"pod"`
	Verified        bool   `json:"verified"`
	Error           string `json:"error,omitempty"`
	Level           string `json:"level,omitempty"`
	RuntimeClass    string `json:"runtime_class,omitempty"`
	AllowUnenforced bool   `json:"allow_unenforced,omitempty"`
	Claim           string `json:"claim,omitempty"`
}

func (a *app) attestCommand() *cobra.Command {
	var file string
	verify := &cobra.Command{
		Use:   "verify [INSTANCE | TASK | POD]...",
		Short: "Check that the webhook confined tenants' pods, and that they have not changed since",
		Long: `Check the signed attestation of every pod in the installation's namespaces, or of those named.
The exit code is 1 if one is missing, forged or copied, or if the pod's spec has changed since.`,
		ValidArgsFunction: a.completeInstances,
		RunE: func(cmd *cobra.Command, args []string) error {
			if file != "" && len(args) > 0 {
				return usageError(cmd, "give names or --file, but not both")
			}
			found, err := a.installation(cmd.Context())
			if err != nil {
				return err
			}
			var pods []corev1.Pod
			if file != "" {
				pods, err = readPod(file)
			} else {
				pods, err = a.namedPods(cmd.Context(), found, args)
			}
			if err != nil {
				return err
			}
			return a.verify(cmd.Context(), found, pods)
		},
	}
	verify.Flags().StringVarP(&file, "file", "f", "", "check a pod that kubectl has saved as JSON or YAML")
	return group("attest", "Check pods' isolation attestations", verify)
}

func (a *app) verify(ctx context.Context, found *installation.Installation, pods []corev1.Pod) error {
	secret, err := found.Kube.CoreV1().Secrets(found.Namespace).Get(ctx, keys.Secret, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the public keys: %w", err)
	}
	public, verdicts, failed := keys.Parse(secret.Data).Public(), []verified{}, 0
	for _, pod := range pods {
		v := verified{Namespace: pod.Namespace, Pod: pod.Name}
		if attestation, err := isolation.Verify(&pod, public); err != nil {
			v.Error, failed = err.Error(), failed+1
		} else {
			v.Verified, v.Level, v.RuntimeClass, v.AllowUnenforced = true, attestation.Level, attestation.RuntimeClass, attestation.AllowUnenforced
			v.Claim = attestation.Claim
		}
		verdicts = append(verdicts, v)
	}
	err = a.print(verdicts, func(t *output.Table) {
		t.Row("NAMESPACE", "POD", "LEVEL", "RUNTIME CLASS", "RESULT")
		for _, v := range verdicts {
			result := "verified"
			if !v.Verified {
				result = v.Error
			} else if v.AllowUnenforced {
				result += ", but admitted without proof that NetworkPolicies hold"
			}
			t.Row(v.Namespace, v.Pod, v.Level, v.RuntimeClass, result)
		}
	})
	if failed > 0 {
		return fmt.Errorf("%d of %d pods are not verified; delete them, and run `pilotlight doctor`", failed, len(pods))
	}
	return err
}

func readPod(path string) ([]corev1.Pod, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPodBytes+1))
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if len(text) > maxPodBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxPodBytes>>20)
	} else if err = yaml.Unmarshal(text, &pod); err == nil && pod.Kind != "Pod" {
		err = errors.New("its kind is not Pod")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save one pod with `kubectl get pod NAME --output yaml`", path, err)
	}
	return []corev1.Pod{pod}, nil
}

// namedPods returns all the tenants' pods if there are no names.
func (a *app) namedPods(ctx context.Context, found *installation.Installation, names []string) ([]corev1.Pod, error) {
	all, err := found.TenantPods(ctx)
	if err != nil || len(names) == 0 {
		return all, err
	}
	where := func(matches func(corev1.Pod) bool) []corev1.Pod {
		return slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return !matches(pod) })
	}
	var pods []corev1.Pod
	for _, name := range names {
		named := where(func(pod corev1.Pod) bool {
			return pod.Name == name || name != "" && pod.Labels[labels.TaskID] == labels.Value(name)
		})
		if len(named) == 0 {
			_, instances, err := a.instances(ctx, []string{name})
			if err != nil {
				return nil, fmt.Errorf("no pod or task is named %q, and %w", name, err)
			}
			i := instances[0]
			if named = where(func(pod corev1.Pod) bool { return pod.Labels[labels.InstanceID] == labels.Value(i.ID) }); len(named) == 0 {
				return nil, fmt.Errorf("%s is %s and has no pod to verify; a call to one of its tools wakes it",
					i.Name, i.Phase)
			}
		}
		pods = append(pods, named...)
	}
	return pods, nil
}
