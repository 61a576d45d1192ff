package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/access"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := group("key", "Give people and agents keys to one workspace", a.keyCreate(), a.keyList(), a.keyRevoke())
	cmd.Aliases = []string{"keys"}
	cmd.PersistentFlags().VarP(nonEmptyValue{&a.workspace}, "workspace", "w",
		`the workspace; without it or a key, all are searched and new keys go to "default"`)
	return cmd
}

func (a *app) keyList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List keys and their rules, never their values", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			all, err := api.Keys(cmd.Context(), a.workspace)
			if err != nil {
				return err
			}
			return a.print(all, func(t *output.Table) {
				t.Row("NAME", "WORKSPACE", "ROLE", "STATE", "AGE", "EXPIRES", "RULES")
				for _, k := range all {
					rules := asFlags(k.Rules, k.CallsPerMinute)
					t.Row(k.Name, k.WorkspaceID, k.Role, keyState(k), output.Age(k.CreatedAt), expiry(k), rules)
				}
			})
		},
	}
}

func keyState(k client.Key) string {
	switch {
	case !k.RevokedAt.IsZero():
		return "revoked"
	case !k.ExpiresAt.IsZero() && k.ExpiresAt.Before(time.Now()):
		return "expired"
	}
	return "active"
}

func expiry(k client.Key) string {
	if k.ExpiresAt.IsZero() {
		return "never"
	}
	return k.ExpiresAt.UTC().Format(time.RFC3339)
}

// asFlags writes rules as `key create` takes them.
func asFlags(rules access.Rules, callsPerMinute int) string {
	var words []string
	addList := func(flag string, list []string) {
		if len(list) > 0 {
			words = append(words, flag, strings.Join(list, ","))
		}
	}
	addList("--instances", rules.Instances)
	addList("--tools", rules.Tools)
	addList("--deny-tools", rules.DenyTools)
	addList("--methods", rules.Methods)
	if rules.ReadOnly {
		words = append(words, "--read-only")
	}
	if callsPerMinute > 0 {
		words = append(words, "--rate", strconv.Itoa(callsPerMinute))
	}
	return cmp.Or(shellWords(words...), "none")
}

func (a *app) keyRevoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke NAME...", Aliases: []string{"delete", "rm"}, Args: takes(1, many),
		Short: "End keys, and the streams that were opened with them",
		RunE: func(cmd *cobra.Command, names []string) error {
			if slices.ContainsFunc(names, keyValue.MatchString) {
				return usageError(cmd,
					"give the key's name, and not its value; `pilotlight whoami` with that key says it")
			}
			api, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			all, err := api.Keys(cmd.Context(), a.workspace)
			if err != nil {
				return err
			}
			chosen, err := chooseKeys(all, names)
			if err != nil {
				return err
			}
			return a.changeEach(cmd.Context(), chosen, func(n int) (string, error) {
				_, err := api.RevokeKey(cmd.Context(), chosen[n].WorkspaceID, chosen[n].Name)
				return "revoked", err
			})
		},
	}
}

// chooseKeys fails before anything is revoked if one name is wrong. It never guesses among workspaces, even if only
// one of them still has such a key: a repeated command would then revoke another team's.
func chooseKeys(all []client.Key, names []string) (chosen []change, err error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		named := slices.DeleteFunc(slices.Clone(all), func(k client.Key) bool { return k.Name != name })
		if len(named) == 0 {
			return nil, fmt.Errorf("no key has the name %q; `pilotlight key list` shows them", name)
		}
		newest := slices.MaxFunc(named, func(k, l client.Key) int { return k.CreatedAt.Compare(l.CreatedAt) })
		if slices.ContainsFunc(named, func(k client.Key) bool { return k.WorkspaceID != newest.WorkspaceID }) {
			return nil, fmt.Errorf("several workspaces have a key %q; add --workspace", name)
		}
		chosen = append(chosen, change{Name: name, WorkspaceID: newest.WorkspaceID, ID: newest.ID})
	}
	return chosen, nil
}
