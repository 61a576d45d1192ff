package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"

	"github.com/gin-gonic/gin"
	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/cmd/manager/internal/canary"
	"github.com/agentarea/pilotlight/cmd/manager/internal/ranges"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clusternet"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/pool"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
	"github.com/agentarea/pilotlight/webhook/policy"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

// guards keep each kind of tenant apart.
type guards struct {
	instances guard
	// sandboxes has one for each of labels.SandboxKinds.
	sandboxes map[string]pool.Guard
	readiness readiness
}

// readiness says, for each kind of tenant, why new ones are refused. It is complete before the first request.
type readiness map[string]func() error

// guard is all that one kind of tenant needs of isolation.
type guard struct {
	profile  isolation.Profile
	canary   *canary.Canary
	policies *policy.Restorer
	// dialer is for the registries that those tenants name.
	dialer *netguard.Guard
}

func (g guard) Check() error                { return g.canary.CheckFor(g.profile) }
func (g guard) Level() string               { return g.profile.Level }
func (g guard) Advice(output string) string { return g.profile.Advice(output) }

func (g guard) Protect(ctx context.Context, namespace string) error {
	return g.policies.Protect(ctx, g.profile, namespace)
}

func (g guard) Recheck(pod *corev1.Pod) error {
	return g.profile.Recheck(pod, g.canary.Keys.Current().Public())
}

func (m *manager) startIsolation(ctx context.Context) (guards, error) {
	settings := m.settings
	if err := settings.Isolation.Check(); err != nil {
		return guards{}, err
	}
	profileOf := func(tenants string) isolation.Profile {
		return isolation.NewProfile(tenants, settings.Namespace, settings.Isolation, settings.EgressAllow)
	}
	instances := profileOf(labels.Instances)
	profiles := []isolation.Profile{instances, instances.ForCanary()}
	for _, kind := range labels.SandboxKinds {
		profiles = append(profiles, profileOf(kind))
	}
	keeper, err := policy.Watch(ctx, m.kube, m.owner)
	if err != nil {
		return guards{}, err
	}
	if err := m.startRanges(ctx, keeper); err != nil {
		return guards{}, err
	}
	policies, err := m.startPolicies(ctx, keeper, profiles...)
	if err != nil {
		return guards{}, err
	}
	ring, err := keys.Watch(ctx, m.kube, settings.Namespace)
	if err != nil {
		return guards{}, err
	}
	verdicts, err := verdict.Watch(ctx, m.kube, settings.Namespace)
	if err != nil {
		return guards{}, err
	}
	dialer := netguard.NewInCluster(keeper.Cluster, settings.EgressAllow)
	guardOf := func(profile isolation.Profile, placement config.Placement) guard {
		return guard{profile: profile, policies: policies, dialer: dialer, canary: &canary.Canary{
			Log: m.log, Kube: m.kube, Keys: ring, Verdicts: verdicts, Profile: profile, Placement: placement,
			Image: settings.Isolation.ProbeImage, Interval: settings.Isolation.CanaryInterval, PullSecrets: settings.Instances.PullSecrets,
			Policies: policies, Allow: settings.EgressAllow, Outside: settings.Isolation.CanaryAddress,
		}}
	}
	all := guards{guardOf(instances, settings.Instances.Placement), map[string]pool.Guard{}, readiness{}}

	canaries, inUse := []*canary.Canary{all.instances.canary}, []isolation.Profile{instances}
	if settings.Sandboxes.Enabled && settings.Sandboxes.Provider == config.ProviderKubernetes {
		// The kinds of sandboxes differ only in their network, so one canary stands for all.
		sandboxes := guardOf(profileOf(labels.Sandboxes), settings.Sandboxes.Pool.Placement)
		canaries = append(canaries, sandboxes.canary)
		for _, kind := range labels.SandboxKinds {
			sandboxes.profile = profileOf(kind)
			all.sandboxes[kind] = sandboxes
			if mayRun(kind, settings.Sandboxes.Templates) {
				inUse = append(inUse, sandboxes.profile)
			}
		}
	}
	m.startCanaries(ctx, canaries, inUse, all.readiness)
	return all, nil
}

// mayRun reports whether a task can get a sandbox of that kind.
func mayRun(kind string, templates config.Templates) bool {
	return slices.ContainsFunc(templates, func(t config.Template) bool {
		return pool.KindOf(t, templates) == kind || pool.KindOf(t.WithoutInternet(), templates) == kind
	})
}

// startRanges gives the cluster's network to this manager, to the webhook and to the gateways.
func (m *manager) startRanges(ctx context.Context, keeper *policy.Keeper) error {
	finder, err := ranges.Watch(ctx, m.kube, m.settings.Isolation.TestInternet)
	if err != nil {
		return err
	}
	table, err := clusternet.Open(ctx, m.pool)
	if err != nil {
		return err
	}
	publish := func(ctx context.Context, cluster netguard.Cluster) error {
		return errors.Join(keeper.PublishCluster(ctx, cluster), table.Save(ctx, cluster))
	}
	if err := publish(ctx, finder.Cluster()); err != nil {
		return err
	}
	m.loops.Go(func() error { return finder.Run(ctx, m.log, publish) })
	return nil
}

func (m *manager) startPolicies(
	ctx context.Context, keeper *policy.Keeper, profiles ...isolation.Profile,
) (*policy.Restorer, error) {
	resolvConf, err := os.ReadFile("/etc/resolv.conf")
	if err != nil {
		return nil, fmt.Errorf("find the cluster's name servers: %w", err)
	}
	restorer, err := policy.NewRestorer(ctx, keeper, policy.NewResolver(m.log, m.kube, string(resolvConf), m.settings.EgressAllow), profiles...)
	if err == nil {
		m.loops.Go(func() error { return restorer.Run(ctx) })
	}
	return restorer, err
}

func (m *manager) startCanaries(
	ctx context.Context, canaries []*canary.Canary, inUse []isolation.Profile, ready readiness,
) {
	for _, c := range canaries {
		for _, profile := range inUse {
			if profile.Runtime() == c.Profile.Runtime() {
				c.Sharing = append(c.Sharing, profile)
			}
		}
		m.measureRules(c)
		ready[c.Profile.Tenants] = c.Check
		m.loops.Go(func() error {
			c.Run(ctx)
			return nil
		})
	}
	for _, c := range canaries {
		c.AwaitFirst(ctx)
	}
	// The kubelet does not ask this route: the API and running workloads must stay reachable while it says no.
	m.router.GET("/readyz", func(request *gin.Context) {
		for _, tenants := range slices.Sorted(maps.Keys(ready)) {
			if err := ready[tenants](); err != nil {
				rest.Fail(request, http.StatusServiceUnavailable, "isolation_unavailable", fmt.Sprintf("new %s are refused: %v", tenants, err))
				return
			}
		}
		request.JSON(http.StatusOK, gin.H{"status": "ready"})
	})
}
