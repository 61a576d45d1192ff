// Package opensandbox is the sandbox provider "opensandbox": it has an OpenSandbox deployment run
// the activation service, and hands out only sandboxes whose isolation it has attested. How long
// a task keeps one is left to package lease. docs/reference/opensandbox.md is its manual.
package opensandbox

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/sandbox/provider"
)

const (
	// minTTL is the shortest life that the API takes.
	minTTL = time.Minute
	// firstRoundTimeout keeps a slow deployment from holding up the manager's start.
	firstRoundTimeout = 45 * time.Second
)

// Settings are all that decides a sandbox.
type Settings struct {
	config.OpenSandbox
	Owner labels.Owner
	// OwnerID is the same in all replicas, and different in every other installation, on whatever cluster.
	OwnerID     string
	TokenSecret string
	// TTL is how long a sandbox outlives the last manager.
	TTL             time.Duration
	CanaryInterval  time.Duration
	AllowUnenforced bool
}

// Provider implements provider.Provider.
type Provider struct {
	log      *slog.Logger
	settings Settings
	leads    func() bool
	signer   *protocol.Signer
	api      lifecycle
	// outbound carries all that goes to sandboxes.
	outbound http.RoundTripper

	inventory inventory
	verdict   verdict
}

// New returns once it has tried to attest the deployment. If that failed, Check says why, and Run tries again.
// Sandboxes are kept from expiring only in Run: by the leader, and by any replica if that fails to.
func New(ctx context.Context, log *slog.Logger, settings Settings, leads func() bool) (*Provider, error) {
	signer, err := protocol.NewSigner([]byte(settings.TokenSecret))
	if err != nil {
		return nil, err
	}
	outbound, err := newOutbound(settings.URL)
	if err != nil {
		return nil, err
	}
	settings.TTL = max(settings.TTL, minTTL)
	p := &Provider{
		log: log, settings: settings, leads: leads, signer: signer, api: newLifecycle(settings.OpenSandbox), outbound: outbound,
		inventory: inventory{sandboxes: map[string]remote{}, suspect: map[string]bool{}},
	}
	if settings.AllowUnenforced {
		log.Warn("ISOLATION_ALLOW_UNENFORCED is set, so the network of OpenSandbox's sandboxes is not attested")
	}
	ctx, cancel := context.WithTimeout(ctx, firstRoundTimeout)
	defer cancel()
	p.inventory.replace(p.api.list(ctx, ownerKey, settings.OwnerID))
	p.record(p.runCanaries(ctx))
	return p, nil
}

// Run implements provider.Provider.
func (p *Provider) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { p.keepInventory(ctx) })
	loops.Go(func() { p.keepAttested(ctx) })
	loops.Wait()
}

// Check says why new sandboxes must be refused, or returns nil. It makes no remote call.
func (p *Provider) Check() error {
	if err := p.inventory.check(); err != nil {
		return err
	}
	_, err := p.verdict.get()
	return err
}

// Claim implements provider.Provider. Every failure may pass: it is the deployment's, not the task's.
func (p *Provider) Claim(ctx context.Context, leaseID string, task protocol.Task) (provider.Sandbox, error) {
	if err := p.Check(); err != nil {
		return provider.Sandbox{}, fmt.Errorf("%w: %w", provider.ErrFull, err)
	}
	s, err := p.start(ctx, leaseID, p.settings.TTL, map[string]string{
		labels.LeaseID: leaseID, labels.Status: string(provider.Activating),
		labels.WorkspaceID: labels.Value(task.WorkspaceID), labels.TaskID: labels.Value(task.TaskID),
	})
	if err != nil {
		if isNotIsolated(err) {
			p.record(provider.Runtime{}, err)
		}
		return provider.Sandbox{}, fmt.Errorf("%w: %w", provider.ErrFull, err)
	}
	s.LeaseID, s.Task = leaseID, task
	return s.Sandbox, nil
}

// Client implements provider.Provider.
func (p *Provider) Client(s provider.Sandbox) protocol.Client {
	// The route supplies the address.
	return protocol.Client{Transport: route{p, s}, Signer: p.signer, Address: "sandbox", PodUID: s.UID, Task: s.Task}
}

// Mark implements provider.Provider.
func (p *Provider) Mark(ctx context.Context, s provider.Sandbox, state provider.State) error {
	marked, err := p.api.setMetadata(ctx, s.Name, labels.Status, string(state))
	if isGone(err) {
		return nil
	}
	if err == nil && marked.Metadata[ownerKey] == p.settings.OwnerID {
		p.inventory.put(marked)
	}
	return err
}

// Release implements provider.Provider.
func (p *Provider) Release(ctx context.Context, s provider.Sandbox) error {
	err := p.api.delete(context.WithoutCancel(ctx), s.Name)
	p.inventory.drop(s.Name)
	// Deleting a sandbox that is already stopping is a conflict.
	if isGone(err) || statusOf(err) == http.StatusConflict && p.Lost(ctx, s) != "" {
		return nil
	}
	return err
}

// Runtime implements provider.Provider. It is what the last canary ran.
func (p *Provider) Runtime(context.Context) (provider.Runtime, error) { return p.verdict.get() }
