package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/quantity"
)

// The names of the caps, which refusals quote.
const (
	MaxSandboxesName = "SANDBOX_MAX_PER_WORKSPACE"
	MaxQueuedName    = "SANDBOX_MAX_QUEUED_PER_WORKSPACE"
)

// The providers of sandboxes.
const (
	ProviderKubernetes  = "kubernetes"
	ProviderOpenSandbox = "opensandbox"
)

const maxWarmPods = 5000

var sandboxProviders = []string{ProviderKubernetes, ProviderOpenSandbox}

// Sandboxes is what the deployment decides for all sandboxes.
type Sandboxes struct {
	Enabled  bool
	Provider string
	// An empty secret refuses every call.
	ControlSecret, FileSecret, InspectionSecret, CleanupSecret string
	// Manifest replaces the measured runtime manifest.
	Manifest json.RawMessage
	// Retention is how long an unused task is kept. Zero is for ever.
	Retention time.Duration

	Pool        Pool
	OpenSandbox OpenSandbox
	Leases      Leases
	Executions  Executions
	Workspace   Workspace
	Live        Live
	// Templates always has BaseTemplate, if sandboxes are enabled.
	Templates Templates

	writtenTemplates map[string]writtenTemplate
}

// Pool is the kubernetes provider's settings.
type Pool struct {
	Min, Max                      int
	RootMode                      string
	RuntimeImage, ActivationImage string
	Port                          int
	TokenSecret                   string
	Placement                     Placement
	// PodLabels and PodAnnotations are the operator's own, for every sandbox's pod.
	PodLabels, PodAnnotations map[string]string
	// TerminationGrace is the time for saving the files of a pod that is evicted.
	TerminationGrace time.Duration

	MilliCPURequest, MilliCPULimit int64
	MemoryRequest, MemoryLimit     int64
}

// Leases say how long tasks keep their sandboxes, and how many.
type Leases struct {
	LeaseTTL, IdleTTL time.Duration
	MaxPerWorkspace   int
	// SaveTimeout is how long a sandbox is kept after saving it for its release has first failed.
	SaveTimeout time.Duration
}

// Executions bound the life of commands and their records.
type Executions struct {
	DefaultTimeout, MaxTimeout    time.Duration
	QueueTimeout, CompletionGrace time.Duration
	RecordTTL                     time.Duration
	MaxQueuedPerWorkspace         int
}

func (s *Sandboxes) settings() []setting {
	return slices.Concat([]setting{
		{names: names("SANDBOX_ENABLED"), fallback: "true", doc: "Whether to serve the sandbox routes.", parse: into(&s.Enabled, boolean)},
		{
			names: names("SANDBOX_PROVIDER", "AGENTAREA_SANDBOX_PROVIDER"),
			doc:   "What runs sandboxes: `kubernetes` or `opensandbox`. Required with sandboxes.", parse: into(&s.Provider, text),
		},
		{
			names: names("SANDBOX_CONTROL_AUTH_SECRET", "AGENTAREA_SANDBOX_CONTROL_SECRET", "AGENTAREA_SBX_CONTROL_SECRET"),
			doc:   "The key of execution tokens, 32 bytes or more. Unset, every call is refused.", parse: into(&s.ControlSecret, secret),
		},
		{
			names: names("SANDBOX_FILE_AUTH_SECRET", "AGENTAREA_SANDBOX_FILE_SECRET"),
			doc:   "The secret of the file and artifact routes. Unset, every call is refused.", parse: into(&s.FileSecret, text),
		},
		{
			names: names("SANDBOX_INSPECTION_AUTH_SECRET", "AGENTAREA_SANDBOX_INSPECT_SECRET"),
			doc:   "The secret of `/sandbox/sessions`. Unset, every call is refused.", parse: into(&s.InspectionSecret, text),
		},
		{
			names: names("SANDBOX_CLEANUP_AUTH_SECRET", "AGENTAREA_SANDBOX_CLEANUP_SECRET"),
			doc:   "The secret of `/sandbox/task`. Unset, every call is refused.", parse: into(&s.CleanupSecret, text),
		},
		{
			names: names("SANDBOX_RUNTIME_MANIFEST_JSON", "AGENTAREA_SANDBOX_MANIFEST_JSON"),
			doc:   "The answer of `/runtime/manifest`. Unset, it is measured in a sandbox.", parse: into(&s.Manifest, runtimeManifest),
		},
		{
			names: names("SANDBOX_TASK_RETENTION"), parse: into(&s.Retention, retention),
			doc: "How long after its last use a task is purged, such as `30d` or `12h`. Unset, it is kept.",
		},
		{
			names: names("SANDBOX_TEMPLATES"), parse: into(&s.writtenTemplates, parseTemplates),
			doc: "JSON or YAML for the [templates](../sandboxes.md#templates) beside `base`, by name: " +
				"`image`, `resources`, `internet` and `pool`.",
		},
	}, s.Pool.settings(), s.OpenSandbox.settings(), s.Leases.settings(), s.Executions.settings(),
		s.Workspace.settings(), s.Live.settings())
}

