package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

func (a *app) instanceCommand() *cobra.Command {
	cmd := group("instance", "Manage and call MCP servers",
		a.instanceCreate(), a.instanceImport(), a.instanceSearch(),
		a.instanceList(), a.instanceDescribe(), a.instanceLogs(), a.instanceCall(), a.instanceConfig(),
		a.instanceUpdate(), a.instanceHistory(), a.instanceRollback(), a.instanceRestart(),
		a.instanceStop(), a.instanceStart(), a.instanceHibernate(),
		a.instanceSetMode(), a.instanceRotateURL(), a.instanceDelete())
	cmd.Aliases = []string{"instances"}
	cmd.PersistentFlags().StringVarP(&a.workspace, "workspace", "w", "",
		`the workspace; without it or a key, all are searched and new instances go to "default"`)
	return cmd
}

func (a *app) instanceList() *cobra.Command {
	var (
		filter client.Filter
		phases []string
	)
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List instances", Args: takes(0, 0),
		Example: "  pilotlight instance list --workspace acme --phase running,waking",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("phase") {
				if filter.Phases, err = instance.ParsePhases(strings.Join(phases, ",")); err != nil {
					return usageError(cmd, "--phase: %v", err)
				}
			}
			if filter.Limit < 0 {
				return usageError(cmd, "--limit must not be negative")
			}
			_, all, err := a.list(cmd.Context(), filter)
			if err != nil {
				return err
			}
			return a.print(all, func(t *output.Table) { fillInstances(t, all...) })
		},
	}
	cmd.Flags().StringSliceVar(&phases, "phase", nil, "only those in these phases, such as running or hibernated")
	cmd.Flags().IntVar(&filter.Limit, "limit", 0, "only this many, oldest first; 0 lists all")
	return cmd
}

func fillInstances(t *output.Table, all ...client.Instance) {
	t.Row("NAME", "WORKSPACE", "TYPE", "MODE", "PHASE", "AGE", "ID", "RESTARTS", "LAST CALL", "REASON")
	for _, i := range all {
		age, lastCall := output.Age(i.CreatedAt), ago(i.LastCallAt)
		t.Row(i.Name, i.WorkspaceID, i.Type, i.Mode, i.Phase, age, i.ID, i.Restarts, lastCall, i.Error)
	}
}

var modes = []string{string(spec.Serverless), string(spec.AlwaysOn)}

func (a *app) instanceSetMode() *cobra.Command {
	var (
		all         bool
		idleTimeout string
	)
	cmd := &cobra.Command{
		Use:   "set-mode serverless|always-on (NAME... | --all)",
		Short: "Let instances sleep when idle, or keep them running", Args: takes(1, many),
		Example: "  pilotlight instance set-mode always-on memory\n  pilotlight instance set-mode serverless --all --workspace acme --idle-timeout 5m",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return modes, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeInstances(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, names := args[0], args[1:]
			if last := len(args) - 1; !slices.Contains(modes, mode) {
				mode, names = args[last], args[:last]
			}
			switch {
			case !slices.Contains(modes, mode):
				return usageError(cmd, "the mode must be serverless or always-on")
			case all == (len(names) > 0):
				return usageError(cmd, "name instances or pass --all, but not both")
			}
			api, chosen, err := a.instances(cmd.Context(), names)
			if err != nil {
				return err
			}
			return a.changeEach(cmd.Context(), changesTo(chosen), func(n int) (string, error) {
				i := chosen[n]
				// Any update pins the image's tag afresh, so one that would change nothing is not sent.
				if i.Type == spec.URL || string(i.Mode) == mode && idleTimeout == "" {
					return "unchanged", nil
				}
				return mode, api.SetMode(cmd.Context(), i.ID, spec.Mode(mode), idleTimeout)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "change every instance, or with --workspace those of one")
	cmd.Flags().StringVar(&idleTimeout, "idle-timeout", "", "how long a serverless instance stays awake, from 6s to 2h")
	return cmd
}
