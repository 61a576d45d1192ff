package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
)

const (
	// completionTimeout keeps a cluster that is away from hanging the shell.
	completionTimeout = 5 * time.Second
	// maxCompleted is how many instances, oldest first, a shell is offered names from.
	maxCompleted = 5000
)

// list returns the instances that a filter chooses. One that names no workspace keeps to --workspace.
func (a *app) list(ctx context.Context, f client.Filter) (*client.Client, []client.Instance, error) {
	api, err := a.client(ctx) // With a key, this sets the workspace.
	if err != nil {
		return nil, nil, err
	}
	f.WorkspaceID = cmp.Or(f.WorkspaceID, a.workspace)
	all, err := api.Instances(ctx, f)
	return api, all, err
}

// homeInstances returns those of the workspace that new things go to.
func (a *app) homeInstances(ctx context.Context) (*client.Client, []client.Instance, error) {
	if _, err := a.client(ctx); err != nil {
		return nil, nil, err
	}
	return a.list(ctx, client.Filter{WorkspaceID: a.homeWorkspace()})
}

// instances returns those that are named, or with no names all, within --workspace.
// It fails before anything is done if one name is wrong.
func (a *app) instances(ctx context.Context, names []string) (*client.Client, []client.Instance, error) {
	if len(names) == 0 {
		return a.list(ctx, client.Filter{})
	}
	var named []client.Instance
	for _, name := range names {
		if name == "" {
			return nil, nil, errors.New("an instance's name is empty; `pilotlight instance list` shows them")
		}
		_, candidates, err := a.list(ctx, client.Filter{Name: name})
		if err != nil {
			return nil, nil, err
		}
		found, err := resolve(candidates, name)
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(named, func(i client.Instance) bool { return i.ID == found.ID }) {
			named = append(named, found)
		}
	}
	return a.api, named, nil
}

// resolve finds an instance by its id, else its name, else the name of its Knative Service, else any of them in
// another case.
func resolve(all []client.Instance, name string) (client.Instance, error) {
	for _, matches := range []func(client.Instance) bool{
		func(i client.Instance) bool { return i.ID == name },
		func(i client.Instance) bool { return i.Name == name },
		func(i client.Instance) bool { return i.Slug == name },
		func(i client.Instance) bool { return strings.EqualFold(i.ID, name) || strings.EqualFold(i.Name, name) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(i client.Instance) bool { return !matches(i) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			var choices []string
			for _, i := range found[:min(len(found), 5)] {
				choices = append(choices, fmt.Sprintf("%s in %q", i.ID, i.WorkspaceID))
			}
			return client.Instance{}, fmt.Errorf("%d instances are named %q; add --workspace, or use an id: %s",
				len(found), name, strings.Join(choices, ", "))
		}
	}
	return client.Instance{}, fmt.Errorf("no instance has the name or id %q; `pilotlight instance list` shows them",
		name)
}

// completeInstance completes only the first argument.
func (a *app) completeInstance(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeInstances(cmd, args, typed)
}

func (a *app) completeInstances(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	_, all, _ := a.list(ctx, client.Filter{Limit: maxCompleted}) // A shell has no place for an error.
	var names []string
	for _, i := range all {
		if strings.HasPrefix(i.Name, typed) && !slices.Contains(args, i.Name) {
			names = append(names, i.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
