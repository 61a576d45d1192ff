// Package protocol is what the manager and a sandbox's activation service share:
// the shape of the pod, tokens, path rules, wire types, and the manager's client.
// The service itself is activation/server.
//
// # The pod, in both root modes
//
//   - restartPolicy Never. The service remembers its task and its executions in
//     memory, so a restarted container could run a command twice.
//   - No service account token, no service links, no shared process namespace.
//   - A read-only root file system, no privilege escalation, RuntimeDefault seccomp.
//   - EnvPodUID from metadata.uid, EnvAddress from status.podIP, EnvPublicKey from
//     Signer.PublicKey, EnvRootMode, and EnvPort unless it is DefaultPort.
//   - Commands inherit the container's other variables, except KUBERNETES_*. That is how
//     PIP_INDEX_URL, PIP_TRUSTED_HOST, UV_DEFAULT_INDEX and npm_config_registry reach them.
//   - A readiness probe, if any, is GET HealthPath. It passes within milliseconds of
//     the start, before activation. Client.Activate may be tried as soon as there is an address.
//
// # ImageMode
//
// Both containers run as UID:UID with no capabilities.
//
//	init container   the activation image; command [Program, "install", InstalledProgram]
//	                 an emptyDir at InstallDir
//	container        the runtime image; command [InstalledProgram, "serve"]
//	                 the same emptyDir at InstallDir, read-only
//	                 an emptyDir each at WorkspaceDir, HomeDir and TempDir
//	                 WorkspaceDir's emptyDir again at UserHomeDir
//
// # ChrootMode
//
// One container, as 0:0 (runAsNonRoot false) with hostUsers false or a sandboxed
// RuntimeClass. It drops ALL and adds SYS_CHROOT, SETUID, SETGID and CHOWN.
//
//	container        the activation image; command [Program, "serve"]
//	                 an emptyDir each at ChrootDir+ImageDir, ChrootDir+WorkspaceDir,
//	                 ChrootDir+HomeDir and ChrootDir+TempDir
//	                 WorkspaceDir's emptyDir again at ChrootDir+UserHomeDir
//
// # Its life
//
// Client.Activate makes the pod ready, and needs no task. Client.Assign gives it
// its one task. Every other call needs both to have happened. A pod that has a task
// outlives SIGTERM until Client.Release, so give it a grace period in which to be saved.
//
// Where the kernel kills a whole container that runs out of memory, which is the
// kubelet's default on cgroup v2, the service dies too, and only the pod's status says why.
package protocol

// RootMode says how the runtime image becomes the root of commands.
type RootMode string

const (
	ImageMode  RootMode = "image"
	ChrootMode RootMode = "chroot"
)

// The service's settings.
const (
	EnvPrefix    = "ACTIVATION_"
	EnvPodUID    = EnvPrefix + "POD_UID"
	EnvAddress   = EnvPrefix + "ADDRESS"
	EnvPort      = EnvPrefix + "PORT"
	EnvPublicKey = EnvPrefix + "PUBLIC_KEY"
	EnvRootMode  = EnvPrefix + "ROOT_MODE"
)

const (
	DefaultPort = 8080
	HealthPath  = "/healthz"
	// UID is the user and group of commands.
	UID = 65532

	// Program is the service's place in the activation image.
	Program          = "/usr/local/bin/activation"
	InstallDir       = "/.pilotlight"
	InstalledProgram = InstallDir + "/activation"

	WorkspaceDir = "/workspace"
	HomeDir      = "/home/sandbox"
	TempDir      = "/tmp"
	// UserHomeDir is a second mount of WorkspaceDir's volume. It is the home of processes, as HomeDir is of executions.
	UserHomeDir = "/home/user"

	// ChrootDir becomes the root in ChrootMode. A pod that can neither mount nor make
	// devices has no other way to give commands a real /dev/null.
	ChrootDir = "/dev"
	// ImageDir is where, below ChrootDir, the image is unpacked.
	ImageDir = "/.image"
)
