package config

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/internal/quantity"
)

// defaultIdleTimeout applies to serverless instances where MCP_IDLE_TIMEOUT gives none.
const defaultIdleTimeout = 10 * time.Minute

// Instances is what the deployment decides for all MCP instances.
type Instances struct {
	// Serverless is whether a new instance that asks for no mode scales to zero.
	Serverless     bool
	IdleTimeout    time.Duration
	StartupTimeout time.Duration
	CallTimeout    time.Duration
	BridgeImage    string
	PullSecrets    []string
	Mirrors        Mirrors
	Packages       Packages
	Rollout        Rollout
	Volumes        Volumes
	Hibernation    Hibernation
	Workspaces     WorkspaceCaps
	Placement      Placement
	// PodLabels and PodAnnotations are the operator's own, for every instance's pods.
	PodLabels, PodAnnotations map[string]string
	// NamePrefix starts the name of each new Knative Service.
	NamePrefix string
	// MaxPods caps the instances that hold a pod.
	MaxPods int
	// StopTimeout is how long a stopped or deleted instance's pod may take to end.
	StopTimeout time.Duration

	MilliCPURequest, MilliCPULimit int64
	MemoryRequest, MemoryLimit     int64
}

// Mirrors are the package registries that tenants use in place of the public ones.
type Mirrors struct {
	NPM, PyPI string
}

// Env returns the variables that point npm, pip and uv at the mirrors.
func (m Mirrors) Env() map[string]string {
	env := map[string]string{}
	if m.NPM != "" {
		env["npm_config_registry"] = m.NPM
	}
	if m.PyPI != "" {
		env["PIP_INDEX_URL"], env["UV_DEFAULT_INDEX"] = m.PyPI, m.PyPI
	}
	return env
}

// Placement is the part of a pod spec that decides where tenant pods run.
type Placement struct {
	NodeSelector      map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration `json:"tolerations,omitempty"`
	Affinity          *corev1.Affinity    `json:"affinity,omitempty"`
	PriorityClassName string              `json:"priorityClassName,omitempty"`
}

func (i *Instances) settings() []setting {
	return slices.Concat([]setting{
		{
			names: names("MCP_IDLE_TIMEOUT", "AGENTAREA_MCP_IDLE_TIMEOUT"), fallback: "0",
			doc: "Above 0 (6s to 2h), new instances are serverless and sleep after this long. " +
				"At 0 they are always-on, and those that ask to be serverless sleep after 10m.",
			parse: i.parseIdleTimeout,
		},
		startupTimeoutSetting(&i.StartupTimeout),
		callTimeoutSetting(&i.CallTimeout),
		{
			names: names("MCP_BRIDGE_IMAGE"), required: true, doc: "The image that runs `command` instances.",
			parse: into(&i.BridgeImage, text),
		},
		{
			names: names("KUBERNETES_IMAGE_PULL_SECRETS"),
			doc:   "Pull secrets in Pilotlight's namespace, copied to every workspace's.",
			parse: into(&i.PullSecrets, list(objectName)),
		},
		{names: names("NPM_MIRROR_URL"), doc: "The registry for `npm` and `npx`.", parse: into(&i.Mirrors.NPM, httpURL)},
		{names: names("PYPI_MIRROR_URL"), doc: "The index for `pip`, `uv` and `uvx`.", parse: into(&i.Mirrors.PyPI, httpURL)},
		{
			names: names("KUBERNETES_INSTANCE_POD", "AGENTAREA_K8S_INSTANCE_POD"),
			doc:   "JSON or YAML for instances' pods: `nodeSelector`, `tolerations`, `affinity`, `priorityClassName`, `labels`, `annotations` and `imagePullSecrets`.",
			parse: i.parsePod,
		},
		{names: names("CONTAINER_NAME_PREFIX"), doc: "Starts the name of each new Knative Service.", parse: into(&i.NamePrefix, text)},
		maxPodsSetting(&i.MaxPods),
		{
			names: names("KUBERNETES_DEFAULT_CPU_LIMIT", "AGENTAREA_K8S_CPU_LIMIT", "DEFAULT_CPU_LIMIT", "AGENTAREA_MCP_CPU"), fallback: "1",
			doc: "An instance's CPU limit, unless its spec has one.", parse: into(&i.MilliCPULimit, quantity.CPU),
		},
		{
			names: names("KUBERNETES_DEFAULT_MEMORY_LIMIT", "AGENTAREA_K8S_MEMORY_LIMIT", "DEFAULT_MEMORY_LIMIT", "AGENTAREA_MCP_MEMORY"), fallback: "512Mi",
			doc: "An instance's memory limit, unless its spec has one.", parse: into(&i.MemoryLimit, quantity.Memory),
		},
		{
			names: names("KUBERNETES_DEFAULT_CPU_REQUEST", "AGENTAREA_K8S_CPU_REQUEST"), fallback: "100m",
			doc: "An instance's CPU request, up to its limit.", parse: into(&i.MilliCPURequest, quantity.CPU),
		},
		{
			names: names("KUBERNETES_DEFAULT_MEMORY_REQUEST", "AGENTAREA_K8S_MEMORY_REQUEST"), fallback: "256Mi",
			doc: "An instance's memory request, up to its limit.", parse: into(&i.MemoryRequest, quantity.Memory),
		},
	}, i.Packages.settings(), i.Rollout.settings(), i.Volumes.settings(),
		i.Hibernation.settings(), i.Workspaces.settings())
}

func (i *Instances) parseIdleTimeout(value string) error {
	d, err := duration(0, 2*time.Hour)(value)
	if err != nil || (d != 0 && d < 6*time.Second) || d%time.Second != 0 {
		return fmt.Errorf("%q is neither 0 nor whole seconds from 6s to 2h, which is what Knative can express", value)
	}
	i.Serverless, i.IdleTimeout = d > 0, d
	if d == 0 {
		i.IdleTimeout = defaultIdleTimeout
	}
	return nil
}

func (i *Instances) parsePod(value string) error {
	var pod struct {
		Placement        `json:",inline"`
		Labels           map[string]string             `json:"labels"`
		Annotations      map[string]string             `json:"annotations"`
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	}
	if err := yaml.UnmarshalStrict([]byte(value), &pod); err != nil {
		return fmt.Errorf("is not JSON or YAML with the fields in docs/reference/settings.md: %q", err.Error())
	}
	i.Placement, i.PodLabels, i.PodAnnotations = pod.Placement, pod.Labels, pod.Annotations
	for _, secret := range pod.ImagePullSecrets {
		if !slices.Contains(i.PullSecrets, secret.Name) {
			i.PullSecrets = append(i.PullSecrets, secret.Name)
		}
	}
	return nil
}

func maxPodsSetting(target *int) setting {
	return setting{
		names: names("MAX_CONTAINERS", "AGENTAREA_MCP_MAX_CONTAINERS"), fallback: "50",
		doc: "How many instances may hold a pod at once. Sleeping and `url` instances do not count.", parse: into(target, integer(1, 1_000_000)),
	}
}
