// Package cli is the command line of operators and teams. A command parses its arguments, calls the API through
// package client or the cluster through package installation, and prints through package output.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/program"
)

// defaultWorkspace is used when neither --workspace nor a key names one.
const defaultWorkspace = "default"

// Process is what the operating system gives a program.
type Process struct {
	Args      []string
	LookupEnv func(string) (string, bool)
	In        io.Reader
	Out, Err  io.Writer
}

// app is what the commands share: the global flags, and what they have led to so far.
type app struct {
	Process
	kube   installation.Flags
	format output.Format
	// server and key are the flags' values. givenURL and givenKey also read the environment.
	server, key string
	// workspace is --workspace, or once client has returned, the key's.
	workspace string
	// isViewer is set by client if the key is a viewer's.
	isViewer bool

	api    *client.Client
	found  *installation.Installation
	tunnel *installation.Tunnel
}

// exit ends the program with a code of its own. Its error is nil if there is nothing left to print.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string { return fmt.Sprint("exit code ", e.code) }

// Run runs one command line, and returns the exit code.
func Run(ctx context.Context, process Process) int {
	a := &app{Process: process, format: output.Text}
	root := a.root()
	root.SetArgs(process.Args[1:])
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	err := root.ExecuteContext(ctx)
	if a.tunnel != nil {
		a.tunnel.Close()
	}
	end, own := errors.AsType[exit](err)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		end.code = 130
	case !own:
		end = exit{1, err}
	}
	if end.err != nil {
		for line := range strings.SplitSeq(end.err.Error(), "\n") {
			a.say("pilotlight: %s", line)
		}
	}
	if ctx.Err() == nil && client.Unavailable(end.err) && !a.hasKey() {
		a.say("pilotlight: `pilotlight doctor` looks for a cause in the installation")
	}
	return end.code
}

func (a *app) root() *cobra.Command {
	root := group("pilotlight", "Run MCP servers and sandboxed commands on Kubernetes",
		a.instanceCommand(),
		a.volumeCommand(),
		a.secretCommand(),
		a.keyCommand(),
		a.whoamiCommand(),
		a.usageCommand(),
		a.sandboxCommand(),
		a.poolCommand(),
		a.attestCommand(),
		a.doctorCommand(),
		a.imagesCommand(),
		a.versionCommand(),
	)
	root.Long = root.Short + `.

With PILOTLIGHT_URL and PILOTLIGHT_KEY set, it works in that key's workspace, and needs no cluster.
With PILOTLIGHT_URL alone, as from .local/env, it calls that address with the secrets in the environment.
Without it, or with --kubeconfig, --context or --namespace, it finds the installation on the cluster.`
	root.Version, root.SilenceErrors, root.SilenceUsage = program.Version, true, true
	if strings.HasPrefix(filepath.Base(a.Args[0]), "kn-") {
		root.Use, root.Annotations = "kn-pilotlight", map[string]string{cobra.CommandDisplayNameAnnotation: "kn pilotlight"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%v", err) })

	flags := root.PersistentFlags()
	flags.StringVar(&a.kube.Kubeconfig, "kubeconfig", "", "the kubeconfig file to use")
	flags.StringVar(&a.kube.Context, "context", "", "the kubeconfig's context to use")
	flags.StringVarP(&a.kube.Namespace, "namespace", "n", "", "the namespace that Pilotlight is installed in")
	flags.Var(nonEmptyValue{&a.server}, "server", "the address to use a key at, in the place of PILOTLIGHT_URL")
	flags.Var(nonEmptyValue{&a.key}, "key", "a workspace's key; PILOTLIGHT_KEY keeps it out of the shell's history")
	flags.VarP(&a.format, "output", "o", "table, json or yaml")
	completeFlag(root, "output", output.Formats...)
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version of this program", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			return a.print(map[string]string{"version": program.Version}, func(t *output.Table) { t.Row(program.Version) })
		},
	}
}

// homeWorkspace is the one that new things go to. With a key it is known only once client has returned.
func (a *app) homeWorkspace() string { return cmp.Or(a.workspace, defaultWorkspace) }

func (a *app) print(value any, fill func(*output.Table)) error {
	return a.format.Print(a.Out, value, fill)
}

// keyValue matches a workspace's key, and a login's token.
var keyValue = regexp.MustCompile(`plk_[0-9a-f]{16,}|eyJ[\w-]+\.[\w-]+\.[\w-]+`)

// say tells the person something that is not the result. It hides a key that was typed in the wrong place.
func (a *app) say(format string, args ...any) {
	text := keyValue.ReplaceAllString(fmt.Sprintf(format, args...), "[a key]")
	fmt.Fprintln(a.Err, output.Line(text))
}
