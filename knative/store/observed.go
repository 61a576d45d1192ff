package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

// IDs returns the id of every instance, deleted ones included.
func (s *Store) IDs(ctx context.Context) ([]string, error) {
	return postgres.All(ctx, s.db, pgx.RowTo[string], `SELECT id FROM pilotlight.instances`)
}

// Load returns an instance even if it is deleted.
func (s *Store) Load(ctx context.Context, id string) (*instance.Instance, error) {
	return selectOne(ctx, s.db, `WHERE id = $1`, id)
}

// Purge removes the row of a deleted instance whose cluster objects are gone.
func (s *Store) Purge(ctx context.Context, i *instance.Instance) error {
	return s.db.Exec(ctx, `DELETE FROM pilotlight.instances WHERE id = $1 AND generation = $2 AND deleted`,
		i.ID, i.Generation)
}

// SaveOverrides records the admin's autoscaling annotations.
func (s *Store) SaveOverrides(ctx context.Context, i *instance.Instance, overrides map[string]string) error {
	return s.db.Exec(ctx,
		`UPDATE pilotlight.instances SET overrides = coalesce($3::jsonb, '{}') WHERE id = $1 AND key = $2`,
		i.ID, i.Key, overrides)
}

// SavePackage pins an installed package, for an instance or for its candidate. The key keeps it from a later
// instance of the same id. Should two managers install for one request, the first to finish wins.
func (s *Store) SavePackage(ctx context.Context, i *instance.Instance, installed instance.Package) error {
	onTrial, err := s.db.Affected(ctx, `UPDATE pilotlight.instances
		SET pending_update = jsonb_set(pending_update, '{package}', $3)
		WHERE id = $1 AND (pending_update->>'generation')::bigint = $2`, i.ID, i.Generation, installed)
	if err != nil || onTrial {
		return err
	}
	// The version keeps a candidate whose trial was ended from replacing the package that serves.
	return s.db.Exec(ctx, `UPDATE pilotlight.instances SET package = $3 WHERE id = $1 AND key = $2 AND refreshes = $4
		AND coalesce((version->>'number')::int, 1) >= $5
		AND (package->'request' IS DISTINCT FROM $3::jsonb->'request' OR package->'layer' = $3::jsonb->'layer')`,
		i.ID, i.Key, installed, i.Refreshes, i.Version.Number)
}

// SaveStatus records a status. A non-nil output replaces that of the last failed start.
func (s *Store) SaveStatus(ctx context.Context, i *instance.Instance, status instance.Status, output *string) error {
	return saveStatus(ctx, s.db, i, status, output)
}

func saveStatus(
	ctx context.Context, db postgres.DB, i *instance.Instance, status instance.Status, output *string,
) error {
	// A pod that has just started is not idle, however long that took: its catalog is still to be read.
	started := status.Phase == instance.Running && i.Status.Phase == instance.Starting
	if started {
		if err := db.Exec(ctx, saveUse, []string{i.ID}); err != nil {
			return err
		}
	}
	return db.Exec(ctx, `WITH released AS (DELETE FROM pilotlight.pod_reservations WHERE id = $1 AND $5)
		INSERT INTO pilotlight.instance_status AS old (id, status, output)
		SELECT id, $3, coalesce($4, '') FROM pilotlight.instances WHERE id = $1 AND key = $2
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, output = coalesce($4, old.output)`,
		i.ID, i.Key, status, output, status.HoldsPod || status.Phase == instance.Failed)
}

// Output returns the masked output of an instance's last failed start, if there was one.
func (s *Store) Output(ctx context.Context, id string) (string, error) {
	return postgres.Value[string](ctx, s.db,
		`SELECT coalesce((SELECT output FROM pilotlight.instance_status WHERE id = $1), '')`, id)
}

// SavePreviousOutput keeps the output of a pod that is ending, unless a newer pod's is kept.
func (s *Store) SavePreviousOutput(
	ctx context.Context, i *instance.Instance, output instance.Output, podCreatedAt time.Time,
) error {
	return s.db.Exec(ctx, `INSERT INTO pilotlight.previous_output AS old SELECT id, $3, $4 FROM pilotlight.instances WHERE id = $1 AND key = $2
		ON CONFLICT (id) DO UPDATE SET pod_created_at = $3, output = $4 WHERE old.pod_created_at <= $3`, i.ID, i.Key, podCreatedAt, output)
}

// PreviousOutput returns the output of an instance's last pod to have ended, or nil.
func (s *Store) PreviousOutput(ctx context.Context, id string) (*instance.Output, error) {
	return postgres.Value[*instance.Output](ctx, s.db,
		`SELECT (SELECT output FROM pilotlight.previous_output WHERE id = $1)`, id)
}

// CountRunning returns how many instances have a ready pod.
func (s *Store) CountRunning(ctx context.Context) (int, error) {
	return postgres.Value[int](ctx, s.db, `SELECT count(*) FROM pilotlight.instances JOIN pilotlight.instance_status USING (id)
		WHERE NOT deleted AND status->>'phase' = $1`, instance.Running)
}

// Born returns when the tables were made. No cluster object that is older can have had a row in them.
func (s *Store) Born(ctx context.Context) (time.Time, error) {
	return postgres.Value[time.Time](ctx, s.db, `SELECT min(tstamp)::timestamptz FROM pilotlight.instance_migrations`)
}
