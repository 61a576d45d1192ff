package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/sandboxsocket"
)

// resizeInterval is how often the terminal's size is read. Not every system has a signal for a change.
const resizeInterval = 200 * time.Millisecond

func (a *app) sandboxShell() *cobra.Command {
	var choice client.Choice
	cmd := &cobra.Command{
		Use: "shell [TASK]", Short: "Open a shell in a sandbox",
		Args: takes(0, 1), ValidArgsFunction: a.completeTasks,
		Long: `Open bash in a task's sandbox, beside whatever else runs there, and exit with its code: 125 if
Pilotlight failed. TASK may be the id of a sandbox that E2B's SDK made. Without TASK, the sandbox ends
with the shell. If standard input or output is not a terminal, bash reads its commands without one.`,
		Example: `  pilotlight sandbox shell report
  pilotlight sandbox shell --template python --no-internet
  pilotlight sandbox shell report < setup.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.format != output.Text {
				return usageError(cmd, "a shell has no --output")
			}
			return exitWith(a.shell(cmd.Context(), args, choice))
		},
	}
	addChoiceFlags(cmd, &choice)
	return cmd
}

func (a *app) shell(ctx context.Context, args []string, choice client.Choice) (exitCode int, err error) {
	api, err := a.client(ctx)
	if err != nil {
		return 0, err
	}
	task := a.task("shell-" + strings.ToLower(rand.Text()[:12]))
	if len(args) > 0 {
		task = a.task(args[0])
	}
	var terminal *client.Terminal
	keyboard, screen := terminalOf(a.In), terminalOf(a.Out)
	if keyboard != nil && screen != nil {
		kind, _ := a.LookupEnv("TERM")
		terminal = &client.Terminal{Size: sizeOf(screen), Type: kind}
	}
	progress := output.StartProgress(a.Err, "waiting for a sandbox")
	socket, err := api.Shell(ctx, task, choice, terminal)
	progress.Stop()
	if err != nil {
		return 0, err
	}
	if len(args) == 0 {
		defer a.deleteTemporary(ctx, api, task)
	}
	defer func() { _ = socket.CloseNow() }()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if terminal != nil {
		before, err := term.MakeRaw(int(keyboard.Fd()))
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(int(keyboard.Fd()), before) }() // It fails only if the terminal is gone.
		go followSize(ctx, socket, screen, terminal.Size)
	}
	// A read of standard input cannot be interrupted, so this may last as long as the program.
	go func() { _ = socket.SendAll(ctx, failingReader{a.In, cancel}) }() // The output says why the socket broke.
	exitCode, err = a.printShell(ctx, socket)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	return exitCode, nil
}

// failingReader reports an error of standard input, for which the shell would otherwise wait for ever.
type failingReader struct {
	source io.Reader
	fail   func(error)
}

func (r failingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.fail(fmt.Errorf("reading standard input: %w", err))
	}
	return n, err
}

// printShell writes the shell's output until it ends.
func (a *app) printShell(ctx context.Context, socket sandboxsocket.Socket) (exitCode int, err error) {
	for err == nil {
		var message sandboxsocket.Message
		message, err = socket.Receive(ctx)
		switch {
		case message.ExitCode != nil:
			return *message.ExitCode, nil
		case len(message.Data) > 0:
			_, err = a.Out.Write(message.Data)
		case len(message.Stderr) > 0:
			_, err = a.Err.Write(message.Stderr)
		}
	}
	return 0, err
}

func sizeOf(screen *os.File) sandboxsocket.Size {
	cols, rows, err := term.GetSize(int(screen.Fd()))
	if err != nil || cols <= 0 || rows <= 0 {
		cols, rows = 80, 24
	}
	return sandboxsocket.Size{Cols: uint16(cols), Rows: uint16(rows)}
}

func followSize(ctx context.Context, socket sandboxsocket.Socket, screen *os.File, sent sandboxsocket.Size) {
	for clock.Sleep(ctx, resizeInterval) {
		if size := sizeOf(screen); size != sent {
			sent = size
			_ = socket.SendControl(ctx, sandboxsocket.Control{Resize: &size}) // The output says why the socket broke.
		}
	}
}
