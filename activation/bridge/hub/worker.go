package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentarea/pilotlight/activation/process"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

const (
	// A child that dies sooner than this after its handshake counts as crash-looping.
	minStableUptime = 10 * time.Second
	minBackoff      = 100 * time.Millisecond
	maxBackoff      = 10 * time.Second
)

// worker keeps one child running for the sessions of one profile.
type worker struct {
	profile profile
	owner   *Session // if set, no other session may join
	stop    context.CancelFunc

	child    *child // nil between children
	sessions map[*Session]struct{}
	lastUsed time.Time
	retired  bool
}

func (w *worker) ready() bool { return w.child != nil && w.child.ready }

func (h *Hub) addWorker(p profile, owner *Session) *worker {
	ctx, stop := context.WithCancel(context.Background()) // ended by retire, at the latest from close
	w := &worker{profile: p, owner: owner, stop: stop, sessions: map[*Session]struct{}{}, lastUsed: time.Now()}
	h.pool[w] = struct{}{}
	h.workers.Go(func() {
		defer h.update(func() { delete(h.pool, w) })
		// A retired child still takes its memory until it is gone.
		select {
		case h.slots <- struct{}{}:
			defer func() { <-h.slots }()
			h.supervise(ctx, w)
		case <-ctx.Done():
		}
	})
	return w
}

// supervise runs one child after another. It takes the lock itself.
func (h *Hub) supervise(ctx context.Context, w *worker) {
	var backoff time.Duration
	for ctx.Err() == nil {
		ch := newChild(w)
		cause := h.runChild(ctx, ch)
		var expected bool
		h.update(func() {
			expected = ch.replaced || w.retired
			h.childEnded(ch, cause)
		})
		if expected {
			continue
		}
		if !ch.initializedAt.IsZero() && time.Since(ch.initializedAt) >= minStableUptime {
			backoff = 0
		}
		if ctx.Err() == nil {
			h.config.Log.Warn("the server ended", "cause", cause.Error(), "restart_in", backoff.String())
		}
		clock.Sleep(ctx, backoff)
		backoff = min(max(2*backoff, minBackoff), maxBackoff)
	}
}

// childEnded fails the calls that a child leaves unanswered. None is run again:
// it may have had its effect.
func (h *Hub) childEnded(ch *child, cause error) {
	w := ch.worker
	w.child = nil
	h.withdrawRequests(ch, cancellation("the server ended"), func(*pendingRequest) bool { return true })
	for _, c := range ch.calls {
		h.failBecause(c, fmt.Errorf("the server ended during the call: %w", cause))
	}
	if !ch.initializedAt.IsZero() || w.retired {
		return
	}

	cause = fmt.Errorf("the server failed to start: %w", cause)
	if w != h.shared {
		const advice = "if it cannot run twice, give the instance a volume, or " +
			"set PILOTLIGHT_BRIDGE_MAX_CHILDREN=1 in its image"
		cause = fmt.Errorf("%w; %s", cause, advice)
	}
	for _, c := range h.waiting {
		if c.session.worker == w {
			h.failBecause(c, cause)
		}
	}
	select {
	case <-h.ready:
		if w != h.shared {
			h.config.Log.Warn("an extra child is given up", "cause", cause.Error())
			h.retire(w) // the next call that needs it tries again
		}
	default:
		h.retire(w)
		h.failed <- cause
	}
}

func (h *Hub) failBecause(c *call, cause error) {
	answer := mcpwire.NewError(nil, mcpwire.CodeInternalError, cause.Error())
	if exit, ok := errors.AsType[*process.ExitError](cause); ok {
		answer = answer.With(mcpwire.Number(int64(exit.Code)), "error", "data", "exitCode")
	}
	c.reply(answer)
	h.finish(c)
}
