package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
)

type texts = map[string]string

// world is a cluster on which all is well, until a test changes it.
type world struct {
	version     string
	serving     bool
	deployments map[string]*appsv1.Deployment
	config      map[string]texts
	settings    texts
	verdict     string
	class       storagev1.StorageClass
	more        []runtime.Object
	// api is nil unless a test has a manager.
	api *client.Client
}

func newWorld() *world {
	w := &world{
		version: "v1.34.3", serving: true, deployments: map[string]*appsv1.Deployment{}, settings: texts{},
		config:  map[string]texts{"config-network": {"ingress-class": "kourier.ingress.networking.knative.dev"}},
		verdict: `{"checkedAt": "2026-01-01T00:00:00Z"}`,
	}
	w.class.Name, w.class.Annotations = "standard", texts{"storageclass.kubernetes.io/is-default-class": "true"}
	for namespace, names := range (texts{
		"knative-serving": "controller webhook autoscaler activator net-kourier-controller",
		"kourier-system":  "3scale-kourier-gateway",
		"p":               "pilotlight-manager pilotlight-gateway pilotlight-webhook",
	}) {
		for name := range strings.FieldsSeq(names) {
			w.deployments[name] = &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
				Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: texts{"app": name}}},
				Status:     appsv1.DeploymentStatus{Replicas: 1, ReadyReplicas: 1},
			}
			w.deployments[name].Spec.Template.Labels = texts{"app": name}
		}
	}
	return w
}

func (w *world) examine(t *testing.T) []Finding {
	objects := append(slices.Clone(w.more), &w.class, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "p-canary", Name: "pilotlight-canary"},
		Data:       texts{"container": w.verdict, "container.gvisor": w.verdict, "user-namespace": w.verdict},
	})
	for name, data := range w.config {
		meta := metav1.ObjectMeta{Namespace: w.deployments["activator"].Namespace, Name: name}
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: meta, Data: data})
	}
	var container corev1.Container
	for name, value := range w.settings {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	for _, d := range w.deployments {
		d.Spec.Template.Spec.Containers = []corev1.Container{container}
		objects = append(objects, d)
	}
	kube := fake.NewClientset(objects...)
	kube.Discovery().(*fakediscovery.FakeDiscovery).FakedServerVersion = &version.Info{GitVersion: w.version}
	if w.serving {
		kube.Resources = []*metav1.APIResourceList{{GroupVersion: "serving.knative.dev/v1"}}
	}
	return Examine(t.Context(), Target{
		Connect: func() (*installation.Cluster, error) { return &installation.Cluster{Kube: kube, Chosen: "p"}, nil },
		API: func(context.Context) (*client.Client, error) {
			if w.api == nil {
				return nil, errors.New("none")
			}
			return w.api, nil
		},
	})
}

// complaints returns the findings that are not OK, except that the API does not answer.
func (w *world) complaints(t *testing.T) string {
	var lines []string
	for _, f := range w.examine(t) {
		if (f.Status == OK) != (f.Fix == "") {
			t.Errorf("%+v should have a fix unless it is OK", f)
		}
		if f.Status != OK && f.Check != "api" {
			lines = append(lines, fmt.Sprintf("%s %s: %s; %s", f.Status, f.Check, f.Detail, f.Fix))
		}
	}
	return strings.Join(lines, "\n")
}

