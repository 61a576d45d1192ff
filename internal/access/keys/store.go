package keys

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
)

const (
	// MaxLive is how many keys a workspace may have that are neither revoked nor expired.
	MaxLive = 1000
	// MaxEnded is how many of a workspace's other keys are remembered when it gets a new one.
	MaxEnded = 1000

	statementTimeout = 5 * time.Second
)

// Why the store refuses a request.
var (
	ErrNameTaken = errors.New("the workspace has a key of this name; revoke it first, or choose another name")
	ErrTooMany   = fmt.Errorf("the workspace has reached the limit of %d keys; revoke one first", MaxLive)
	ErrNotFound  = errors.New("the workspace has no key of this name")
)

const (
	// columns are in the order of Key's fields.
	columns = `id, workspace_id, name, role, rules, calls_per_minute, created_by, created_at, expires_at, revoked_at`
	isLive  = `(revoked_at IS NULL AND (expires_at IS NULL OR expires_at > clock_timestamp()))`
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is the table of keys.
type Store struct{ db postgres.DB }

// Open brings the table up to date and returns it.
func Open(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	db, err := postgres.Open(ctx, pool, "key", migrations, statementTimeout)
	if err != nil {
		return nil, err
	}
	return &Store{db: db}, nil
}

// Create records a valid key, and gives it an id and a time. It returns the value, which cannot be had again.
// If the creator is a key that has ended, the error is access.ErrRevoked.
func (s *Store) Create(ctx context.Context, want Key) (created Key, value string, err error) {
	value = newValue()
	sum := hashOf(value)
	err = s.withLock(ctx, want.WorkspaceID, func(ctx context.Context, tx postgres.DB) error {
		if err := admit(ctx, tx, want); err != nil {
			return err
		}
		if err := forgetOldest(ctx, tx, want.WorkspaceID); err != nil {
			return err
		}
		created, _, err = postgres.One(ctx, tx, pgx.RowToStructByPos[Key], `
			INSERT INTO pilotlight.keys
				(hash, workspace_id, name, role, rules, calls_per_minute, created_by, expires_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING `+columns,
			sum[:], want.WorkspaceID, want.Name, want.Role, want.Rules, want.CallsPerMinute, want.CreatedBy,
			want.ExpiresAt)
		return err
	})
	if err != nil {
		return Key{}, "", err
	}
	return created, value, nil
}

// withLock lets one change of a workspace's keys happen at a time. No index could keep names unique: keys expire.
func (s *Store) withLock(ctx context.Context, workspaceID string, work func(context.Context, postgres.DB) error) error {
	ctx = postgres.WithWorkspace(ctx, workspaceID)
	return s.db.Transaction(ctx, func(ctx context.Context, tx postgres.DB) error {
		if err := tx.Lock(ctx, "pilotlight/keys/"+workspaceID); err != nil {
			return err
		}
		return work(ctx, tx)
	})
}

func admit(ctx context.Context, tx postgres.DB, want Key) error {
	type census struct {
		Count                  int
		HasName, HasTheCreator bool
	}
	live, _, err := postgres.One(ctx, tx, pgx.RowToStructByPos[census], `
		SELECT count(*), bool_or(name = $2) IS TRUE, bool_or(id::text = $3) IS TRUE
		FROM pilotlight.keys WHERE workspace_id = $1 AND `+isLive, want.WorkspaceID, want.Name, want.CreatedBy.ID)
	switch {
	case err != nil:
		return err
	case want.CreatedBy.Kind == access.Key && !live.HasTheCreator:
		// Replicas accept a revoked key for a moment. A key made in that moment would outlive a deleted workspace.
		return access.ErrRevoked
	case live.HasName:
		return ErrNameTaken
	case live.Count >= MaxLive:
		return ErrTooMany
	}
	return nil
}

func forgetOldest(ctx context.Context, tx postgres.DB, workspaceID string) error {
	return tx.Exec(ctx, `DELETE FROM pilotlight.keys WHERE id IN (
		SELECT id FROM pilotlight.keys WHERE workspace_id = $1 AND NOT `+isLive+`
		ORDER BY least(revoked_at, expires_at) DESC OFFSET $2)`, workspaceID, MaxEnded)
}

// List returns up to limit of a workspace's keys, ended ones included, by name and then age.
// With an empty id it returns those of all workspaces.
func (s *Store) List(ctx context.Context, workspaceID string, limit int) ([]Key, error) {
	return postgres.All(postgres.WithWorkspace(ctx, workspaceID), s.db, pgx.RowToStructByPos[Key], `
		SELECT `+columns+` FROM pilotlight.keys WHERE $1 IN ('', workspace_id)
		ORDER BY workspace_id, name, created_at LIMIT $2`, workspaceID, limit)
}

// Revoke ends the key that has, or last had, that name. It can be repeated.
func (s *Store) Revoke(ctx context.Context, workspaceID, name string) (revoked Key, err error) {
	err = s.withLock(ctx, workspaceID, func(ctx context.Context, tx postgres.DB) error {
		var found bool
		revoked, found, err = postgres.One(ctx, tx, pgx.RowToStructByPos[Key], `
			UPDATE pilotlight.keys SET revoked_at = coalesce(revoked_at, clock_timestamp()) WHERE id = (
				SELECT id FROM pilotlight.keys WHERE workspace_id = $1 AND name = $2
				ORDER BY `+isLive+` DESC, created_at DESC LIMIT 1)
			RETURNING `+columns, workspaceID, name)
		if err == nil && !found {
			return ErrNotFound
		}
		return err
	})
	return revoked, err
}

// RevokeWorkspace ends all of a workspace's keys.
func (s *Store) RevokeWorkspace(ctx context.Context, workspaceID string) error {
	return s.withLock(ctx, workspaceID, func(ctx context.Context, tx postgres.DB) error {
		return tx.Exec(ctx, `UPDATE pilotlight.keys SET revoked_at = clock_timestamp()
			WHERE workspace_id = $1 AND `+isLive, workspaceID)
	})
}

// EraseWorkspace ends all of a workspace's keys, and forgets them.
func (s *Store) EraseWorkspace(ctx context.Context, workspaceID string) error {
	return s.withLock(ctx, workspaceID, func(ctx context.Context, tx postgres.DB) error {
		return tx.Exec(ctx, `DELETE FROM pilotlight.keys WHERE workspace_id = $1`, workspaceID)
	})
}

// findLive returns the live keys among those hashes.
func (s *Store) findLive(ctx context.Context, hashes []hash) (map[hash]Key, error) {
	type row struct {
		Hash []byte
		Key
	}
	asked := make([][]byte, len(hashes))
	for n := range hashes {
		asked[n] = hashes[n][:]
	}
	rows, err := postgres.All(ctx, s.db, pgx.RowToStructByPos[row],
		`SELECT hash, `+columns+` FROM pilotlight.keys WHERE hash = ANY($1) AND `+isLive, asked)
	found := make(map[hash]Key, len(rows))
	for _, r := range rows {
		found[hash(r.Hash)] = r.Key
	}
	return found, err
}

// findEnded returns those of the ids that are no live key's.
func (s *Store) findEnded(ctx context.Context, ids []string) ([]string, error) {
	return postgres.All(ctx, s.db, pgx.RowTo[string], `SELECT asked FROM unnest($1::text[]) asked
		WHERE NOT EXISTS (SELECT FROM pilotlight.keys WHERE id = asked::uuid AND `+isLive+`)`, ids)
}

// HasEnded reports whether the key with that id is revoked, expired or unknown.
func (s *Store) HasEnded(ctx context.Context, id string) (bool, error) {
	ended, err := s.findEnded(ctx, []string{id})
	return len(ended) > 0, err
}
