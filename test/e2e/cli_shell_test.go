//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestCLIOpensAShellAndForwardsAPort(t *testing.T) {
	t.Parallel()
	workspace := ownWorkspace(t)
	operator := withVariables(t)
	member := operator.handKey("dev", workspace)

	// The key goes through the external listener, and the operator through the main one.
	shell := member.command("sandbox", "shell", "site")
	shell.Stdin = strings.NewReader(`echo hello > index.html
		nohup python3 -m http.server --bind 127.0.0.1 3000 >/dev/null 2>&1 &
		echo started; exit 3`)
	said, _ := shell.CombinedOutput()
	contains(t, "the shell's output", string(said), "started\n")
	equal(t, "its exit code", shell.ProcessState.ExitCode(), 3)
	equal(t, "the file", member.run("sandbox", "cat", "--no-save", "site:index.html"), "hello\n")

	forward := operator.command("sandbox", "port-forward", "site", ":3000", "--output=json", workspace)
	forward.Stderr = t.Output()
	printed, err := forward.StdoutPipe()
	must(t, err)
	must(t, forward.Start())
	defer func() {
		_ = forward.Process.Signal(os.Interrupt)
		_ = forward.Wait()
	}()
	var forwards []struct{ Address string }
	must(t, json.NewDecoder(printed).Decode(&forwards))
	eventually(t, "the page", func() error {
		response, err := http.Get("http://" + forwards[0].Address)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if page, err := io.ReadAll(response.Body); err != nil || string(page) != "hello\n" {
			return fmt.Errorf("it is %q: %w", page, err)
		}
		return nil
	})
}
