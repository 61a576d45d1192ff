package execution

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	retryInterval = 500 * time.Millisecond
	// pullTimeout is how long S3 may be away before a command that has not started fails.
	pullTimeout = 30 * time.Second
	// probeTTL is how long a sandbox is trusted not to be terminating. A terminating one would fail the command.
	probeTTL = 250 * time.Millisecond
	// maxSandboxAttempts bounds how many sandboxes may be lost before a command has started.
	maxSandboxAttempts = 3
)

var (
	errEnded = errors.New("the execution has ended")
	errTaken = errors.New("the execution is no longer this manager's")
)

// job takes one execution from whatever status it has to its end.
type job struct {
	*Executions
	id       string
	session  *replica.Session
	record   Record
	acquired func(error)
	// changed is the subscription to the execution's endingTopic.
	changed     <-chan struct{}
	unsubscribe func()

	hold *lease.Hold
	// killed is closed when a caller has asked for the command to be ended.
	killed chan struct{}
}

// ending is what a job records last.
type ending struct {
	status  Status
	outcome *Outcome
	message string
}

func failed(outcome *Outcome, format string, args ...any) ending {
	return ending{Failed, outcome, fmt.Sprintf(format, args...)}
}

// run returns why the execution must go back to the queue, or nil.
func (j *job) run(ctx context.Context) (requeue error) {
	ctx, untrace := j.trace(ctx)
	defer untrace()
	ctx, unbind := j.session.Bind(ctx)
	defer unbind()
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	j.killed = make(chan struct{})
	kill := sync.OnceFunc(func() { close(j.killed) })
	if j.record.kill {
		kill()
	}
	watcher.Go(func() { j.watch(ctx, stop, kill) })
	defer func() {
		switch {
		case j.hold == nil:
		case j.record.Status == Running && !errors.Is(context.Cause(ctx), errEnded):
			j.hold.Abandon()
		default:
			j.hold.Release()
		}
	}()

	var end ending
	if j.record.Status == Running {
		end = j.resume(ctx)
	} else if err := j.prepare(ctx); err == nil {
		end = j.execute(ctx)
	} else if isTemporary(err) {
		clock.Sleep(ctx, retryInterval)
		return err
	} else {
		end = failed(nil, "the command was not started: %v", err)
	}
	// An interrupted job records nothing: the execution has ended, or another job will look again.
	if ctx.Err() != nil {
		return nil
	}
	j.finish(ctx, end)
	stop(nil) // The watcher need not read what this job has written.
	return nil
}

// isTemporary reports whether a command that could not start should wait in the queue.
func isTemporary(err error) bool {
	_, database := errors.AsType[*schema.Error](err)
	return database || errors.Is(err, provider.ErrFull) ||
		errors.Is(err, lease.ErrCap) || errors.Is(err, lease.ErrClosed) || errors.Is(err, lease.ErrUpgrading)
}

// finish records the ending. Its message follows the one that StopAll may have left.
func (j *job) finish(ctx context.Context, end ending) {
	err := j.move(ctx, end.status, setEnded+`, result = $5,
		error = CASE WHEN $3 = 'completed' THEN '' ELSE concat_ws('; ', nullif(error, ''), nullif($6, '')) END`,
		end.outcome, schema.Message(end.message))
	switch {
	case err != nil:
		// The watcher is about to learn whether it has ended or is another's, which decides about the hold.
		clock.Sleep(ctx, 2*pollInterval)
	case end.status == Failed:
		j.log.Warn("an execution failed",
			"execution", j.record.ID, "workspace", j.record.Task.WorkspaceID, "error", j.record.Error)
	case end.status == Completed && end.outcome.Result.NewSandbox != nil:
		// The Python API shows an agent the output only of a completed execution.
		// If this fails, the next result says it again.
		_ = j.hold.MarkReported(ctx, end.outcome.Result.NewSandbox)
	}
}

