//go:build e2e

package release

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/hack/tools"
	"github.com/agentarea/pilotlight/test/harness"
)

// expectOldClientsWork runs the first release's own clients against whatever is installed.
func (first firstRelease) expectOldClientsWork(t *testing.T, stack *harness.Stack) {
	t.Run("the first release's", func(t *testing.T) {
		t.Cleanup(func() {
			stack.Purge(t, "old-cli")
			stack.Purge(t, "old-tasks")
		})
		t.Run("Python test", func(t *testing.T) {
			t.Parallel()
			first.runPythonTest(t, stack)
		})
		t.Run("CLI with instances", func(t *testing.T) {
			t.Parallel()
			first.runCLI(t, stack, instanceCommands(t, stack))
		})
		t.Run("CLI with sandboxes", func(t *testing.T) {
			t.Parallel()
			first.runCLI(t, stack, sandboxCommands)
		})
	})
}

// runPythonTest gives the script what the first release's test/e2e/python_test.go gave it.
func (first firstRelease) runPythonTest(t *testing.T, stack *harness.Stack) {
	stack.PlatformTables(t)
	postgres, err := tools.Postgres.Ensure(t.Context(), step.NewReporter(io.Discard, t.TempDir()))
	harness.Must(t, err)
	output, err := stack.Try("env",
		"DATABASE_URL="+stack.Vars["DATABASE_URL"],
		fmt.Sprint("E2E_IMAGE=", stack.HTTPServer(t)["image"]),
		"E2E_SECRET_TOKEN="+stack.Encrypt(t, "from the vault"),
		"E2E_PSQL="+filepath.Join(postgres, "bin/psql"),
		filepath.Join(stack.Bases(t).Runtimes, "bin/python3"), "-I",
		filepath.Join(first.source, "test/e2e/python_api.py"))
	harness.Must(t, err)
	expect(t, "the script's output", output, "the platform's sequence holds")
}

// cliCommand is a line of bash that must succeed, and a part of what it must print.
type cliCommand struct{ line, prints string }

// instanceCommands and sandboxCommands use each command of the first release's CLI that talks to an installation.
func instanceCommands(t *testing.T, stack *harness.Stack) []cliCommand {
	image := stack.HTTPServer(t)["image"]
	desktop := fmt.Sprintf(`{"mcpServers": {"far": {"url": %q, "headers": {"X-Api-Key": %q}}}}`,
		serveEcho(t, stack), remoteKey)
	return []cliCommand{
		// These read what the first release has stored.
		{"pilotlight instance list", "rolled-back image"},
		{"pilotlight instance describe 'serverless command'", "target=20 (admin)"},
		{"pilotlight instance call 'always-on command' echo text=stored", "stored"},
		{"pilotlight instance logs 'always-on command'", "starting on stdio"},
		{"pilotlight attest verify 'always-on image'", "verified"},

		{fmt.Sprintf("pilotlight instance create near -w old-cli --env KEY=given --image %s -o json", image),
			"running"},
		{"pilotlight instance call near", "delay_ms,text"},
		{"pilotlight instance call near env text=KEY", "given"},
		{"pilotlight attest verify near", "verified"},
		{"pilotlight instance set-mode always-on near && pilotlight instance describe near", "min-scale=1 (mode)"},
		{fmt.Sprintf("echo '%s' >mcp.json && pilotlight instance import mcp.json -w old-cli", desktop), "created"},
		{"pilotlight instance import mcp.json -w old-cli", "unchanged"},
		{"pilotlight instance call far echo text=imported", "imported"},
		{"pilotlight instance config -w old-cli >mcp.json && pilotlight instance import mcp.json -w old-cli",
			"unchanged"},
		{"pilotlight instance delete near far && pilotlight instance list -w old-cli -o json", "[]"},
		{"pilotlight doctor", "postgres"},
	}
}

var sandboxCommands = []cliCommand{
	{"pilotlight sandbox run -w old-tasks -- 'exit 7' || echo $?", "7"},
	{"mkdir in && echo 6 >in/six && pilotlight sandbox cp -w old-tasks in report:in && " +
		"pilotlight sandbox run -w old-tasks --task report -- 'mkdir out; expr $(cat in/six) + 36 | tee out/sum'",
		"42"},
	{"pilotlight sandbox cp -w old-tasks report:out back && cat back/sum", "42"},
	{"pilotlight sandbox list", "report"},
	{"pilotlight attest verify report", "verified"},
	{"pilotlight pool status -o json", `"max": 4`},
	{"pilotlight sandbox delete report && pilotlight sandbox list -w old-tasks -o json", "[]"},
}

// runCLI runs the commands in order, with only a kubeconfig by which to find the installation.
func (first firstRelease) runCLI(t *testing.T, stack *harness.Stack, commands []cliCommand) {
	u := newUser(t, stack, t.TempDir())
	harness.Must(t, os.Symlink(first.bin, filepath.Join(u.dir, "bin")))
	for _, command := range commands {
		if output, err := u.try(t, command.line); err != nil {
			t.Errorf("%s: %v", command.line, err)
		} else {
			expect(t, "the output of "+command.line, output, command.prints)
		}
	}
}
