package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/knative/spec"
)

// updateFlags are all of update's.
type updateFlags struct {
	specFlags
	start                           startFlags
	unsetEnv, unsetHeaders          []string
	detachVolume                    bool
	unsetAllowTools, unsetDenyTools bool
}

func (a *app) instanceUpdate() *cobra.Command {
	var f updateFlags
	cmd := &cobra.Command{
		Use: "update NAME [-- COMMAND...]", Short: "Change some of an instance's settings, and keep the rest",
		Long: `Change the settings that are given, keep all others, and pick up a tag that has moved.
The old version serves until the new one is ready, and stays if that cannot start.
--allow-tools and --deny-tools each replace their whole list.
With no flag at all, an npx or uvx package is installed afresh too.`,
		Example: `  pilotlight instance update search --image ghcr.io/acme/search:1.3
  pilotlight instance update search --env LOG=debug --unset-env TRACE --memory 1Gi
  pilotlight instance update memory -- npx -y @modelcontextprotocol/server-memory@latest`,
		Args: takes(1, many), ValidArgsFunction: a.completeInstance,
		RunE: func(cmd *cobra.Command, args []string) error {
			patch, secrets, err := a.readPatch(cmd, f, args)
			if err != nil {
				return usageError(cmd, "%v", err)
			}
			return a.changeSafely(cmd.Context(), args[0], f.start,
				func(api *client.Client, i client.Instance) (client.Outcome, error) {
					if err := checkFitsType(patch, i.Type); err != nil {
						return client.Outcome{}, err
					}
					if i.Type == spec.URL {
						patch.Headers.Secrets = secrets
					} else {
						patch.Env.Secrets = secrets
					}
					return api.Update(cmd.Context(), i.ID, patch)
				})
		},
	}
	f.addTo(cmd)
	f.start.addTo(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.unsetEnv, "unset-env", nil, "a variable to remove, plain or from a secret")
	flags.StringSliceVar(&f.unsetHeaders, "unset-header", nil, "a remote server's header to remove")
	flags.BoolVar(&f.detachVolume, "detach-volume", false, "run without the volume, whose files are kept")
	flags.BoolVar(&f.unsetAllowTools, "unset-allow-tools", false, "remove the list of --allow-tools")
	flags.BoolVar(&f.unsetDenyTools, "unset-deny-tools", false, "remove the list of --deny-tools")
	flags.Lookup("mode").Usage = "serverless or always-on"
	return cmd
}

