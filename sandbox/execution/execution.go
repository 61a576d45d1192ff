// Package execution queues commands in Postgres, runs each at most once in its task's sandbox,
// and ends every one with a true status. Any replica can take over any execution.
// Sandboxes are left to package lease, and the wire format to package api.
package execution

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// pollInterval spaces the reads that make up for a lost notification.
	pollInterval = 5 * time.Second
	// outputMemory bounds the output that a replica holds on its way to S3.
	outputMemory = 64 << 20
	// foreignKeyViolation is the SQLSTATE.
	foreignKeyViolation = "23503"
)

var (
	// ErrNotFound means that no execution has that id, or that its record has expired.
	ErrNotFound = errors.New("no such execution")
	// ErrQueueFull means that the workspace has as many queued executions as it may.
	ErrQueueFull = errors.New("the workspace has all the queued executions that " + config.MaxQueuedName + " allows")
	// ErrUpgrading means that a manager is alive which would run the command without some of its fields.
	ErrUpgrading = errors.New("cwd, stdin, environment and keep_output_end cannot be used " +
		"while a manager of an earlier release is running; try again when the upgrade has finished")
	// ErrConflict means that it is too late to cancel.
	ErrConflict = errors.New("the execution cannot be cancelled")
)

// Executions is the queue, and this replica's share of the work.
type Executions struct {
	log       *slog.Logger
	telemetry telemetry.Telemetry
	metrics   metrics
	db        schema.DB
	replica   *replica.Replica
	leases    *lease.Leases
	files     *workspace.Store
	settings  config.Sandboxes
	memory    *semaphore.Weighted
	// dispatcher is nil until Run.
	dispatcher atomic.Pointer[dispatcher]
}

// New returns the executions. None runs here until Run.
func New(log *slog.Logger, t telemetry.Telemetry, db schema.DB, self *replica.Replica, leases *lease.Leases,
	files *workspace.Store, settings config.Sandboxes,
) *Executions {
	e := &Executions{
		log: log, telemetry: t, db: db, replica: self, leases: leases, files: files, settings: settings,
		memory: semaphore.NewWeighted(outputMemory),
	}
	e.register()
	return e
}

// Create queues a command.
func (e *Executions) Create(ctx context.Context, task workspace.Task, request Request) (Record, error) {
	limits := e.settings.Executions
	request.TraceParent = telemetry.SpanOf(ctx).Parent()
	request.EnvironmentVariables, request.StdinBytes = len(request.Private.Environment), len(request.Private.Stdin)
	if err := e.choose(ctx, task, request); err != nil {
		return Record{}, err
	}
	if request.needsUpgrade() && !e.replica.Upgraded() {
		return Record{}, ErrUpgrading
	}
	id := uuid.NewString()
	var encrypted []byte
	if request.hasPrivateInput() {
		var err error
		if encrypted, err = request.Private.encrypt(e.settings.Pool.TokenSecret, id); err != nil {
			return Record{}, err
		}
	}
	// If it is the execution's turn at once, this replica runs it, and no dispatcher need hear of it.
	d := e.dispatcher.Load()
	j, mayClaim := d.reserve(id)
	record, queued, err := e.insert(ctx, id, task, request, encrypted, j, mayClaim)
	if record.owner != "" {
		d.start(j, record, mayClaim)
	} else if j != nil {
		d.forget(j, queued || err != nil)
	}
	if err == nil && !queued {
		err = fmt.Errorf("%w (%d); wait for some to start", ErrQueueFull, limits.MaxQueuedPerWorkspace)
	}
	return record, err
}

// insert stores an execution, unless the queue is full. If j is not nil, it gives the execution to j's session
// where any schedule would take it first: it is its task's only one, and either the task has a sandbox,
// or no execution is queued and the workspace is below its cap.
func (e *Executions) insert(ctx context.Context, id string, task workspace.Task, request Request, encrypted []byte,
	j *job, mayClaim bool,
) (_ Record, queued bool, _ error) {
	var owner *string
	if j != nil {
		owner = &j.session.ID
	}
	limits := e.settings.Executions
	record, queued, err := schema.OneInTurn(ctx, e.db, "executions "+task.WorkspaceID, scanRecord, `
		WITH open AS NOT MATERIALIZED (SELECT * FROM pilotlight.executions WHERE completed_at IS NULL),
			leased AS NOT MATERIALIZED (`+lease.TasksQuery+`)
		INSERT INTO pilotlight.executions (id, workspace_id, task_id, request, queue_expires_at, private_input, owner)
		SELECT $1, $2, $3, $4, now() + $5, $7, CASE
			WHEN EXISTS (SELECT FROM open WHERE workspace_id = $2 AND task_id = $3) THEN NULL
			WHEN EXISTS (SELECT FROM leased WHERE workspace_id = $2 AND task_id = $3) THEN $8
			WHEN $9 AND NOT EXISTS (SELECT FROM open WHERE status = 'queued')
				AND (SELECT count(*) FROM leased WHERE workspace_id = $2) < $10 THEN $8
			END
		WHERE (SELECT count(*) FROM open WHERE workspace_id = $2 AND status = 'queued') < $6
		RETURNING `+columns,
		id, task.WorkspaceID, task.TaskID, storedRequest(request), limits.QueueTimeout, limits.MaxQueuedPerWorkspace,
		encrypted, owner, mayClaim, e.settings.Leases.MaxPerWorkspace)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == foreignKeyViolation && j != nil {
		// The other replicas have just taken this one for dead.
		return e.insert(ctx, id, task, request, encrypted, nil, false)
	}
	return record, queued, err
}

