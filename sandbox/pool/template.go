package pool

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/podmeta"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

// templateLabel holds a digest of all that the manager put in a pod.
const templateLabel = labels.Prefix + "template"

// Settings are all that decides a pod.
type Settings struct {
	config.Pool
	Owner       labels.Owner
	Mirrors     config.Mirrors
	PullSecrets []string

	// kind is one of labels.SandboxKinds, and name is the value of labels.Template. Both are empty by default.
	kind, name string
}

func (s Settings) namespace() string {
	return s.Owner.SandboxNamespaceOf(cmp.Or(s.kind, labels.Sandboxes))
}

// forTemplate returns the settings of a template's pool.
func (s Settings) forTemplate(kind string, t config.Template) Settings {
	s.kind, s.RuntimeImage, s.Min, s.Max = kind, t.Image, t.Min, t.Max
	s.MilliCPURequest, s.MilliCPULimit = t.MilliCPURequest, t.MilliCPULimit
	s.MemoryRequest, s.MemoryLimit = t.MemoryRequest, t.MemoryLimit
	if t.Name != config.BaseTemplate {
		s.name = t.Name
	}
	return s
}

// template is a warm pod, in the shape that package protocol describes. Its security settings are left to the webhook.
func template(s Settings, publicKey string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "sandbox-", Namespace: s.namespace(),
			Labels: s.Owner.Labels(), Annotations: map[string]string{},
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(max(int64(s.TerminationGrace.Seconds()), releaseGraceSeconds)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			NodeSelector:                  s.Placement.NodeSelector,
			Tolerations:                   s.Placement.Tolerations,
			Affinity:                      s.Placement.Affinity,
			PriorityClassName:             s.Placement.PriorityClassName,
		},
	}
	maps.Copy(pod.Labels, s.PodLabels)
	maps.Copy(pod.Annotations, s.PodAnnotations)
	if s.name != "" {
		pod.Labels[labels.Template] = s.name
	}
	if s.kind == labels.OfflineSandboxes {
		// The policy closes the name servers. This has a lookup fail at once, and not after its timeouts.
		pod.Spec.DNSPolicy = corev1.DNSNone
		pod.Spec.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
	}
	podmeta.RefuseSidecar(&pod.ObjectMeta)
	for _, name := range s.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	mount := func(name, path string) corev1.VolumeMount {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		return corev1.VolumeMount{Name: name, MountPath: path}
	}
	// There is no probe: the manager's own calls tell sooner whether the service answers.
	main := corev1.Container{
		Name:  "sandbox",
		Env:   environment(s, publicKey),
		Ports: []corev1.ContainerPort{{Name: "activation", ContainerPort: int32(s.Port)}},
		Resources: corev1.ResourceRequirements{
			Requests: amounts(s.MilliCPURequest, s.MemoryRequest), Limits: amounts(s.MilliCPULimit, s.MemoryLimit),
		},
		SecurityContext: &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)},
	}

	root := ""
	if protocol.RootMode(s.RootMode) == protocol.ChrootMode {
		root = protocol.ChrootDir
		pod.Annotations[isolation.ProfileAnnotation] = isolation.Chroot
		main.Image, main.Command = s.ActivationImage, []string{protocol.Program, "serve"}
		main.VolumeMounts = []corev1.VolumeMount{mount("image", root+protocol.ImageDir)}
	} else {
		install := mount("activation", protocol.InstallDir)
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "install", Image: s.ActivationImage, Command: []string{protocol.Program, "install", protocol.InstalledProgram},
			VolumeMounts: []corev1.VolumeMount{install}, Resources: main.Resources, SecurityContext: main.SecurityContext,
		}}
		install.ReadOnly = true
		main.Image, main.Command = s.RuntimeImage, []string{protocol.InstalledProgram, "serve"}
		main.VolumeMounts = []corev1.VolumeMount{install}
	}
	main.VolumeMounts = append(main.VolumeMounts,
		mount("workspace", root+protocol.WorkspaceDir),
		mount("home", root+protocol.HomeDir),
		mount("tmp", root+protocol.TempDir),
		corev1.VolumeMount{Name: "workspace", MountPath: root + protocol.UserHomeDir})
	pod.Spec.Containers = []corev1.Container{main}

	encoded, _ := json.Marshal(pod) // A pod always encodes.
	pod.Labels[templateLabel] = labels.Hash(16, string(encoded), s.RuntimeImage)
	pod.Labels[labels.Status] = string(provider.Waiting)
	s.annotateForEviction(pod)
	return pod
}

func environment(s Settings, publicKey string) []corev1.EnvVar {
	values := s.Mirrors.Env()
	// Unlike npm and uv, pip ignores an index over plain HTTP unless it is told to trust it.
	if index, err := url.Parse(s.Mirrors.PyPI); err == nil && index.Scheme == "http" {
		values["PIP_TRUSTED_HOST"] = index.Host
	}
	values[protocol.EnvPublicKey] = publicKey
	values[protocol.EnvRootMode] = s.RootMode
	values[protocol.EnvPort] = strconv.Itoa(s.Port)

	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	env := []corev1.EnvVar{field(protocol.EnvPodUID, "metadata.uid"), field(protocol.EnvAddress, "status.podIP")}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(values[name], "$", "$$")})
	}
	return env
}

func amounts(milliCPU, memory int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
	}
}

// claimed returns a copy of a pod that belongs to the task.
func claimed(pod *corev1.Pod, leaseID string, task protocol.Task) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Labels[labels.Status], pod.Labels[labels.LeaseID] = string(provider.Activating), leaseID
	for key, id := range map[string]string{labels.WorkspaceID: task.WorkspaceID, labels.TaskID: task.TaskID} {
		pod.Labels[key] = labels.Value(id)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, id)
	}
	return pod
}
