package cli

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/test/reference"
)

func TestTheReferenceListsEveryCommand(t *testing.T) {
	a := &app{Process: Process{Args: []string{"pilotlight"}}, format: output.Text}
	reference.Check(t, "../../../../docs/reference/cli.md", commandReference(a.root(), "##"))
}

// commandReference renders the help of a command, and then that of the commands below it.
func commandReference(cmd *cobra.Command, heading string) string {
	page := fmt.Sprintf("\n%s %s\n\n%s\n", heading, cmd.CommandPath(), reference.Escape(cmp.Or(cmd.Long, cmd.Short)))
	if len(cmd.Aliases) > 0 {
		page += "\nIt is also called `" + strings.Join(cmd.Aliases, "` or `") + "`.\n"
	}
	usage := cmd.UseLine() + "\n"
	if cmd.HasSubCommands() {
		usage = cmd.CommandPath() + " COMMAND\n"
	}
	if flags := cmd.LocalFlags(); flags.HasAvailableFlags() {
		usage += "\n" + flags.FlagUsagesWrapped(120)
	}
	if cmd.HasExample() {
		usage += "\nExamples:\n" + cmd.Example + "\n"
	}
	page += "\n```text\n" + usage + "```\n"

	if cmd.HasParent() {
		heading += "#"
	}
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			page += commandReference(below, heading)
		}
	}
	return page
}