// readPatch returns the secrets apart, since the instance's type decides whether they are variables or headers.
func (a *app) readPatch(
	cmd *cobra.Command, f updateFlags, args []string,
) (p client.Patch, secrets map[string]string, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		// As from a shell's variable that is not set. It would change nothing, and seem to succeed.
		if value := strings.TrimSpace(flag.Value.String()); value == "" || (flag.Name == "port" && value == "0") {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	if err != nil {
		return p, nil, err
	}
	dash := cmd.ArgsLenAtDash()
	if dash != 1 && len(args) > 1 {
		return p, nil, errors.New("name one instance, and put a new command after --")
	}
	s, err := a.readSpec(f.specFlags, args[1:])
	if err != nil {
		return p, nil, err
	}
	p = client.Patch{
		Image: s.Image, Port: s.Port, URL: s.URL, Limits: s.Limits,
		Mode: spec.Mode(f.start.mode), IdleTimeout: f.start.idleTimeout,
		Env:     client.Edits{Set: s.Env, Unset: f.unsetEnv},
		Headers: client.Edits{Set: s.Headers, Unset: f.unsetHeaders},
	}
	if dash == 1 {
		p.Command = s.Command
	}
	if cmd.Flags().Changed("stdio") {
		p.Stdio = &s.Stdio
	}
	if f.volume != "" && f.detachVolume {
		return p, nil, errors.New("pass --volume or --detach-volume, but not both")
	}
	if f.volume != "" || f.detachVolume {
		p.Volume = &s.Volume
	}
	if p.AllowTools, err = replacedList("allow-tools", s.AllowTools, f.unsetAllowTools); err != nil {
		return p, nil, err
	}
	if p.DenyTools, err = replacedList("deny-tools", s.DenyTools, f.unsetDenyTools); err != nil {
		return p, nil, err
	}
	for _, name := range slices.Concat(f.unsetEnv, f.unsetHeaders) {
		_, isVariable := s.Env[name]
		_, isHeader := s.Headers[name]
		switch {
		case strings.ContainsAny(name, "=:"):
			return p, nil, errors.New("--unset-env and --unset-header take a name, with no value")
		case isVariable || isHeader || s.Secrets[name] != "":
			return p, nil, fmt.Errorf("%s is both set and unset; keep one", name)
		}
	}
	return p, s.Secrets, nil
}

// replacedList returns a list as a patch has it: nil to keep it, and empty to remove it.
func replacedList(flag string, given []string, unset bool) ([]string, error) {
	switch {
	case !unset:
		return given, nil
	case given != nil:
		return nil, fmt.Errorf("pass --%s or --unset-%[1]s, but not both", flag)
	}
	return []string{}, nil
}

// checkFitsType says in the CLI's words what the API would refuse in those of a request.
func checkFitsType(p client.Patch, t spec.Type) error {
	if (p.Image != "" && t != spec.Docker) || (p.URL != "" && t != spec.URL) || (p.Command != nil && t == spec.URL) {
		return fmt.Errorf("an update keeps the instance's type, %s; `pilotlight instance create --force` replaces it",
			t)
	}
	return nil
}

func (a *app) instanceRollback() *cobra.Command {
	var (
		start startFlags
		to    int
	)
	cmd := &cobra.Command{
		Use: "rollback NAME [VERSION]", Short: "Go back to an earlier version, with today's secrets and files",
		Long: `Go back to a version that "history" lists, or else to the last other one that served.
Today's secrets, volume, mode and idle timeout stay. While an update is starting, this cancels it.`,
		Args: takes(1, 2), ValidArgsFunction: a.completeInstance,
		RunE: func(cmd *cobra.Command, args []string) error {
			named := cmd.Flags().Changed("to")
			if len(args) == 2 {
				if named {
					return usageError(cmd, "give a VERSION or --to, but not both")
				}
				to, _ = strconv.Atoi(strings.TrimPrefix(args[1], "v")) // What is no number is zero.
			}
			if (named || len(args) == 2) && to < 1 {
				return usageError(cmd, "the version must be a number that `pilotlight instance history` lists")
			}
			return a.changeSafely(cmd.Context(), args[0], start,
				func(api *client.Client, i client.Instance) (client.Outcome, error) {
					return api.Rollback(cmd.Context(), i.ID, to)
				})
		},
	}
	cmd.Flags().IntVar(&to, "to", 0, "the version, as an alternative to the argument")
	start.addWaitTo(cmd)
	return cmd
}

func (a *app) instanceRestart() *cobra.Command {
	var start startFlags
	cmd := &cobra.Command{
		Use: "restart NAME", Short: "Replace an instance's pod with a new one of the same version",
		Args: takes(1, 1), ValidArgsFunction: a.completeInstance,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeSafely(cmd.Context(), args[0], start,
				func(api *client.Client, i client.Instance) (client.Outcome, error) {
					return api.Restart(cmd.Context(), i.ID)
				})
		},
	}
	start.addWaitTo(cmd)
	return cmd
}

// changeSafely calls record to make a new version of an instance, waits until it serves or fails, and prints which.
func (a *app) changeSafely(
	ctx context.Context, name string, start startFlags,
	record func(*client.Client, client.Instance) (client.Outcome, error),
) error {
	api, named, err := a.instances(ctx, []string{name})
	if err != nil {
		return err
	}
	outcome, err := record(api, named[0])
	if err != nil {
		return err
	}
	for _, note := range outcome.Notes {
		a.say("note: %s", note)
	}
	var failure error
	if i := &outcome.Instance; outcome.Result == "starting" && !start.noWait {
		switch failure = a.await(ctx, api, []*client.Instance{i}, start); {
		case failure == nil:
			outcome.Result = "updated"
		case i.Error != "":
			outcome.Result = "failed"
		}
	}
	return errors.Join(failure, a.print(outcome, func(t *output.Table) {
		t.Row("NAME", "WORKSPACE", "VERSION", "RESULT", "CHANGES")
		i := outcome.Instance
		t.Row(i.Name, i.WorkspaceID, outcome.Version, outcome.Result, joinChanges(outcome.Changes))
	}))
}

func joinChanges(changes []spec.Change) string {
	texts := make([]string, len(changes))
	for n, change := range changes {
		texts[n] = change.String()
	}
	return strings.Join(texts, "; ")
}
