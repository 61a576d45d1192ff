package live

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentarea/pilotlight/sandbox/lease"
)

// PauseError means that a pause has failed, and has changed nothing.
type PauseError struct{ Cause error }

func (e *PauseError) Error() string {
	return "the sandbox was not paused and still runs, because its files could not be saved: " + e.Cause.Error()
}

func (e *PauseError) Unwrap() error { return e.Cause }

// locked keeps a sandbox's pauses and resumptions apart, and gives work the row as it is then.
// It is not the task's lock, which those take on their way.
func (s *Sandboxes) locked(ctx context.Context, id string, work func(context.Context, record) error) error {
	return s.Replica.Locked(ctx, "live "+id, func(ctx context.Context) error {
		r, err := s.read(ctx, id)
		if err != nil {
			return err
		}
		return work(ctx, r)
	})
}

// Pause saves all of a sandbox's files, and frees its pod. It goes on if the caller leaves. Besides ErrPaused and a
// *PauseError it may return a *lease.UnsavedError or a *lease.LostError, after which the sandbox is paused.
func (s *Sandboxes) Pause(ctx context.Context, id string) error {
	ctx, cancel := s.detach(ctx)
	defer cancel()
	return s.locked(ctx, id, func(ctx context.Context, r record) error {
		if r.State == StatePaused {
			return ErrPaused
		}
		// Saving may take longer than the sandbox has left, and the timeout would erase what is being saved.
		if !r.AutoPause {
			if err := s.setAutoPause(ctx, id, true); err != nil {
				return err
			}
			defer func() {
				if err := s.setAutoPause(ctx, id, false); err != nil && !errors.Is(err, ErrNotFound) {
					s.Log.Warn("a sandbox is left to pause at its timeout", "sandbox", id, "error", err)
				}
			}()
		}
		// This first save leaves the processes running, so that the sandbox is as it was if the files cannot be saved.
		switch err := s.Leases.SaveAll(ctx, r.Machine); {
		case lease.IsLost(err):
			return fmt.Errorf("%w; it is paused, without the changes since its last commit", err)
		case err != nil:
			return &PauseError{err}
		}
		defer s.Replica.Wake(topic(id))
		return s.Leases.Pause(ctx, r.Task())
	})
}

func (s *Sandboxes) setAutoPause(ctx context.Context, id string, pause bool) error {
	_, err := s.one(ctx, `
		UPDATE pilotlight.live_sandboxes SET auto_pause = $2 WHERE id = $1 AND `+isListed+` RETURNING `+columns,
		id, pause)
	return err
}

// pauseTimedOut leaves the pod to the leases' retries if it cannot be saved.
func (s *Sandboxes) pauseTimedOut(ctx context.Context, id string) error {
	return s.locked(ctx, id, func(ctx context.Context, r record) error {
		if r.State == StateRunning {
			return nil
		}
		return s.Leases.Pause(ctx, r.Task())
	})
}

// detach returns a context that ends with the manager, and not with the request.
func (s *Sandboxes) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(s.Life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
