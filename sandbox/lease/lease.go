// Package lease gives each task its one sandbox, keeps it while requests hold it,
// and saves its files before it lets it go. Where sandboxes come from is left to the
// provider, and how files move to package workspace.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// maxAttempts bounds how many sandboxes in a row may be lost under one request.
	maxAttempts = 3
	// closedTimeout is how long a request waits for a closed sandbox to be saved. The Python API waits 30 s.
	closedTimeout      = 20 * time.Second
	closedPollInterval = 200 * time.Millisecond
)

var (
	// ErrNone means that the task has no sandbox, and that none was to be made.
	ErrNone = errors.New("the task has no sandbox now")
	// ErrCap means that the workspace has as many sandboxes as it may.
	ErrCap = errors.New("the workspace has all the sandboxes that " + config.MaxSandboxesName + " allows")
	// ErrClosed means that the task's sandbox takes no more requests, and that the next must wait until it is saved.
	ErrClosed = errors.New("the task's sandbox is ending, and its files are still being saved")
)

// LostError means that a sandbox is gone, with whatever it had not committed.
type LostError struct{ Reason string }

func (e *LostError) Error() string { return "the sandbox was lost: " + e.Reason }

// IsLost reports whether err is a *LostError.
func IsLost(err error) bool {
	_, lost := errors.AsType[*LostError](err)
	return lost
}

// Leases is the tasks' sandboxes.
type Leases struct {
	log      *slog.Logger
	db       schema.DB
	replica  *replica.Replica
	provider provider.Provider
	files    *workspace.Store
	settings config.Leases
	metrics  metrics
}

// New returns the leases. Nothing is released until Run.
func New(log *slog.Logger, t telemetry.Telemetry, db schema.DB, self *replica.Replica, sandboxes provider.Provider,
	files *workspace.Store, settings config.Leases,
) *Leases {
	l := &Leases{log: log, db: db, replica: self, provider: sandboxes, files: files, settings: settings}
	l.register(t)
	return l
}

// Use runs work in the task's sandbox, which then has the latest committed files. If the sandbox
// is lost on the way, work runs again in a new one. Without create, it returns ErrNone instead.
func (l *Leases) Use(ctx context.Context, task workspace.Task, create bool, work func(*Hold) error) error {
	for attempt := 1; ; attempt++ {
		h, err := l.acquire(ctx, task, holder{name: rand.Text(), fileRequest: true}, create)
		if err != nil {
			return err
		}
		err = func() error {
			defer h.Release()
			if err := h.Pull(ctx); err != nil {
				return err
			}
			return h.Explain(ctx, work(h))
		}()
		if !IsLost(err) || attempt == maxAttempts {
			return err
		}
	}
}

// holder is who holds a sandbox: an execution, or else a file request.
type holder struct {
	name        string
	fileRequest bool
}

// Acquire holds the task's sandbox, which has just answered, for a command. A holder that is named again takes its
// old hold over. It returns ErrClosed if the sandbox is ending and is not saved soon.
func (l *Leases) Acquire(ctx context.Context, task workspace.Task, holderName string, create bool) (*Hold, error) {
	return l.acquire(ctx, task, holder{name: holderName}, create)
}

func (l *Leases) acquire(ctx context.Context, task workspace.Task, by holder, create bool) (*Hold, error) {
	deadline := time.Now().Add(closedTimeout)
	for attempt := 1; ; {
		h, err := l.attach(ctx, task, "", by)
		if errors.Is(err, ErrNone) && create {
			h, err = l.create(ctx, task, by)
		}
		if err == nil {
			if err = h.probe(ctx); err == nil {
				return h, nil
			}
			h.Release()
		}
		switch {
		case errors.Is(err, ErrClosed) && time.Now().Before(deadline) && clock.Sleep(ctx, closedPollInterval):
		case IsLost(err) && attempt < maxAttempts:
			attempt++
		default:
			return nil, err
		}
	}
}

// Attach holds the sandbox of one lease, even a closed one, without asking whether it lives.
// With an empty id it holds the task's sandbox as a new request, or returns ErrClosed.
func (l *Leases) Attach(ctx context.Context, task workspace.Task, leaseID, holderName string) (*Hold, error) {
	return l.attach(ctx, task, leaseID, holder{name: holderName})
}

