// Package node runs a one-node Kubernetes cluster, with Postgres, Redis, S3 and a registry beside it,
// in network, mount and PID namespaces of its own. What is deployed on the cluster is left to others.
//
// Two processes of hack/cmd/node make a node. The keeper stays in the host's namespaces, holds the
// machine-wide lock and forwards ports. The supervisor runs inside and starts the services. Ending the
// keeper ends everything, and the kernel then removes the mounts and the network.
package node

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentarea/pilotlight/hack/npmmirror"
)

// Addresses inside the cluster's network.
const (
	Address   = "10.200.0.1"
	Registry  = Address + ":5000"
	Postgres  = Address + ":5432"
	Redis     = Address + ":6379"
	S3        = Address + ":8333"
	NPMMirror = Address + ":4873"
	// PrivateRegistry has images of its own, and asks for RegistryUser and the node's Password.
	PrivateRegistry = Address + ":5001"

	apiServer = Address + ":6443"
	dns       = Address + ":53"
	gateway   = "pilotlight.pilotlight-system.svc.cluster.local:8000"
	external  = "pilotlight-external.pilotlight-system.svc.cluster.local:8001"
	sandboxes = "pilotlight-sandboxes.pilotlight-system.svc.cluster.local:8002"
)

// The cluster has both address families, and IPv4 is its primary one. The node's and the pods' IPv6 addresses
// are global on purpose, as in the clouds: nothing but the cluster's own objects tells them from the internet's.
const (
	AddressV6     = "2001:db8:200::1"
	PodCIDR       = "10.244.0.0/16"
	PodCIDRV6     = "2001:db8:244::/64"
	ServiceCIDR   = "10.96.0.0/16"
	ServiceCIDRV6 = "fd00:10:96::/108"
)

// Addresses on the host, each forwarded into the cluster.
const (
	HostRegistry = "127.0.0.1:15000"
	HostPostgres = "127.0.0.1:15432"
	HostRedis    = "127.0.0.1:16379"
	HostS3       = "127.0.0.1:18333"
	HostGateway  = "127.0.0.1:18000"
	// HostExternal leads to the gateway's external listener, which takes only keys and tokens.
	HostExternal = "127.0.0.1:18001"
	// HostSandboxes leads to the manager's sandbox listener.
	HostSandboxes = "127.0.0.1:18002"
	// SandboxDomain is sandboxes.listener.domain in the stack's values. No name below localhost is a real host's.
	SandboxDomain = "sandboxes.localhost:18002"
	// HostPrivateRegistry, like HostRegistry, is also a name that the kubelet can pull by.
	HostPrivateRegistry = "127.0.0.1:15001"

	hostAPIServer = "127.0.0.1:16443"
)

// The ports on Address that are kept free for tests' listeners.
const (
	FirstTestPort = 20000
	LastTestPort  = 20099
)

// PauseImage is the repository in Registry from which containerd takes its sandbox image.
const PauseImage = "pause"

// RegistryUser is the one user of PrivateRegistry.
const RegistryUser = "pilotlight"

const nodeName = "pilotlight"

// Config is what a node is started with.
type Config struct {
	Layout Layout
	Build  string // identifies the code and programs of the node, to notice when they change
	Tools  Tools
	NPM    npmmirror.Upstream
}

// Tools has the directories of the third-party programs.
type Tools struct {
	Servers, Containerd, Knative, Packages, Postgres, SeaweedFS string
}

// Layout is the .local directory of a checkout.
type Layout string

// FindLayout returns the layout of the checkout that holds the working directory.
func FindLayout() (Layout, error) {
	// Unlike os.Getwd this ignores $PWD, so a checkout has one name however it was reached.
	dir, err := syscall.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return Layout(filepath.Join(dir, ".local")), nil
		}
	}
	return "", errors.New("run this inside a checkout of Pilotlight")
}

// Checkout returns the root of the checkout.
func (l Layout) Checkout() string { return filepath.Dir(string(l)) }

// Env returns the file of shell exports.
func (l Layout) Env() string { return filepath.Join(string(l), "env") }

// Logs returns the directory of logs, which outlives the cluster.
func (l Layout) Logs() string { return filepath.Join(string(l), "logs") }

// State returns the directory that lives and dies with the cluster. Only root can enter it.
func (l Layout) State() string { return filepath.Join(string(l), "cluster") }

// Kubeconfig returns the administrator's kubeconfig, for use on the host.
func (l Layout) Kubeconfig() string { return filepath.Join(l.State(), "kubeconfig") }

func (l Layout) etc() string { return filepath.Join(l.State(), "etc") }

func (l Layout) log(service string) string { return filepath.Join(l.Logs(), service+".log") }
