package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/fair"
)

// These describe the instance i.
const (
	hasCalls  = `EXISTS (SELECT FROM pilotlight.calls_in_flight c WHERE c.id = i.id AND c.expires_at > now())`
	unusedFor = `clock_timestamp()
		- greatest(i.updated_at, (SELECT used_at FROM pilotlight.instance_use u WHERE u.id = i.id))`
)

const saveUse = `INSERT INTO pilotlight.instance_use
	SELECT id, now() FROM pilotlight.instances WHERE id = ANY($1) ORDER BY id FOR KEY SHARE
	ON CONFLICT (id) DO UPDATE SET used_at = excluded.used_at`

// SaveUse records that calls have just been on those instances' servers.
func (s *Store) SaveUse(ctx context.Context, ids []string) error { return s.db.Exec(ctx, saveUse, ids) }

// Hibernate marks an instance that Get returned, or says why not. The reconciler does the rest.
func (r Record) Hibernate(ctx context.Context, i *instance.Instance) (whyNot string, err error) {
	if whyNot = i.WhyNotHibernate(); whyNot != "" {
		return whyNot, nil
	}
	marked, err := r.tx.Affected(ctx, `UPDATE pilotlight.instances i SET hibernated_at = clock_timestamp()
		WHERE id = $1 AND NOT `+hasCalls+`
			AND NOT EXISTS (SELECT FROM pilotlight.pod_reservations WHERE id = $1 AND expires_at > now())`, r.id)
	if err == nil && !marked {
		whyNot = "a call is in flight"
	}
	return whyNot, err
}

// hibernateIfUnused is Hibernate for an instance that was chosen, with a pod or without, before its lock was taken.
func (r Record) hibernateIfUnused(ctx context.Context, holdsPod bool) (marked bool, err error) {
	i, err := r.Get(ctx)
	if err != nil || i == nil || i.Hibernated || i.Status.HoldsPod != holdsPod {
		return false, err
	}
	whyNot, err := r.Hibernate(ctx, i)
	return err == nil && whyNot == "", err
}

// KeepBudget marks up to limit sleeping instances, longest unused first, while there are more than
// maxServices Knative Services or they have been unused for maxAge. Zero is no bound. It returns their ids.
func (s *Store) KeepBudget(ctx context.Context, maxServices int, maxAge time.Duration, limit int) ([]string, error) {
	const fromServices = ` FROM pilotlight.instances i WHERE hibernated_at IS NULL AND NOT deleted AND NOT stopped `
	budget := fair.Budget{Services: maxServices, Age: maxAge}
	services, err := postgres.Value[int](ctx, s.db, `SELECT count(*)`+fromServices+`AND spec->>'type' <> 'url'`)
	if err != nil || maxAge == 0 && !budget.Ends(services, 0) {
		return nil, err
	}
	type sleeper struct {
		ID     string
		Unused time.Duration
	}
	sleepers, err := postgres.All(ctx, s.db, pgx.RowToStructByPos[sleeper], `SELECT id, `+unusedFor+fromServices+`
		AND mode = 'serverless'
		AND (SELECT status->>'phase' FROM pilotlight.instance_status WHERE id = i.id) = 'sleeping'
		ORDER BY 2 DESC`)
	var ids []string
	for _, next := range sleepers {
		if err != nil || len(ids) == limit || !budget.Ends(services-len(ids), next.Unused) {
			break
		}
		var marked bool
		_, err = s.WithLock(ctx, next.ID, func(ctx context.Context, record Record) (err error) {
			marked, err = record.hibernateIfUnused(ctx, false)
			return err
		})
		if marked && err == nil {
			ids = append(ids, next.ID)
		}
	}
	return ids, err
}

// CancelHibernation clears the mark of an instance that still has its objects.
func (s *Store) CancelHibernation(ctx context.Context, i *instance.Instance) error {
	return s.db.Exec(ctx, `UPDATE pilotlight.instances SET hibernated_at = NULL WHERE id = $1 AND key = $2`, i.ID, i.Key)
}

// FinishHibernation records the phase hibernated, after which the objects may be deleted. It does not
// if the instance has changed, if its mark is younger than delay, or if a call is in flight, which busy says.
func (s *Store) FinishHibernation(
	ctx context.Context, i *instance.Instance, delay time.Duration,
) (recorded, busy bool, err error) {
	_, err = s.WithLock(ctx, i.ID, func(ctx context.Context, record Record) (err error) {
		var due bool
		busy, due, err = postgres.One(ctx, record.tx, pgx.RowTo[bool], `SELECT `+hasCalls+` FROM pilotlight.instances i
			WHERE id = $1 AND generation = $2 AND hibernated_at <= now() - $3::interval`, i.ID, i.Generation, delay)
		if err != nil || !due || busy {
			return err
		}
		// Should the restore fail, the history still knows that this version has served.
		if err := record.remember(ctx, i.Snapshot()); err != nil {
			return err
		}
		recorded = true
		return saveStatus(ctx, record.tx, i, i.Current(), nil)
	})
	return recorded && err == nil, busy, err
}
