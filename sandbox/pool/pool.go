// Package pool is the sandbox provider "kubernetes": it keeps warm pods of each template, and hands each to one
// task, once. The pods' security is left to the webhook, and how long a task keeps one to package lease.
package pool

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/podstatus"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

const (
	// callTimeout bounds a call to the API server.
	callTimeout = 15 * time.Second
	// releaseGraceSeconds is the grace period of a pod that has nothing to save. With 0 the API server would
	// forget the pod before the kubelet has ended it.
	releaseGraceSeconds int64 = 1
)

// Guard is what the pool needs from the part of Pilotlight that keeps tenants apart.
type Guard interface {
	// Check says why new sandboxes must be refused, or returns nil.
	Check() error
	// Protect gives a namespace its NetworkPolicies.
	Protect(ctx context.Context, namespace string) error
	// Recheck returns nil if a pod was admitted under today's profile and policies.
	Recheck(*corev1.Pod) error
	// Level names the isolation of a pod that passes Recheck.
	Level() string
}

// ImageSource supplies the layers that a pod unpacks in chroot mode.
type ImageSource func(context.Context) (*protocol.Image, error)

// Pool implements provider.Provider, with the pods of one template in one namespace.
type Pool struct {
	log       *slog.Logger
	settings  Settings
	kube      kubernetes.Interface
	pods      coreclient.PodInterface
	guard     Guard
	image     ImageSource // nil in image mode
	leads     func() bool
	signer    *protocol.Signer
	transport http.RoundTripper
	template  *corev1.Pod

	// neighbours holds the value of labels.Template of each pool in the namespace. They share the cache.
	neighbours map[string]bool

	cache  *podCache
	demand demand
	misses telemetry.Counter
	// taken holds the UIDs of the warm pods that this replica is claiming or has claimed, until its cache agrees.
	taken   sync.Map
	runtime runtimeCache
}

// New returns a pool whose cache stays current until ctx ends. It makes warm pods only in Run, and while leads is true.
func New(ctx context.Context, log *slog.Logger, t telemetry.Telemetry, kube kubernetes.Interface, settings Settings,
	guard Guard, image ImageSource, leads func() bool,
) (*Pool, error) {
	p, err := unstarted(log, kube, settings, guard, image, leads)
	if err != nil {
		return nil, err
	}
	if err := share(ctx, []*Pool{p}); err != nil {
		return nil, err
	}
	register(t, leads, []*Pool{p})
	return p, nil
}

func unstarted(log *slog.Logger, kube kubernetes.Interface, settings Settings, guard Guard, image ImageSource,
	leads func() bool,
) (*Pool, error) {
	signer, err := protocol.NewSigner([]byte(settings.TokenSecret))
	if err != nil {
		return nil, err
	}
	return &Pool{
		log: log, settings: settings, kube: kube, pods: kube.CoreV1().Pods(settings.namespace()),
		guard: guard, image: image, leads: leads,
		signer: signer, transport: protocol.NewTransport(), template: template(settings, signer.PublicKey()),
	}, nil
}

// share protects the one namespace of the pools, and gives them a cache of its pods.
func share(ctx context.Context, pools []*Pool) error {
	first := pools[0]
	if err := first.guard.Protect(ctx, first.template.Namespace); err != nil {
		return err
	}
	cache, err := watchPods(ctx, first.kube, first.settings, func(old, pod *corev1.Pod) {
		for _, p := range pools {
			p.podChanged(old, pod)
		}
	})
	neighbours := map[string]bool{}
	for _, p := range pools {
		neighbours[p.settings.name] = true
		p.cache, p.neighbours = cache, neighbours
	}
	return err
}

// owns reports whether a pod is this pool's to keep or delete. The base template's takes those that have no pool.
func (p *Pool) owns(pod *corev1.Pod) bool {
	name := pod.Labels[labels.Template]
	return name == p.settings.name || p.settings.name == "" && !p.neighbours[name]
}

