// Package labels names the labels and annotations on Pilotlight's cluster
// objects, and turns arbitrary text into label values and object names.
package labels

import (
	"cmp"
	"slices"
)

// Prefix starts every key that Pilotlight defines.
const Prefix = "mcp.agentarea.io/"

// Keys of labels. Where the text may not fit a label, an annotation of the same
// key holds it exactly.
const (
	ManagedBy    = "app.kubernetes.io/managed-by"
	Installation = Prefix + "installation"
	InstanceID   = Prefix + "instance-id"
	WorkspaceID  = Prefix + "workspace-id"
	Mode         = Prefix + "mode"
	TaskID       = Prefix + "task-id"
	// LeaseID names the lease that a claimed sandbox belongs to.
	LeaseID = Prefix + "lease-id"
	// Status is a sandbox pod's state in its pool.
	Status = Prefix + "status"
	// Template names a sandbox's template, unless that is the base one.
	Template = Prefix + "template-name"
	// Tenants marks a namespace as managed, and says what runs in it.
	Tenants = Prefix + "tenants"
)

// RuntimeImage is the annotation that names the image that a warm sandbox's commands will run in. The pod gets it once it can be claimed.
const RuntimeImage = Prefix + "runtime-image"

// Values of the label Tenants.
const (
	Instances = "instances"
	// Sandboxes have the network that the deployment gives the base template.
	Sandboxes = "sandboxes"
	// OfflineSandboxes reach nothing. OnlineSandboxes reach the internet, even if Sandboxes do not.
	OfflineSandboxes = "sandboxes-offline"
	OnlineSandboxes  = "sandboxes-online"
)

// SandboxKinds are the values of Tenants that stand for sandboxes. Each has one namespace.
var SandboxKinds = []string{Sandboxes, OfflineSandboxes, OnlineSandboxes}

// AreSandboxes reports whether a value of Tenants is one of SandboxKinds.
func AreSandboxes(tenants string) bool { return slices.Contains(SandboxKinds, tenants) }

// Owner is one installation of Pilotlight. It touches only objects that carry its labels.
type Owner struct {
	// Installation is the namespace that Pilotlight runs in.
	Installation string
	// Name is the value of the label ManagedBy. Other programs may use the same, so nothing is selected by it.
	Name string
}

// Labels returns a new map of the labels that mark an object as this installation's.
func (o Owner) Labels() map[string]string {
	return map[string]string{ManagedBy: cmp.Or(o.Name, "pilotlight"), Installation: o.Installation}
}

// Selector matches this installation's objects.
func (o Owner) Selector() string { return Installation + "=" + o.Installation }

// SandboxNamespace names the namespace of Sandboxes.
func (o Owner) SandboxNamespace() string { return o.Installation + "-" + Sandboxes }

// SandboxNamespaceOf names the namespace of one of SandboxKinds, as the chart does.
func (o Owner) SandboxNamespaceOf(kind string) string {
	if kind == Sandboxes {
		return o.SandboxNamespace()
	}
	const room = 63 - len("-"+OfflineSandboxes)
	return o.Installation[:min(len(o.Installation), room)] + "-" + kind
}

// WorkspaceNamespace names the namespace of a workspace's instances.
func (o Owner) WorkspaceNamespace(workspaceID string) string {
	return "mcp-" + Name(workspaceID, "workspace", 30) + "-" + Hash(12, o.Installation, workspaceID)
}
