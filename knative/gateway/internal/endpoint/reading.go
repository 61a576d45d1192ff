package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

const (
	// readingWait is how long after a reading's start a list waits for it. A later result sends list_changed.
	readingWait    = 3 * time.Second
	readingTimeout = time.Minute
	// listingTTL is how long the lists of a server without a catalog are used before it is asked again.
	listingTTL = time.Minute
	// retryInterval is how long a server is left alone after a shared reading, or a failed one.
	retryInterval = 10 * time.Second

	// A replica's memory for readings: in all, for one workspace, and about what one takes beside its listing.
	maxReadingBytes, maxWorkspaceReadingBytes, readingOverhead = 32 << 20, 8 << 20, 1 << 10
)

// reading asks one server for its lists, in the background.
type reading struct {
	key   string
	began time.Time
	// earlierProblem is why the reading before it failed. Nobody waits for such a server again.
	earlierProblem string
	// epoch is the session's ListEpoch when its own lists were read. While it is 0, the reading is never reused.
	epoch atomic.Uint64

	done chan struct{}
	// The rest is set before done is closed.
	listing *catalog.Listing
	problem string
	ended   time.Time
}

func (r *reading) underWay() bool {
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

func (r *reading) await(ctx context.Context) {
	if r.earlierProblem == "" {
		clock.Await(ctx, time.Until(r.began.Add(readingWait)), r.done)
	}
}

func (r *reading) lastProblem() string {
	if r.underWay() {
		return r.earlierProblem
	}
	return r.problem
}

// read returns the reading under a key if that is still usable, and otherwise starts one.
func (e *Endpoint) read(s *server, key string, usable func(*reading) bool,
	ask func(context.Context, *reading) (*catalog.Listing, error),
) *reading {
	e.starting.Lock()
	defer e.starting.Unlock()
	earlier, ok := e.readings.Get(key)
	if ok && usable(earlier) {
		return earlier
	}
	r := &reading{key: key, began: time.Now(), done: make(chan struct{})}
	if ok {
		r.earlierProblem = earlier.lastProblem()
	}
	if !e.readings.Add(s.WorkspaceID, key, r, readingOverhead) {
		r.problem = "too many of this workspace's servers are being read; list again later"
		close(r.done)
		return r
	}
	go func() {
		ctx, cancel := context.WithTimeout(postgres.WithWorkspace(e.life, s.WorkspaceID), readingTimeout)
		defer cancel()
		listing, err := ask(ctx, r)
		if err != nil {
			e.Log.Warn("cannot list a server at its workspace's endpoint", "instance", s.ID, "error", err)
			r.problem = explain(err)
		} else if !e.readings.Grow(key, readingOverhead+sizeOf(listing)) {
			e.readings.Remove(key)
		}
		r.listing, r.ended = listing, time.Now()
		close(r.done)
	}()
	return r
}

// explain leaves out the errors of the network, which may quote a URL with a credential in it.
func explain(err error) string {
	if refusal, ok := errors.AsType[*upstream.Refusal](err); ok {
		return refusal.Error()
	}
	if refusal, ok := errors.AsType[*call.Refusal](err); ok {
		return refusal.Message
	}
	if declined, ok := errors.AsType[upstream.Declined](err); ok {
		return declined.Error()
	}
	if errors.Is(err, netguard.ErrPrivate) {
		return "its URL leads to a private address; an operator can add it to EGRESS_ALLOW"
	}
	return "it does not answer"
}

// readShared reads what a server offers a kind of client, in a conversation of its own, and saves that for all such.
func (e *Endpoint) readShared(s *server, kind catalog.Kind) *reading {
	key := fmt.Sprint(s.ID, " ", s.Generation, " ", s.Status.Revision, " ", kind.Name())
	recent := func(r *reading) bool { return r.underWay() || time.Since(r.ended) < retryInterval }
	return e.read(s, key, recent, func(ctx context.Context, _ *reading) (*catalog.Listing, error) {
		if !e.Catalogs.MayRead(s.Instance, kind) {
			return nil, call.Refuse(http.StatusTooManyRequests, "too many kinds of client list it; list again later")
		}
		ctx, stop := e.Instances.While(ctx, s.ID, s.Entry, func(latest *directory.Entry) bool {
			return latest.Generation == s.Generation && latest.Current().Phase == s.Current().Phase
		})
		defer stop()
		listing, err := catalog.Read(ctx, e.Backends.Anonymous(s.Entry), kind.Caller())
		if err == nil {
			e.save(ctx, s, kind, listing)
		}
		return listing, err
	})
}

func (e *Endpoint) save(ctx context.Context, s *server, kind catalog.Kind, listing *catalog.Listing) {
	if err := e.Catalogs.Save(ctx, s.Instance, kind, listing); err != nil {
		e.Log.Warn("cannot save a catalog", "instance", s.ID, "error", err)
	}
}

// readOwn reads what a server that is awake offers this session alone. It returns nil unless the server has told the
// session of a change, or is a passthrough one, which may allow no conversation besides.
func (cl *Client) readOwn(ctx context.Context, s *server, kind catalog.Kind) *reading {
	var (
		epoch             uint64
		diverged, settled = false, true
		awake             = s.awake()
		used              = cl.session.HasChild(s.ID)
	)
	if used {
		if child, err := cl.session.Child(ctx, s.Instance); err == nil {
			// The status may not have caught up with the session's own call.
			awake = awake || child.Active() && s.Current().Phase.Routable()
			if !awake {
				child.Slept()
			}
			epoch, diverged, settled = child.ListEpoch()
		}
	}
	if !awake || !diverged && (!s.Spec.Passthrough || s.remote()) {
		return nil
	}
	usable := func(r *reading) bool {
		if r.underWay() {
			return settled
		}
		if r.listing == nil {
			return time.Since(r.ended) < retryInterval
		}
		return r.epoch.Load() == epoch && time.Since(r.ended) < listingTTL
	}
	ask := func(ctx context.Context, r *reading) (*catalog.Listing, error) {
		listing, err := cl.converse(ctx, s, r)
		if err != nil {
			return nil, err
		}
		// What the session's calls have made of the lists ends with its pod.
		if s.Spec.Passthrough && !s.remote() && (!used || !diverged) {
			cl.endpoint.save(ctx, s, kind, listing)
		}
		if time.Since(r.began) > readingWait && r.epoch.Load() != 0 {
			for _, feature := range mcpwire.Features() {
				cl.endpoint.Streams.Deliver(ctx, cl.session.ID, listChanged(feature))
			}
		}
		return listing, nil
	}
	return cl.endpoint.read(s, cl.session.ChildID(s.Instance), usable, ask)
}

func (cl *Client) converse(ctx context.Context, s *server, r *reading) (listing *catalog.Listing, err error) {
	child, err := cl.session.Join(ctx, s.Instance)
	if err != nil {
		return nil, err
	}
	way := cl.reach(s)
	err = child.Converse(ctx, way, func(conn *upstream.Conn, features []string) {
		if epoch, _, settled := child.ListEpoch(); settled {
			r.epoch.Store(epoch)
		}
		listing = catalog.ReadIn(ctx, way, conn, features)
	})
	return listing, err
}

func listChanged(feature string) []byte {
	return mcpwire.NewNotification(mcpwire.ListChanged(feature), nil).JSON()
}
