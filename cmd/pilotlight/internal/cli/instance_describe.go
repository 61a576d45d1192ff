package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/knative/spec"
)

func (a *app) instanceDescribe() *cobra.Command {
	return &cobra.Command{
		Use: "describe NAME", Aliases: []string{"get"},
		Short: "Show what an instance runs, its scaling and its tools, without waking it",
		Args:  takes(1, 1), ValidArgsFunction: a.completeInstance,
		RunE: func(cmd *cobra.Command, args []string) error {
			api, named, err := a.instances(cmd.Context(), args)
			if err != nil {
				return err
			}
			catalog, err := api.Catalog(cmd.Context(), named[0].ID)
			if err != nil {
				return err
			}
			d := description{Instance: named[0], Catalog: catalog.State}
			if d.Serving, err = api.Serving(cmd.Context(), d.ID); err != nil {
				return err
			}
			for _, tool := range catalog.Tools {
				d.Tools = append(d.Tools, tool.Name)
			}
			return a.print(d, d.fill)
		},
	}
}

type description struct {
	client.Instance
	Serving client.Serving `json:"serving"`
	Catalog string         `json:"catalog"`
	Tools   []string       `json:"tools,omitempty"`
}

func (d description) fill(t *output.Table) {
	t.Field("Name", d.Name)
	t.Field("ID", d.ID)
	t.Field("Workspace", d.WorkspaceID)
	t.Field("Type", string(d.Type))
	t.Field("Mode", string(d.Mode))
	t.Field("Idle timeout", d.IdleTimeout)
	d.fillStatus(t)
	t.Field("URL", d.URL)
	d.fillServing(t)
	if d.Namespace != "" {
		t.Field("Knative Service", d.Slug+" --namespace "+d.Namespace)
	}
	t.Field("Revision", d.Revision)
	for _, target := range d.Traffic {
		t.Field("Traffic", fmt.Sprintf("%d%% to %s (admin)", target.Percent, target.Revision))
	}
	t.Field("Created", d.CreatedAt.Format(time.RFC3339))
	t.Field("Updated", d.UpdatedAt.Format(time.RFC3339))
	if !d.LastCallAt.IsZero() {
		t.Field("Last call", d.LastCallAt.Format(time.RFC3339))
	}
	t.Field("Catalog", d.Catalog)
	t.Field("Tools", strings.Join(d.Tools, ", "))
	t.Field("Allowed tools", strings.Join(d.AllowTools, ", "))
	t.Field("Denied tools", strings.Join(d.DenyTools, ", "))
	heading := "Autoscaling:"
	for _, key := range slices.Sorted(maps.Keys(d.Autoscaling)) {
		t.Row(heading, fmt.Sprintf("%s=%s (%s)", key, d.Autoscaling[key].Value, d.Autoscaling[key].Source))
		heading = ""
	}
}

func (d description) fillStatus(t *output.Table) {
	t.Field("Phase", string(d.Phase))
	t.Field("Waiting for", d.Detail)
	t.Field("Error", d.Error)
	if u := d.Update; u != nil {
		t.Field("Update", strings.TrimSuffix(fmt.Sprintf("version %d is starting: %s", u.Version, u.Detail), ": "))
	}
	if d.Type != spec.URL {
		t.Field("Restarts", strconv.Itoa(d.Restarts))
	}
	if d.LastExit != nil {
		t.Field("Last exit", d.LastExit.At.Format(time.RFC3339)+", "+d.LastExit.Cause)
	}
	for _, warning := range d.Warnings {
		t.Field("Warning", warning)
	}
}

func (d description) fillServing(t *output.Table) {
	s := d.Serving
	if s.EarlierRevision != "" {
		t.Field("Version", fmt.Sprintf("that of %s, in place of %d", s.EarlierRevision, d.Version))
		t.Field("Image", s.Image)
	} else {
		t.Field("Version", strconv.Itoa(d.Version))
		t.Field("Image", d.Image)
		t.Field("Pinned to", d.PinnedImage)
		if d.Package != nil {
			t.Field("Package version", d.Package.Version)
		}
	}
	if d.Stdio {
		t.Field("Transport", "stdio")
	}
	t.Field("Remote", s.Remote)
	if d.Type == spec.Docker && !d.Stdio {
		t.Field("Arguments", shellWords(s.Command...))
	} else {
		t.Field("Command", shellWords(s.Command...))
	}
	if d.Type == spec.URL {
		t.Field("Headers", bindingNames(s.Headers, s.Secrets))
		return
	}
	t.Field("Variables", bindingNames(s.Variables, s.Secrets))
	t.Field("Memory limit", s.Limits.Memory)
	t.Field("CPU limit", s.Limits.CPU)
	if d.Volume.Path != "" {
		t.Field("Volume", fmt.Sprintf("%s (%s)", d.Volume.Path, cmp.Or(d.Volume.Size, "default size")))
	}
}

func bindingNames(plain []string, secrets map[string]string) string {
	names := slices.Clone(plain)
	for name, secret := range secrets {
		names = append(names, fmt.Sprintf("%s (secret %s)", name, secret))
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