// podChanged takes a pod as it was and as it is. Either may be nil.
func (p *Pool) podChanged(old, pod *corev1.Pod) {
	if old != nil && isWarm(old) && (pod == nil || !isWarm(pod)) {
		p.taken.Delete(old.UID)
	}
	claimed := pod != nil && pod.Labels[labels.LeaseID] != "" && (old == nil || isWarm(old))
	if claimed && pod.Labels[labels.Template] == p.settings.name {
		p.demand.note(time.Now())
	}
}

// Client implements provider.Provider.
func (p *Pool) Client(s provider.Sandbox) protocol.Client {
	return protocol.Client{Transport: p.transport, Signer: p.signer, Address: s.Address, PodUID: s.UID, Task: s.Task}
}

func describe(pod *corev1.Pod) provider.Sandbox {
	task := protocol.Task{WorkspaceID: pod.Annotations[labels.WorkspaceID], TaskID: pod.Annotations[labels.TaskID]}
	s := provider.Sandbox{
		LeaseID:   pod.Labels[labels.LeaseID],
		Task:      task,
		Name:      pod.Name,
		UID:       string(pod.UID),
		Namespace: pod.Namespace,
	}
	main := pod.Spec.Containers[0]
	s.CPU, s.Memory = main.Resources.Limits.Cpu().String(), main.Resources.Limits.Memory().String()
	if len(main.Ports) > 0 {
		s.Address = net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(main.Ports[0].ContainerPort)))
	}
	return s
}

// Lost implements provider.Provider.
func (p *Pool) Lost(ctx context.Context, s provider.Sandbox) string {
	pod := p.cache.get(s.Name)
	if pod == nil {
		// The cache may not have seen a pod that another replica has just made.
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		var err error
		if pod, err = p.pods.Get(ctx, s.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return "its pod was deleted"
		} else if err != nil {
			return ""
		}
	}
	if string(pod.UID) != s.UID {
		return "its pod was deleted"
	}
	if inGracePeriod(pod, time.Now()) {
		return ""
	}
	return endReason(pod)
}

// Terminating implements provider.TerminationReporter.
func (p *Pool) Terminating(_ context.Context, s provider.Sandbox) string {
	if pod := p.cache.get(s.Name); pod != nil && string(pod.UID) == s.UID {
		return podstatus.Deleted(pod)
	}
	return ""
}

// List implements provider.Provider.
func (p *Pool) List(context.Context) (listed []provider.Listed, _ error) {
	for _, pod := range p.cache.list() {
		// A pod that someone else is deleting waits for its release.
		released := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds <= releaseGraceSeconds
		if pod.Labels[labels.LeaseID] != "" && !released {
			listed = append(listed, provider.Listed{Sandbox: describe(pod), State: provider.State(pod.Labels[labels.Status])})
		}
	}
	return listed, nil
}

// Mark implements provider.Provider.
func (p *Pool) Mark(ctx context.Context, s provider.Sandbox, state provider.State) error {
	return p.setMetadata(ctx, s.Name, "labels", labels.Status, string(state))
}

func (p *Pool) setMetadata(ctx context.Context, name, kind, key, value string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := p.patchMetadata(ctx, name, map[string]any{kind: map[string]string{key: value}}); err != nil {
		return fmt.Errorf("set %s on pod %s: %w", key, name, err)
	}
	return nil
}

// patchMetadata does nothing to a pod that is gone.
func (p *Pool) patchMetadata(ctx context.Context, name string, metadata map[string]any) error {
	patch, _ := json.Marshal(map[string]any{"metadata": metadata}) // Text and API types always encode.
	_, err := p.pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Release implements provider.Provider.
func (p *Pool) Release(ctx context.Context, s provider.Sandbox) error {
	return p.delete(ctx, s.Name, metav1.Preconditions{UID: new(types.UID(s.UID))})
}

// delete does nothing to a pod that no longer meets the preconditions.
func (p *Pool) delete(ctx context.Context, name string, only metav1.Preconditions) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: &only, GracePeriodSeconds: new(releaseGraceSeconds)}
	err := p.pods.Delete(ctx, name, options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete pod %s: %w", name, err)
	}
	return nil
}
