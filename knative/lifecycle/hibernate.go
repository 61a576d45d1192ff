package lifecycle

import (
	"context"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

// Hibernate has an instance give up its cluster objects now, whatever the budget, and waits until that is recorded.
func (s *Service) Hibernate(ctx context.Context, id string) (*instance.Instance, error) {
	if err := s.CheckUpgraded(ctx); err != nil {
		return nil, err
	}
	i, err := s.Store.WithLock(ctx, id, func(ctx context.Context, record store.Record) error {
		have, err := record.Get(ctx)
		switch {
		case err != nil:
			return err
		case have == nil:
			return store.ErrNotFound
		case have.Hibernated:
			return nil
		}
		whyNot, err := record.Hibernate(ctx, have)
		if whyNot != "" {
			return ConflictError("the instance cannot be hibernated: " + whyNot)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	err = await(ctx, removalTimeout, func(ctx context.Context) (done bool, err error) {
		if i, err = s.Store.Get(ctx, id); err == nil && !i.Hibernated {
			err = ConflictError("the instance was not hibernated: a call or a change came first")
		}
		return err == nil && i.Status.Phase == instance.Hibernated, err
	})
	return i, err
}
