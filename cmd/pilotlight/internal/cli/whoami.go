package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/access"
)

func (a *app) whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "whoami", Short: "Check the address and the key, and show what the key may do", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			me, err := api.WhoAmI(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(me, func(t *output.Table) {
				t.Row("NAME", "KIND", "WORKSPACE", "ROLE", "RULES")
				if me.Kind == access.Operator {
					t.Row("-", me.Kind, "all", "-", "none")
				}
				for _, grant := range me.Grants {
					t.Row(cmp.Or(me.Name, me.ID), me.Kind, grant.WorkspaceID, grant.Role, asFlags(grant.Rules, 0))
				}
			})
		},
	}
	cmd.Flags().StringVarP(&a.workspace, "workspace", "w", "", "one of a login's workspaces, if it has several")
	return cmd
}
