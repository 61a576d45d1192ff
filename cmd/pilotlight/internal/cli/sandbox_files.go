package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

func addNoSaveFlag(cmd *cobra.Command, noSave *bool) {
	cmd.Flags().BoolVar(noSave, "no-save", false,
		"use the files as they were last stored, without saving a live sandbox first")
}

// savesFirst reports whether a live sandbox is to be saved before its task's files are used.
func (a *app) savesFirst(noSave bool) bool {
	if a.isViewer && !noSave {
		a.say("note: a viewer cannot have a live sandbox saved, and sees the files as they were last stored")
	}
	return !noSave && !a.isViewer
}

func adviseNoSave(err error) error {
	if client.NotSaved(err) {
		return fmt.Errorf("%w\n--no-save uses the files as they were last stored; `sandbox cat` reads the sandbox's",
			err)
	}
	return err
}

// locations parses arguments of the form TASK:PATH.
func (a *app) locations(cmd *cobra.Command, args []string, noSave bool) (*client.Client, []client.Location, error) {
	for _, arg := range args {
		if task, _ := splitLocation(arg); task == "" {
			return nil, nil, usageError(cmd, "%q is not TASK:PATH; the top of /workspace is TASK:", arg)
		}
	}
	api, err := a.client(cmd.Context())
	if err != nil {
		return nil, nil, err
	}
	save := a.savesFirst(noSave)
	locations := make([]client.Location, len(args))
	for n, arg := range args {
		task, name := splitLocation(arg)
		locations[n] = client.Location{Task: a.task(task), Path: name, Save: save}
	}
	return api, locations, nil
}

func (a *app) sandboxListFiles() *cobra.Command {
	var recursive, noSave bool
	cmd := &cobra.Command{
		Use: "ls [TASK:PATH]", Short: "List a task's files, or without TASK:PATH the sandboxes", Args: takes(0, 1),
		Example: "  pilotlight sandbox ls report:\n  pilotlight sandbox ls -R report:results",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.sandboxList().RunE(cmd, args)
			}
			api, at, err := a.locations(cmd, args, noSave)
			if err != nil {
				return err
			}
			files, err := api.Files(cmd.Context(), at[0], recursive)
			if err != nil {
				return adviseNoSave(err)
			}
			return a.print(files, func(t *output.Table) {
				t.Row("MODE", "SIZE", "MODIFIED", "PATH")
				for _, file := range files {
					t.Row(fileRow(file)...)
				}
			})
		},
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "R", false, "list all that is below the folder")
	addNoSaveFlag(cmd, &noSave)
	return cmd
}

func fileRow(file client.File) []any {
	modified := "-"
	if file.ModifiedAt != nil {
		modified = file.ModifiedAt.Local().Format(time.DateTime)
	}
	switch file.Kind {
	case "dir":
		return []any{file.Mode, "-", modified, file.Path + "/"}
	case "symlink":
		return []any{"-", "-", modified, file.Path + " -> " + file.Target}
	}
	return []any{file.Mode, file.Size, modified, file.Path}
}

func (a *app) sandboxCat() *cobra.Command {
	var noSave bool
	cmd := &cobra.Command{
		Use: "cat TASK:PATH...", Short: "Print a task's files", Args: takes(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			api, locations, err := a.locations(cmd, args, noSave)
			if err != nil {
				return err
			}
			for _, at := range locations {
				err := api.ReadFile(cmd.Context(), at, a.Out)
				if client.NotSaved(err) {
					// This is the way out for a file of a sandbox that is over a limit, or has lost S3.
					err = api.ReadLiveFile(cmd.Context(), at, a.Out)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	addNoSaveFlag(cmd, &noSave)
	return cmd
}

func (a *app) sandboxRemove() *cobra.Command {
	var recursive, noSave bool
	cmd := &cobra.Command{
		Use: "rm TASK:PATH...", Short: "Delete a task's files; given only TASK, it is the command delete",
		Args:    takes(1, many),
		Example: "  pilotlight sandbox rm report:now.txt\n  pilotlight sandbox rm -r report:results",
		RunE: func(cmd *cobra.Command, args []string) error {
			hasPath := func(arg string) bool { return strings.Contains(arg, ":") }
			if !recursive && !slices.ContainsFunc(args, hasPath) {
				return a.sandboxDelete().RunE(cmd, args)
			}
			api, locations, err := a.locations(cmd, args, noSave)
			if err != nil {
				return err
			}
			var failures []error
			for _, at := range locations {
				failures = append(failures, api.Remove(cmd.Context(), at, recursive))
			}
			return adviseNoSave(errors.Join(failures...))
		},
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "delete folders with all that is in them")
	addNoSaveFlag(cmd, &noSave)
	return cmd
}
