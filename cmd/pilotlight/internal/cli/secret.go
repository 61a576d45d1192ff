package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

func (a *app) secretCommand() *cobra.Command {
	cmd := group("secret", "Keep a workspace's secrets, for instances' --secret",
		a.secretSet(), a.secretList(), a.secretDelete())
	cmd.Aliases = []string{"secrets"}
	cmd.PersistentFlags().StringVarP(&a.workspace, "workspace", "w", "",
		`the workspace; without it or a key, all are listed and "default" is changed`)
	return cmd
}

func (a *app) secretSet() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "set NAME [VALUE]", Short: "Create or rotate a secret", Args: takes(1, 2),
		Long: `Create a secret, or give it a new value, which the instances that use it then get.
The value is asked for, or read from standard input or --from-file. A value of one line loses its line ending.`,
		Example: `  pilotlight secret set github-token
  gh auth token | pilotlight secret set github-token --workspace acme
  pilotlight secret set deploy-key --from-file key.pem`,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, value, typed := strings.Cut(args[0], "=")
			if typed && len(args) > 1 || file != "" && (typed || len(args) > 1) {
				return usageError(cmd, "give one value, for one secret")
			}
			if len(args) > 1 {
				value, typed = args[1], true
			}
			api, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			if typed {
				a.say("note: the value is now in the shell's history; leave it out to be asked, or pipe it in")
			} else if value, err = a.readSecretValue(cmd.Context(), name, file); err != nil {
				return err
			}
			if !utf8.ValidString(value) {
				return errors.New("the value is not UTF-8; encode it, as with base64")
			}
			set, err := api.SetSecret(cmd.Context(), a.homeWorkspace(), name, value)
			if err != nil {
				return err
			}
			for _, warning := range set.Warnings {
				a.say("warning: %s", warning)
			}
			if len(set.UsedBy) > 0 {
				a.say("note: its instances get a new value within SECRET_REFRESH_INTERVAL, a minute by default, " +
					"or at once with `pilotlight instance restart`")
			}
			return a.print(set, func(t *output.Table) { fillSecrets(t, set) })
		},
	}
	cmd.Flags().StringVar(&file, "from-file", "", "the file that holds the value")
	return cmd
}

func (a *app) secretList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List secrets and their instances, never their values",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			all, err := api.WorkspaceSecrets(cmd.Context(), a.workspace)
			if err != nil {
				return err
			}
			return a.print(all, func(t *output.Table) { fillSecrets(t, all...) })
		},
	}
}

func fillSecrets(t *output.Table, all ...client.Secret) {
	t.Row("NAME", "WORKSPACE", "UPDATED", "USED BY")
	for _, s := range all {
		t.Row(s.Name, s.WorkspaceID, ago(s.UpdatedAt), strings.Join(s.UsedBy, ", "))
	}
}

func (a *app) secretDelete() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "delete NAME...", Aliases: []string{"rm"}, Short: "Delete secrets", Args: takes(1, many),
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx := cmd.Context()
			api, err := a.client(ctx)
			if err != nil {
				return err
			}
			workspace := a.homeWorkspace()
			var changes []change
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				changes = append(changes, change{Name: name, WorkspaceID: workspace, ID: name})
			}
			return a.changeEach(ctx, changes, func(n int) (string, error) {
				deleted, err := api.DeleteSecret(ctx, workspace, changes[n].Name, force)
				if err == nil && !deleted {
					err = fmt.Errorf("the workspace %q has no such secret; see `pilotlight secret list`", workspace)
				}
				return "deleted", err
			})
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "delete it even if instances use it, which then fail")
	return cmd
}
