package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const everything = allBundled + ",knative.exclusive=true,caBundle.pem=-----BEGIN CERTIFICATE-----," +
	"metrics.podMonitor.enabled=true,metrics.alerts.enabled=true,metrics.dashboard.enabled=true"

// Argo CD renders with `helm template`, in which lookup finds nothing.
func TestARenderDependsOnTheValuesAlone(t *testing.T) {
	t.Parallel()
	first, second := render(t, everything), render(t, everything)
	if first != second {
		t.Error("two renders differ")
	}
	files, err := filepath.Glob(chart + "/templates/*")
	must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		if regexp.MustCompile(`\blookup\b`).Match(content) {
			t.Errorf("%s reads the cluster", file)
		}
	}
}

// kubectl refuses --namespace for a manifest that spans namespaces, so each object must name its own.
func TestEveryObjectNamesANamespaceThatExists(t *testing.T) {
	t.Parallel()
	exist := []string{
		"team", "team-canary", "team-sandboxes", "team-sandboxes-offline", "team-sandboxes-online",
		"default", "knative-serving",
	}
	clusterWide := regexp.MustCompile(`^(Namespace$|Cluster|Mutating|Validating)`)
	for document := range strings.SplitSeq(render(t, everything), "\n---\n") {
		var object metav1.PartialObjectMetadata
		must(t, yaml.Unmarshal([]byte(document), &object))
		if !clusterWide.MatchString(object.Kind) && !slices.Contains(exist, object.Namespace) {
			t.Errorf("the %s %s is in the namespace %q", object.Kind, object.Name, object.Namespace)
		}
	}
}

func TestNoManifestHoldsTheGeneratedSecrets(t *testing.T) {
	t.Parallel()
	if _, there := objects[corev1.Secret](t, render(t, everything), "Secret")["pilotlight"]; there {
		t.Error("the Secret pilotlight is rendered, so an upgrade from a chart that generated its keys removes them")
	}
}

func TestPodsRollWhenAGivenSecretChanges(t *testing.T) {
	t.Parallel()
	one, another := render(t, "redis.url=redis://:one@redis"), render(t, "redis.url=redis://:another@redis")
	for _, component := range []string{"manager", "gateway"} {
		const checksum = "checksum/secrets"
		if podOf(t, one, component).Annotations[checksum] == podOf(t, another, component).Annotations[checksum] {
			t.Errorf("the %s keeps its pods", component)
		}
	}
}

func TestOnlyVolumesWithoutAClassNeedADefault(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]bool{
		"":                                       false,
		allBundled:                               true,
		allBundled + ",bundled.persistent=false": false,
		allBundled + ",bundled.storageClass=ssd": false,
	} {
		if got := planOf(t, render(t, set)).NeedsDefaultStorageClass; got != want {
			t.Errorf("with %q a default StorageClass is needed: %v", set, got)
		}
	}
}

// AKS edits the selectors of every webhook that lacks this annotation: see Azure/AKS#4002, and the AKS FAQ on
// admission controller webhooks. Doing without that is safe only for webhooks that select namespaces by our own label.
func TestAKSLeavesTheWebhooksAlone(t *testing.T) {
	t.Parallel()
	manifest := render(t, "")
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		// A validating webhook has no field that a mutating one lacks.
		found := objects[admissionv1.MutatingWebhookConfiguration](t, manifest, kind)["pilotlight-team"]
		if found.Annotations["admissions.enforcer/disabled"] != "true" {
			t.Errorf("the %s has the annotations %v", kind, found.Annotations)
		}
		for _, webhook := range found.Webhooks {
			if webhook.NamespaceSelector.MatchLabels["mcp.agentarea.io/installation"] != "team" {
				t.Errorf("%s may be asked about AKS's own pods", webhook.Name)
			}
		}
	}
}