func (l *Leases) attach(ctx context.Context, task workspace.Task, leaseID string, by holder) (*Hold, error) {
	type attached struct {
		Sandbox provider.Sandbox
		Closed  bool
	}
	// A new request calls off the release of an open lease. One that is under way sees used_at change and stops,
	// or else ends first, and then the request finds the lease gone when it gets the task's lock.
	lease, found, err := schema.One(ctx, l.db, pgx.RowToStructByPos[attached], `
		WITH lease AS (
			UPDATE pilotlight.leases SET used_at = clock_timestamp(),
				release_reason = CASE WHEN closed_at IS NULL AND $3 = '' THEN '' ELSE release_reason END,
				unsaved_since = CASE WHEN closed_at IS NOT NULL THEN unsaved_since END
			WHERE workspace_id = $1 AND task_id = $2 AND $3 IN ('', id) AND sandbox IS NOT NULL
			RETURNING id, sandbox, closed_at IS NOT NULL AND $3 = '' AS closed
		), hold AS (
			INSERT INTO pilotlight.holds SELECT id, $4, now() + $5, $6 FROM lease WHERE NOT closed
			ON CONFLICT (lease, holder) DO UPDATE SET expires_at = excluded.expires_at
		)
		SELECT sandbox, closed FROM lease`,
		task.WorkspaceID, task.TaskID, leaseID, by.name, l.settings.LeaseTTL, by.fileRequest)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrNone
	case lease.Closed:
		return nil, ErrClosed
	}
	return l.newHold(lease.Sandbox, by.name), nil
}

func lockName(task workspace.Task) string { return task.WorkspaceID + "/" + task.TaskID }

// Locked runs work under the task's lock, whether or not it has a sandbox. Meanwhile no sandbox of the task is
// claimed, restored, committed or released. The lock is not reentrant, so work must not use a Hold's files.
func (l *Leases) Locked(ctx context.Context, task workspace.Task, work func(context.Context) error) error {
	return l.replica.Locked(ctx, lockName(task), work)
}

func (l *Leases) create(ctx context.Context, task workspace.Task, by holder) (h *Hold, err error) {
	err = l.Locked(ctx, task, func(ctx context.Context) error {
		id, choice, err := l.reserve(ctx, task)
		if errors.Is(err, ErrCap) {
			// So it also seems if another request has given the task a sandbox meanwhile.
			var unattached error
			if h, unattached = l.attach(ctx, task, "", by); !errors.Is(unattached, ErrNone) {
				return unattached
			}
			// That sandbox may be gone already, and have left its place.
			id, choice, err = l.reserve(ctx, task)
		}
		if err != nil {
			return err
		}
		sandbox, err := l.claim(ctx, id, task, choice)
		if err != nil {
			// If this fails too, the sweep finds a lease that nobody is filling.
			_, _ = l.db.Exec(ctx, `DELETE FROM pilotlight.leases WHERE id = $1`, id)
			return err
		}
		filled, err := l.db.Exec(ctx, `
			WITH lease AS (UPDATE pilotlight.leases SET sandbox = $2, used_at = clock_timestamp() WHERE id = $1 RETURNING id)
			INSERT INTO pilotlight.holds SELECT id, $3, now() + $4, $5 FROM lease`,
			id, sandbox, by.name, l.settings.LeaseTTL, by.fileRequest)
		if err != nil {
			return err
		}
		if !filled {
			return &LostError{wasDeleted}
		}
		h = l.newHold(sandbox, by.name)
		h.isNew = true
		return nil
	})
	return h, err
}

func leasesTurn(task workspace.Task) string { return "leases " + task.WorkspaceID }

// reserve takes one of the workspace's places, and reads what the task has chosen. It needs the task's lock.
func (l *Leases) reserve(ctx context.Context, task workspace.Task) (id string, _ Choice, _ error) {
	type reserved struct {
		ID string
		Choice
	}
	// An unfilled lease is that of a claim that died. Its place is kept, but under a new id,
	// which makes its sandbox an orphan.
	lease, found, err := schema.OneInTurn(ctx, l.db, leasesTurn(task), pgx.RowToStructByPos[reserved], `
		WITH lease AS (
			INSERT INTO pilotlight.leases AS l (id, workspace_id, task_id) SELECT gen_random_uuid(), $1, $2
			WHERE (SELECT count(*) FROM pilotlight.leases WHERE workspace_id = $1 AND task_id <> $2) < $3
			ON CONFLICT (workspace_id, task_id) DO UPDATE SET id = excluded.id WHERE l.sandbox IS NULL
			RETURNING id, workspace_id, task_id
		)
		SELECT id, coalesce(template, ''), coalesce(no_internet, false)
		FROM lease LEFT JOIN pilotlight.task_templates USING (workspace_id, task_id)`,
		task.WorkspaceID, task.TaskID, l.settings.MaxPerWorkspace)
	if err == nil && !found {
		err = fmt.Errorf("%w (%d); end one of its tasks, or wait", ErrCap, l.settings.MaxPerWorkspace)
	}
	return lease.ID, lease.Choice, err
}

// Scope selects tasks. An empty field matches all.
type Scope struct{ WorkspaceID, TaskID string }

// inScope is the condition of a statement whose first arguments are a Scope's fields.
const inScope = `$1 IN ('', workspace_id) AND $2 IN ('', task_id)`
