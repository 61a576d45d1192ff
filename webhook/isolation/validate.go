package isolation

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
)

// identity lists the keys of the labels and annotations that say whose a pod is.
var identity = []string{labels.WorkspaceID, labels.TaskID}

// extraNetworks are Multus's requests for interfaces that NetworkPolicies do not cover.
var extraNetworks = []string{"k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"}

// podSecurity holds Kubernetes' own checks. The library's checks always make a valid evaluator.
var podSecurity, _ = policy.NewEvaluator(policy.DefaultChecks())

// faults collects every reason to refuse a pod, so that one answer names them all.
type faults []string

func (f *faults) addIf(broken bool, format string, args ...any) {
	if broken {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (f *faults) err() error {
	if len(*f) == 0 {
		return nil
	}
	return errors.New("the pod cannot be isolated: " + strings.Join(*f, "; "))
}

// Validate says why a new pod falls short of the profile, or returns nil. requester is the API server's name for who asks.
func (p Profile) Validate(pod *corev1.Pod, requester string) error {
	var f faults
	f.baseline(pod)
	p.checkPod(&f, pod)
	for c := range containers(&pod.Spec) {
		p.checkContainer(&f, pod, c)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
			limit := c.Resources.Limits[name]
			f.addIf(limit.Sign() <= 0, "container %q needs a limit on %s above 0", c.Name, name)
		}
	}
	if shared := pod.Spec.SecurityContext; shared != nil {
		f.addIf(!p.keepsImageUser() && !p.Chroot && ptr.Deref(shared.RunAsUser, User) == 0, "the pod's own runAsUser must not be root")
	}
	if labels.AreSandboxes(p.Tenants) {
		p.checkIdentity(&f, pod, &corev1.Pod{}, requester)
	}
	return f.err()
}

// ValidateUpdate judges only what an update changes, so that a pod admitted under an earlier profile can still be managed.
func (p Profile) ValidateUpdate(pod, old *corev1.Pod, requester string) error {
	var f faults
	for _, key := range append([]string{AttestationAnnotation, ProfileAnnotation}, extraNetworks...) {
		f.addIf(pod.Annotations[key] != old.Annotations[key], "the annotation %s cannot change after admission", key)
	}
	f.addIf(specDigest(pod) != specDigest(old), "images and resource limits are attested and cannot change; replace the pod instead")
	p.checkIdentity(&f, pod, old, requester)
	for c := range addedEphemeral(pod, old) {
		f.baseline(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{*c}}})
		p.checkContainer(&f, pod, c)
		// Root is harmless only behind this level's boundary, which an older pod may lack.
		p.checkRuntime(&f, &pod.Spec)
	}
	return f.err()
}

// baseline applies the Pod Security Standard of that name: privileged mode, host namespaces, paths and ports, and the like.
func (f *faults) baseline(pod *corev1.Pod) {
	level := psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}
	result := policy.AggregateCheckResults(podSecurity.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	f.addIf(!result.Allowed, "it would reach into the node through %s", result.ForbiddenDetail())
}

func (p Profile) checkRuntime(f *faults, spec *corev1.PodSpec) {
	f.addIf(ptr.Deref(spec.RuntimeClassName, "") != p.RuntimeClass,
		"runtimeClassName is %q, and the deployment's is %q", ptr.Deref(spec.RuntimeClassName, ""), p.RuntimeClass)
	f.addIf(p.Level == config.LevelUserNamespace && ptr.Deref(spec.HostUsers, true),
		"the level user-namespace needs hostUsers: false, which a cluster without user namespaces drops")
}

func (p Profile) checkPod(f *faults, pod *corev1.Pod) {
	spec := &pod.Spec
	p.checkRuntime(f, spec)
	f.addIf(spec.SecurityContext == nil || spec.SecurityContext.SeccompProfile == nil, "it needs a seccomp profile")
	f.addIf(ptr.Deref(spec.AutomountServiceAccountToken, true), "automountServiceAccountToken must be false, since tenants get no cluster credential")
	f.addIf(len(spec.ResourceClaims) > 0, "resourceClaims would hand it the node's devices")
	for _, v := range spec.Volumes {
		harmless := v.EmptyDir != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil ||
			v.Projected != nil || v.Image != nil
		f.addIf(!harmless && v.PersistentVolumeClaim == nil,
			"volume %q must be an emptyDir, configMap, secret, downwardAPI, projected or image volume", v.Name)
		f.addIf(v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
			return s.ServiceAccountToken != nil || s.PodCertificate != nil
		}), "volume %q holds a service-account token or certificate, and tenants get no cluster credential", v.Name)
	}
	p.checkClaim(f, pod)
	for _, key := range extraNetworks {
		f.addIf(pod.Annotations[key] != "", "the annotation %s asks for a network that NetworkPolicies do not cover", key)
	}
	if asked, ok := pod.Annotations[ProfileAnnotation]; ok && asked != volumeProfile {
		f.addIf(asked != Chroot || len(spec.Containers) == 0 || !p.chroots(pod, &spec.Containers[0]),
			"the profile %q is not on offer: chroot is for sandboxes, with the root mode chroot and a level above container", asked)
	}
}

func (p Profile) checkContainer(f *faults, pod *corev1.Pod, c *corev1.Container) {
	own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	f.addIf(ptr.Deref(own.AllowPrivilegeEscalation, true), "container %q must not allow privilege escalation", c.Name)
	capabilities := ptr.Deref(own.Capabilities, corev1.Capabilities{})
	f.addIf(!slices.Contains(capabilities.Drop, "ALL"), "container %q must drop all capabilities", c.Name)
	chroots := p.chroots(pod, c)
	for _, name := range capabilities.Add {
		f.addIf(!chroots || !slices.Contains(chrootCapabilities, name), "container %q adds the capability %s, which is beyond the profile", c.Name, name)
	}
	f.addIf(!chroots && !p.keepsImageUser() && ptr.Deref(user(&pod.Spec, c), 0) == 0,
		"container %q must not run as root, which only an instance may, at the level user-namespace or sandboxed", c.Name)
}

// checkIdentity lets the manager give a sandbox its workspace and task, and nobody change a pod's afterwards.
func (p Profile) checkIdentity(f *faults, pod, old *corev1.Pod, requester string) {
	isManager := requester == "system:serviceaccount:"+p.Installation+":pilotlight-manager"
	maySet := isManager && labels.AreSandboxes(p.Tenants)
	check := func(kind string, now, before map[string]string) {
		for _, key := range identity {
			value, has := now[key]
			earlier, had := before[key]
			f.addIf(had && (!has || value != earlier), "the %s %s cannot change, since a pod serves one owner for life", kind, key)
			f.addIf(!had && has && !maySet, "the %s %s is set only by the manager, when it claims a sandbox", kind, key)
		}
	}
	check("label", pod.Labels, old.Labels)
	check("annotation", pod.Annotations, old.Annotations)
}
