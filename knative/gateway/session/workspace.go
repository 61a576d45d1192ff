package session

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

// A session at a workspace's endpoint is a parent, which has no server. For each instance that it uses it has
// a child: an ordinary session that the client never sees, whose id is the parent's, signed by the instance.
const (
	parentPrefix = "ws-"
	// childBytes is about what a child takes in its parent's copy.
	childBytes = 64
	// SenderField is added to each message that a child delivers to its parent's stream. It holds the instance's id.
	SenderField = "pilotlight/instance"
)

// parentID binds a session to its workspace and caller. It needs no secret: an id made for another caller has no row.
func parentID(workspace string, caller access.Caller, random string) string {
	return parentPrefix + random + "-" + labels.Hash(32, workspace, string(caller.Kind), caller.ID, random)
}

// streamOf returns the parent's id for a child's, and any other id as it is.
func streamOf(id string) string {
	if parent, _, signed := strings.Cut(id, "."); signed && strings.HasPrefix(id, parentPrefix) {
		return parent
	}
	return id
}

// CreateParent starts a caller's session at a workspace's endpoint.
func (r *Registry) CreateParent(
	ctx context.Context, workspace string, caller access.Caller, handshake json.RawMessage, version string,
) (*Session, error) {
	return r.create(postgres.WithWorkspace(ctx, workspace), record{
		ID: parentID(workspace, caller, rand.Text()), Workspace: workspace,
		Handshake: slices.Clone(handshake), Version: version, Logging: true,
	}, nil)
}

// FindParent is Find for a workspace's endpoint. Another caller's session is unknown.
func (r *Registry) FindParent(ctx context.Context, workspace string, caller access.Caller, id string,
) (*Session, error) {
	random, _, _ := strings.Cut(strings.TrimPrefix(id, parentPrefix), "-")
	if id != parentID(workspace, caller, random) {
		return nil, ErrUnknown
	}
	return r.find(ctx, workspace, id)
}

type parentKey struct{}

// WithParent marks the calls that a workspace's session makes to its instances.
func WithParent(ctx context.Context, parent *Session) context.Context {
	return context.WithValue(ctx, parentKey{}, parent)
}

// ParentOf returns what WithParent noted, or nil.
func ParentOf(ctx context.Context) *Session {
	parent, _ := ctx.Value(parentKey{}).(*Session)
	return parent
}

// ChildID returns the id of a parent's child for an instance, whether or not that exists.
func (s *Session) ChildID(i *instance.Instance) string { return sign(i, kept, s.ID) }

// HasChild reports whether a parent has used the instance with that id.
func (s *Session) HasChild(id string) bool { return slices.Contains(s.snapshot().Children, id) }

// Child returns a parent's child for an instance, or ErrUnknown.
func (s *Session) Child(ctx context.Context, i *instance.Instance) (*Session, error) {
	return s.registry.find(ctx, s.workspace, s.ChildID(i))
}

// Join returns a parent's child for an instance, and makes it if there is none. Its server hears of it,
// and of the parent's log level, at the next call.
func (s *Session) Join(ctx context.Context, i *instance.Instance) (*Session, error) {
	child, err := s.Child(ctx, i)
	if errors.Is(err, ErrUnknown) {
		child, err = s.addChild(s.detach(ctx), i)
	}
	if err != nil {
		return nil, err
	}
	if level := s.snapshot().Level; level != child.snapshot().Level {
		child.inheritLevel(s.detach(ctx), level)
	}
	return child, nil
}

func (s *Session) addChild(ctx context.Context, i *instance.Instance) (*Session, error) {
	r := s.registry
	child := record{ID: s.ChildID(i), Instance: i.ID, Workspace: s.workspace, Handshake: s.Handshake}
	if err := r.insert(ctx, child); err != nil {
		return nil, err
	}
	row, err := r.store.addChild(ctx, s.ID, i.ID)
	if err != nil {
		return nil, fmt.Errorf("save a session: %w", err)
	}
	s.publish(ctx, row, nil, nil)
	r.records.Offer(ctx, child)
	return s.Child(ctx, i)
}

func (s *Session) inheritLevel(ctx context.Context, level string) {
	row, err := s.registry.store.setLevel(ctx, s.ID, level)
	s.publish(ctx, row, err, func(r *record) { r.Level = level })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.levelOwed = true
}

func (s *Session) takeLevelOwed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	owed := s.levelOwed
	s.levelOwed = false
	return owed
}

// Level returns the log level that the client has set, or "".
func (s *Session) Level() (level string) {
	_ = json.Unmarshal([]byte(s.snapshot().Level), &level) // It fails only if no level is set.
	return level
}

// Changed returns a channel that is closed when the session's row next changes, as when a parent gains a child.
func (s *Session) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// ListEpoch returns a number that changes whenever the session's lists may have. diverged says that its server has
// announced a change to it, and settled that the last change is so long ago that none can have gone uncounted.
func (s *Session) ListEpoch() (epoch uint64, diverged, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listEpoch, s.row.Changes > 0, s.row.Changes == 0 || time.Since(s.listChangedAt) > unsettledPeriod
}

// Converse runs talk in a child's conversation with its server, after a handshake if the server does not know it.
// features are those that the server has declared.
func (s *Session) Converse(ctx context.Context, server upstream.Server,
	talk func(conn *upstream.Conn, features []string),
) error {
	defer s.hold(false)()
	w, err := s.connect(ctx, server, nil, nil)
	if err != nil {
		return err
	}
	_, err = server.Call(ctx, w.conn, mcpwire.MethodPing, nil, nil)
	if refusal, ok := errors.AsType[*upstream.Refusal](err); ok && server.Forgot(ctx, w.conn, refusal.Code) {
		w, err = s.connect(ctx, server, w.conn, nil)
	}
	if err == nil {
		talk(w.conn, s.snapshot().Announced)
	}
	return err
}

func (s *Session) isChild() bool { return s.stream != s.ID }

// marked returns a server's message as it goes to the client's stream.
func (s *Session) marked(m mcpwire.Message) []byte {
	if s.isChild() {
		return m.With(mcpwire.Quote(s.instance), SenderField).JSON()
	}
	return m.JSON()
}

// speaking makes a child's requests carry the protocol version that its server chose, which may not be the client's.
func (s *Session) speaking(server upstream.Server, conn *upstream.Conn) upstream.Server {
	if s.isChild() {
		server.Header = maps.Clone(server.Header)
		server.Header.Set(mcpwire.VersionHeader, conn.Version)
	}
	return server
}
