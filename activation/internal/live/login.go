package live

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentarea/pilotlight/activation/supervisor"
)

//go:embed login.bash
var loginScript []byte

// keepPathAtLogin returns env with hooks by which bash, as a login shell, gets back what the image's /etc/profile takes
// off PATH. Debian's replaces all of it, and with that hides whatever pip and npm have installed.
func keepPathAtLogin(env []string, dir string) ([]string, error) {
	if _, err := os.Stat("/etc/profile"); err != nil {
		return env, nil
	}
	script := filepath.Join(dir, ".pilotlight-login.bash")
	if err := os.WriteFile(script, loginScript, 0o444); err != nil {
		return nil, fmt.Errorf("writing the script for login shells: %w", err)
	}
	// Both are read after the profiles: the first without a prompt, the second with one. The image's own win.
	hooks := []string{"BASH_ENV=" + script, `PROMPT_COMMAND=. "$PILOTLIGHT_LOGIN"`, "PILOTLIGHT_LOGIN=" + script}
	return supervisor.Merge(hooks, env), nil
}

// rememberPath gives the script the PATH that a process starts with.
func rememberPath(env []string) []string {
	if supervisor.Lookup(env, "PILOTLIGHT_LOGIN") == "" {
		return env
	}
	return append(env, "PILOTLIGHT_PATH="+supervisor.Lookup(env, "PATH"))
}
