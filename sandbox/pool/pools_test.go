package pool

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

var (
	base = settings.Base()
	big  = config.Template{Name: "big", Image: "big:1", Min: 1, Max: 3, MemoryLimit: 4 << 30}
	web  = config.Template{Name: "web", Image: "web:1", Internet: true, Max: 3, MemoryLimit: 2 << 30}
)

// newPools has a guard that refuses the sandboxes of the kind leaking.
func newPools(t *testing.T, templates config.Templates, leaking string, pods ...*corev1.Pod) *Pools {
	kube := fake.NewClientset()
	for _, pod := range pods {
		if err := kube.Tracker().Add(pod); err != nil {
			t.Fatal(err)
		}
	}
	offer := Offer{Templates: templates, Guards: map[string]Guard{}}
	for _, kind := range labels.SandboxKinds {
		offer.Guards[kind] = guard{}
	}
	offer.Guards[leaking] = guard{errors.New("the canary found a leak")}
	all, err := NewPools(t.Context(), nil, telemetry.Telemetry{}, kube, settings, offer, nil)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// madeFrom turns a warm pod into one of a template.
func madeFrom(kind string, of config.Template) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		signer, _ := protocol.NewSigner([]byte(settings.TokenSecret))
		made := template(settings.forTemplate(kind, of), signer.PublicKey())
		pod.Namespace, pod.Labels, pod.Spec = made.Namespace, made.Labels, made.Spec
	}
}

// plans says what each pool with any work would do.
func plans(all *Pools) string {
	work := map[string]string{}
	for key, p := range all.pools {
		todo := p.plan(p.cache.list(), now)
		if todo.create > 0 {
			work[key.kind+"/"+key.template] += fmt.Sprint("+", todo.create)
		}
		for _, pod := range todo.delete {
			work[key.kind+"/"+key.template] += "-" + pod.Name
		}
	}
	return fmt.Sprint(work)
}

func TestOnlyAMinimumOrDemandKeepsPodsWarm(t *testing.T) {
	if got, want := plans(newPools(t, config.Templates{base}, "")), "map[sandboxes/base:+2]"; got != want {
		t.Errorf("with no template: got %s, want %s", got, want)
	}
	all := newPools(t, config.Templates{base, big, web}, "")
	for _, p := range all.pools {
		if p.settings.kind == labels.OfflineSandboxes {
			p.podChanged(nil, warmPod("cold", 0, madeFrom(labels.OfflineSandboxes, web), leased))
		}
	}
	if got, want := plans(all), "map[sandboxes-offline/web:+1 sandboxes/base:+2 sandboxes/big:+1]"; got != want {
		t.Errorf("after one claim: got %s, want %s", got, want)
	}
}

func TestEachChoiceGetsAPodOfItsOwnPool(t *testing.T) {
	want := map[string]config.Template{
		"pilotlight-sandboxes/base": base, "pilotlight-sandboxes/big": big, "pilotlight-sandboxes-online/web": web,
		"pilotlight-sandboxes-offline/base": base.WithoutInternet(),
		"pilotlight-sandboxes-offline/web":  web.WithoutInternet(),
	}
	all := newPools(t, config.Templates{base, big, web}, "", warmPod("base", time.Hour),
		warmPod("big", 0, madeFrom(labels.Sandboxes, big)),
		warmPod("web", 0, madeFrom(labels.OnlineSandboxes, web)),
		warmPod("base", 0, madeFrom(labels.OfflineSandboxes, base)),
		warmPod("web", 0, madeFrom(labels.OfflineSandboxes, web)))
	for _, pod := range slices.Sorted(maps.Keys(want)) {
		got, err := all.ClaimFrom(t.Context(), want[pod], pod, task)
		if err != nil || got.Namespace+"/"+got.Name != pod || all.Lost(t.Context(), got) != "" {
			t.Errorf("got %+v and %v, want %s", got, err, pod)
		}
	}
}

func TestALeakRefusesOnlyTheSandboxesThatItConcerns(t *testing.T) {
	all := newPools(t, config.Templates{base}, labels.OfflineSandboxes,
		warmPod("open", 0), warmPod("closed", 0, madeFrom(labels.OfflineSandboxes, base)))
	if got, err := all.ClaimFrom(t.Context(), base.WithoutInternet(), "a", task); !errors.Is(err, provider.ErrFull) {
		t.Errorf("without the internet: got %+v, %v", got, err)
	}
	if _, err := all.Claim(t.Context(), "b", task); err != nil {
		t.Error(err)
	}
}

func TestARemovedTemplateLosesItsWarmPodsAndKeepsItsClaimedOnes(t *testing.T) {
	all := newPools(t, config.Templates{base, big}, "", warmPod("a", 0), warmPod("b", 0),
		warmPod("kept", 0, madeFrom(labels.Sandboxes, big)),
		warmPod("warm", 0, madeFrom(labels.OnlineSandboxes, web)),
		warmPod("claimed", 0, madeFrom(labels.OnlineSandboxes, web), leased))
	if got, want := plans(all), "map[sandboxes-online/base:-warm]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	listed, err := all.List(t.Context())
	if err != nil || len(listed) != 1 || all.Lost(t.Context(), listed[0].Sandbox) != "" {
		t.Fatalf("got %+v, %v", listed, err)
	}
	if err := all.Release(t.Context(), listed[0].Sandbox); err != nil {
		t.Fatal(err)
	}
	all.of(listed[0].Sandbox).cache.await(t.Context(), "claimed", func(pod *corev1.Pod) bool { return pod == nil })
	if all.Lost(t.Context(), listed[0].Sandbox) == "" {
		t.Error("the pod has outlived its release")
	}
}

func TestTheUsersHomeIsTheWorkspaceInBothRootModes(t *testing.T) {
	for mode, root := range map[string]string{"image": "", "chroot": protocol.ChrootDir} {
		s, volumes := settings, map[string]string{}
		s.RootMode = mode
		for _, mount := range template(s, "key").Spec.Containers[0].VolumeMounts {
			volumes[mount.MountPath] = mount.Name
		}
		if home := volumes[root+protocol.UserHomeDir]; home == "" || home != volumes[root+protocol.WorkspaceDir] {
			t.Errorf("%s: the mounts are %v", mode, volumes)
		}
	}
}
