package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

// Nothing here reads a hibernated instance. A trigger keeps their number: see 00011_fleet.sql.

const (
	// notHibernated is the condition of the index instances_active.
	notHibernated   = `(hibernated_at IS NULL OR stopped OR deleted)`
	countHibernated = `(SELECT coalesce(sum(instances), 0)::bigint FROM pilotlight.hibernated_counts)`
)

// Group is the instances that agree in their current phase and in their status on the wire.
type Group struct {
	// Like stands for them all, and has only what those two depend on.
	Like  *instance.Instance
	Count int
}

// Census counts all instances. Several groups may have the same phase.
func (s *Store) Census(ctx context.Context) ([]Group, error) {
	return postgres.All(ctx, s.db, func(row pgx.CollectableRow) (Group, error) {
		like := &instance.Instance{}
		group := Group{Like: like}
		err := row.Scan(&like.Hibernated, &like.Stopped, &like.Spec.Type, &like.Status.Phase, &like.Status.Failure,
			&like.Generation, &group.Count)
		return group, err
	}, `SELECT false, stopped, coalesce(spec->>'type', ''), coalesce(status->>'phase', ''),
			CASE WHEN status ? 'failure' THEN 'some' ELSE '' END,
			(generation IS DISTINCT FROM (status->>'generation')::bigint)::int, count(*)
		-- The LIMIT makes it a look-up for each. Given a join, Postgres would rather read every status.
		FROM pilotlight.instances i
			LEFT JOIN LATERAL (SELECT status FROM pilotlight.instance_status WHERE id = i.id LIMIT 1) s ON true
		WHERE NOT deleted AND `+notHibernated+` GROUP BY 2, 3, 4, 5, 6
		UNION ALL SELECT true, false, '', '', '', 0, `+countHibernated)
}

// CountByPhase returns how many instances are in each phase that has any.
func (s *Store) CountByPhase(ctx context.Context) (map[string]int, error) {
	groups, err := s.Census(ctx)
	counts := map[string]int{}
	for _, group := range groups {
		if group.Count > 0 {
			counts[string(group.Like.Current().Phase)] += group.Count
		}
	}
	return counts, err
}

// CountPods returns how many instances hold a pod.
func (s *Store) CountPods(ctx context.Context) (int, error) {
	return postgres.Value[int](ctx, s.db, `SELECT count(*)
		FROM pilotlight.instances JOIN pilotlight.instance_status USING (id)
		WHERE NOT deleted AND NOT stopped AND hibernated_at IS NULL AND status @> '{"holds_pod": true}'`)
}

// ActiveIDs returns the id of every instance that is not hibernated, deleted ones included.
func (s *Store) ActiveIDs(ctx context.Context) ([]string, error) {
	return postgres.All(ctx, s.db, pgx.RowTo[string], `SELECT id FROM pilotlight.instances WHERE `+notHibernated)
}

// Unrecorded returns those of the ids that have no row. It also counts the rows that cluster
// objects could belong to, where all hibernated instances together count as one.
func (s *Store) Unrecorded(ctx context.Context, ids []string) (lost []string, recorded int, err error) {
	_, _, err = postgres.One(ctx, s.db, func(row pgx.CollectableRow) (bool, error) {
		return true, row.Scan(&lost, &recorded)
	}, `SELECT
		ARRAY(SELECT unnest($1::text[]) EXCEPT SELECT id FROM pilotlight.instances WHERE id = ANY($1)),
		(SELECT count(*) FROM pilotlight.instances WHERE `+notHibernated+`) + least(`+countHibernated+`, 1)`, ids)
	return lost, recorded, err
}
