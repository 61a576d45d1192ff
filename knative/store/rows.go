package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
)

// Follower is what tells whether an instance is in step with the Python API's row that it was read from.
type Follower struct {
	ID, RowDigest string
	Generation    int64
	Stopped       bool
}

const selectFollowers = `SELECT id, row_digest, generation, stopped FROM pilotlight.instances
	WHERE row_digest <> '' AND NOT deleted AND id > $1 `

// Followers returns up to limit instances that were read from rows, in the order of their ids, from after an id.
func (s *Store) Followers(ctx context.Context, after string, limit int) ([]Follower, error) {
	return postgres.All(ctx, s.db, pgx.RowToStructByPos[Follower], selectFollowers+`ORDER BY id LIMIT $2`, after, limit)
}

// ActiveFollowers is Followers without those that are stopped or hibernated.
func (s *Store) ActiveFollowers(ctx context.Context, after string, limit int) ([]Follower, error) {
	return postgres.All(ctx, s.db, pgx.RowToStructByPos[Follower],
		selectFollowers+`AND NOT stopped AND `+notHibernated+` ORDER BY id LIMIT $2`, after, limit)
}

// RowPage is the ids of some of the Python API's rows, in their order.
type RowPage struct {
	// After is the id before the first. It is empty on the first page.
	After string
	IDs   []string
	Last  bool
}

// UnannouncedIn remembers a page of ids, and returns the new ones whose event may have been missed. Current callers
// send no events and expect no start before a call, so it returns none unless some event has ever come.
func (s *Store) UnannouncedIn(ctx context.Context, page RowPage) ([]string, error) {
	// The empty id is saved with the first last page. The rows up to there are not new: they came before Pilotlight.
	return postgres.All(ctx, s.db, pgx.RowTo[string], `
		WITH gone AS (
			DELETE FROM pilotlight.rows_seen
			WHERE id COLLATE "C" > $2 AND cardinality($1::text[]) > 0 AND id <> ALL($1)
				AND ($3 OR id COLLATE "C" <= $1[cardinality($1)])),
		fresh AS (
			INSERT INTO pilotlight.rows_seen SELECT id FROM unnest(array_append($1, '')) AS id
			WHERE id <> '' OR $3 ORDER BY id ON CONFLICT DO NOTHING RETURNING id)
		SELECT id FROM fresh
		WHERE EXISTS (SELECT FROM pilotlight.rows_seen WHERE id = '')
			AND EXISTS (SELECT FROM pilotlight.instance_events)
			AND NOT EXISTS (SELECT FROM pilotlight.instance_events e WHERE e.id = fresh.id AND e.deleted)
			AND NOT EXISTS (SELECT FROM pilotlight.instances i WHERE i.id = fresh.id)`,
		page.IDs, page.After, page.Last)
}
