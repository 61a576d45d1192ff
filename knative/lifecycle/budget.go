package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	budgetInterval = 5 * time.Second
	// maxHibernationsPerRound spares Knative a flood of deletions when a budget is first set.
	maxHibernationsPerRound = 25
)

// KeepBudget tells the gateways how pods are shared, and hibernates the sleepers that are over
// the budget, until ctx ends. It acts only while leads says so.
func (s *Service) KeepBudget(ctx context.Context, leads func() bool) {
	for {
		pause := time.Second // A new leader begins soon.
		if leads() {
			pause = budgetInterval
			if err := s.keepBudget(ctx); err != nil && ctx.Err() == nil {
				s.Log.Warn("cannot keep the budget of Knative Services", "error", err)
			}
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

func (s *Service) keepBudget(ctx context.Context) error {
	budget := s.Settings.Hibernation
	on := budget.MaxServices > 0 || budget.After > 0
	if on {
		// An older gateway refuses calls in a phase that it does not know, and an older manager would restore it.
		if err := s.CheckUpgraded(ctx); errors.Is(err, ErrUpgrading) {
			on = false
		} else if err != nil {
			return err
		}
	}
	if err := s.Store.SavePolicy(ctx, policyOf(s.Settings.Workspaces, on)); err != nil || !on {
		return err
	}
	ids, err := s.Store.KeepBudget(ctx, budget.MaxServices, budget.After, maxHibernationsPerRound)
	if len(ids) > 0 {
		s.Log.Info("hibernating the instances that were unused for longest", "instances", ids)
	}
	return err
}

func policyOf(caps config.WorkspaceCaps, evict bool) store.Policy {
	policy := store.Policy{
		Evict: evict, Caps: store.Caps{Pods: caps.MaxPods, Instances: caps.MaxInstances},
		Workspaces: map[string]store.Caps{},
	}
	for workspace := range caps.Overrides {
		pods, instances := caps.Of(workspace)
		policy.Workspaces[workspace] = store.Caps{Pods: pods, Instances: instances}
	}
	return policy
}
