// Package live keeps sandboxes that outlast a request. A live sandbox is a task with a row that keeps its lease until
// its timeout, and that stays while it is paused. Pods are left to package lease, and any wire format to the callers.
package live

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

var (
	// ErrNotFound means that there is no such sandbox, or no longer.
	ErrNotFound = errors.New("the sandbox was not found")
	// ErrPaused means that the sandbox has no pod until it is resumed.
	ErrPaused = errors.New("the sandbox is paused")
)

// State is where a sandbox is in its life.
type State string

// The states that a caller sees.
const (
	StateRunning State = "running"
	StatePaused  State = "paused"
)

// Sandbox is what is recorded of a live sandbox. Its ID is also its task's.
type Sandbox struct {
	ID, WorkspaceID string
	Template        string
	Metadata        map[string]string
	// Public says that its ports need no token.
	Public bool
	State  State
	// StartedAt is when it was created or last resumed. At EndAt it times out.
	StartedAt, EndAt time.Time
}

// Task returns the task that has the sandbox's files.
func (s Sandbox) Task() workspace.Task {
	return workspace.Task{WorkspaceID: s.WorkspaceID, TaskID: s.ID}
}

// Running is a sandbox with its pod. It is shared: do not change its maps.
type Running struct {
	Sandbox
	Pod protocol.Client
	// Env is what its creator wants in the environment of each process.
	Env map[string]string
	// Gone ends when the pod is no longer the sandbox's. Its cause is ErrPaused or ErrNotFound.
	Gone context.Context
}

// Sandboxes is all live sandboxes.
type Sandboxes struct {
	secret string
}

// Get returns a sandbox, or ErrNotFound. It resumes nothing.
func (s *Sandboxes) Get(context.Context, string) (Sandbox, error) { return Sandbox{}, ErrNotFound }

// Open returns a running sandbox, ErrNotFound or ErrPaused. It resumes one that has AutoResume.
func (s *Sandboxes) Open(context.Context, string) (Running, error) { return Running{}, ErrNotFound }

// Changed says that a sandbox's files may have changed, so that they are committed soon. It does not block.
func (s *Sandboxes) Changed(string) {}

// Select returns the id of the sandbox that matches, or ErrNotFound.
func (s *Sandboxes) Select(context.Context, func(id string) bool) (string, error) {
	return "", ErrNotFound
}

// AccessToken opens a sandbox's processes and files. It is derived, and never stored.
func (s *Sandboxes) AccessToken(id string) string { return s.token("access", id) }

// TrafficToken opens a sandbox's ports. It is derived, and never stored.
func (s *Sandboxes) TrafficToken(id string) string { return s.token("traffic", id) }

func (s *Sandboxes) token(kind, id string) string {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write([]byte("pilotlight sandbox " + kind + " token v1 " + id))
	return hex.EncodeToString(mac.Sum(nil))
}
