// Package instance defines an MCP instance: what was asked for, and what the
// cluster made of it. Storing, building and serving one are left to others.
package instance

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Instance is the recorded intent, with the last status observed for it.
type Instance struct {
	ID          string
	Name        string
	ServiceName string
	WorkspaceID string
	// Slug names the Knative Service and the gateway's short path. It never changes.
	Slug      string
	Namespace string
	Mode      spec.Mode
	// DefaultIdleTimeout is the deployment's, as it stood when the mode was recorded.
	DefaultIdleTimeout time.Duration
	Spec               spec.Spec
	// Overrides are the autoscaling annotations that an admin set, as spelled.
	Overrides map[string]string
	// Refreshes counts the updates that asked for the newest version of the package.
	Refreshes int64
	// Package is the last that was installed. It runs only while Status.Image is its image.
	Package Package
	// Generation rises with every change of intent, and is never used twice.
	Generation int64
	// Key is a random secret, made at creation. An instance that is made again with the same id gets another.
	Key []byte
	// TokenSalt is nil until the URL token is rotated. Each rotation draws another.
	TokenSalt []byte
	CreatedAt time.Time
	UpdatedAt time.Time
	// RowDigest identifies the Python API's row that the spec was last read from. It is empty if there is none.
	RowDigest string
	// Stopped marks an instance that has no workload until it is called again.
	Stopped bool
	// Hibernated marks an instance that is to have no cluster objects until a call needs its server.
	Hibernated bool
	// Deleted marks an instance whose cluster objects are still being removed.
	Deleted bool
	// Version says which of its history the spec is.
	Version Version
	// Update is nil unless another version is on trial.
	Update *Update
	// LastCallAt is nil if it has never been called. A call does not count as a change of the instance.
	LastCallAt *time.Time

	Status Status
}

// Slug derives an instance's readable, unique name. It is short enough for
// Knative to add its suffixes without hashing it.
func Slug(prefix, name, id string) string {
	return labels.Name(prefix+name, "mcp", 30) + "-" + labels.Hash(8, id)
}

// IdleTimeout is how long a serverless instance stays awake after its last call.
func (i *Instance) IdleTimeout() time.Duration {
	return cmp.Or(i.Spec.IdleTimeout, i.DefaultIdleTimeout)
}

// Current returns the status of the present generation. One that the reconciler
// has not seen yet is starting, whatever the previous one was doing.
func (i *Instance) Current() Status {
	switch {
	case i.Stopped && i.Status.Generation != i.Generation:
		return Status{Generation: i.Generation, Phase: Stopping}
	case i.Stopped:
		return i.Status
	case i.Spec.Source() == spec.FromRemote:
		return Status{Generation: i.Generation, Phase: Remote}
	case i.Hibernated:
		return i.hibernatedStatus()
	case i.Status.Generation != i.Generation:
		return Status{Generation: i.Generation, Phase: Starting, Detail: "the manager has not picked it up yet"}
	case i.Status.Phase == Hibernated:
		return i.Status.Restored()
	}
	return i.Status
}

// Digest is a keyed hash of content, in hex. Unlike a plain hash it can stand in
// a name or an annotation without letting a reader guess the secrets behind it.
func (i *Instance) Digest(purpose string, content []byte) string {
	mac := hmac.New(sha256.New, i.Key)
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil))
}

// BridgeToken is what the gateway shows to this instance's bridge.
func (i *Instance) BridgeToken() string { return i.Digest("bridge-token", nil) }

// URLToken stands in for the gateway's secret in this instance's internal_url.
func (i *Instance) URLToken() string { return i.Digest("url-token", i.TokenSalt) }

// OldestFirst orders instances as every list does.
func OldestFirst(a, b *Instance) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}
