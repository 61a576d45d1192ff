package admission

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
	"github.com/agentarea/pilotlight/webhook/policy"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

var must = ensure.NoError

const newPod = `{"metadata":{"generateName":"server-"},"spec":{"fieldOfTheFuture":1,"containers":[{"name":"server","image":"server","resources":{}}]}}`

// apiServer plays the API server's part in admission. Its namespace "ns" already has its policies.
type apiServer struct {
	testing.TB
	kube     *fake.Clientset
	handlers map[string]Handler
}

// signingSecret has its key made in a cluster of its own: the fake one knows no
// conflicts, so a rotation there may run twice and drop the key that is in use.
func signingSecret(t testing.TB) (secret *corev1.Secret) {
	kube := fake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "pl", Name: keys.Secret}})
	ctx, stop := context.WithCancel(t.Context())
	ring, err := keys.Watch(ctx, kube, "pl")
	must(t, err)
	var rotation errgroup.Group
	rotation.Go(func() error { return ring.Rotate(ctx, slog.New(slog.DiscardHandler)) })
	must(t, wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		secret, err = kube.CoreV1().Secrets("pl").Get(ctx, keys.Secret, metav1.GetOptions{})
		return err == nil && len(secret.Data) > 0, err
	}))
	stop()
	must(t, rotation.Wait())
	return secret
}

func start(t testing.TB, found string) apiServer {
	settings, err := config.LoadWebhook(func(name string) string {
		return map[string]string{"ISOLATION_PROBE_IMAGE": "webhook", "KUBERNETES_NAMESPACE": "pl"}[name]
	})
	must(t, err)
	policies := isolation.NewProfile(labels.Instances, "pl", settings.Isolation, nil).Policies("ns")
	s := apiServer{t, fake.NewClientset(policies[0], policies[1], policies[2],
		signingSecret(t),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "pl-canary", Name: verdict.ConfigMap}, Data: map[string]string{"container": found}},
	), map[string]Handler{}}

	a := &Admitter{Log: slog.New(slog.DiscardHandler), Settings: settings, Closed: "localhost:1"}
	a.Keys, err = keys.Watch(t.Context(), s.kube, "pl")
	must(t, err)
	a.Policies, err = policy.Watch(t.Context(), s.kube, labels.Owner{Installation: "pl"})
	must(t, err)
	a.Verdicts, err = verdict.Watch(t.Context(), s.kube, "pl")
	must(t, err)
	for _, h := range a.Handlers(telemetry.Telemetry{}) {
		s.handlers[h.Path()] = h
	}
	s.kube.ClearActions()
	return s
}

// send returns the pod as patched, or the refusal.
func (s apiServer) send(path, pod string) (patched, refusal string) {
	return s.review(path, admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Namespace: "ns", Object: runtime.RawExtension{Raw: []byte(pod)},
	})
}

