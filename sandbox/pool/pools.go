package pool

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

// Offer is what Pools run.
type Offer struct {
	Templates config.Templates
	// Guards has one for each of labels.SandboxKinds.
	Guards map[string]Guard
	// Images has a source for each template's image in chroot mode, and is empty otherwise.
	Images map[string]ImageSource
}

// Pools is a Pool for each template, and another for its sandboxes without the internet. A pod's network is
// its namespace's, since a change of its labels would take effect only some time after the task has begun.
type Pools struct {
	templates config.Templates
	pools     map[poolKey]*Pool
	// byNamespace has the pool of the base template in each. It serves any claimed pod there.
	byNamespace map[string]*Pool
	base        *Pool
}

// poolKey has one of labels.SandboxKinds, and a template's name.
type poolKey struct{ kind, template string }

// KindOf says which of labels.SandboxKinds runs a template's pods.
func KindOf(template config.Template, all config.Templates) string {
	base, _ := all.Find(config.BaseTemplate)
	switch {
	case template.Offline:
		return labels.OfflineSandboxes
	case template.Internet && !base.Internet:
		return labels.OnlineSandboxes
	}
	return labels.Sandboxes
}

// NewPools is New, for all templates.
func NewPools(ctx context.Context, log *slog.Logger, t telemetry.Telemetry, kube kubernetes.Interface,
	settings Settings, offer Offer, leads func() bool,
) (*Pools, error) {
	wanted := map[poolKey]config.Template{
		// This one makes no pod, but looks after those of templates that have been removed.
		{labels.OnlineSandboxes, config.BaseTemplate}: {Name: config.BaseTemplate},
	}
	for _, template := range offer.Templates {
		for _, variant := range []config.Template{template, template.WithoutInternet()} {
			wanted[poolKey{KindOf(variant, offer.Templates), variant.Name}] = variant
		}
	}
	all := &Pools{templates: offer.Templates, pools: map[poolKey]*Pool{}, byNamespace: map[string]*Pool{}}
	for _, kind := range labels.SandboxKinds {
		var neighbours []*Pool
		for key, template := range wanted {
			if key.kind != kind {
				continue
			}
			own := settings.forTemplate(kind, template)
			p, err := unstarted(log, kube, own, offer.Guards[kind], offer.Images[template.Image], leads)
			if err != nil {
				return nil, err
			}
			all.pools[key], neighbours = p, append(neighbours, p)
		}
		if err := share(ctx, neighbours); err != nil {
			return nil, err
		}
		all.byNamespace[settings.Owner.SandboxNamespaceOf(kind)] = all.pools[poolKey{kind, config.BaseTemplate}]
	}
	all.base = all.pools[poolKey{labels.Sandboxes, config.BaseTemplate}]
	register(t, leads, slices.Collect(maps.Values(all.pools)))
	return all, nil
}

// Run implements provider.Provider.
func (all *Pools) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, p := range all.pools {
		running.Go(func() { p.Run(ctx) })
	}
	running.Wait()
}

// Templates implements provider.Templated.
func (all *Pools) Templates() config.Templates { return all.templates }

// ClaimFrom implements provider.Templated.
func (all *Pools) ClaimFrom(ctx context.Context, template config.Template, leaseID string, task protocol.Task,
) (provider.Sandbox, error) {
	p := all.pools[poolKey{KindOf(template, all.templates), template.Name}]
	if p == nil {
		return provider.Sandbox{}, fmt.Errorf("the template %q has no pool", template.Name)
	}
	return p.Claim(ctx, leaseID, task)
}

// Claim implements provider.Provider.
func (all *Pools) Claim(ctx context.Context, leaseID string, task protocol.Task) (provider.Sandbox, error) {
	return all.base.Claim(ctx, leaseID, task)
}

// of returns the pool that serves a sandbox. One of the first release has no Namespace.
func (all *Pools) of(s provider.Sandbox) *Pool {
	if p := all.byNamespace[s.Namespace]; p != nil {
		return p
	}
	return all.base
}

// Client implements provider.Provider.
func (all *Pools) Client(s provider.Sandbox) protocol.Client { return all.of(s).Client(s) }

// Lost implements provider.Provider.
func (all *Pools) Lost(ctx context.Context, s provider.Sandbox) string { return all.of(s).Lost(ctx, s) }

// Terminating implements provider.TerminationReporter.
func (all *Pools) Terminating(ctx context.Context, s provider.Sandbox) string {
	return all.of(s).Terminating(ctx, s)
}

// List implements provider.Provider.
func (all *Pools) List(ctx context.Context) (listed []provider.Listed, _ error) {
	for _, p := range all.byNamespace {
		more, err := p.List(ctx)
		if err != nil {
			return nil, err
		}
		listed = append(listed, more...)
	}
	return listed, nil
}

// Mark implements provider.Provider.
func (all *Pools) Mark(ctx context.Context, s provider.Sandbox, state provider.State) error {
	return all.of(s).Mark(ctx, s, state)
}

// Release implements provider.Provider.
func (all *Pools) Release(ctx context.Context, s provider.Sandbox) error {
	return all.of(s).Release(ctx, s)
}

// Runtime implements provider.Provider, for the base template.
func (all *Pools) Runtime(ctx context.Context) (provider.Runtime, error) {
	return all.base.Runtime(ctx)
}
