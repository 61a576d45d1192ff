package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/hack/release"
)

// Namespace is where Pilotlight runs.
const Namespace = release.DefaultNamespace

// Upgrade changes the release with helm's flags, such as --set, until the test
// ends. It affects every instance, so such a test must not be parallel.
func (s *Stack) Upgrade(t testing.TB, flags ...string) {
	t.Helper()
	before, err := s.Try("helm", "get", "values", release.Name, "--namespace="+Namespace, "--output=yaml")
	Must(t, err)
	values := filepath.Join(t.TempDir(), "values.yaml")
	Must(t, os.WriteFile(values, []byte(before), 0o600))

	upgrade := func(flags ...string) {
		t.Helper()
		_, err := s.Try("helm", append([]string{
			"upgrade", release.Name, release.Chart, "--namespace=" + Namespace, "--reset-values", "--values=" + values, "--force-conflicts",
		}, flags...)...)
		Must(t, err)
		s.AwaitRollout(t)
	}
	t.Cleanup(func() { upgrade() })
	upgrade(flags...)
}

// ReleaseImage returns one of the installed release's images, such as "bridge".
func (s *Stack) ReleaseImage(t testing.TB, name string) string {
	t.Helper()
	output, err := s.Try("helm", "get", "values", release.Name, "--namespace="+Namespace, "--output=json")
	Must(t, err)
	var values struct{ Images map[string]string }
	Must(t, json.Unmarshal([]byte(output), &values))
	return values.Images[name]
}

// AskReplica gets a path from one pod of a component. It asks once, where client-go would follow
// the Retry-After of a 503 ten times.
func (s *Stack) AskReplica(ctx context.Context, pod, path string) ([]byte, error) {
	request := s.Kube.CoreV1().RESTClient().Get().Namespace(Namespace).Resource("pods").Name(pod + ":8000")
	return request.SubResource("proxy").Suffix(path).MaxRetries(0).DoRaw(ctx)
}

// Restart replaces every pod of a component, such as "manager".
func (s *Stack) Restart(t testing.TB, component string) {
	t.Helper()
	s.BeginRestart(t, component)
	s.AwaitRollout(t)
}

// BeginRestart is Restart without the wait.
func (s *Stack) BeginRestart(t testing.TB, component string) {
	t.Helper()
	s.Kubectl(t, "rollout", "restart", "deployment/pilotlight-"+component, "--namespace="+Namespace)
}

// AwaitRollout waits until Pilotlight's new pods are ready and its old ones are gone.
func (s *Stack) AwaitRollout(t testing.TB) {
	t.Helper()
	s.Kubectl(t, "rollout", "status", "deployment", "--namespace="+Namespace, "--timeout="+Patience.String())
	Eventually(t, "the old pods to go", func() error {
		pods, err := s.Kube.CoreV1().Pods(Namespace).List(context.Background(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is still stopping", pod.Name)
			}
		}
		return nil
	})
}