func (s apiServer) review(path string, request admissionv1.AdmissionRequest) (patched, refusal string) {
	pod := string(request.Object.Raw)
	response := s.handlers[path].Admit(s.Context(), &request)
	if !response.Allowed {
		return "", response.Result.Message
	}
	if response.Patch == nil {
		return pod, ""
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	must(s, err)
	result, err := patch.Apply([]byte(pod))
	must(s, err)
	return string(result), ""
}

func (s apiServer) admit(kind, pod string) (admitted, refusal string) {
	if pod, refusal = s.send("/mutate/"+kind, pod); refusal != "" {
		return "", refusal
	}
	return s.send("/validate/"+kind, pod)
}

const enforced = `{"checkedAt":"2026-01-01T00:00:00Z"}`

func TestAWakeTakesNoCallToTheClusterAndKeepsUnknownFields(t *testing.T) {
	s := start(t, enforced)
	admitted, refusal := s.admit("instances", newPod)
	if !strings.Contains(admitted, "fieldOfTheFuture") || !strings.Contains(admitted, `"name":"server-`) {
		t.Errorf("got %s%s", admitted, refusal)
	}
	if calls := s.kube.Actions(); len(calls) > 0 {
		t.Errorf("it called %v", calls)
	}
}

func TestWhatALaterWebhookAddsIsConfinedBehindTheGateOrRefused(t *testing.T) {
	s := start(t, `{"checkedAt":"2026-01-01T00:00:00Z","window":"700ms"}`)
	first, _ := s.send("/mutate/instances", newPod)
	changed := strings.Replace(first, `"initContainers":[`, `"initContainers":[{"name":"mesh","resources":{}},`, 1)
	if _, refusal := s.send("/validate/instances", changed); !strings.Contains(refusal, `"mesh"`) {
		t.Errorf("without a second mutation, the refusal is %q", refusal)
	}
	admitted, refusal := s.admit("instances", changed)
	if refusal != "" {
		t.Fatal(refusal)
	}
	var pod corev1.Pod
	must(t, json.Unmarshal([]byte(admitted), &pod))
	inits := pod.Spec.InitContainers
	if len(inits) != 2 || strings.Join(inits[0].Args, " ") != "gate localhost:1 700ms" {
		t.Errorf("the init containers are %v", inits)
	}
}

func TestTheGateOfAnOfflineSandboxNeedsNoNameServer(t *testing.T) {
	s := start(t, `{"checkedAt":"2026-01-01T00:00:00Z","window":"700ms"}`)
	gate := s.mutated(labels.OfflineSandboxes, "ns").Spec.InitContainers[0]
	if address := gate.Args[1]; address != "127.0.0.1:1" && address != "[::1]:1" {
		t.Errorf("the gate dials %s", address)
	}
}

func TestOnlyTheCanaryRunsUntilIsolationIsProved(t *testing.T) {
	for found, want := range map[string]string{
		"": "not yet shown", "damaged": "not yet shown", `{"checkedAt":"2026-01-01T00:00:00Z","ignored":"egress"}`: "does not enforce",
	} {
		s := start(t, found)
		for _, kind := range []string{"instances", "sandboxes"} {
			if _, refusal := s.admit(kind, newPod); !strings.Contains(refusal, want) {
				t.Errorf("with the verdict %q, the refusal of %s is %q", found, kind, refusal)
			}
		}
		if _, refusal := s.admit("canary", newPod); refusal != "" {
			t.Error(refusal)
		}
	}
}

func FuzzAnyRequestGetsAnAnswer(f *testing.F) {
	s := start(f, enforced)
	for _, seed := range []string{newPod, "null", "[]", `{"metadata":{"annotations":{"mcp.agentarea.io/profile":"chroot"}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, pod []byte) {
		for path, handler := range s.handlers {
			request := &admissionv1.AdmissionRequest{Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: pod}, DryRun: new(true)}
			response := handler.Admit(t.Context(), request)
			if response.Allowed && strings.HasPrefix(path, "/validate") {
				t.Errorf("%s admitted a pod that was never attested: %s", path, pod)
			}
		}
	})
}

// BenchmarkAdmit is the webhook's own share of a cold start, beside the cost of only reading the pod twice.
func BenchmarkAdmit(b *testing.B) {
	s := start(b, enforced)
	mutated, _ := s.send("/mutate/instances", newPod)
	steps := map[string][]byte{"/mutate/instances": []byte(newPod), "/validate/instances": []byte(mutated)}
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			for _, pod := range steps {
				must(b, json.Unmarshal(pod, &corev1.Pod{}))
			}
		}
	})
	b.Run("admit", func(b *testing.B) {
		for b.Loop() {
			for path, pod := range steps {
				request := &admissionv1.AdmissionRequest{Operation: admissionv1.Create, Namespace: "ns", Object: runtime.RawExtension{Raw: pod}}
				if response := s.handlers[path].Admit(b.Context(), request); !response.Allowed {
					b.Fatal(response.Result.Message)
				}
			}
		}
	})
}
