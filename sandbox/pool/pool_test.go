package pool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

var (
	now      = time.Now()
	settings = Settings{
		Pool: config.Pool{
			Min: 2, Max: 4, RootMode: "image", RuntimeImage: "runtime:1", ActivationImage: "activation:1", Port: 8080,
			TokenSecret: strings.Repeat("s", 32), MemoryLimit: 1 << 30, TerminationGrace: time.Minute,
		},
		Owner: labels.Owner{Installation: "pilotlight"},
	}
	task = protocol.Task{WorkspaceID: "acme", TaskID: strings.Repeat("t", 128)}
)

// guard takes a pod's name for its attestation.
type guard struct{ refusal error }

func (g guard) Check() error                        { return g.refusal }
func (guard) Protect(context.Context, string) error { return nil }
func (guard) Level() string                         { return "container" }

func (guard) Recheck(pod *corev1.Pod) error {
	if strings.HasPrefix(pod.Name, "unattested") {
		return errors.New("stale")
	}
	return nil
}

func newPool(t *testing.T, g guard, pods ...*corev1.Pod) *Pool {
	kube := fake.NewClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "pilotlight-sandboxes"}})
	for _, pod := range pods {
		if err := kube.Tracker().Add(pod); err != nil {
			t.Fatal(err)
		}
	}
	p, err := New(t.Context(), nil, telemetry.Telemetry{}, kube, settings, g, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// warmPod is ready to be claimed, unless a change says otherwise.
func warmPod(name string, age time.Duration, changes ...func(*corev1.Pod)) *corev1.Pod {
	signer, _ := protocol.NewSigner([]byte(settings.TokenSecret))
	pod := template(settings, signer.PublicKey())
	pod.Name, pod.UID, pod.CreationTimestamp, pod.Status.PodIP = name, types.UID(name), metav1.NewTime(now.Add(-age)), "192.0.2.1"
	pod.Annotations[labels.RuntimeImage] = "runtime@digest"
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func outdated(pod *corev1.Pod) { pod.Labels[templateLabel] = "old" }
func starting(pod *corev1.Pod) { delete(pod.Annotations, labels.RuntimeImage) }
func crashed(pod *corev1.Pod)  { pod.Status.Phase = corev1.PodFailed }
func pending(pod *corev1.Pod)  { pod.Status.Phase = corev1.PodPending }
func leased(pod *corev1.Pod)   { *pod = *claimed(pod, "lease", task) }
func relabelled(pod *corev1.Pod) {
	pod.Labels[labels.Status] = string(provider.Waiting)
}

func homeless(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}}
}

func TestOnlyAFreshAttestedPodIsClaimedAndOnlyOnce(t *testing.T) {
	p := newPool(t, guard{}, warmPod("outdated", time.Hour, outdated), warmPod("unattested", time.Hour), warmPod("crashed", time.Hour, crashed),
		warmPod("used", time.Hour, leased, relabelled), warmPod("homeless", time.Hour, starting, homeless), warmPod("good", time.Minute))
	sandbox, err := p.Claim(t.Context(), "mine", task)
	want := provider.Sandbox{
		LeaseID: "mine", Task: task, Namespace: "pilotlight-sandboxes", Name: "good", UID: "good",
		Address: "192.0.2.1:8080", CPU: "0", Memory: "1Gi", Isolation: "container",
	}
	if err != nil || !cmp.Equal(sandbox, want) {
		t.Errorf("got %+v, %v", sandbox, err)
	}
	// The fake has no resource versions. The race between claims is for the cluster's tests.
	p.cache.await(t.Context(), "good", func(pod *corev1.Pod) bool { return !isWarm(pod) })
	if sandbox, err := p.Claim(t.Context(), "next", task); !errors.Is(err, errNoRoom) {
		t.Errorf("the next claim got %+v, %v", sandbox, err)
	}
}

func TestNothingIsClaimedOrMadeWhileIsolationIsUnproved(t *testing.T) {
	p := newPool(t, guard{errors.New("the canary failed")}, warmPod("good", time.Minute))
	if _, err := p.Claim(t.Context(), "mine", task); !errors.Is(err, provider.ErrFull) || p.plan(nil, now).create != 0 {
		t.Errorf("got %v and %+v", err, p.plan(nil, now))
	}
}

