package cli

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/knative/instance"
)

// keyFlags are those of `key create`.
type keyFlags struct {
	role, rate, expires                  string
	instances, tools, denyTools, methods patterns
	readOnly                             bool
}

func (a *app) keyCreate() *cobra.Command {
	var f keyFlags
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Create a key, and show its value once", Args: takes(1, many),
		Long: `Create a key, and show its value once. A viewer only looks. A user also calls tools and runs sandboxes.
An admin also manages the workspace's instances, secrets and keys, and takes no rules.
A key that is limited to some instances or tools runs no sandboxes.
In a pattern, * stands for any text. A tool is TOOL, or INSTANCE__TOOL. Repeat a flag, or use commas.`,
		Example: `  pilotlight key create lead --workspace acme --role admin
  pilotlight key create intern --workspace acme --read-only --expires 30d
  pilotlight key create ci --instances github,jira --tools 'get_*,jira__search' --rate 60 --output json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, "a key has one NAME; put quotes around a list with spaces, and around a *")
			}
			wanted, err := f.request(args[0])
			if err != nil {
				return usageError(cmd, "%v", err)
			}
			return a.createKey(cmd.Context(), wanted, f)
		},
	}
	flags := cmd.Flags()
	flags.Var(nonEmptyValue{&f.role}, "role", "viewer, user or admin (default user)")
	flags.Var(&f.instances, "instances", "the only instances that it sees, by name, id or pattern")
	flags.Var(&f.tools, "tools", "the only tools that it sees and calls")
	flags.Var(&f.denyTools, "deny-tools", "tools that are hidden from it, even if --tools has them")
	flags.BoolVar(&f.readOnly, "read-only", false, "only tools that their server marks as read-only; this trusts it")
	flags.Var(&f.methods, "methods", "all that it may send besides calls of tools, such as 'prompts/*'")
	flags.Var(nonEmptyValue{&f.rate}, "rate", "the most calls in a minute, such as 60")
	flags.Var(nonEmptyValue{&f.expires}, "expires", "when it ends: 12h, 30d, a date or a time (default never)")
	completeFlag(cmd, "role", string(access.Viewer), string(access.User), string(access.Admin))
	return cmd
}

var callsPerMinute = regexp.MustCompile(`(?i)^([1-9]\d{0,8})\s*(/\s*(m|min|minute))?$`)

// request returns all of a key but its workspace and its rules.
func (f *keyFlags) request(name string) (client.KeyRequest, error) {
	wanted := client.KeyRequest{Name: name, Expires: f.expires}
	wanted.Role = cmp.Or(access.Role(strings.ToLower(f.role)), access.User)
	if !wanted.Role.Valid() {
		return wanted, errors.New("--role must be viewer, user or admin")
	}
	if f.rate != "" {
		rate := callsPerMinute.FindStringSubmatch(f.rate)
		if rate == nil {
			return wanted, errors.New("--rate must be a number of calls in a minute, from 1 up, such as 60 or 60/min")
		}
		wanted.CallsPerMinute, _ = strconv.Atoi(rate[1]) // Nine digits fit.
	}
	return wanted, nil
}

func (a *app) createKey(ctx context.Context, wanted client.KeyRequest, f keyFlags) error {
	api, instances, err := a.homeInstances(ctx)
	if err != nil {
		return err
	}
	wanted.WorkspaceID = a.homeWorkspace()
	wanted.Rules = access.Rules{
		Instances: f.instances.words(instances), Tools: f.tools.words(instances),
		DenyTools: f.denyTools.words(instances),
		ReadOnly:  f.readOnly, Methods: f.methods.words(nil),
	}
	created, err := api.CreateKey(ctx, wanted)
	if err != nil {
		return err
	}
	for _, pattern := range instancePatterns(created.Rules) {
		if !slices.ContainsFunc(instances, func(i client.Instance) bool { return meansInstance(pattern, i) }) {
			a.say("note: %q matches no instance that the workspace has now", pattern)
		}
	}
	a.say("note: keep the key now, since it cannot be shown again")
	return a.print(created, func(t *output.Table) {
		t.Field("Name", created.Name)
		t.Field("Workspace", created.WorkspaceID)
		t.Field("Role", string(created.Role))
		t.Field("Rules", asFlags(created.Rules, created.CallsPerMinute))
		t.Field("Expires", expiry(created))
		t.Field("Key", created.Value)
	})
}

// instancePatterns returns all by which rules name instances, those before a tool's name included.
func instancePatterns(rules access.Rules) []string {
	all := slices.Clone(rules.Instances)
	for _, tool := range slices.Concat(rules.Tools, rules.DenyTools) {
		if pattern, _, qualified := strings.Cut(tool, access.Separator); qualified {
			all = append(all, pattern)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// meansInstance asks the gateway's own rules whether a key with that pattern would see the instance.
func meansInstance(pattern string, i client.Instance) bool {
	record := instance.Instance{ID: i.ID, Name: i.Name, Slug: i.Slug}
	grant := access.Grant{Role: access.Viewer, Rules: access.Rules{Instances: []string{pattern}}}
	return access.Caller{Kind: access.Key, Grants: []access.Grant{grant}}.IsFor(access.Viewer, record.ForRules())
}
