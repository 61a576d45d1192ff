package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

func (a *app) instanceStop() *cobra.Command {
	return &cobra.Command{
		Use: "stop NAME...", Short: "Remove instances' pods until their next call, and keep all else",
		Args: takes(1, many), ValidArgsFunction: a.completeInstances,
		RunE: a.changeNamed("stopped", (*client.Client).Stop),
	}
}

func (a *app) instanceHibernate() *cobra.Command {
	return &cobra.Command{
		Use: "hibernate NAME...", Short: "Remove instances' Knative Services, while their tools are still listed",
		Args: takes(1, many), ValidArgsFunction: a.completeInstances,
		RunE: a.changeNamed("hibernated", (*client.Client).Hibernate),
	}
}

// changeNamed returns a command that makes one change to each instance that its arguments name.
func (a *app) changeNamed(
	result string, apply func(api *client.Client, ctx context.Context, id string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, named, err := a.instances(cmd.Context(), args)
		if err != nil {
			return err
		}
		return a.changeEach(cmd.Context(), changesTo(named), func(n int) (string, error) {
			return result, apply(api, cmd.Context(), named[n].ID)
		})
	}
}

func (a *app) instanceStart() *cobra.Command {
	var start startFlags
	cmd := &cobra.Command{
		Use: "start NAME...", Short: "Start stopped instances, and wait until they run",
		Args: takes(1, many), ValidArgsFunction: a.completeInstances,
		RunE: func(cmd *cobra.Command, args []string) error {
			api, named, err := a.instances(cmd.Context(), args)
			if err != nil {
				return err
			}
			return a.startAll(cmd.Context(), api, named, start)
		},
	}
	start.addWaitTo(cmd)
	return cmd
}

// startAll asks for every start before it waits for any, so that they run side by side.
func (a *app) startAll(ctx context.Context, api *client.Client, named []client.Instance, start startFlags) error {
	var (
		started  []*client.Instance
		failures error
	)
	for n, i := range named {
		now, err := api.Start(ctx, i.ID)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", i.Name, err))
			continue
		}
		named[n] = now
		started = append(started, &named[n])
	}
	failures = errors.Join(failures, a.await(ctx, api, started, start))
	return errors.Join(failures, a.print(named, func(t *output.Table) { fillInstances(t, named...) }))
}
