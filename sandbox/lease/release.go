package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// saveAttemptTimeout bounds one attempt to save a sandbox, however much it holds.
	saveAttemptTimeout = 30 * time.Minute
	// The interval between attempts grows with the time since the first failure, within these bounds.
	minRetryInterval, maxRetryInterval = time.Second, 15 * time.Second
	// releaseCallTimeout bounds telling a sandbox that it may end.
	releaseCallTimeout = 2 * time.Second
	// maxSavesPerWorkspace bounds the sandboxes of one workspace that are being saved at once.
	maxSavesPerWorkspace = 8
)

// UnsavedError means that a sandbox which was to be released has files that could not be saved.
type UnsavedError struct {
	Task workspace.Task
	// Unsaved names the files.
	Unsaved string
	Cause   error
	// KeptUntil is when the attempts end and the files are lost. It is zero if they are lost already.
	KeptUntil time.Time
}

func (e *UnsavedError) Error() string {
	failure := fmt.Sprintf("the files of task %s could not be saved: %v", e.Task.TaskID, e.Cause)
	if e.KeptUntil.IsZero() {
		return fmt.Sprintf("%s; its sandbox is gone, and this is lost: %s", failure, e.Unsaved)
	}
	return fmt.Sprintf("%s; its sandbox is kept and the save retried until %s, and after that this would be lost: %s",
		failure, e.KeptUntil.UTC().Format(time.RFC3339), e.Unsaved)
}

// UnsavedErrors returns the *UnsavedErrors among joined errors, joined again, or nil.
func UnsavedErrors(err error) error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		if unsaved, ok := errors.AsType[*UnsavedError](err); ok {
			return unsaved
		}
		return nil
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, UnsavedErrors(part))
	}
	return errors.Join(all...)
}

// Remove saves and releases the selected tasks' sandboxes, whoever holds them. For each that cannot be saved it
// returns an *UnsavedError. The sweep finishes what it leaves undone, also when ctx ends.
func (l *Leases) Remove(ctx context.Context, scope Scope) error {
	return l.remove(ctx, scope, wasDeleted)
}

