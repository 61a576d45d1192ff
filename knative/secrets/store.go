package secrets

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/seal"
	"github.com/agentarea/pilotlight/knative/spec"
)

const maxPerWorkspace = 1000

var (
	// ErrNoKey means that the installation has nothing to encrypt a secret with.
	ErrNoKey = errors.New("WORKSPACE_SECRETS_KEY is not set")
	// ErrTooMany means that a workspace has no room for another secret.
	ErrTooMany = fmt.Errorf("the workspace is at its limit of %d secrets; delete one", maxPerWorkspace)

	nameSyntax = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,254}$`)
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is the table of the secrets that Pilotlight keeps itself. Only a Resolver reads their values.
type Store struct {
	db  postgres.DB
	key string
}

// Stored is all that is ever shown of a secret.
type Stored struct {
	WorkspaceID, Name    string
	CreatedAt, UpdatedAt time.Time
}

// OpenStore brings the table up to date and returns it.
func OpenStore(ctx context.Context, settings config.Secrets, pool *pgxpool.Pool) (*Store, error) {
	db, err := postgres.Open(ctx, pool, "secret", migrations, readTimeout)
	if err != nil {
		return nil, err
	}
	return &Store{db: db, key: settings.WorkspaceKey}, nil
}

// Set creates a secret or replaces its value. A name or value that cannot be stored gives spec.Problems.
func (s *Store) Set(ctx context.Context, workspaceID, name, value string) (Stored, error) {
	if err := check(name, value); err != nil {
		return Stored{}, err
	}
	if s.key == "" {
		return Stored{}, ErrNoKey
	}
	encrypted, err := seal.Encrypt(s.key, rowName(workspaceID, name), []byte(value))
	if err != nil {
		return Stored{}, err
	}
	stored, found, err := postgres.OneLocked(ctx, s.db, "pilotlight/secrets/"+workspaceID,
		pgx.RowToStructByPos[Stored], `
		INSERT INTO pilotlight.workspace_secrets (workspace_id, name, encrypted) SELECT $1, $2, $3
		WHERE (SELECT count(*) FROM pilotlight.workspace_secrets WHERE workspace_id = $1 AND name <> $2) < $4
		ON CONFLICT (workspace_id, name) DO UPDATE SET encrypted = excluded.encrypted, updated_at = now()
		RETURNING workspace_id, name, created_at, updated_at`, workspaceID, name, encrypted, maxPerWorkspace)
	if err == nil && !found {
		err = ErrTooMany
	}
	return stored, err
}

// check quotes neither argument, since people mix them up.
func check(name, value string) error {
	problem := func(field, message string) error { return spec.Problems{{Field: field, Message: message}} }
	switch {
	case !nameSyntax.MatchString(name):
		return problem("name", "must be 1 to 255 letters, digits, underscores, dots or dashes, "+
			"and not start with a dot or a dash")
	case value == "":
		return problem("value", "is empty")
	case len(value) > maxValueBytes:
		return problem("value", fmt.Sprintf("has %d bytes; the limit is %d", len(value), maxValueBytes))
	case strings.ContainsRune(value, 0):
		return problem("value", "holds a NUL, which no variable or header can; encode it, as with base64")
	}
	return nil
}

// List returns a workspace's secrets, or with an empty id every workspace's, by workspace and name.
func (s *Store) List(ctx context.Context, workspaceID string) ([]Stored, error) {
	const selectAll = `SELECT workspace_id, name, created_at, updated_at FROM pilotlight.workspace_secrets `
	scan := pgx.RowToStructByPos[Stored]
	if workspaceID == "" {
		return postgres.All(ctx, s.db, scan, selectAll+`ORDER BY workspace_id, name`)
	}
	return postgres.All(ctx, s.db, scan, selectAll+`WHERE workspace_id = $1 ORDER BY name`, workspaceID)
}

// Delete erases a secret, if there is one.
func (s *Store) Delete(ctx context.Context, workspaceID, name string) error {
	return s.db.Exec(ctx, `DELETE FROM pilotlight.workspace_secrets WHERE workspace_id = $1 AND name = $2`,
		workspaceID, name)
}

// DeleteWorkspace erases all of a workspace's secrets.
func (s *Store) DeleteWorkspace(ctx context.Context, workspaceID string) error {
	return s.db.Exec(ctx, `DELETE FROM pilotlight.workspace_secrets WHERE workspace_id = $1`, workspaceID)
}

// before returns a source that asks the next one only for the names that this table lacks.
func (s *Store) before(next source) source {
	return func(ctx context.Context, ref reference) (string, error) {
		encrypted, err := postgres.Value[[]byte](ctx, s.db,
			`SELECT encrypted FROM pilotlight.workspace_secrets WHERE workspace_id = $1 AND name = $2`,
			ref.workspaceID, ref.name)
		switch {
		case postgres.IsMissingTable(err), err == nil && encrypted == nil:
			// The table is missing until a manager has started, as when check-rows runs before an installation.
			return next(ctx, ref)
		case err != nil:
			return "", err
		case s.key == "":
			return "", unusable(ErrNoKey.Error())
		}
		value, err := seal.Decrypt(s.key, rowName(ref.workspaceID, ref.name), encrypted)
		if err != nil {
			return "", unusable("WORKSPACE_SECRETS_KEY does not decrypt it; restore the key, or set the secret again")
		}
		return string(value), nil
	}
}

// rowName is unambiguous, since a secret's name has no space.
func rowName(workspaceID, name string) string {
	return "pilotlight workspace secret v1 " + name + " " + workspaceID
}
