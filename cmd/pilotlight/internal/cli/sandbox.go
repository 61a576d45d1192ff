package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := group("sandbox", "Run commands in sandboxes, and move their files",
		a.sandboxRun(), a.sandboxShell(), a.sandboxPortForward(), a.sandboxList(), a.sandboxDelete(),
		a.sandboxCopy(), a.sandboxListFiles(), a.sandboxCat(), a.sandboxRemove())
	cmd.Aliases = []string{"sandboxes"}
	cmd.PersistentFlags().StringVarP(&a.workspace, "workspace", "w", "",
		`the workspace; without it or a key, list and delete search all, and the others and --purge use "default"`)
	return cmd
}

func (a *app) task(id string) client.Task {
	return client.Task{WorkspaceID: a.homeWorkspace(), ID: id}
}

func (a *app) sandboxes(ctx context.Context) (*client.Client, []client.Sandbox, error) {
	api, err := a.client(ctx)
	if err != nil {
		return nil, nil, err
	}
	all, err := api.Sandboxes(ctx, a.workspace)
	return api, all, err
}

func (a *app) sandboxList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the tasks that have a sandbox", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, all, err := a.sandboxes(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(all, func(t *output.Table) {
				t.Row("TASK", "WORKSPACE", "STATE", "AGE", "EXPIRES IN", "ISOLATION", "SANDBOX")
				for _, s := range all {
					t.Row(s.TaskID, s.WorkspaceID, s.State, output.Age(s.CreatedAt),
						duration.HumanDuration(max(time.Until(s.ExpiresAt), 0)), s.Isolation, s.ID)
				}
			})
		},
	}
}

func (a *app) sandboxDelete() *cobra.Command {
	var purge bool
	cmd := &cobra.Command{
		Use: "delete TASK...", Short: "End tasks' commands and sandboxes; their files stay in S3 without --purge",
		Args: takes(1, many), ValidArgsFunction: a.completeTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			if purge {
				return a.purgeTasks(cmd.Context(), args)
			}
			api, all, err := a.sandboxes(cmd.Context())
			if err != nil {
				return err
			}
			var chosen []change
			for _, name := range args {
				s, err := resolveTask(all, name)
				if err != nil {
					return err
				}
				chosen = append(chosen, change{Name: s.TaskID, WorkspaceID: s.WorkspaceID, ID: s.ID})
			}
			return a.changeEach(cmd.Context(), chosen, func(n int) (string, error) {
				task := client.Task{WorkspaceID: chosen[n].WorkspaceID, ID: chosen[n].Name}
				return "deleted", api.DeleteSandbox(cmd.Context(), task)
			})
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "also erase their files, outputs, artifacts and records, for good")
	return cmd
}

func resolveTask(all []client.Sandbox, name string) (client.Sandbox, error) {
	found := slices.DeleteFunc(slices.Clone(all), func(s client.Sandbox) bool {
		return s.TaskID != name && s.ID != name
	})
	switch len(found) {
	case 0:
		return client.Sandbox{}, fmt.Errorf(
			"no task %q has a sandbox; `pilotlight sandbox list` shows those that do", name)
	case 1:
		return found[0], nil
	}
	return client.Sandbox{}, fmt.Errorf("%d workspaces have a task %q; add --workspace", len(found), name)
}

func (a *app) completeTasks(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	_, all, _ := a.sandboxes(ctx) // A shell has no place for an error.
	var tasks []string
	for _, s := range all {
		tasks = append(tasks, s.TaskID)
	}
	return tasks, cobra.ShellCompDirectiveNoFileComp
}
