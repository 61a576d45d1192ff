package lifecycle

import (
	"context"
	"errors"

	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/store"
)

// Stop removes an instance's workload, and keeps its record, mode and overrides for the next start.
func (s *Service) Stop(ctx context.Context, id string) error {
	stopped, err := s.Store.WithLock(ctx, id, func(ctx context.Context, record store.Record) error {
		have, err := record.Get(ctx)
		if err != nil {
			return err
		}
		if have == nil {
			row, err := platform.RowIn(ctx, record.Transaction(), id)
			if err != nil || row != nil {
				return err // It has a row, and was never started.
			}
			return store.ErrNotFound
		}
		if have.Stopped {
			return nil
		}
		have.Stopped = true
		return record.Save(ctx, have)
	})
	if err != nil || stopped == nil {
		return err
	}
	return await(ctx, removalTimeout, func(ctx context.Context) (bool, error) {
		i, err := s.Store.Get(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return err == nil && (!i.Stopped || i.Status.Generation == i.Generation), err
	})
}
