// Package live keeps sandboxes that outlast a request. A live sandbox is a task with a row that keeps its lease until
// its timeout, and that stays while it is paused. Pods are left to package lease, and any wire format to the callers.
package live

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/internal/storage"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

var (
	// ErrNotFound means that there is no such sandbox, or no longer.
	ErrNotFound = errors.New("the sandbox was not found")
	// ErrPaused means that the sandbox has no pod until it is resumed.
	ErrPaused = errors.New("the sandbox is paused")
	// ErrUpgrading means that a manager is alive which would release a running sandbox as idle.
	ErrUpgrading = errors.New("no sandbox can be created or resumed " +
		"while a manager of an earlier release is running; try again when the upgrade has finished")
	// ErrUnsupported means that the installation's provider has no live sandboxes.
	ErrUnsupported = errors.New("these sandboxes need the provider kubernetes, and this installation has opensandbox")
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
	// With AutoPause it is paused at its timeout instead of killed. With AutoResume, Open resumes it.
	AutoPause, AutoResume bool
	// NoInternet says that its creator turned the internet off.
	NoInternet bool
	// Machine is its pod, or the last one that it had.
	Machine provider.Sandbox
	// Warning says what was lost with its last pod. Only the call that resumes it returns one.
	Warning string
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
	// Gone ends when the pod is no longer the sandbox's, with the cause ErrPaused or ErrNotFound, and with Life.
	Gone context.Context
}

// Sandboxes is all live sandboxes. Nothing times out or is committed until Run.
type Sandboxes struct {
	Log        *slog.Logger
	DB         schema.DB
	Replica    *replica.Replica
	Leases     *lease.Leases
	Executions *execution.Executions
	Storage    *storage.Storage
	Keys       *keys.Store
	Settings   config.Sandboxes
	// Life ends when the last request has been answered.
	Life context.Context

	cache cache
	// selecting lets one query of Select run at a time, since anybody can cause one.
	selecting sync.Mutex
}

// AccessToken opens a sandbox's processes and files. It is derived, and never stored.
func (s *Sandboxes) AccessToken(id string) string { return s.token("access", id) }

// TrafficToken opens a sandbox's ports. It is derived, and never stored.
func (s *Sandboxes) TrafficToken(id string) string { return s.token("traffic", id) }

func (s *Sandboxes) token(kind, id string) string {
	mac := hmac.New(sha256.New, []byte(s.Settings.Pool.TokenSecret))
	mac.Write([]byte("pilotlight sandbox " + kind + " token v1 " + id))
	return hex.EncodeToString(mac.Sum(nil))
}
