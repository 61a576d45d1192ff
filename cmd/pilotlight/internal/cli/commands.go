package cli

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"
)

// many is no upper bound on the number of arguments.
const many = math.MaxInt

// group returns a command that only holds others. Unlike cobra's own, it fails on a mistyped one.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q; did you mean `%s %s`?", args[0], cmd.CommandPath(), similar[0])
			}
			return usageError(cmd, "unknown command %q", args[0])
		},
	}
	parent.AddCommand(commands...)
	return parent
}

func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, "usage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails only for an unknown flag.
}
