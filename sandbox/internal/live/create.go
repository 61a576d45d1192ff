package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// MaxPerWorkspace bounds a workspace's sandboxes, the paused ones included. Creates that overlap may pass it a little.
const MaxPerWorkspace = 10_000

var (
	// ErrTooMany means that the workspace has MaxPerWorkspace sandboxes.
	ErrTooMany = fmt.Errorf("the workspace has %d sandboxes, running or paused, which is the limit; kill some",
		MaxPerWorkspace)
	// ErrKeyReused means that a RequestKey belongs to a sandbox that was asked for differently.
	ErrKeyReused = errors.New("another request has created a sandbox with this key")
)

// Request asks for a sandbox.
type Request struct {
	WorkspaceID                   string
	Choice                        lease.Choice
	Metadata, Env                 map[string]string
	Public, AutoPause, AutoResume bool
	// Timeout counts from when the sandbox is ready.
	Timeout time.Duration
	// RequestKey is an optional idempotency key. A repeated request gets the same sandbox for as long as that exists.
	RequestKey string
	// KeyID is the caller's, if that is a workspace's key.
	KeyID string `json:"-"`
}

// Create starts a sandbox. If it fails, or ctx ends first, nothing of the sandbox is left.
func (s *Sandboxes) Create(ctx context.Context, request Request) (created Sandbox, err error) {
	if request.RequestKey == "" {
		return s.create(ctx, request)
	}
	// A repetition waits for the first attempt, and so needs no place of its own under the workspace's cap.
	lock := "creating " + request.WorkspaceID + "/" + request.RequestKey
	err = s.Replica.Locked(ctx, lock, func(ctx context.Context) error {
		created, err = s.createOnce(ctx, request)
		return err
	})
	return created, err
}

func (s *Sandboxes) createOnce(ctx context.Context, request Request) (Sandbox, error) {
	// A sandbox that has just timed out gives its key up.
	earlier, err := s.one(ctx, `
		WITH ended AS (
			UPDATE pilotlight.live_sandboxes SET request_key = NULL
			WHERE workspace_id = $1 AND request_key = $2 AND NOT `+isListed+`
		)
		SELECT `+columns+` FROM pilotlight.live_sandboxes WHERE workspace_id = $1 AND request_key = $2 AND `+isListed,
		request.WorkspaceID, request.RequestKey)
	switch {
	case errors.Is(err, ErrNotFound):
		return s.create(ctx, request)
	case err != nil:
		return Sandbox{}, err
	case earlier.digest != s.digestOf(request):
		return Sandbox{}, ErrKeyReused
	case earlier.State == StateRunning:
		return earlier.Sandbox, nil
	}
	resumed, _, err := s.Connect(ctx, earlier.ID, request.Timeout, request.KeyID)
	return resumed, err
}

// digestOf is an HMAC, since a plain hash would let a reader of the database guess the request's secrets.
func (s *Sandboxes) digestOf(request Request) string {
	if request.RequestKey == "" {
		return ""
	}
	encoded, _ := json.Marshal(request) // Text and numbers always encode.
	return s.token("request", string(encoded))
}

func (s *Sandboxes) create(ctx context.Context, request Request) (Sandbox, error) {
	task := workspace.Task{WorkspaceID: request.WorkspaceID, TaskID: newID()}
	if err := workspace.CheckTask(task); err != nil {
		return Sandbox{}, err
	}
	if err := s.checkAvailable(); err != nil {
		return Sandbox{}, err
	}
	r, err := s.start(ctx, task, request)
	if err == nil {
		err = context.Cause(ctx) // If the caller has left, nobody will learn the id.
	}
	if err != nil {
		s.discard(context.WithoutCancel(ctx), task)
		return Sandbox{}, err
	}
	_, err = s.remember(r)
	return r.Sandbox, err
}

func (s *Sandboxes) checkAvailable() error {
	switch {
	case s.Settings.Provider == config.ProviderOpenSandbox:
		return ErrUnsupported
	case !s.Replica.Upgraded():
		return ErrUpgrading
	}
	return nil
}

// start writes the row last. So a manager that crashes on the way leaves only a lease, which ends when it is idle.
func (s *Sandboxes) start(ctx context.Context, task workspace.Task, request Request) (r record, err error) {
	var checks errgroup.Group
	checks.Go(func() error { return s.Executions.CheckTurn(ctx, task.WorkspaceID) })
	checks.Go(func() error { return s.checkCount(ctx, task.WorkspaceID) })
	template, err := s.Leases.Choose(ctx, task, request.Choice)
	if refusal := checks.Wait(); err == nil {
		err = refusal
	}
	if err != nil {
		return r, err
	}
	env, err := s.sealEnv(task.TaskID, request.Env)
	if err != nil {
		return r, err
	}
	err = s.Leases.Start(ctx, task, func(pod provider.Sandbox) (err error) {
		r, err = s.one(ctx, `
			INSERT INTO pilotlight.live_sandboxes (lease, pod, id, workspace_id, template, no_internet, metadata, env,
				public, auto_pause, auto_resume, timeout, end_at, key_id, request_key, request_digest)
			SELECT id, $2, $3, $4, $5, $6, coalesce($7::jsonb, '{}'), $8,
				$9, $10, $11, $12, now() + $12, $13, nullif($14, ''), $15
			FROM `+openLease+` RETURNING `+columns,
			pod.LeaseID, pod, task.TaskID, task.WorkspaceID, template.Name, request.Choice.NoInternet,
			request.Metadata, env, request.Public, request.AutoPause, request.AutoResume, request.Timeout,
			request.KeyID, request.RequestKey, s.digestOf(request))
		if errors.Is(err, ErrNotFound) {
			return lease.ErrClosed
		}
		return err
	})
	return r, err
}

// openLease selects the lease $1 unless its release has begun. Its lock delays a release until the statement has ended.
const openLease = `(SELECT id FROM pilotlight.leases WHERE id = $1 AND release_reason = '' FOR SHARE) AS open_lease`

func (s *Sandboxes) checkCount(ctx context.Context, workspaceID string) error {
	count, _, err := schema.One(ctx, s.DB, pgx.RowTo[int],
		`SELECT count(*) FROM pilotlight.live_sandboxes WHERE workspace_id = $1`, workspaceID)
	if count >= MaxPerWorkspace {
		return ErrTooMany
	}
	return err
}

// discard undoes a create. Nobody has had the id, so S3 has nothing.
func (s *Sandboxes) discard(ctx context.Context, task workspace.Task) {
	err := s.Leases.Destroy(ctx, lease.Scope(task))
	if err == nil {
		err = s.Storage.Forget(ctx, task)
	}
	if err != nil {
		s.Log.Warn("cannot undo a create; its pod ends when it is idle or times out",
			"sandbox", task.TaskID, "error", err)
	}
}
