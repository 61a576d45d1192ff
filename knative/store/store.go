// Package store keeps MCP instances in Postgres, and tells every replica when
// one changes. It decides nothing about them, and knows nothing of the cluster.
package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

const queryTimeout = 10 * time.Second

// ErrNotFound means that no instance has that id or slug.
var ErrNotFound = errors.New("no such instance")

//go:embed migrations/*.sql
var migrations embed.FS

// Store is the instance tables.
type Store struct {
	pool *pgxpool.Pool
	db   postgres.DB
}

// Open brings the tables up to date and returns them.
func Open(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	db, err := postgres.Open(ctx, pool, "instance", migrations, queryTimeout)
	if err != nil {
		return nil, err
	}
	return &Store{pool: pool, db: db}, nil
}

// Listen reports the id of each instance whose intent or status changes, until ctx ends.
func (s *Store) Listen(ctx context.Context, log *slog.Logger, l postgres.Listener) {
	postgres.Listen(ctx, log, s.pool, "pilotlight_instances", l)
}

const selectInstances = `
	SELECT id, name, service_name, workspace_id, slug, namespace, mode, default_idle_timeout, spec, overrides,
		refreshes, package, generation, key, created_at, updated_at, row_digest, stopped, deleted,
		coalesce(status, '{}'), version, pending_update, token_salt, ` + lastCallColumn + `,
		hibernated_at IS NOT NULL AND NOT stopped AND NOT deleted
	FROM pilotlight.instances LEFT JOIN pilotlight.instance_status USING (id) `

func scanInstance(row pgx.CollectableRow) (*instance.Instance, error) {
	var i instance.Instance
	err := row.Scan(&i.ID, &i.Name, &i.ServiceName, &i.WorkspaceID, &i.Slug, &i.Namespace, &i.Mode,
		&i.DefaultIdleTimeout, &i.Spec, &i.Overrides, &i.Refreshes, &i.Package,
		&i.Generation, &i.Key, &i.CreatedAt, &i.UpdatedAt, &i.RowDigest, &i.Stopped, &i.Deleted, &i.Status,
		&i.Version, &i.Update, &i.TokenSalt, &i.LastCallAt, &i.Hibernated)
	if i.Version.Number == 0 {
		i.Version = instance.Version{Number: 1, Origin: instance.ByCreate, CreatedAt: i.UpdatedAt.UTC()}
	}
	// A manager of the first release changes a record, and leaves the pin and the update as they were.
	if i.Version.Tag != i.Spec.Image {
		i.Version.Image = ""
	}
	if i.Update != nil && i.Update.Generation < i.Generation {
		i.Update = nil
	}
	return &i, err
}

func selectOne(ctx context.Context, db postgres.DB, where, arg string) (*instance.Instance, error) {
	i, found, err := postgres.One(ctx, db, scanInstance, selectInstances+where, arg)
	if err != nil {
		return nil, fmt.Errorf("read instance %q: %w", arg, err)
	}
	if !found {
		return nil, ErrNotFound
	}
	return i, nil
}

// Get returns the instance with that id.
func (s *Store) Get(ctx context.Context, id string) (*instance.Instance, error) {
	return selectOne(ctx, s.db, `WHERE id = $1 AND NOT deleted`, id)
}

// Find returns the instance with that slug or id. A slug wins, since an id can be
// chosen to equal another instance's slug, but not the other way round.
func (s *Store) Find(ctx context.Context, slugOrID string) (*instance.Instance, error) {
	return selectOne(ctx, s.db, `WHERE (slug = $1 OR id = $1) AND NOT deleted ORDER BY slug = $1 DESC LIMIT 1`,
		slugOrID)
}

// Existing returns those of the names that are an instance's slug or id.
func (s *Store) Existing(ctx context.Context, names []string) ([]string, error) {
	return postgres.All(ctx, s.db, pgx.RowTo[string], `SELECT DISTINCT asked FROM unnest($1::text[]) asked
		WHERE EXISTS (SELECT FROM pilotlight.instances WHERE (slug = asked OR id = asked) AND NOT deleted)`, names)
}

// List returns all instances, oldest first. Each does so in bounded memory.
func (s *Store) List(ctx context.Context) ([]*instance.Instance, error) {
	return postgres.All(ctx, s.db, scanInstance, selectInstances+`WHERE NOT deleted ORDER BY created_at, id`)
}

// FindByService returns the instance with that id, or else the oldest with that service name.
// The name of an instance that was read from a row counts as a service name too.
func (s *Store) FindByService(ctx context.Context, service string) (*instance.Instance, error) {
	// The index has names in lower case.
	return selectOne(ctx, s.db, `
		WHERE (id = $1 OR service_name = $1 OR (row_digest <> '' AND name = $1 AND lower(name) = lower($1)))
			AND NOT deleted
		ORDER BY id = $1 DESC, created_at LIMIT 1`, service)
}

// InWorkspace returns a workspace's instances, deleted ones included.
func (s *Store) InWorkspace(ctx context.Context, workspaceID string) ([]*instance.Instance, error) {
	return postgres.All(ctx, s.db, scanInstance, selectInstances+`WHERE workspace_id = $1`, workspaceID)
}