func TestThePlanBringsThePoolToItsSize(t *testing.T) {
	for _, c := range []struct {
		name   string
		pods   []*corev1.Pod
		claims []time.Duration // how long ago
		want   string
	}{
		{"at rest", []*corev1.Pod{warmPod("a", time.Hour), warmPod("b", time.Hour)}, nil, "create 0 delete [] warm []"},
		{"after a claim", []*corev1.Pod{warmPod("a", time.Hour, leased, outdated), warmPod("b", 0, starting)}, nil, "create 1 delete [] warm [b]"},
		{"stale", []*corev1.Pod{warmPod("a", 0, outdated), warmPod("unattested", time.Hour)}, nil, "create 2 delete [a unattested] warm []"},
		{"on probation", []*corev1.Pod{warmPod("a", 0, crashed), warmPod("unattested", 0)}, nil, "create 0 delete [] warm []"},
		{"a burst", nil, []time.Duration{65 * time.Second, 62 * time.Second, time.Minute, 0}, "create 3 delete [] warm []"},
		{"a miss", []*corev1.Pod{warmPod("a", 0, starting, leased, pending)}, nil, "create 1 delete [] warm []"},
		{"beyond the maximum", nil, make([]time.Duration, 9), "create 4 delete [] warm []"},
		{
			"demand has passed",
			[]*corev1.Pod{warmPod("a", time.Hour, starting), warmPod("b", time.Hour), warmPod("c", 0)},
			slices.Repeat([]time.Duration{6 * time.Minute}, 4), "create 0 delete [a] warm []",
		},
	} {
		p := newPool(t, guard{})
		for _, ago := range c.claims {
			p.demand.note(now.Add(-ago))
		}
		names := func(pods []*corev1.Pod) (names []string) {
			for _, pod := range pods {
				names = append(names, pod.Name)
			}
			return names
		}
		todo := p.plan(c.pods, now)
		if got := fmt.Sprint("create ", todo.create, " delete ", names(todo.delete), " warm ", names(todo.warm)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestWhatChangesAPodMakesItStaleAndThePoolsSizeDoesNot(t *testing.T) {
	digest := func(key string, change func(*Settings)) string {
		s := settings
		change(&s)
		return template(s, key).Labels[templateLabel]
	}
	seen := map[string]bool{digest("another key", func(*Settings) {}): true}
	for i, change := range []func(*Settings){
		func(*Settings) {},
		func(s *Settings) { s.RuntimeImage = "runtime:2" },
		func(s *Settings) { s.RootMode = "chroot" },
		func(s *Settings) { s.RootMode, s.RuntimeImage = "chroot", "runtime:2" },
		func(s *Settings) { s.MemoryLimit++ },
		func(s *Settings) { s.Mirrors.PyPI = "http://mirror.example" },
	} {
		d := digest("key", change)
		if seen[d] {
			t.Errorf("change %d leaves warm pods current", i)
		}
		seen[d] = true
	}
	if !seen[digest("key", func(s *Settings) { s.Min, s.Max = 9, 99 })] {
		t.Error("a new size makes warm pods stale")
	}
}

func TestALostPodSaysWhy(t *testing.T) {
	killed := func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137},
		}}}
	}
	evicted := func(pod *corev1.Pod) { pod.Status.Reason, pod.Status.Message = "Evicted", "The disk is full. " }
	p := newPool(t, guard{}, warmPod("well", 0), warmPod("killed", 0, killed), warmPod("evicted", 0, evicted))
	for name, want := range map[string]string{
		"well": "", "killed": "it ran out of memory (the limit is 1Gi)", "evicted": "its pod was evicted: The disk is full.", "gone": "its pod was deleted",
	} {
		if got := p.Lost(t.Context(), provider.Sandbox{Name: name, UID: name}); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAPodThatIsBeingDeletedIsLostOnlyWhenItCannotAnswer(t *testing.T) {
	deleted := func(graceLeft time.Duration, graceSeconds int64) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			*pod = *claimed(pod, pod.Name, task)
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(now.Add(graceLeft))), &graceSeconds
		}
	}
	withCondition := func(c corev1.PodCondition) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Status.Conditions = []corev1.PodCondition{c} }
	}
	evicted := withCondition(corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "Drain"})
	deadNode := withCondition(corev1.PodCondition{Type: corev1.PodReady, Reason: "NodeNotReady"})
	exited := func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
	}
	p := newPool(t, guard{}, warmPod("well", 0), warmPod("evicted", 0, deleted(time.Hour, 3600), evicted),
		warmPod("exited", 0, deleted(time.Hour, 3600), exited), warmPod("stranded", 0, deleted(time.Hour, 3600), deadNode),
		warmPod("released", 0, deleted(-time.Second, 1)))
	const gone = "its pod was deleted"
	for name, want := range map[string][2]string{
		"well": {"", ""}, "evicted": {"its pod was evicted (Drain)", ""},
		"exited": {gone, gone}, "stranded": {gone, gone}, "released": {gone, gone},
	} {
		sandbox := provider.Sandbox{Name: name, UID: name}
		if got := [2]string{p.Terminating(t.Context(), sandbox), p.Lost(t.Context(), sandbox)}; got != want {
			t.Errorf("%s: terminating and lost are %q, want %q", name, got, want)
		}
	}
	listed, _ := p.List(t.Context())
	if len(listed) != 3 || slices.ContainsFunc(listed, func(s provider.Listed) bool { return s.Name == "released" }) {
		t.Errorf("those that wait for their release: %+v", listed)
	}
}

func TestPullSecretsAreCopiedAndKeptFresh(t *testing.T) {
	p := newPool(t, guard{})
	p.settings.PullSecrets = []string{"registry"}
	sources := p.kube.CoreV1().Secrets("pilotlight")
	source := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "registry"}}
	if _, err := sources.Create(t.Context(), source, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	for _, password := range []string{"first", "rotated"} {
		source.Data = map[string][]byte{"password": []byte(password)}
		_, err := sources.Update(t.Context(), source, metav1.UpdateOptions{})
		err = errors.Join(err, p.copyPullSecrets(t.Context()))
		copied, missing := p.kube.CoreV1().Secrets("pilotlight-sandboxes").Get(t.Context(), "registry", metav1.GetOptions{})
		if err != nil || missing != nil || string(copied.Data["password"]) != password {
			t.Errorf("got %v (%v, %v)", copied, err, missing)
		}
	}
}

func TestTheRuntimeIsKnownEvenWhenNoPodIsWarmAnyMore(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `{"python":{"version":"3.13.1"}}`)
	}))
	defer service.Close()
	p := newPool(t, guard{}, warmPod("homeless", 0, starting, homeless), warmPod("good", 0, func(pod *corev1.Pod) {
		address := netip.MustParseAddrPort(service.Listener.Addr().String())
		pod.Status.PodIP, pod.Spec.Containers[0].Ports[0].ContainerPort = address.Addr().String(), int32(address.Port())
	}))
	p.learnRuntime(t.Context())
	service.Close()
	if runtime, err := p.Runtime(t.Context()); err != nil || runtime.Python.Version != "3.13.1" || runtime.Image != "runtime@digest" {
		t.Errorf("got %+v, %v", runtime, err)
	}
}
