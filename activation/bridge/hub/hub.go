// Package hub lets many MCP sessions use a stdio server that believes it has one
// client. It places sessions on a few child processes, keeps those running, and
// gives each message to the session it belongs to, or to none. HTTP is left to
// package bridge. docs/reference/bridge.md explains the rules.
//
// One lock guards all state, and nothing blocks under it: messages leave through
// queues, and a call that cannot run yet waits in a list that schedule goes over
// whenever something changes. Unexported methods expect the lock to be held
// unless they say otherwise.
package hub

import (
	"context"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/process"
	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// Config is what a Hub needs.
type Config struct {
	Start       func() (*process.Process, error) // starts one more copy of the server
	MaxChildren int
	IdleTimeout time.Duration
	Log         *slog.Logger
	Stray       io.Writer // receives text that a child prints between its messages
}

// Hub connects sessions to children.
type Hub struct {
	config  Config
	ready   chan struct{}
	failed  chan error    // why the first child never answered
	slots   chan struct{} // one element for each child that may be running
	workers sync.WaitGroup
	// outgoing is the budget for what clients have yet to read. Each stream is a key.
	outgoing *budget.Budget

	mu               sync.Mutex
	closed           bool
	initializeResult mcpwire.Object // the shared child's latest initialize result
	sessions         map[string]*Session
	shared           *worker
	pool             map[*worker]struct{} // all workers, retired ones too until their child is gone
	waiting          []*call              // oldest first
	waitingBytes     int
	calls            int   // waiting or running
	lastID           int64 // of the requests that the hub sent, in either direction
}

// New returns a Hub that does nothing until Run.
func New(config Config) *Hub {
	return &Hub{
		config:   config,
		outgoing: budget.New(maxOutgoingBytes, maxStreamBytes),
		ready:    make(chan struct{}),
		failed:   make(chan error, 1),
		slots:    make(chan struct{}, config.MaxChildren),
		sessions: map[string]*Session{},
		pool:     map[*worker]struct{}{},
	}
}

// Ready is closed once the first child has answered its handshake.
// Sessions may be opened from then on.
func (h *Hub) Ready() <-chan struct{} { return h.ready }

// Run starts the first child and serves until ctx ends. It returns an error only
// if that child never answered. Either way no child is left.
func (h *Hub) Run(ctx context.Context) error {
	h.update(func() { h.shared = h.addWorker(profile{}, nil) })
	defer h.close()
	ticker := time.NewTicker(min(max(h.config.IdleTimeout/4, 10*time.Millisecond), 5*time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-h.failed:
			return err
		case now := <-ticker.C:
			var release bool
			h.update(func() { release = h.sweep(now) })
			if release {
				// Twice, because pooled buffers survive one collection.
				debug.FreeOSMemory()
				debug.FreeOSMemory()
			}
		}
	}
}

// update takes the lock, makes a change, and starts the calls that it unblocked.
func (h *Hub) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	h.schedule()
}

// close takes the lock itself.
func (h *Hub) close() {
	h.update(func() {
		h.closed = true
		for _, s := range h.sessions {
			h.endSession(s, ErrClosed.Error())
		}
		for w := range h.pool {
			h.retire(w)
		}
	})
	h.workers.Wait()
}

// sweep ends what has been idle or waiting for too long. It reports whether
// sessions expired, which is the time to give memory back.
func (h *Hub) sweep(now time.Time) bool {
	before := len(h.sessions)
	for _, s := range h.sessions {
		if s.streams == 0 && now.Sub(s.lastUsed) >= h.config.IdleTimeout {
			h.endSession(s, "the session expired")
		} else {
			s.roots.giveUp(now)
		}
	}
	for w := range h.pool {
		if w != h.shared && len(w.sessions) == 0 && w.idle() && now.Sub(w.lastUsed) >= h.config.IdleTimeout {
			h.retire(w)
		}
	}
	for _, c := range h.waiting {
		if now.Sub(c.arrived) >= queueTimeout {
			h.fail(c, mcpwire.CodeInternalError,
				"the server stayed busy or starting for "+queueTimeout.String()+"; the call was not run")
		}
	}
	return len(h.sessions) < before
}

func (h *Hub) nextID() int64 {
	h.lastID++
	return h.lastID
}
