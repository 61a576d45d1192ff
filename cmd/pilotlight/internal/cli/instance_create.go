package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// startFlags are those that create, import and update share.
type startFlags struct {
	mode, idleTimeout string
	noWait            bool
	timeout           time.Duration
}

func (f *startFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.mode, "mode", "", "serverless or always-on; without it, the installation's default")
	cmd.Flags().StringVar(&f.idleTimeout, "idle-timeout", "",
		"how long a serverless instance stays awake, from 6s to 2h")
	completeFlag(cmd, "mode", modes...)
	f.addWaitTo(cmd)
}

func (f *startFlags) addWaitTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "do not wait for the start")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long to wait for the start")
}

func (a *app) define(name string, s client.Spec, flags startFlags) client.Definition {
	s.IdleTimeout = flags.idleTimeout
	return client.Definition{Name: name, WorkspaceID: a.homeWorkspace(),
		Mode: spec.Mode(strings.ToLower(flags.mode)), Spec: s}
}

func (a *app) instanceCreate() *cobra.Command {
	var (
		flags specFlags
		from  serverFlags
		start startFlags
		force bool
	)
	cmd := &cobra.Command{
		Use:   "create NAME (-- COMMAND... | --image IMAGE [-- ARG...] | --url URL | --from SERVER)",
		Short: "Create an instance, and wait until it runs", Args: takes(1, many),
		Example: `  pilotlight instance create memory -- npx -y @modelcontextprotocol/server-memory
  pilotlight instance create search --image ghcr.io/acme/search:1.2 --port 8080 --env API_KEY
  pilotlight instance create notes --image mcp/memory --stdio --volume /data --env MEMORY_FILE_PATH=/data/graph.json
  pilotlight instance create weather --from io.github.acme/weather --input API_KEY
  pilotlight instance create docs --url https://mcp.example.com/mcp --header "Authorization: Bearer $TOKEN"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.readSpec(flags, args[1:])
			if err != nil {
				return err
			}
			name := args[0]
			if from.chosen(name, s) {
				if name, s, err = a.specFromServer(cmd.Context(), from, name, s); err != nil {
					return err
				}
			} else if s.Type, err = typeOf(s); err != nil {
				return usageError(cmd, "%v", err)
			}
			return a.create(cmd.Context(), a.define(name, s, start), start, force)
		},
	}
	flags.addTo(cmd)
	from.addTo(cmd)
	from.addFromTo(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "replace the whole spec of an instance of this name")
	start.addTo(cmd)
	return cmd
}

// typeOf refuses the flags of another type, which the API would ignore.
func typeOf(s client.Spec) (spec.Type, error) {
	runs := s.Image != "" || len(s.Command) > 0 || len(s.Env) > 0 || s.Limits != client.Limits{} ||
		s.Volume != client.Volume{}
	switch {
	case s.URL != "" && runs:
		return "", errors.New("--url runs nothing, so it takes no --image, command, --env, --volume or limit")
	case s.URL == "" && len(s.Headers) > 0:
		return "", errors.New("--header is only for --url")
	case s.Image == "" && s.Port != 0:
		return "", errors.New("--port is only for --image")
	case s.URL != "" && s.Stdio:
		return "", errors.New("--stdio is only for --image")
	case s.Stdio && s.Port != 0:
		return "", errors.New("an image with --stdio listens on no --port")
	case s.URL != "":
		return spec.URL, nil
	case s.Image != "":
		return spec.Docker, nil
	case len(s.Command) > 0:
		return spec.Command, nil
	}
	return "", errors.New("give a command after --, or --image, or --url")
}

func (a *app) create(ctx context.Context, d client.Definition, start startFlags, force bool) error {
	if err := d.Check(); err != nil {
		return err
	}
	api, existing, err := a.homeInstances(ctx)
	if err != nil {
		return err
	}
	d.WorkspaceID = a.homeWorkspace()
	if !force && len(a.namesakes(d, existing)) > 0 {
		return fmt.Errorf("the workspace %q already has an instance %q; change it with `pilotlight instance update`, "+
			"or pass --force to replace its whole spec", d.WorkspaceID, d.Name)
	}
	created, err := a.apply(ctx, api, d, existing)
	if err != nil {
		return err
	}
	for _, note := range created.Notes {
		a.say("note: %s", note)
	}
	if created.Result == "unchanged" {
		a.say("note: %s is unchanged", d.Name)
	}
	failure := a.await(ctx, api, []*client.Instance{&created.Instance}, start)
	return errors.Join(failure, a.print(created.Instance, func(t *output.Table) { fillInstances(t, created.Instance) }))
}

// applied is what became of a definition.
type applied struct {
	client.Instance
	// Result is "created", "updated" or "unchanged".
	Result string
	// Notes hold no value of a variable, a header or an argument.
	Notes []string
}

// namesakes returns the instances that a definition would replace. With a key it goes by the name. For the operator,
// who also sees the Python API's instances, it takes only one that this program could have made.
func (a *app) namesakes(d client.Definition, existing []client.Instance) []client.Instance {
	if at := slices.IndexFunc(existing, func(i client.Instance) bool { return i.ID == d.ID() }); at >= 0 {
		return existing[at : at+1]
	}
	return slices.DeleteFunc(slices.Clone(existing), func(i client.Instance) bool {
		madeWithKey := i.ID == instance.MemberID(d.WorkspaceID, d.Name)
		return i.Name != d.Name || !a.hasKey() && !madeWithKey
	})
}

// apply creates an instance, or replaces an existing one's spec as safely as an update does. It does not wait.
func (a *app) apply(
	ctx context.Context, api *client.Client, d client.Definition, existing []client.Instance,
) (applied, error) {
	namesakes := a.namesakes(d, existing)
	if len(namesakes) > 1 {
		return applied{}, fmt.Errorf("%d instances are named %q; update or delete one by its id",
			len(namesakes), d.Name)
	}
	if len(namesakes) == 0 {
		created, err := api.Create(ctx, d)
		return applied{Instance: created, Result: "created"}, err
	}
	outcome, err := api.Replace(ctx, namesakes[0].ID, d)
	if err != nil {
		return applied{}, err
	}
	replaced := applied{Instance: outcome.Instance, Result: "updated"}
	for _, change := range outcome.Changes {
		// Other changes need no note, since the user has just asked for them.
		if change.Action == spec.Dropped || change.Setting == instance.ImageDigestSetting {
			replaced.Notes = append(replaced.Notes, "the replacement has "+change.String())
		}
	}
	if phase := replaced.Phase; phase == instance.Stopped || phase == instance.Stopping {
		replaced.Instance, err = api.Start(ctx, namesakes[0].ID)
		return replaced, err
	}
	if outcome.Result == "unchanged" {
		replaced.Result = outcome.Result
	}
	replaced.Notes = append(replaced.Notes, outcome.Notes...)
	return replaced, nil
}
