package server

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	bashPath    = "/bin/bash"
)

// imageEnvironment is what programs inherit. The image is nil when the container is the runtime image itself.
func imageEnvironment(container []string, image *protocol.Image) []string {
	hidden := []string{protocol.EnvPrefix, "KUBERNETES_"}
	var inherited []string
	if image != nil {
		inherited = image.Env
		hidden = append(hidden, "PATH=") // the activation image's
	}
	return supervisor.Merge(inherited, slices.DeleteFunc(slices.Clone(container), func(variable string) bool {
		return slices.ContainsFunc(hidden, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	}))
}

// environment is that of programs with the given home, which is protocol.HomeDir or protocol.UserHomeDir.
func environment(inherited []string, root, home string) []string {
	// The image is read-only, so packages go to the home. pip turns there by itself.
	home = filepath.Join(root, home)
	local := filepath.Join(home, ".local")
	defaults := []string{
		"LANG=C.UTF-8",
		"USER=sandbox",       // the image may have no name for the uid
		"PYTHONUNBUFFERED=1", // so that output streams, and is not lost at a timeout
		"PIP_BREAK_SYSTEM_PACKAGES=1",
		"PIP_DISABLE_PIP_VERSION_CHECK=1",
		"NPM_CONFIG_UPDATE_NOTIFIER=false",
		// The workspace's volume belongs to root, which makes git refuse a repository at its top.
		"GIT_CONFIG_COUNT=2",
		"GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=" + filepath.Join(root, protocol.WorkspaceDir),
		"GIT_CONFIG_KEY_1=safe.directory", "GIT_CONFIG_VALUE_1=" + filepath.Join(root, protocol.UserHomeDir),
	}
	// Without SHELL, bash spends a tenth of its start on looking it up.
	if _, err := os.Stat(bashPath); err == nil {
		defaults = append(defaults, "SHELL="+bashPath)
	}
	return supervisor.Merge(defaults, inherited, []string{
		"HOME=" + home,
		"TMPDIR=" + filepath.Join(root, protocol.TempDir),
		"NPM_CONFIG_PREFIX=" + local,
		"NODE_PATH=" + strings.TrimSuffix(local+"/lib/node_modules:"+supervisor.Lookup(inherited, "NODE_PATH"), ":"),
		"PATH=" + local + "/bin:" + cmp.Or(supervisor.Lookup(inherited, "PATH"), defaultPath),
	})
}

// processEnvironment is that of processes.
func processEnvironment(inherited []string, root string) []string {
	// Their home is saved, and downloads are not worth saving.
	unsaved := filepath.Join(root, protocol.HomeDir)
	defaults := []string{"PIP_CACHE_DIR=" + unsaved + "/.cache/pip", "NPM_CONFIG_CACHE=" + unsaved + "/.npm"}
	return supervisor.Merge(defaults, environment(inherited, root, protocol.UserHomeDir), []string{
		"USER=user", "LOGNAME=user",
	})
}
