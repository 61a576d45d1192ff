package store

import (
	"context"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

// pageSize is how many instances Each holds at a time.
const pageSize = 200

// Position is a place in the order of all lists, which is oldest first. It outlasts the instance that had it.
type Position struct {
	CreatedAt time.Time
	ID        string
}

// PositionOf returns an instance's.
func PositionOf(i *instance.Instance) Position { return Position{i.CreatedAt, i.ID} }

// Selection chooses instances. Its zero value chooses all.
type Selection struct {
	// Workspaces and IDs choose all if they are nil, and none if they are empty.
	Workspaces, IDs []string
	// Name is a slug, or an id or a name in any case.
	Name           string
	SkipHibernated bool
	After          Position
}

// Each yields the chosen instances, oldest first, or else an error as its last.
// It reads a page at a time, and holds no connection in between.
func (s *Store) Each(ctx context.Context, chosen Selection) iter.Seq2[*instance.Instance, error] {
	return func(yield func(*instance.Instance, error) bool) {
		for remaining := chosen; ; {
			page, err := s.page(ctx, remaining)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, i := range page {
				remaining.After = PositionOf(i)
				if !yield(i, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}

// page is not prepared: a plan for any arguments would walk through all instances, oldest first.
func (s *Store) page(ctx context.Context, chosen Selection) ([]*instance.Instance, error) {
	where := `WHERE NOT deleted AND (created_at, id) > (@created_at, @id)`
	if len(chosen.Workspaces) == 1 {
		where += ` AND workspace_id = (@workspaces::text[])[1]` // Only with = does the index give the order.
	} else if chosen.Workspaces != nil {
		where += ` AND workspace_id = ANY(@workspaces)`
	}
	if chosen.IDs != nil {
		where += ` AND id = ANY(@ids)`
	}
	if chosen.Name != "" {
		where += ` AND (lower(id) = lower(@name) OR lower(name) = lower(@name) OR slug = @name)`
	}
	if chosen.SkipHibernated {
		where += ` AND ` + notHibernated
	}
	return postgres.All(ctx, s.db, scanInstance, selectInstances+where+` ORDER BY created_at, id LIMIT @limit`,
		pgx.QueryExecModeExec, pgx.NamedArgs{
			"created_at": chosen.After.CreatedAt, "id": chosen.After.ID, "limit": pageSize,
			"workspaces": chosen.Workspaces, "ids": chosen.IDs, "name": chosen.Name,
		})
}
