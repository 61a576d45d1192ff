package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/humantime"
)

func (a *app) usageCommand() *cobra.Command {
	var (
		query client.UsageQuery
		by    string
	)
	cmd := &cobra.Command{
		Use: "usage [INSTANCE]", Short: "Show calls, errors, wakes, time awake and asleep, and sandbox time",
		Long: `Show calls, errors, wakes, and time awake and asleep, by instance and by workspace, and each workspace's
sandbox time. With --by key, show who made the calls. The period is widened to whole hours.
A date stands for its first moment, in UTC.`,
		Example: `  pilotlight usage --since 24h
  pilotlight usage memory --since 7d
  pilotlight usage --by key
  pilotlight usage --workspace acme --since 2026-05-01 --until 2026-06-01 --output json`,
		Args: takes(0, 1), ValidArgsFunction: a.completeInstance,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, flag := range []struct{ name, value string }{{"since", query.Since}, {"until", query.Until}} {
				if _, err := humantime.Parse(flag.value, time.Now()); err != nil && cmd.Flags().Changed(flag.name) {
					return usageError(cmd, "--%s %v", flag.name, err)
				}
			}
			switch strings.ToLower(strings.TrimSpace(by)) {
			case "instance":
			case "key":
				query.GroupBy = "key"
			default:
				return usageError(cmd, "--by must be instance or key")
			}
			usage, err := a.readUsage(cmd.Context(), query, args)
			if err != nil {
				return err
			}
			if a.format != output.Text {
				return a.print(usage, nil)
			}
			const minute = "2006-01-02 15:04"
			a.say("From %s to %s UTC", usage.Since.UTC().Format(minute), usage.Until.UTC().Format(minute))
			if query.GroupBy != "" {
				return a.print(usage, func(t *output.Table) { fillUsageByKey(t, usage) })
			}
			return a.printUsage(usage, len(args) == 0)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&query.Since, "since", "", "the period's beginning: 24h, 7d, a date or a time (default: 30 days)")
	flags.StringVar(&query.Until, "until", "", "its end, which is not included (default: now)")
	flags.StringVarP(&a.workspace, "workspace", "w", "", "the workspace; without it or a key, all")
	flags.StringVar(&by, "by", "instance", "what to count the calls by: instance or key")
	completeFlag(cmd, "by", "instance", "key")
	return cmd
}

// readUsage takes an instance's name, or none for all.
func (a *app) readUsage(ctx context.Context, query client.UsageQuery, names []string) (client.Usage, error) {
	api, err := a.client(ctx)
	if err != nil {
		return client.Usage{}, err
	}
	query.WorkspaceID = a.workspace
	if len(names) > 0 {
		_, named, err := a.instances(ctx, names)
		if err != nil {
			return client.Usage{}, err
		}
		query.WorkspaceID, query.InstanceID = named[0].WorkspaceID, named[0].ID
	}
	return api.Usage(ctx, query)
}

func (a *app) printUsage(usage client.Usage, withWorkspaces bool) error {
	return a.print(usage, func(t *output.Table) {
		t.Row("INSTANCE", "WORKSPACE", "CALLS", "ERRORS", "LAST CALL", "WAKES", "AWAKE", "ASLEEP")
		for _, w := range usage.Workspaces {
			for _, i := range w.Instances {
				name := i.Name
				if i.Deleted {
					name += " (deleted)"
				}
				t.Row(name, w.WorkspaceID, i.Calls, i.Errors, ago(i.LastCallAt),
					i.Wakes, timeSpent(i.AwakeSeconds), timeSpent(i.AsleepSeconds))
			}
		}
		if !withWorkspaces {
			return
		}
		t.Row()
		t.Row("WORKSPACE", "CALLS", "ERRORS", "LAST CALL", "WAKES", "AWAKE", "ASLEEP", "SANDBOXES", "SANDBOX TIME")
		for _, w := range usage.Workspaces {
			t.Row(w.WorkspaceID, w.Calls, w.Errors, ago(w.LastCallAt),
				w.Wakes, timeSpent(w.AwakeSeconds), timeSpent(w.AsleepSeconds),
				w.Sandboxes, timeSpent(w.SandboxSeconds))
		}
	})
}

func fillUsageByKey(t *output.Table, usage client.Usage) {
	t.Row("CALLER", "KIND", "WORKSPACE", "CALLS", "ERRORS", "LAST CALL", "ID")
	for _, w := range usage.Workspaces {
		for _, k := range w.Keys {
			t.Row(cmp.Or(k.Name, "-"), k.Kind, w.WorkspaceID, k.Calls, k.Errors, ago(k.LastCallAt), k.ID)
		}
	}
}

// ago allows for a clock that is behind the installation's.
func ago(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return duration.HumanDuration(max(time.Since(at), 0)) + " ago"
}

// timeSpent counts in hours at most, as bills do.
func timeSpent(seconds int64) string {
	if seconds < 3600 {
		return (time.Duration(seconds) * time.Second).String()
	}
	return fmt.Sprintf("%dh%02dm", seconds/3600, seconds%3600/60)
}