func (p *Pool) settings() []setting {
	return []setting{
		{
			names: names("SANDBOX_POOL_MIN"), fallback: "2", doc: "The fewest warm pods.",
			parse: into(&p.Min, integer(0, maxWarmPods)),
		},
		{
			names: names("SANDBOX_POOL_MAX"), fallback: "20", doc: "The most warm pods. 0 turns the pool off.",
			parse: into(&p.Max, integer(0, maxWarmPods)),
		},
		{
			names: names("SANDBOX_ROOT_MODE"), fallback: "image",
			doc: "`image`: pods run the runtime image. `chroot`: generic pods unpack it.", parse: into(&p.RootMode, oneOf("image", "chroot")),
		},
		{names: names("SANDBOX_RUNTIME_IMAGE"), doc: "The image that commands run in. Required with `kubernetes`.", parse: into(&p.RuntimeImage, text)},
		{
			names: names("SANDBOX_ACTIVATION_IMAGE"),
			doc:   "The image of the activation service. Required with `kubernetes`.", parse: into(&p.ActivationImage, text),
		},
		{
			names: names("SANDBOX_ACTIVATION_PORT"), fallback: "8080",
			doc: "The activation service's port, on the pod's address.", parse: into(&p.Port, integer(1024, 65535)),
		},
		{
			names: names("SANDBOX_POD_TOKEN_SECRET"),
			doc:   "What the key of the pods' tokens is derived from, 32 bytes or more. Required with sandboxes. A change replaces every sandbox.",
			parse: into(&p.TokenSecret, secret),
		},
		{
			names: names("SANDBOX_POD"),
			doc: "JSON or YAML for sandbox pods: `nodeSelector`, `tolerations`, `affinity`, `priorityClassName`, " +
				"`labels` and `annotations`.",
			parse: p.parsePod,
		},
		{
			names: names("SANDBOX_TERMINATION_GRACE"), fallback: "5m",
			doc:   "The grace period of a sandbox's pod, in which an evicted one is saved. A saved pod ends at once.",
			parse: into(&p.TerminationGrace, duration(time.Second, 24*time.Hour)),
		},
		{names: names("SANDBOX_CPU_LIMIT"), fallback: "1", doc: "A sandbox's CPU limit.", parse: into(&p.MilliCPULimit, quantity.CPU)},
		{names: names("SANDBOX_MEMORY_LIMIT"), fallback: "1Gi", doc: "A sandbox's memory limit.", parse: into(&p.MemoryLimit, quantity.Memory)},
		{
			names: names("SANDBOX_CPU_REQUEST"), fallback: "100m",
			doc: "A sandbox's CPU request, up to its limit.", parse: into(&p.MilliCPURequest, quantity.CPU),
		},
		{
			names: names("SANDBOX_MEMORY_REQUEST"), fallback: "256Mi",
			doc: "A sandbox's memory request, up to its limit.", parse: into(&p.MemoryRequest, quantity.Memory),
		},
	}
}