func (l *Leases) remove(ctx context.Context, scope Scope, reason string) error {
	// A claim that is under way finds its lease gone. The sweep would only wait behind us, so retry_at delays it.
	_, err := l.db.Exec(ctx, `
		WITH unfilled AS (DELETE FROM pilotlight.leases WHERE `+inScope+` AND sandbox IS NULL)
		UPDATE pilotlight.leases SET release_reason = $3, retry_at = now() + $4
		WHERE `+inScope+` AND sandbox IS NOT NULL AND closed_at IS NULL`,
		scope.WorkspaceID, scope.TaskID, reason, minRetryInterval)
	if err != nil {
		return err
	}
	leases, err := l.List(ctx, scope)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxSavesPerWorkspace)
	failures := make([]error, len(leases))
	for i, lease := range leases {
		if lease.Sandbox == nil {
			continue
		}
		lease.releaseReason = cmp.Or(lease.releaseReason, reason)
		group.Go(func() error {
			failures[i] = l.release(ctx, lease, true)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// Destroy ends the selected tasks' sandboxes at once, without saving their files, and forgets their earlier ones.
func (l *Leases) Destroy(ctx context.Context, scope Scope) error {
	removed, err := schema.All(ctx, l.db, pgx.RowTo[*provider.Sandbox], `
		WITH forgotten AS (DELETE FROM pilotlight.ended_leases WHERE `+inScope+`)
		DELETE FROM pilotlight.leases WHERE `+inScope+` RETURNING sandbox`, scope.WorkspaceID, scope.TaskID)
	for _, sandbox := range removed {
		if sandbox != nil {
			l.metrics.released(wasDeleted, false)
			l.destroy(ctx, *sandbox, wasDeleted)
		}
	}
	return err
}

// release saves a sandbox and ends it. Without force, a request that has come since the lease was read keeps it.
//
// All of it happens under the task's lock, and the lease's row goes last. So a request that comes meanwhile waits,
// and the task's next sandbox is restored only after the save.
func (l *Leases) release(ctx context.Context, lease Lease, force bool) error {
	h := l.handle(*lease.Sandbox)
	attempt, cancel := context.WithTimeout(ctx, saveAttemptTimeout)
	defer cancel()
	return l.Locked(attempt, h.Sandbox.Task, func(locked context.Context) error {
		err := h.Explain(locked, h.saveAndEnd(locked, lease, force))
		_, database := errors.AsType[*schema.Error](err)
		switch {
		case err == nil || IsLost(err):
			return nil
		case ctx.Err() != nil || database || errors.Is(context.Cause(locked), replica.ErrLost):
			return err // The fault is this manager's, and does not count against the sandbox.
		}
		failure := &UnsavedError{Task: h.Sandbox.Task, Unsaved: uncommitted + orDependencies, Cause: err}
		if !errors.Is(err, errNoAnswer) {
			failure.Unsaved = h.describeUnsaved(locked)
		}
		return h.keepOrGiveUp(locked, lease, failure)
	})
}

// saveAndEnd stops the sandbox's processes, saves its files and ends it. It needs the task's lock.
func (h *Hold) saveAndEnd(ctx context.Context, seen Lease, force bool) error {
	lease, keep, err := h.recheck(ctx, seen, force)
	if err != nil || keep {
		return err
	}
	reason := cmp.Or(seen.releaseReason, wasIdle)
	if !lease.restored {
		return h.end(ctx, reason, "")
	}
	if _, err := h.awaitAnswer(ctx); err != nil {
		return err
	}
	if reason == wasIdle {
		// The first save leaves the background processes running, since the task keeps the sandbox if that save
		// fails or a request comes.
		if err := h.save(ctx); err != nil {
			return err
		}
		if _, keep, err := h.recheck(ctx, seen, force); err != nil || keep {
			return err
		}
	}
	stopping, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// A sandbox that cannot stop its processes, such as one of the first release, is saved as it is.
	_ = h.Pod.StopProcesses(stopping)
	if err := h.save(ctx); err != nil {
		return err
	}
	return h.end(ctx, reason, "")
}

// recheck reads the lease again. keep says that there is nothing to release: it is gone, or wanted by a request.
func (h *Hold) recheck(ctx context.Context, seen Lease, force bool) (lease Lease, keep bool, err error) {
	lease, found, err := h.leases.get(ctx, seen.ID)
	used := lease.live || !lease.usedAt.Equal(seen.usedAt)
	return lease, !found || used && !force && !lease.closed, err
}

// keepOrGiveUp schedules the retry of a failed save, unless the time for that is up or no retry can succeed.
// It needs the task's lock, so that it never ends a sandbox that another manager is saving.
func (h *Hold) keepOrGiveUp(ctx context.Context, seen Lease, failure *UnsavedError) error {
	l := h.leases
	lease, found, err := l.get(ctx, seen.ID)
	if err != nil || !found {
		return err
	}
	timeLeft := l.settings.SaveTimeout - lease.unsavedFor
	usedAgain := !lease.closed && !lease.usedAt.Equal(seen.usedAt)
	if !usedAgain && (timeLeft <= 0 || isFinal(failure.Cause, lease.closed)) {
		l.metrics.saveFailures.Add(1, "lost")
		lost := fmt.Sprintf("%s, which could not be saved: %v", failure.Unsaved, failure.Cause)
		return cmp.Or(h.end(ctx, cmp.Or(seen.releaseReason, wasIdle), lost), error(failure))
	}
	l.metrics.saveFailures.Add(1, "kept")
	failure.KeptUntil = time.Now().Add(timeLeft)
	interval := min(max(lease.unsavedFor/2, minRetryInterval), maxRetryInterval)
	_, err = l.db.Exec(ctx, `
		UPDATE pilotlight.leases SET unsaved_since = coalesce(unsaved_since, now()), retry_at = now() + $3
		WHERE id = $1 AND (used_at = $2 OR closed_at IS NOT NULL)`, lease.ID, seen.usedAt, interval)
	if errors.Is(failure.Cause, workspace.ErrUpgrading) {
		return err // An upgrade fails no call. The source is committed, and the sweep saves the rest afterwards.
	}
	return cmp.Or(err, error(failure))
}

// isFinal reports whether a failure to save will stay. In an open sandbox a command may yet remove its cause, such
// as files past a limit. In a closed one, which the task is waiting to have replaced, only S3 is worth waiting for.
func isFinal(failure error, closed bool) bool {
	_, overLimit := errors.AsType[*workspace.LimitError](failure)
	return closed && (overLimit || errors.Is(failure, errNoAnswer) || protocol.CodeOf(failure) != "")
}

// destroy ends a sandbox that has no lease. If that fails, the sweep tries again.
func (l *Leases) destroy(ctx context.Context, sandbox provider.Sandbox, reason string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
	defer cancel()
	// The address of a lost sandbox may be another's by now.
	if l.provider.Lost(ctx, sandbox) == "" {
		call, cancel := context.WithTimeout(ctx, releaseCallTimeout)
		defer cancel()
		_ = l.provider.Client(sandbox).Release(call) // If this fails, the provider kills it a moment later.
	}
	task := sandbox.Task
	log := l.log.With("sandbox", sandbox.Name, "workspace", task.WorkspaceID, "task", task.TaskID, "reason", reason)
	if err := l.provider.Release(ctx, sandbox); err != nil {
		log.Warn("cannot release a sandbox", "error", err)
		return
	}
	log.Info("released a sandbox")
}
