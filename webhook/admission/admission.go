// Package admission answers the API server's questions about pods in managed
// namespaces: first what to change, then whether the final object may exist.
package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
	"github.com/agentarea/pilotlight/webhook/policy"
	"github.com/agentarea/pilotlight/webhook/probe"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

// Admitter holds what every decision needs. All of it reads from caches.
type Admitter struct {
	Log      *slog.Logger
	Settings config.Webhook
	Keys     *keys.Ring
	Policies *policy.Keeper
	Verdicts *verdict.Board
	// Closed is the host and port of a live Service that no tenant may reach.
	Closed string
}

// review is one request, decoded.
type review struct {
	profile   isolation.Profile
	pod, old  *corev1.Pod // old is nil for a new pod
	requester string
	dryRun    bool
}

// Handler serves one path of knative.dev/pkg's webhook server.
type Handler struct {
	log     *slog.Logger
	metrics metrics
	path    string
	profile func(*corev1.Pod) isolation.Profile
	decide  func(context.Context, review) (patch []byte, err error)
}

// Handlers returns /mutate/KIND and /validate/KIND for each kind of namespace. The
// API server picks the path by the namespace's labels, so none has to be looked up.
func (a *Admitter) Handlers(t telemetry.Telemetry) (handlers []Handler) {
	m := newMetrics(t)
	serve := func(kind string, profile func(*corev1.Pod) isolation.Profile) {
		handlers = append(handlers,
			Handler{a.Log, m, "/mutate/" + kind, profile, a.mutate},
			Handler{a.Log, m, "/validate/" + kind, profile, a.validate})
	}
	profiles := map[string]isolation.Profile{}
	for _, kind := range append([]string{labels.Instances}, labels.SandboxKinds...) {
		profile := isolation.NewProfile(kind, a.Settings.Namespace, a.Settings.Isolation, a.Settings.EgressAllow)
		profiles[kind] = profile
		serve(kind, func(*corev1.Pod) isolation.Profile { return profile })
	}
	serve(isolation.Canary, func(pod *corev1.Pod) isolation.Profile {
		if labels.AreSandboxes(pod.Annotations[labels.Tenants]) {
			return profiles[labels.Sandboxes].ForCanary()
		}
		return profiles[labels.Instances].ForCanary()
	})
	return handlers
}

// Path is where the handler is served.
func (h Handler) Path() string { return h.path }

// Admit answers one request.
func (h Handler) Admit(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	began := time.Now()
	r, err := h.decode(request)
	var patch []byte
	if err == nil {
		patch, err = h.decide(ctx, r)
	}
	h.metrics.reviewed(r, began, err)
	if err != nil {
		if !r.dryRun {
			h.log.Warn("refused a pod", "namespace", request.Namespace, "pod", request.Name, "requester", r.requester, "reason", err)
		}
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}}
	}
	if patch == nil {
		return &admissionv1.AdmissionResponse{Allowed: true}
	}
	return &admissionv1.AdmissionResponse{Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch)}
}

func (h Handler) decode(request *admissionv1.AdmissionRequest) (review, error) {
	r := review{pod: &corev1.Pod{}, requester: request.UserInfo.Username, dryRun: ptr.Deref(request.DryRun, false)}
	err := json.Unmarshal(request.Object.Raw, r.pod)
	if err == nil && request.Operation != admissionv1.Create {
		r.old = &corev1.Pod{}
		err = json.Unmarshal(request.OldObject.Raw, r.old)
	}
	if err != nil {
		return r, fmt.Errorf("the request holds no pod: %w", err)
	}
	r.pod.Namespace = request.Namespace
	r.profile = h.profile(r.pod)
	return r, nil
}

func (a *Admitter) mutate(ctx context.Context, r review) ([]byte, error) {
	// Both sides of the patch pass through our types, so it leaves alone the fields that only a newer Kubernetes knows.
	before, err := json.Marshal(r.pod)
	if err != nil {
		return nil, err
	}
	if r.old == nil {
		err = a.isolate(ctx, r)
	} else {
		r.profile.InjectEphemeral(r.pod, r.old)
		err = r.profile.ValidateUpdate(r.pod, r.old, r.requester)
	}
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(r.pod)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil || len(operations) == 0 {
		return nil, err
	}
	return json.Marshal(operations)
}

// isolate names, confines and attests a new pod. It runs again if a later webhook changes the pod.
func (a *Admitter) isolate(ctx context.Context, r review) error {
	pod := r.pod
	if pod.Name == "" && pod.GenerateName != "" {
		// As the API server would, later.
		pod.Name = pod.GenerateName[:min(len(pod.GenerateName), 58)] + rand.String(5)
	}
	if found := a.Verdicts.For(r.profile); found.Window.Duration > 0 && found.Ignored == "" && r.profile.Tenants != isolation.Canary {
		closed := a.Closed
		if r.profile.Offline() {
			var err error
			if closed, err = probe.Resolve(ctx, closed); err != nil {
				return fmt.Errorf("give the pod its gate: %w", err)
			}
		}
		gate := probe.Gate(a.Settings.Isolation.ProbeImage, closed, found.Window.Duration)
		others := slices.DeleteFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == gate.Name })
		pod.Spec.InitContainers = append([]corev1.Container{gate}, others...)
	}
	r.profile.Inject(pod)
	// Refusing here gives our reason. Otherwise the API server would complain first, of what was injected.
	if err := r.profile.Validate(pod, r.requester); err != nil {
		return err
	}
	if _, brought := pod.Annotations[isolation.AttestationAnnotation]; brought {
		if _, err := a.Keys.Check(ctx, pod, isolation.Issued); err != nil {
			return nil // It stays for validation to refuse, which is how the manager sees that validation runs.
		}
	}
	key, err := a.Keys.Current().Signing()
	if err == nil {
		r.profile.Attest(pod, key)
	}
	return err
}

func (a *Admitter) validate(ctx context.Context, r review) ([]byte, error) {
	if r.old != nil {
		return nil, r.profile.ValidateUpdate(r.pod, r.old, r.requester)
	}
	if err := r.profile.Validate(r.pod, r.requester); err != nil {
		return nil, err
	}
	if _, err := a.Keys.Check(ctx, r.pod, isolation.Verify); err != nil {
		return nil, err
	}
	if r.profile.Tenants != isolation.Canary {
		if err := a.Verdicts.For(r.profile).Refusal(r.profile); err != nil {
			return nil, err
		}
	}
	if r.dryRun {
		return nil, nil
	}
	return nil, a.Policies.Ensure(ctx, r.profile.InCluster(a.Policies.Cluster()).Policies(r.pod.Namespace)...)
}
