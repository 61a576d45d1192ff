//go:build e2e

package release

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/test/harness"
)

// logWarnings logs the last warnings and errors of the installation's pods. They say why a call got no answer.
func logWarnings(t *testing.T, stack *harness.Stack) {
	const line = "kubectl logs --namespace %s --selector app.kubernetes.io/name=pilotlight --tail=-1 --prefix | " +
		`sed -En '/"level":"(WARN|ERROR)"/p' | tail -n 100`
	t.Log(ownUser(stack).try(t, fmt.Sprintf(line, harness.Namespace)))
}

// storedSecrets has every value of the installation's Secrets, by "secret/key".
type storedSecrets map[string][]byte

func readSecrets(t *testing.T, stack *harness.Stack) storedSecrets {
	t.Helper()
	notHelms := metav1.ListOptions{LabelSelector: "owner!=helm"}
	list, err := stack.Kube.CoreV1().Secrets(harness.Namespace).List(t.Context(), notHelms)
	harness.Must(t, err)
	secrets := storedSecrets{}
	for _, secret := range list.Items {
		for key, value := range secret.Data {
			secrets[secret.Name+"/"+key] = value
		}
	}
	if len(secrets) == 0 {
		t.Fatalf("%s has no secrets", harness.Namespace)
	}
	return secrets
}

// expectUnchanged allows new secrets beside the stored ones.
func (stored storedSecrets) expectUnchanged(t *testing.T, stack *harness.Stack) {
	t.Helper()
	now := readSecrets(t, stack)
	for name, value := range stored {
		if !bytes.Equal(now[name], value) {
			t.Errorf("the upgrade changed or removed the secret %s", name)
		}
	}
}

// setSecretsAside removes what the working tree's hook has left, until the test ends.
// An installation of the first release never had it.
func setSecretsAside(t *testing.T, stack *harness.Stack) {
	t.Helper()
	// The test's own context has ended by the time of a cleanup.
	ctx, secrets := context.Background(), stack.Kube.CoreV1().Secrets(harness.Namespace)
	for _, name := range []string{"pilotlight", "pilotlight-spare"} {
		kept, err := secrets.Get(ctx, name, metav1.GetOptions{})
		harness.Must(t, err)
		harness.Must(t, secrets.Delete(ctx, name, metav1.DeleteOptions{}))
		t.Cleanup(func() {
			stack.Kubectl(t, "delete", "secret", name, "--namespace="+harness.Namespace, "--ignore-not-found")
			kept.ResourceVersion = ""
			_, err := secrets.Create(ctx, kept, metav1.CreateOptions{})
			harness.Must(t, err)
		})
	}
}

// internetRangeIs fails unless the tenants' policies name the IPv6 internet by want, and never by its other name.
// scope is kubectl's flag for the namespaces to look in.
func internetRangeIs(t *testing.T, stack *harness.Stack, scope, want string) error {
	t.Helper()
	own := ownUser(stack)
	ranges := strings.Fields(stack.Kubectl(t, "get", "networkpolicies", scope,
		"--selector="+own.selector(), "--output=jsonpath={..ipBlock.cidr}"))
	for _, name := range []string{"::/0", "2000::/3"} {
		if slices.Contains(ranges, name) != (name == want) {
			return fmt.Errorf("the policies open %v, want the IPv6 internet as %s alone", ranges, want)
		}
	}
	return nil
}
