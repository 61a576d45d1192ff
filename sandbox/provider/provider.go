// Package provider is the seam between tasks and whatever runs their sandboxes. A provider
// supplies machines that run the activation service. Leases, executions and files are the
// same for all providers, and are left to the other packages.
package provider

import (
	"context"
	"errors"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
)

// ErrFull means that there is no room for a sandbox now, and that asking again may succeed.
var ErrFull = errors.New("no sandbox can be started now")

// Provider supplies sandboxes. Every replica of the manager has one, and they run side by side.
type Provider interface {
	// Run does the provider's own periodic work until ctx ends.
	Run(ctx context.Context)
	// Claim returns an activated sandbox that has served nobody, and is now this task's for good.
	// Whatever a failed claim leaves behind must show in List.
	Claim(ctx context.Context, leaseID string, task protocol.Task) (Sandbox, error)
	// Client returns the way to the sandbox's activation service.
	Client(Sandbox) protocol.Client
	// Lost says why a sandbox will never answer again, such as "it was evicted".
	// It returns "" if it may. It is asked at each request, so it must be cheap.
	Lost(context.Context, Sandbox) string
	// List returns the claimed sandboxes. It may lag.
	List(context.Context) ([]Listed, error)
	// Mark shows a sandbox's state to operators.
	Mark(context.Context, Sandbox, State) error
	// Release destroys a sandbox without a grace period, and can be repeated.
	Release(context.Context, Sandbox) error
	// Runtime describes what a new sandbox runs.
	Runtime(context.Context) (Runtime, error)
}

// TerminationReporter is a Provider that knows when a sandbox is being shut down. Such a sandbox still answers,
// and is not Lost, until it is released or its grace period ends.
type TerminationReporter interface {
	// Terminating says why, such as "its pod was evicted", or returns "". It must be as cheap as Lost.
	Terminating(context.Context, Sandbox) string
}

// Templated is a Provider that runs more than the template config.BaseTemplate, which is what Claim gives.
type Templated interface {
	// Templates returns what it offers. Each can also be had WithoutInternet.
	Templates() config.Templates
	// ClaimFrom is Claim, for a sandbox of that template.
	ClaimFrom(ctx context.Context, template config.Template, leaseID string, task protocol.Task) (Sandbox, error)
}

// Sandbox is all that any replica needs to know of a claimed sandbox. It is stored as JSON.
type Sandbox struct {
	LeaseID string        `json:"lease_id"`
	Task    protocol.Task `json:"task"`
	// Name is the provider's, and UID is what the sandbox's tokens are bound to.
	Name    string `json:"name"`
	UID     string `json:"uid"`
	Address string `json:"address"`
	// Namespace is where Name is valid, for a provider that has several.
	Namespace string `json:"namespace,omitempty"`
	// Headers are what a gateway in front of the sandbox asks for.
	Headers map[string]string `json:"headers,omitempty"`

	CPU       string `json:"cpu"`
	Memory    string `json:"memory"`
	Isolation string `json:"isolation"`
}

// Listed is a sandbox with the state that it was last marked with.
type Listed struct {
	Sandbox
	State State
}

// Runtime is what commands find in a sandbox.
type Runtime struct {
	protocol.Runtime
	// Image names the image that really runs, by digest where that is known.
	Image string
}
