package live

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// The state machine. A row's state follows from its columns, so the clock or a lease's end changes it too.
//
//	from      on                                             to
//	          Create                                         running
//	running   Pause; its lease ends; timeout with AutoPause  paused
//	running   timeout without AutoPause                      killed
//	paused    Connect; Open with AutoResume                  running
//	either    Kill                                           killed, which callers see as ErrNotFound
//	any       its task is purged, as after a kill; Forget    no row
const (
	isRunning  = `(lease IS NOT NULL AND end_at > now())`
	isTimedOut = `(lease IS NOT NULL AND end_at <= now())`
	isListed   = `(NOT killed AND (auto_pause OR NOT ` + isTimedOut + `))`
)

const columns = `id, workspace_id, template, no_internet, metadata, public, auto_pause, auto_resume, pod,
	started_at, end_at, ` + isRunning + `, end_at - now(), env, timeout, key_id, request_digest`

// record is a sandbox's row.
type record struct {
	Sandbox
	// left is how long it had until its timeout when it was read, by the database's clock.
	left          time.Duration
	sealedEnv     []byte
	timeout       time.Duration
	keyID, digest string
}

func scanRecord(row pgx.CollectableRow) (r record, err error) {
	var running bool
	err = row.Scan(&r.ID, &r.WorkspaceID, &r.Template, &r.NoInternet, &r.Metadata, &r.Public, &r.AutoPause,
		&r.AutoResume, &r.Machine, &r.StartedAt, &r.EndAt, &running, &r.left,
		&r.sealedEnv, &r.timeout, &r.keyID, &r.digest)
	r.State = StatePaused
	if running {
		r.State = StateRunning
	}
	return r, err
}

// idLength gives an id 100 random bits.
const idLength = 20

var idSyntax = regexp.MustCompile(`^[a-z0-9]{20}$`)

func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

// one runs a statement that returns the columns of at most one row. With none it returns ErrNotFound.
func (s *Sandboxes) one(ctx context.Context, sql string, args ...any) (record, error) {
	r, found, err := schema.One(ctx, s.DB, scanRecord, sql, args...)
	if err == nil && !found {
		err = ErrNotFound
	}
	return r, err
}

func (s *Sandboxes) read(ctx context.Context, id string) (record, error) {
	if !idSyntax.MatchString(id) {
		return record{}, ErrNotFound
	}
	return s.one(ctx, `SELECT `+columns+` FROM pilotlight.live_sandboxes WHERE id = $1 AND `+isListed, id)
}

// Describe is Get, but always asks the database.
func (s *Sandboxes) Describe(ctx context.Context, id string) (Sandbox, error) {
	r, err := s.read(ctx, id)
	return r.Sandbox, err
}

// Has reports whether a task is a sandbox that is running or paused.
func (s *Sandboxes) Has(ctx context.Context, task workspace.Task) (bool, error) {
	_, found, err := s.readTask(ctx, task)
	return found, err
}

// readTask does not find a sandbox for another workspace's task of the same id.
func (s *Sandboxes) readTask(ctx context.Context, task workspace.Task) (_ record, found bool, _ error) {
	r, err := s.read(ctx, task.TaskID)
	if errors.Is(err, ErrNotFound) {
		return record{}, false, nil
	}
	return r, err == nil && r.WorkspaceID == task.WorkspaceID, err
}
