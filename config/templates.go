package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/internal/quantity"
)

// BaseTemplate names the template of a task that chooses none. The settings of the pool describe it.
const BaseTemplate = "base"

const maxTemplates = 50

var templateName = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]{0,38}[a-z0-9])?$`)

// Template is a kind of sandbox that a task may choose by name.
type Template struct {
	Name, Image string
	// Internet opens public addresses. Offline closes everything, even DNS and EGRESS_ALLOW.
	// With neither, a sandbox reaches just those two.
	Internet, Offline bool
	// Min and Max bound its warm pods.
	Min, Max int

	MilliCPURequest, MilliCPULimit int64
	MemoryRequest, MemoryLimit     int64
}

// WithoutInternet returns the template for a task that has turned the internet off.
// If the template was not offline already, the result has no minimum of warm pods: its pool follows demand.
func (t Template) WithoutInternet() Template {
	if !t.Offline {
		t.Internet, t.Offline, t.Min = false, true, 0
	}
	return t
}

// Templates are those of an installation: BaseTemplate, and then the others by name.
type Templates []Template

// Find returns the template of that name.
func (all Templates) Find(name string) (Template, bool) {
	i := slices.IndexFunc(all, func(t Template) bool { return t.Name == name })
	if i < 0 {
		return Template{}, false
	}
	return all[i], true
}

// Names returns the templates' names.
func (all Templates) Names() (names []string) {
	for _, t := range all {
		names = append(names, t.Name)
	}
	return names
}

// writtenTemplate is an entry of SANDBOX_TEMPLATES. What it leaves out is as in BaseTemplate,
// except that pool.min is 0.
type writtenTemplate struct {
	Image    string `json:"image"`
	Internet *bool  `json:"internet"`
	Pool     struct {
		Min int  `json:"min"`
		Max *int `json:"max"`
	} `json:"pool"`
	Resources struct {
		Requests writtenAmounts `json:"requests"`
		Limits   writtenAmounts `json:"limits"`
	} `json:"resources"`
}

type writtenAmounts struct {
	CPU    writtenAmount `json:"cpu"`
	Memory writtenAmount `json:"memory"`
}

// writtenAmount is text or a number.
type writtenAmount string

func (a *writtenAmount) UnmarshalJSON(value []byte) error {
	if json.Unmarshal(value, (*string)(a)) != nil {
		*a = writtenAmount(value)
	}
	return nil
}

func parseTemplates(value string) (map[string]writtenTemplate, error) {
	var written map[string]writtenTemplate
	if err := yaml.UnmarshalStrict([]byte(value), &written); err != nil {
		return nil, fmt.Errorf("is not JSON or YAML with image, resources, internet and pool: %.300q", err.Error())
	}
	if len(written) > maxTemplates {
		return nil, fmt.Errorf("has %d templates; the limit is %d", len(written), maxTemplates)
	}
	return written, nil
}

// completeTemplates fills in Templates. internet is whether BaseTemplate has it.
func (s *Sandboxes) completeTemplates(internet bool) error {
	if !s.Enabled {
		return nil
	}
	base := s.Pool.Base()
	base.Internet = internet
	s.Templates = Templates{base}
	if s.Provider != ProviderKubernetes && len(s.writtenTemplates) > 0 {
		return fmt.Errorf("SANDBOX_TEMPLATES: the provider %s runs only the template %s", s.Provider, BaseTemplate)
	}
	for _, name := range slices.Sorted(maps.Keys(s.writtenTemplates)) {
		template, err := s.writtenTemplates[name].complete(name, base)
		if err != nil {
			return fmt.Errorf("SANDBOX_TEMPLATES: %.50q: %w", name, err)
		}
		s.Templates = append(s.Templates, template)
	}
	return nil
}

// Base returns BaseTemplate as the pool's settings describe it. They do not say whether it has the internet.
func (p *Pool) Base() Template {
	return Template{
		Name: BaseTemplate, Image: p.RuntimeImage, Min: p.Min, Max: p.Max,
		MilliCPURequest: p.MilliCPURequest, MilliCPULimit: p.MilliCPULimit,
		MemoryRequest: p.MemoryRequest, MemoryLimit: p.MemoryLimit,
	}
}

func (w writtenTemplate) complete(name string, base Template) (Template, error) {
	t := base
	t.Name, t.Image = name, cmp.Or(strings.TrimSpace(w.Image), base.Image)
	if w.Internet != nil {
		t.Internet, t.Offline = *w.Internet, !*w.Internet
	}
	t.Min, t.Max = w.Pool.Min, max(w.Pool.Min, base.Max)
	if w.Pool.Max != nil {
		t.Max = *w.Pool.Max
	}
	switch {
	case name == BaseTemplate:
		return t, errors.New("this one is described by SANDBOX_RUNTIME_IMAGE and the other settings of the pool")
	case !templateName.MatchString(name):
		return t, errors.New("a name has up to 40 lower-case letters and digits, with any of . _ - between them")
	case t.Min < 0 || t.Min > t.Max || t.Max > maxWarmPods:
		return t, fmt.Errorf("pool.min (%d) and pool.max (%d) must be in order, from 0 to %d",
			t.Min, t.Max, maxWarmPods)
	}
	requests, limits := w.Resources.Requests, w.Resources.Limits
	err := cmp.Or(
		requests.CPU.read("requests.cpu", quantity.CPU, &t.MilliCPURequest),
		requests.Memory.read("requests.memory", quantity.Memory, &t.MemoryRequest),
		limits.CPU.read("limits.cpu", quantity.CPU, &t.MilliCPULimit),
		limits.Memory.read("limits.memory", quantity.Memory, &t.MemoryLimit))
	t.MilliCPURequest = min(t.MilliCPURequest, t.MilliCPULimit)
	t.MemoryRequest = min(t.MemoryRequest, t.MemoryLimit)
	return t, err
}

// read leaves the target alone if there is no amount.
func (a writtenAmount) read(field string, parse func(string) (int64, error), target *int64) error {
	if a == "" {
		return nil
	}
	amount, err := parse(string(a))
	if err != nil {
		return fmt.Errorf("resources.%s: %w", field, err)
	}
	*target = amount
	return nil
}
