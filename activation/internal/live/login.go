package live

import (
	_ "embed"
	"os"
	"path/filepath"

	"github.com/agentarea/pilotlight/activation/supervisor"
)

//go:embed login.bash
var loginScript []byte

// keepPathAtLogin returns env with hooks by which bash, as a login shell, gets back what the image's /etc/profile
// takes off PATH. Debian's replaces all of it, and with that hides whatever pip and npm have installed.
func keepPathAtLogin(env []string, scratchDir string) []string {
	if _, err := os.Stat("/etc/profile"); err != nil {
		return env
	}
	script := filepath.Join(scratchDir, ".pilotlight-login.bash")
	if info, err := os.Stat(script); err != nil || info.Size() != int64(len(loginScript)) {
		if os.WriteFile(script, loginScript, 0o644) != nil {
			return env // On a full disk, the process that makes room must still start.
		}
	}
	// Bash reads the first after its profiles if it has no prompt, and the second if it has one.
	hooks := []string{"BASH_ENV=" + script, `PROMPT_COMMAND=. "$PILOTLIGHT_LOGIN"`}
	arguments := []string{"PILOTLIGHT_LOGIN=" + script, "PILOTLIGHT_PATH=" + supervisor.Lookup(env, "PATH")}
	return supervisor.Merge(hooks, env, arguments)
}
