package store

import (
	"context"
	"fmt"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

// BeginUpdate puts next, a changed copy of have, on trial as a new version. have must have no update under way.
// The record keeps its generation, so calls go on as before. A trial needs objects, so it ends a hibernation.
func (r Record) BeginUpdate(ctx context.Context, have, next *instance.Instance) error {
	update, err := r.newUpdate(ctx, have, next)
	if err != nil {
		return err
	}
	version := have.Version
	if serving := have.Snapshot(); serving.Served {
		// The pin keeps a stop and a start from picking up a moved tag that failed this trial.
		version = serving.Version
	}
	return r.tx.Exec(ctx, `UPDATE pilotlight.instances SET pending_update = $2, version = $3, hibernated_at = NULL
		WHERE id = $1`, r.id, update, version)
}

// ApplyUpdate is BeginUpdate with no trial, for a version that has no workload by which to judge it.
func (r Record) ApplyUpdate(ctx context.Context, have, next *instance.Instance) error {
	update, err := r.newUpdate(ctx, have, next)
	if err != nil {
		return err
	}
	return r.promote(ctx, update)
}

func (r Record) newUpdate(ctx context.Context, have, next *instance.Instance) (*instance.Update, error) {
	if err := r.remember(ctx, have.Snapshot()); err != nil {
		return nil, err
	}
	version, err := r.numbered(ctx, next.Version)
	if err != nil {
		return nil, err
	}
	version.Tag = next.Spec.Image
	generation, err := postgres.Value[int64](ctx, r.tx, `SELECT nextval('pilotlight.instance_generation')`)
	return &instance.Update{
		Generation: generation, Version: version,
		Name: next.Name, Mode: next.Mode, DefaultIdleTimeout: next.DefaultIdleTimeout,
		Spec: next.Spec, Refreshes: next.Refreshes, Package: next.Package,
		Status: instance.Status{Attempt: have.Status.Attempt},
	}, err
}

func (r Record) promote(ctx context.Context, u *instance.Update) error {
	return r.tx.Exec(ctx, `UPDATE pilotlight.instances
		SET generation = $2, version = $3, name = $4, mode = $5, default_idle_timeout = $6, spec = $7,
			refreshes = $8, package = $9, pending_update = NULL, hibernated_at = NULL, updated_at = now()
		WHERE id = $1`,
		r.id, u.Generation, u.Version, u.Name, u.Mode, u.DefaultIdleTimeout, u.Spec, u.Refreshes, u.Package)
}

// CancelUpdate ends the trial that have has under way, if any, with no verdict.
func (r Record) CancelUpdate(ctx context.Context, have *instance.Instance) error {
	if have.Update == nil {
		return nil
	}
	return r.dropUpdate(ctx, have.Candidate(), "")
}

func (r Record) dropUpdate(ctx context.Context, candidate *instance.Instance, failure string) error {
	snapshot := candidate.Snapshot()
	snapshot.Served, snapshot.Failure = false, failure
	if err := r.remember(ctx, snapshot); err != nil {
		return err
	}
	return r.tx.Exec(ctx, `UPDATE pilotlight.instances SET pending_update = NULL WHERE id = $1`, r.id)
}

// SaveUpdateStatus records how far a candidate is, unless its trial has ended.
func (s *Store) SaveUpdateStatus(ctx context.Context, candidate *instance.Instance, status instance.Status) error {
	return s.db.Exec(ctx, `UPDATE pilotlight.instances SET pending_update = jsonb_set(pending_update, '{status}', $3)
		WHERE id = $1 AND (pending_update->>'generation')::bigint = $2`, candidate.ID, candidate.Generation, status)
}

// FinishUpdate makes a candidate the record, with that status, unless its trial has ended.
// Both change at once, so no gateway sees one without the other.
func (s *Store) FinishUpdate(ctx context.Context, candidate *instance.Instance, status instance.Status) error {
	return s.endTrial(ctx, candidate, func(ctx context.Context, record Record, have *instance.Instance) error {
		if err := record.remember(ctx, have.Snapshot()); err != nil {
			return err
		}
		if err := record.promote(ctx, have.Update); err != nil {
			return err
		}
		promoted := have.Candidate()
		promoted.Status = status
		if err := record.remember(ctx, promoted.Snapshot()); err != nil {
			return err
		}
		return saveStatus(ctx, record.tx, have, status, nil)
	})
}

// FailUpdate drops a candidate, unless its trial has ended. The history gets the cause,
// and the masked output becomes that of the last failed start.
func (s *Store) FailUpdate(ctx context.Context, candidate *instance.Instance, cause, output string) error {
	return s.endTrial(ctx, candidate, func(ctx context.Context, record Record, have *instance.Instance) error {
		if err := record.dropUpdate(ctx, have.Candidate(), instance.OneLine(cause)); err != nil {
			return err
		}
		return record.tx.Exec(ctx, `INSERT INTO pilotlight.instance_status (id, status, output) VALUES ($1, '{}', $2)
			ON CONFLICT (id) DO UPDATE SET output = excluded.output`, record.id, output)
	})
}

// endTrial calls end under the lock, if the candidate is still on trial.
func (s *Store) endTrial(
	ctx context.Context, candidate *instance.Instance, end func(context.Context, Record, *instance.Instance) error,
) error {
	_, err := s.WithLock(ctx, candidate.ID, func(ctx context.Context, record Record) error {
		have, err := record.Get(ctx)
		if err != nil || have == nil || have.Update == nil || have.Update.Generation != candidate.Generation {
			return err
		}
		return end(ctx, record, have)
	})
	if err != nil {
		return fmt.Errorf("end the update of instance %q: %w", candidate.ID, err)
	}
	return nil
}
