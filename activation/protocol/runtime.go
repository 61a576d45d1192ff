package protocol

import (
	"context"
	"io"
)

// Image is what a pod in ChrootMode makes its root of.
type Image struct {
	Digest     string   `json:"digest"` // of the image's manifest
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	Env        []string `json:"env,omitempty"`
	Layers     []Layer  `json:"layers"` // lowest first
}

// Layer is a tar archive, plain or compressed with gzip or zstd.
type Layer struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`

	Open func(context.Context) (io.ReadCloser, error) `json:"-"`
}

// ActivateRequest is followed by the image's layers.
type ActivateRequest struct {
	Image *Image `json:"image,omitempty"`
	// SkipMeasuring leaves the pod's Runtime empty for good, if this is the request that activates it.
	SkipMeasuring bool `json:"skip_measuring,omitempty"`
}

// Runtime is measured in the root that commands run in. What the root lacks is empty.
// The JSON names are those of the runtime manifest.
type Runtime struct {
	Python     Python            `json:"python"`
	Node       Node              `json:"node"`
	Tools      map[string]string `json:"tools"`    // versions by program; "" if it tells none
	Packages   map[string]string `json:"packages"` // versions of Python's distributions
	Supervisor Supervisor        `json:"execution_supervisor"`
}

// Python is the python3 on PATH.
type Python struct {
	Version    string `json:"version"`
	Executable string `json:"executable"`
}

// Node is the node and npm on PATH.
type Node struct {
	Version    string `json:"version"`
	NPMVersion string `json:"npm_version"`
}

// Supervisor is the program that starts and ends commands.
type Supervisor struct {
	Path            string `json:"path"`
	SHA256          string `json:"sha256"`
	ProtocolVersion int    `json:"protocol_version"`
	CommandUID      int    `json:"command_uid"`
	CommandGID      int    `json:"command_gid"`
}