func TestEachFaultIsNamedAloneWithItsFix(t *testing.T) {
	if got := newWorld().complaints(t); got != "" {
		t.Fatalf("a sound cluster has complaints: %s", got)
	}
	gvisor := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "gvisor"}, Handler: "runsc"}
	for want, damage := range map[string]func(*world){
		"failed kubernetes: v1.32.9 is too old":               func(w *world) { w.version = "v1.32.9" },
		"failed knative: Knative Serving is not installed":    func(w *world) { w.serving = false },
		"failed knative: the Deployment knative-serving/auto": func(w *world) { delete(w.deployments, "autoscaler") },
		"failed knative: Knative runs in knative-serving":     func(w *world) { w.settings["KNATIVE_NAMESPACE"] = "other" },
		"warning knative ingress: the ingress class is istio": func(w *world) { delete(w.config, "config-network") },
		"warning knative ingress: the policies admit": func(w *world) {
			delete(w.deployments, "3scale-kourier-gateway")
		},
		"failed knative ingress: net-kourier-controller is scaled to 0": func(w *world) {
			w.deployments["net-kourier-controller"].Spec.Replicas = new(int32(0))
		},
		"failed knative flags: kubernetes.podspec-nodeselector is off": func(w *world) {
			w.settings["KUBERNETES_INSTANCE_POD"] = `{"nodeSelector": {"a": "b"}, "tolerations": [], "affinity": {}, "priorityClassName": "high"}`
			w.config["config-features"] = texts{"kubernetes.podspec-priorityclassname": "Enabled"}
		},
		"failed knative flags: max-revision-timeout-seconds is 600": func(w *world) { w.settings["MCP_CALL_TIMEOUT"] = "1h" },
		`failed runtime class: the RuntimeClass "gvisor" does not`:  func(w *world) { w.settings["SANDBOX_RUNTIME_CLASS"] = "gvisor" },
		"failed runtime class: no node": func(w *world) {
			w.settings["KUBERNETES_RUNTIME_CLASS"] = "gvisor"
			w.more = append(w.more, gvisor, &corev1.Node{Status: corev1.NodeStatus{RuntimeHandlers: []corev1.NodeRuntimeHandler{{Name: "runc"}}}})
		},
		`failed volumes: the StorageClass "ssd" does not`:   func(w *world) { w.settings["VOLUME_STORAGE_CLASS"] = "ssd" },
		"warning volumes: the cluster has no default":       func(w *world) { w.class.Annotations = nil },
		"failed user namespaces":                            func(w *world) { w.settings["MCP_ISOLATION_LEVEL"] = "user-namespace" },
		"warning network policy: the canary has no verdict": func(w *world) { w.verdict = "" },
		"warning network policy: sandboxes-offline can look up a; b": func(w *world) {
			w.verdict = `{"checkedAt": "2026-01-01T00:00:00Z",
				"offlineSandboxes": {"leak": "sandboxes-offline can look up a; b"}}`
		},
		"warning sandbox quota: p-sandboxes has a ResourceQuota, but": func(w *world) {
			w.more = append(w.more, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "p-sandboxes"}})
		},
		"warning network policy: NetworkPolicies are not": func(w *world) {
			w.verdict, w.settings["ISOLATION_ALLOW_UNENFORCED"] = `{"checkedAt": "2026-01-01T00:00:00Z", "ignored": "egress"}`, "true"
		},
		"failed pilotlight: pilotlight-manager has 0 of 1 pods ready: it exited with code 1: check DATABASE_URL;": func(w *world) {
			w.deployments["pilotlight-manager"].Status.ReadyReplicas = 0
			w.more = append(w.more, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "p", Labels: texts{"app": "pilotlight-manager"}},
				Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{LastTerminationState: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "starting\ncheck DATABASE_URL\n"},
				}}}},
			})
		},
		"warning pilotlight: pilotlight-gateway has 1 of 2": func(w *world) { w.deployments["pilotlight-gateway"].Status.Replicas = 2 },
		"warning pilotlight: no Pilotlight is installed": func(w *world) {
			delete(w.deployments, "pilotlight-manager")
			w.more = append(w.more, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "cilium"}, Status: appsv1.DaemonSetStatus{NumberReady: 1}})
		},
	} {
		w := newWorld()
		damage(w)
		if got := w.complaints(t); !strings.HasPrefix(got, want) || strings.Contains(got, "\n") {
			t.Errorf("got %q, want only %q", got, want)
		}
	}
}

func TestAnExternalProvidersRuntimeIsNotSoughtOnThisCluster(t *testing.T) {
	w := newWorld()
	w.settings = texts{"SANDBOX_PROVIDER": "opensandbox", "SANDBOX_ISOLATION_LEVEL": "sandboxed", "SANDBOX_RUNTIME_CLASS": "kata"}
	if got := w.complaints(t); got != "" {
		t.Error(got)
	}
}
