//go:build e2e

package e2e

import (
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/test/harness"
)

// checkTerminalHabits does what agents do in a login shell on a terminal, whose home is /workspace.
func checkTerminalHabits(t *testing.T, task *harness.Task, setUp string) {
	t.Helper()
	const script = `set -e; stty size </dev/tty
		pip install pilot-py; npm install -g pilot-js
		git init -q; git status >/dev/null; rm -r .git
		for program in pilot-py pilot-js; do echo $(which $program) $($program); done`
	stream, err := activationClient(t, task).StartProcess(t.Context(), protocol.StartProcessRequest{
		ProcessConfig: protocol.ProcessConfig{Argv: []string{"/bin/bash", "-l", "-c", setUp + script}},
		Terminal:      &protocol.TerminalSize{Cols: 132, Rows: 50},
	})
	must(t, err)
	defer stream.Close()
	var screen string
	var event protocol.ProcessEvent
	for event.End == nil {
		event, err = stream.Next()
		must(t, err)
		screen += string(event.Data)
	}
	contains(t, "the screen", screen, "50 132\r\n")
	contains(t, "the screen", screen, "/home/user/.local/bin/pilot-py from pip\r\n")
	contains(t, "the screen", screen, "/home/user/.local/bin/pilot-js from npm\r\n")
	task.Output("[ -x /workspace/.local/bin/pilot-py ]")
}
