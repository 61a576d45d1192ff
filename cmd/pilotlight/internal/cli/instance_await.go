package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/knative/instance"
)

// lastLines is how much of a failed version's output goes with the error.
const lastLines = 5

// await waits for instances to start, refreshes each of them in place, and returns an error for those that did not.
// If the version that an update was trying has failed, the instance's Error is set to the cause.
func (a *app) await(ctx context.Context, api *client.Client, instances []*client.Instance, start startFlags) error {
	if start.noWait {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, start.timeout,
		fmt.Errorf("it is still starting after %v; `pilotlight instance describe` says what it waits for",
			start.timeout))
	defer cancel()
	progress := output.StartProgress(a.Err, "starting")
	defer progress.Stop()
	var failures []error
	for _, i := range instances {
		trial := i.Update
		var err error
		*i, err = api.Await(ctx, *i, func(now client.Instance) {
			if now.Update != nil {
				now.Detail = now.Update.Detail
			}
			progress.Set(strings.TrimSuffix(fmt.Sprintf("starting %s: %s", now.Name, now.Detail), ": "))
		})
		switch {
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", i.Name, err))
		case trial != nil && trial.Version != i.Version:
			failures = append(failures, explainTrial(ctx, api, i, trial.Version))
		case i.Error != "":
			failures = append(failures, fmt.Errorf("%s did not start: %s; see `pilotlight instance logs %s --previous`",
				i.Name, i.Error, i.ID))
		}
	}
	return errors.Join(failures...)
}

// explainTrial says why a version is not the instance's. It returns nil for one that served, and has been replaced.
func explainTrial(ctx context.Context, api *client.Client, i *client.Instance, number int) error {
	versions, err := api.History(ctx, i.ID)
	if err != nil {
		return fmt.Errorf("%s: version %d does not serve, and its history cannot be read: %w", i.Name, number, err)
	}
	var version client.Version
	if at := slices.IndexFunc(versions, func(v client.Version) bool { return v.Version == number }); at >= 0 {
		version = versions[at]
	}
	if version.State == instance.VersionReplaced {
		return nil
	}
	stays := fmt.Sprintf("version %d still serves", i.Version)
	if !i.Phase.Routable() {
		stays = fmt.Sprintf("the instance has version %d, and is %s", i.Version, i.Phase)
	}
	i.Error = fmt.Sprintf("version %d did not start: %s", number, cmp.Or(version.Error, "another change cancelled it"))
	failure := fmt.Sprintf("%s: %s\n%s: %s", i.Name, i.Error, i.Name, stays)
	if version.State == instance.VersionFailed {
		failure = lastOutput(ctx, api, i) + failure
	}
	return errors.New(failure)
}

// lastOutput returns the end of what the last failed start wrote, as whole lines.
func lastOutput(ctx context.Context, api *client.Client, i *client.Instance) string {
	logs, _ := api.Logs(ctx, i.ID, client.LogLines{}) // The cause stands without them.
	lines := slices.Collect(strings.Lines(logs.Stderr))
	var quoted strings.Builder
	for _, line := range lines[max(0, len(lines)-lastLines):] {
		fmt.Fprintf(&quoted, "%s wrote: %s\n", i.Name, strings.TrimRight(line, "\r\n"))
	}
	return quoted.String()
}
