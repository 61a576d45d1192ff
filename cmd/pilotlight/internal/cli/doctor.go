package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/doctor"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

func (a *app) doctorCommand() *cobra.Command {
	var runtimeClasses []string
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check what Pilotlight needs, and say how to fix what is missing", Args: takes(0, 0),
		Long: `Check what Pilotlight needs, and say how to fix what is missing. The exit code is 1 if a check fails.
It works while Pilotlight is down, and before it is installed: it then names what to turn on in this
cluster, and which of the chart's values to set.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.hasKey() {
				return fmt.Errorf("%w\n`pilotlight whoami` checks the address and the key", errOperatorOnly)
			}
			progress := output.StartProgress(a.Err, "checking")
			findings := doctor.Examine(cmd.Context(), doctor.Target{
				Connect:        a.cluster,
				API:            a.client,
				HasURL:         a.givenURL() != "",
				RuntimeClasses: runtimeClasses,
			})
			progress.Stop()
			failed := 0
			for _, f := range findings {
				if f.Status == doctor.Failed {
					failed++
				}
			}
			err := a.print(findings, func(t *output.Table) {
				t.Row("STATUS", "CHECK", "DETAIL")
				for _, f := range findings {
					t.Row(f.Status, f.Check, f.Detail)
					if f.Fix != "" {
						t.Row("", "", "fix: "+f.Fix)
					}
				}
			})
			if failed > 0 {
				return fmt.Errorf("%d of %d checks failed", failed, len(findings))
			}
			return err
		},
	}
	cmd.Flags().StringSliceVar(&runtimeClasses, "runtime-class", nil, "also check a RuntimeClass that you mean to use")
	return cmd
}