func (p *Pool) parsePod(value string) error {
	var pod struct {
		Placement   `json:",inline"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	}
	if err := yaml.UnmarshalStrict([]byte(value), &pod); err != nil {
		return fmt.Errorf("is not JSON or YAML with the fields in docs/reference/settings.md: %q", err.Error())
	}
	problems := metavalidation.ValidateLabels(pod.Labels, field.NewPath("labels"))
	problems = append(problems, apivalidation.ValidateAnnotations(pod.Annotations, field.NewPath("annotations"))...)
	for kind, values := range map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations} {
		for key := range values {
			if strings.HasPrefix(key, labels.Prefix) || key == labels.ManagedBy {
				problems = append(problems, field.Forbidden(field.NewPath(kind).Key(key), "Pilotlight sets this key"))
			}
		}
	}
	p.Placement, p.PodLabels, p.PodAnnotations = pod.Placement, pod.Labels, pod.Annotations
	return problems.ToAggregate()
}

func (l *Leases) settings() []setting {
	const week = 7 * 24 * time.Hour
	return []setting{
		{
			names: names("SANDBOX_TASK_LEASE_TTL", "AGENTAREA_SANDBOX_LEASE_TTL"), fallback: "2h",
			doc: "How long a request keeps its sandbox without a heartbeat, as after a manager's crash.", parse: into(&l.LeaseTTL, duration(3*time.Second, week)),
		},
		{
			names: names("SANDBOX_TASK_IDLE_TTL", "AGENTAREA_SANDBOX_IDLE_TTL"), fallback: "15m",
			doc: "How long a task keeps its sandbox after its last request.", parse: into(&l.IdleTTL, duration(0, week)),
		},
		{
			names: names("SANDBOX_SAVE_TIMEOUT"), fallback: "1h",
			doc:   "How long a sandbox that is due for release is kept while its files cannot be saved. Then they are lost.",
			parse: into(&l.SaveTimeout, duration(0, week)),
		},
		{
			names: names(MaxSandboxesName), fallback: "20",
			doc: "The most sandboxes that a workspace has at once.", parse: into(&l.MaxPerWorkspace, integer(1, 100_000)),
		},
	}
}

func (e *Executions) settings() []setting {
	upToADay := duration(time.Second, 24*time.Hour)
	return []setting{
		{
			names: names("SANDBOX_DEFAULT_EXECUTION_TIMEOUT_SECONDS", "AGENTAREA_SANDBOX_EXEC_SECONDS"), fallback: "120",
			doc: "The timeout of a command that gives none, up to the longest.", parse: into(&e.DefaultTimeout, upToADay),
		},
		{
			names: names("SANDBOX_MAX_EXECUTION_TIMEOUT_SECONDS", "AGENTAREA_SANDBOX_MAX_EXEC_SECONDS"), fallback: "1800",
			doc: "The longest timeout that a command may ask for.", parse: into(&e.MaxTimeout, upToADay),
		},
		{
			names: names("SANDBOX_EXECUTION_QUEUE_TIMEOUT", "AGENTAREA_SANDBOX_QUEUE_TIMEOUT"), fallback: "5m",
			doc: "How long an execution may wait for its turn and its sandbox.", parse: into(&e.QueueTimeout, upToADay),
		},
		{
			names: names("SANDBOX_EXECUTION_COMPLETION_GRACE", "AGENTAREA_SANDBOX_COMPLETION_GRACE"), fallback: "1m",
			doc: "How long storing a command's output and files is retried.", parse: into(&e.CompletionGrace, upToADay),
		},
		{
			names: names("SANDBOX_EXECUTION_RECORD_TTL", "AGENTAREA_SANDBOX_RECORD_TTL"), fallback: "24h",
			doc: "How long an ended execution can be read.", parse: into(&e.RecordTTL, duration(time.Second, 365*24*time.Hour)),
		},
		{
			names: names(MaxQueuedName), fallback: "200",
			doc: "The most executions that a workspace may have queued.", parse: into(&e.MaxQueuedPerWorkspace, integer(1, 10_000)),
		},
	}
}

// retention erases files, so it takes no bare number and no "6m": their writer may have meant days or months.
func retention(value string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 36500
	value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
	if value == "0" {
		return 0, nil
	}
	for suffix, unit := range map[string]time.Duration{"h": time.Hour, "d": day} {
		number, found := strings.CutSuffix(value, suffix)
		if count, err := strconv.Atoi(number); found && err == nil && count >= 0 && count <= longest {
			return time.Duration(count) * unit, nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a whole number of days or hours up to %d, such as 30d or 12h", value, longest)
}

func runtimeManifest(value string) (json.RawMessage, error) {
	var head struct {
		SchemaVersion int `json:"schema_version"`
	}
	if json.Unmarshal([]byte(value), &head) != nil || head.SchemaVersion != 2 {
		return nil, errors.New(`is not a JSON object with "schema_version": 2`)
	}
	return json.RawMessage(value), nil
}

// check covers what no single setting can: what is required only with sandboxes, and what must agree.
func (s *Sandboxes) check() error {
	if !s.Enabled {
		return nil
	}
	if err := s.checkProvider(); err != nil {
		return err
	}
	s.Executions.DefaultTimeout = min(s.Executions.DefaultTimeout, s.Executions.MaxTimeout)
	if s.Provider == ProviderOpenSandbox {
		return cmp.Or(s.OpenSandbox.check(s.Pool.TokenSecret), s.Workspace.check())
	}
	return cmp.Or(s.Pool.check(), s.Workspace.check())
}

func (s *Sandboxes) checkProvider() error {
	known := strings.Join(sandboxProviders, ", ")
	switch given := strings.Fields(strings.ToLower(strings.NewReplacer(",", " ", ";", " ").Replace(s.Provider))); {
	case len(given) == 0:
		return fmt.Errorf("SANDBOX_PROVIDER is not set; name one of %s, or set SANDBOX_ENABLED=false", known)
	case len(given) > 1:
		return fmt.Errorf("SANDBOX_PROVIDER: %.80q names %d providers; name exactly one, since there is no fallback", s.Provider, len(given))
	case !slices.Contains(sandboxProviders, given[0]):
		return fmt.Errorf("SANDBOX_PROVIDER: %.80q is not one of %s", s.Provider, known)
	default:
		s.Provider = given[0]
		return nil
	}
}

// requireAll names those of a provider's settings that are empty.
func requireAll(provider string, values map[string]string) error {
	var missing []string
	for name, value := range values {
		if value == "" {
			missing = append(missing, name)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return fmt.Errorf("the sandbox provider %s needs %s", provider, strings.Join(missing, ", "))
	}
	return nil
}

func (p *Pool) check() error {
	if err := requireAll(ProviderKubernetes, map[string]string{
		"SANDBOX_RUNTIME_IMAGE": p.RuntimeImage, "SANDBOX_ACTIVATION_IMAGE": p.ActivationImage, "SANDBOX_POD_TOKEN_SECRET": p.TokenSecret,
	}); err != nil {
		return err
	}
	if p.Max > 0 && p.Min > p.Max {
		return fmt.Errorf("SANDBOX_POOL_MIN (%d) is above SANDBOX_POOL_MAX (%d)", p.Min, p.Max)
	}
	p.Min = min(p.Min, p.Max)
	p.MilliCPURequest, p.MemoryRequest = min(p.MilliCPURequest, p.MilliCPULimit), min(p.MemoryRequest, p.MemoryLimit)
	return nil
}