// choose binds the task to what the request asks of its sandbox, if anything.
func (e *Executions) choose(ctx context.Context, task workspace.Task, request Request) error {
	if request.Choice == (lease.Choice{}) {
		return nil
	}
	_, err := e.leases.Choose(ctx, task, request.Choice)
	return err
}

// Get returns an execution.
func (e *Executions) Get(ctx context.Context, id string) (Record, error) {
	if uuid.Validate(id) != nil {
		return Record{}, ErrNotFound
	}
	record, found, err := schema.One(ctx, e.db, scanRecord, `SELECT `+columns+` FROM pilotlight.executions WHERE id = $1`, id)
	if err == nil && !found {
		err = ErrNotFound
	}
	return record, err
}

// topic announces each new revision of an execution.
func topic(id string) string { return "execution " + id }

// endingTopic announces only that it has ended, or is to be killed.
func endingTopic(id string) string { return "ending " + id }

// Await returns an execution when it has ended, or as it is when ctx does.
func (e *Executions) Await(ctx context.Context, id string) (Record, error) {
	changed, stop := e.replica.Subscribe(endingTopic(id))
	defer stop()
	for {
		record, err := e.Get(ctx, id)
		if err != nil || record.Status.Ended() || ctx.Err() != nil {
			return record, err
		}
		clock.Await(ctx, pollInterval, changed)
	}
}

// setEnded is the part of an UPDATE that ends an execution.
const setEnded = `owner = NULL, private_input = NULL,
	completed_at = now(), updated_at = now(), revision = revision + 1`

// Cancel ends a queued execution. With force it also ends a claimed one, and has a running one
// killed: that one is returned when it has ended, or still running when ctx does.
func (e *Executions) Cancel(ctx context.Context, id string, force bool) (Record, error) {
	record, cancelled, err := schema.One(ctx, e.db, scanRecord, `
		UPDATE pilotlight.executions SET status = 'cancelled', `+setEnded+`
		WHERE id = $1 AND (status = 'queued' OR status = 'claimed' AND $2) RETURNING `+columns, id, force)
	if cancelled {
		e.metrics.ended.Add(1, string(Cancelled))
	}
	if err != nil || cancelled {
		return record, err
	}
	if !force {
		record, err = e.Get(ctx, id)
	} else if _, err = e.db.Exec(ctx, `UPDATE pilotlight.executions SET kill = true, `+setUpdated+`
		WHERE id = $1 AND status = 'running' AND NOT kill`, id); err == nil {
		record, err = e.Await(ctx, id)
	}
	switch {
	case err != nil || record.Status == Cancelled || force && !record.Status.Ended():
		return record, err
	case record.Status.Ended():
		return record, fmt.Errorf("%w: it is already %s", ErrConflict, record.Status)
	}
	return record, fmt.Errorf("%w: it is %s; add ?force=true to end it", ErrConflict, record.Status)
}

// CancelAll ends the executions of tasks whose sandboxes are about to be destroyed.
func (e *Executions) CancelAll(ctx context.Context, scope lease.Scope) error {
	return e.end(ctx, `
		UPDATE pilotlight.executions SET status = 'cancelled', `+setEnded+`, error = 'the task was deleted' ||
			CASE status WHEN 'running' THEN ' while the command ran; its files may not be committed' ELSE '; the command was not started' END
		WHERE completed_at IS NULL AND $1 IN ('', workspace_id) AND $2 IN ('', task_id)`, scope.WorkspaceID, scope.TaskID)
}

// Forget deletes the record of an ended execution before its time.
func (e *Executions) Forget(ctx context.Context, id string) error {
	_, err := e.db.Exec(ctx, `DELETE FROM pilotlight.executions WHERE id = $1 AND completed_at IS NOT NULL`, id)
	return err
}
