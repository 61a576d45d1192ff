// Package isolation says what keeps a tenant's pod apart: its security profile,
// its NetworkPolicies, and the attestation of both. Its functions are pure:
// talking to the cluster is left to the packages beside it.
package isolation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/netip"
	"regexp"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/netguard"
)

// Annotations on pods.
const (
	AttestationAnnotation = labels.Prefix + "isolation-attestation"
	// ProfileAnnotation, with the value Chroot, is how a sandbox asks for the chroot profile.
	ProfileAnnotation = labels.Prefix + "profile"
	Chroot            = "chroot"
)

// Canary is the value of labels.Tenants on the canary's namespace. Each pod there
// has an annotation of the same key, naming the kind of tenant that it stands for.
const Canary = "canary"

// User is the uid and gid of a container that may not be root and states no other.
const User = 65532

// revision changes when this package starts to confine pods differently, which makes warm pods stale.
const revision = 1

// Profile is what one installation requires of the pods in one kind of namespace.
type Profile struct {
	config.Confinement
	// Tenants is the namespace's value of labels.Tenants.
	Tenants string
	// Installation is the namespace that Pilotlight runs in.
	Installation    string
	Chroot          bool
	AllowUnenforced bool

	network  network
	policies string // their digest
}

// network is what the policies are built from.
type network struct {
	allow             []netguard.Rule
	dns, closed       []netip.Prefix
	cluster           netguard.Cluster
	knativeNamespace  string
	ingressNamespaces []string
	sandboxPort       int
}

// NewProfile returns the profile of labels.Instances, or of one of labels.SandboxKinds.
func NewProfile(tenants, installation string, settings config.Isolation, allow []netguard.Rule) Profile {
	p := Profile{
		Confinement:     settings.Instances,
		Tenants:         tenants,
		Installation:    installation,
		AllowUnenforced: settings.AllowUnenforced,
		network: network{
			allow:             allow,
			dns:               settings.DNS,
			closed:            settings.ClusterRanges,
			knativeNamespace:  settings.KnativeNamespace,
			ingressNamespaces: settings.IngressNamespaces,
			sandboxPort:       settings.SandboxPort,
		},
	}
	if labels.AreSandboxes(tenants) {
		p.Confinement, p.Chroot = settings.Sandboxes, settings.Chroot
	}
	switch tenants {
	case labels.OfflineSandboxes:
		p.Internet, p.network.allow = false, nil
	case labels.OnlineSandboxes:
		p.Internet = true
	}
	p.policies = p.policyDigest()
	return p
}

// InCluster fits the profile's policies to a cluster's address families and ranges. Those are no part of
// an attestation's digest, or each new node would make every warm sandbox stale.
func (p Profile) InCluster(cluster netguard.Cluster) Profile {
	p.network.cluster = cluster
	return p
}

// ForCanary returns the profile of a canary pod that stands for these tenants: their runtime, under the canary's policies.
func (p Profile) ForCanary() Profile {
	p.Tenants, p.Chroot = Canary, false
	p.policies = p.policyDigest()
	return p
}

// CanaryNamespace names the namespace of an installation's canary.
func CanaryNamespace(installation string) string { return installation + "-" + Canary }

// Runtime names what the node must provide for this profile. Profiles that share it share a canary.
func (p Profile) Runtime() string {
	if p.RuntimeClass == "" {
		return p.Level
	}
	return p.Level + "." + p.RuntimeClass
}

// Offline reports whether the pods may reach nothing at all. A name server or a mirror would carry data out for them.
func (p Profile) Offline() bool { return p.Tenants == labels.OfflineSandboxes }

// keepsImageUser reports whether containers run as their image says, even as root.
func (p Profile) keepsImageUser() bool {
	return p.Tenants == labels.Instances && p.Level != config.LevelContainer
}

var denied = regexp.MustCompile(`(?i)permission denied|operation not permitted|\bEACCES\b|\bEPERM\b|(must|needs? to) (be run|run|be) as root|must be root`)

// Advice returns a sentence if a failed server's output suggests that the profile is the cause.
func (p Profile) Advice(output string) string {
	switch {
	case !denied.MatchString(output):
		return ""
	case p.keepsImageUser():
		return "it was denied something: servers have no Linux capabilities at any isolation level, so even root cannot change user or a file's owner"
	}
	return "it was denied something, and at the isolation level container no server runs as root: " +
		"an image that needs root's own files runs only at the level user-namespace or sandboxed (isolation.instances.level)"
}

func digest(content any) string {
	encoded, _ := json.Marshal(content) // API types and plain values always encode, maps in key order.
	sum := sha256.Sum256(encoded)
	return "sha256:" + hex.EncodeToString(sum[:])
}