// watch stops the job when the execution is ended or taken by another, and passes on a forced cancel.
func (j *job) watch(ctx context.Context, stop context.CancelCauseFunc, kill func()) {
	for clock.Await(ctx, pollInterval, j.changed) {
		switch record, err := j.Get(ctx, j.id); {
		case errors.Is(err, ErrNotFound), err == nil && record.Status.Ended():
			stop(errEnded)
		case err != nil:
		case record.owner != j.session.ID:
			stop(errTaken)
		case record.kill:
			kill()
		}
	}
}

// move changes the status, if the execution is still this job's, and waits for the database as long as it takes.
// set is the rest of the change, with arguments from $5 on.
func (j *job) move(ctx context.Context, to Status, set string, args ...any) error {
	for {
		record, moved, err := schema.One(ctx, j.db, scanRecord, `UPDATE pilotlight.executions SET status = $3, `+set+`
			WHERE id = $1 AND owner = $2 AND status = ANY ($4) RETURNING `+columns,
			append([]any{j.record.ID, j.session.ID, string(to), to.sources()}, args...)...)
		if moved {
			j.metrics.moved(j.record.Status, record)
			j.record = record
			return nil
		}
		if err == nil {
			return errTaken
		}
		j.log.Warn("cannot record an execution's status", "execution", j.record.ID, "error", err)
		if !clock.Sleep(ctx, retryInterval) {
			return err
		}
	}
}

const setUpdated = `updated_at = now(), revision = revision + 1`

// prepare gets a sandbox with the task's files, and records that the command may start there.
func (j *job) prepare(ctx context.Context) (err error) {
	// A purge just before the execution was queued has forgotten its choice.
	if err := j.choose(ctx, j.record.Task, j.record.Request); err != nil {
		j.acquired(err)
		return err
	}
	for attempt := 1; ; attempt++ {
		j.hold, err = j.leases.Acquire(ctx, j.record.Task, j.record.ID, true)
		j.acquired(err)
		if err != nil {
			return err
		}
		probedAt := time.Now()
		err = j.pull(ctx)
		if err == nil && time.Since(probedAt) > probeTTL && j.hold.Terminating(ctx) != "" {
			err = lease.ErrClosed
		}
		if err == nil {
			return j.begin(ctx)
		}
		replaceable := lease.IsLost(err) || errors.Is(err, lease.ErrClosed)
		if !replaceable || attempt == maxSandboxAttempts {
			return err
		}
		j.hold.Release()
	}
}

// pull brings the sandbox's files up to date. The execution is Claimed only if that takes any work.
func (j *job) pull(ctx context.Context) (err error) {
	restored := j.step(ctx, "restore")
	defer func() { restored(err) }()
	if j.hold.IsCurrent(ctx) {
		return nil
	}
	if err := j.move(ctx, Claimed, setUpdated); err != nil {
		return err
	}
	return retry(ctx, pullTimeout, func() error { return j.hold.Pull(ctx) })
}

func (j *job) begin(ctx context.Context) error {
	return j.move(ctx, Running, setUpdated+`, lease = $5, started_at = now(), execution_expires_at = now() + $6`,
		j.hold.Sandbox.LeaseID, j.record.Request.Timeout+j.settings.Executions.CompletionGrace)
}

// retry repeats a step on the task's files for a while, unless its failure is one that stays.
func retry(ctx context.Context, timeout time.Duration, step func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := step()
		if err == nil || isPermanent(err) || time.Now().After(deadline) || !clock.Sleep(ctx, retryInterval) {
			return err
		}
	}
}

func isPermanent(err error) bool {
	_, limit := errors.AsType[*workspace.LimitError](err)
	_, leased := errors.AsType[*workspace.LeaseError](err)
	return limit || leased || lease.IsLost(err) || errors.Is(err, workspace.ErrInvalid) || errors.Is(err, lease.ErrNone)
}
