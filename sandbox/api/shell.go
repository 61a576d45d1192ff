package api

import (
	"cmp"
	"context"
	"errors"
	"math"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/sandboxsocket"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

const hangUpTimeout = 10 * time.Second

// shell runs bash in the task's sandbox for as long as a WebSocket is open.
func (a *API) shell(c *gin.Context) error {
	q, task, err := taskQuery(c)
	if err != nil {
		return err
	}
	request, choice, err := parseShell(q)
	if err = cmp.Or(err, a.checkSocketRequest(c)); err != nil {
		return err
	}
	ctx := c.Request.Context()
	if request.SandboxEnv, err = a.Live.Env(ctx, task); err != nil {
		return err
	}
	if choice != (lease.Choice{}) {
		if _, err := a.Leases.Choose(ctx, task, choice); err != nil {
			return err
		}
	}
	return a.holdForSocket(c, task, true, func(hold *lease.Hold) error {
		if err := hold.Pull(ctx); err != nil {
			return err
		}
		a.serveSocket(c, hold, func(ctx context.Context, session socketSession) (sandboxsocket.Control, error) {
			code, err := runShell(ctx, session, hold.Pod, request)
			return sandboxsocket.Control{ExitCode: &code}, err
		})
		return nil
	})
}

func parseShell(q query) (protocol.StartProcessRequest, lease.Choice, error) {
	cols, badCols := scalar(q.Get("cols")).whole("cols", 0, math.MaxUint16)
	rows, badRows := scalar(q.Get("rows")).whole("rows", 0, math.MaxUint16)
	term, badTerm := scalar(q.Get("term")).label("term")
	noInternet, badFlag := q.flag("no_internet", false)
	request := protocol.StartProcessRequest{ProcessConfig: protocol.ProcessConfig{Argv: []string{"bash"}}, Stdin: true}
	if cols > 0 || rows > 0 {
		request.Terminal = &protocol.TerminalSize{Cols: uint16(cmp.Or(cols, 80)), Rows: uint16(cmp.Or(rows, 24))}
		request.Env = map[string]string{"TERM": cmp.Or(term, "xterm-256color")}
	}
	choice := lease.Choice{Template: q.Get("template"), NoInternet: noInternet}
	return request, choice, cmp.Or(badCols, badRows, badTerm, badFlag)
}

// runShell returns the shell's exit code. If the session ends first, it hangs up on the shell.
func runShell(
	ctx context.Context, session socketSession, pod protocol.Client, request protocol.StartProcessRequest,
) (exitCode int, err error) {
	output, err := pod.StartProcess(ctx, request)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	shell := protocol.ProcessSelector{PID: output.PID}
	go session.receive(ctx, func(message sandboxsocket.Message) error { return passInput(ctx, pod, shell, message) })
	exitCode, err = passOutput(ctx, session, output)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hangUpTimeout)
		defer cancel()
		_ = pod.SignalProcess(ctx, shell, syscall.SIGHUP) // If that fails, it ends with its sandbox.
	}
	return exitCode, err
}

func passInput(
	ctx context.Context, pod protocol.Client, shell protocol.ProcessSelector, message sandboxsocket.Message,
) (err error) {
	switch {
	case message.EOF:
		err = pod.CloseInput(ctx, shell)
	case message.Resize != nil:
		err = pod.ResizeTerminal(ctx, shell, protocol.TerminalSize(*message.Resize))
	case len(message.Data) > 0:
		err = pod.SendInput(ctx, shell, message.Data)
	}
	if protocol.CodeOf(err) != "" {
		return nil // The shell has ended or has closed its input, and its output is still to come.
	}
	return err
}

func passOutput(ctx context.Context, session socketSession, output *protocol.ProcessStream) (exitCode int, err error) {
	// A write whose context ends closes the socket, before the last message could say why. So it gets time to finish.
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWriting()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(hangUpTimeout, stopWriting) })()
	for err == nil {
		var event protocol.ProcessEvent
		event, err = output.Next()
		switch {
		case event.End != nil && event.End.Stopped:
			return 0, errors.New("the sandbox was stopped")
		case event.End != nil:
			return event.End.ExitCode, nil
		case event.Stream == protocol.Stderr:
			err = session.SendControl(writing, sandboxsocket.Control{Stderr: event.Data})
		case err == nil:
			err = session.SendData(writing, event.Data)
		}
	}
	return 0, err
}
