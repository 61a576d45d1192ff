package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

// runFailed is the exit code when the fault is not the command's, as with `docker run`.
const runFailed = 125

// ran is the result of `sandbox run` in JSON or YAML.
type ran struct {
	TaskID     string         `json:"task_id"`
	ExitCode   int            `json:"exit_code"`
	Stdout     string         `json:"stdout"`
	Stderr     string         `json:"stderr"`
	NewSandbox map[string]any `json:"new_sandbox,omitempty"`
}

// runFlags are those of `sandbox run`.
type runFlags struct {
	task    string
	env     []string
	stdin   stdinMode
	command client.Command
}

func (a *app) sandboxRun() *cobra.Command {
	var (
		f     runFlags
		stdin bool
	)
	cmd := &cobra.Command{
		Use:   "run [--task TASK] -- COMMAND [ARG...]",
		Short: "Run a command in a sandbox, and exit with its code", Args: takes(1, many),
		Long: `Run a command in a sandbox, stream its output, and exit with its code: 124 if it timed out,
and 125 if Pilotlight failed. Several words are passed exactly; a single one is a script for bash.
Commands of one task share the files in /workspace. Without --task, the sandbox ends with the command.
A pipe or a file on standard input is read to its end, up to 1 MiB, and given to the command.`,
		Example: `  pilotlight sandbox run -- python3 -c 'print(6 * 7)'
  pilotlight sandbox run --task report -- 'date | tee now.txt'
  pilotlight sandbox run --template python --no-internet -- python3 untrusted.py
  git diff | pilotlight sandbox run --task fix --cwd repo -- git apply
  pilotlight sandbox run --task fix --cwd repo --env NPM_TOKEN --keep-end -- npm test`,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.command.Script = script(args)
			if stdin {
				f.stdin = stdinAlways
			} else if cmd.Flags().Changed("stdin") {
				f.stdin = stdinNever
			}
			return exitWith(a.run(cmd.Context(), f))
		},
	}
	// What follows the program's name is the program's, even without --.
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.task, "task", "t", "", "the task whose sandbox and files to use")
	flags.DurationVar(&f.command.Timeout, "timeout", 0,
		"how long the command may run; without it, the installation's default")
	flags.StringVar(&f.command.Cwd, "cwd", "", "the folder to start in: absolute, or relative to /workspace")
	flags.StringArrayVarP(&f.env, "env", "e", nil,
		"NAME=value, or NAME to pass on your own variable; no record shows it")
	flags.BoolVar(&f.command.KeepOutputEnd, "keep-end", false, "of output past 16 MiB, drop the middle and not the end")
	flags.BoolVarP(&stdin, "stdin", "i", false,
		"wait for standard input however long it takes; --stdin=false never reads it")
	_ = cmd.RegisterFlagCompletionFunc("task", a.completeTasks) // It fails only for an unknown flag.
	addChoiceFlags(cmd, &f.command.Choice)
	return cmd
}

func addChoiceFlags(cmd *cobra.Command, choice *client.Choice) {
	cmd.Flags().Var(nonEmptyValue{&choice.Template}, "template", "the template of a new task; a task keeps its first")
	cmd.Flags().BoolVar(&choice.NoInternet, "no-internet", false, "turn the internet off for a new task, for good")
}

// exitWith ends the program with the exit code of what ran in a sandbox.
func exitWith(code int, err error) error {
	switch {
	case err != nil:
		return exit{runFailed, err}
	case code != 0:
		return exit{code: code}
	}
	return nil
}

// deleteTemporary ends the sandbox of a task that the user did not name, even after an interrupt.
func (a *app) deleteTemporary(ctx context.Context, api *client.Client, task client.Task) {
	if err := api.DeleteSandbox(context.WithoutCancel(ctx), task); err != nil {
		a.say("note: the sandbox of %s stays until it has been idle for a while: %v", task.ID, err)
	}
}

func (a *app) run(ctx context.Context, f runFlags) (exitCode int, err error) {
	if f.command.Environment, err = a.variables(f.env); err != nil {
		return 0, err
	}
	input, err := a.readStdin(ctx, f.stdin)
	if err != nil {
		return 0, err
	}
	f.command.Stdin = input.content
	api, err := a.client(ctx)
	if err != nil {
		return 0, err
	}
	task := a.task(cmp.Or(f.task, "run-"+strings.ToLower(rand.Text()[:12])))
	// An interrupt must not lose the id, without which the command could not be cancelled.
	cleanup := context.WithoutCancel(ctx)
	queued, err := api.Execute(cleanup, task, f.command)
	if err != nil {
		return 0, err
	}
	for _, warning := range queued.Warnings {
		a.say("warning: %s", warning)
	}
	if f.task == "" {
		defer a.deleteTemporary(ctx, api, task)
	}

	progress := output.StartProgress(a.Err, "waiting for a sandbox")
	defer progress.Stop()
	follower := client.Follower{Stdout: a.Out, Stderr: a.Err, Started: progress.Stop}
	var stdout, stderr strings.Builder
	if a.format != output.Text {
		follower.Stdout, follower.Stderr = &stdout, &stderr
	}
	ended, err := api.Follow(ctx, task, queued.ID, follower)
	progress.Stop()
	switch {
	case ctx.Err() != nil:
		return 0, errors.Join(errors.New("interrupted"), api.Cancel(cleanup, task, queued.ID))
	case err != nil:
		return 0, fmt.Errorf("the command may still be running: %w", err)
	case ended.Status != "completed" || ended.Result == nil:
		return 0, errors.New(cmp.Or(ended.Error, "the command was "+ended.Status))
	case input.cameLate():
		return 0, errors.New("standard input came after the command had been sent without it; --stdin waits for it")
	case ended.Result.StdoutTruncated || ended.Result.StderrTruncated:
		dropped := "output past 16 MiB was dropped, of which --keep-end keeps the end"
		if f.command.KeepOutputEnd {
			dropped = "the middle of the output was dropped"
		}
		a.say("note: %s; for all of it, write it to a file and fetch that with `pilotlight sandbox cp`", dropped)
	}
	if a.format != output.Text {
		result := ran{task.ID, ended.Result.ExitCode, stdout.String(), stderr.String(), ended.Result.NewSandbox}
		err = a.print(result, nil)
	}
	return ended.Result.ExitCode, err
}
