package lifecycle

import (
	"context"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// Start gives an instance a workload: from the Python API's row if it has one, else from its record.
func (s *Service) Start(ctx context.Context, id string) (*instance.Instance, error) {
	return s.Store.WithLock(ctx, id, func(ctx context.Context, record store.Record) error {
		return s.StartLocked(ctx, record, nil)
	})
}

// StartLocked is Start for a caller that holds the lock. An instance with no row is made from fallback,
// the body of a create request, unless that is nil. After a refusal the transaction can go on.
func (s *Service) StartLocked(ctx context.Context, record store.Record, fallback []byte) error {
	have, row, err := readRecordAndRow(ctx, record)
	if err != nil {
		return err
	}
	want, err := s.instanceToStart(have, row, fallback)
	if err != nil {
		return err
	}
	if err := s.mayRun(ctx, want.ID, want.Spec); err != nil {
		return err
	}
	return s.create(ctx, record, have, want)
}

func (s *Service) instanceToStart(
	have *instance.Instance, row *platform.Row, fallback []byte,
) (*instance.Instance, error) {
	switch {
	case row != nil:
		request, digest, err := row.Request()
		if err != nil {
			return nil, err
		}
		if have != nil && have.RowDigest == digest {
			return have, nil // A PUT holds until the row changes.
		}
		want := s.successor(have, request)
		want.RowDigest = digest
		return want, nil
	case fallback != nil:
		request, err := spec.ParseCreate(fallback)
		if err != nil {
			return nil, err
		}
		return s.successor(have, request), nil
	case have == nil:
		return nil, store.ErrNotFound
	case have.RowDigest != "":
		return nil, store.ErrNotFound // Its row is gone, and the next sync removes the record.
	}
	return have, nil
}

// readRecordAndRow returns nil for whichever does not exist. The row too is read under
// the lock, so that an older reading of it can never be written over a newer one.
func readRecordAndRow(ctx context.Context, record store.Record) (*instance.Instance, *platform.Row, error) {
	have, err := record.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	row, err := platform.RowIn(ctx, record.Transaction(), record.ID())
	return have, row, err
}
