package e2b

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	processService = "/process.Process/"
	// goneTimeout is how long this replica gets to learn of a pause or a kill that another has ordered.
	goneTimeout = 5 * time.Second
)

func (s *Server) registerProcesses(mux *http.ServeMux) {
	keepAlive := &processResponse{processEvent{KeepAlive: &struct{}{}}}
	handleServerStream(s, mux, processService+"Start", keepAlive, s.startProcess)
	handleServerStream(s, mux, processService+"Connect", keepAlive, s.connectProcess)
	handleClientStream(s, mux, processService+"StreamInput", streamInput)
	handleUnary(mux, processService+"List", listProcesses)
	handleUnary(mux, processService+"SendInput", sendInput)
	handleUnary(mux, processService+"CloseStdin", closeStdin)
	handleUnary(mux, processService+"Update", updateProcess)
	handleUnary(mux, processService+"SendSignal", s.sendSignal)
}

// startProcess gives the process the call's deadline. Hanging up before that does not end it.
func (s *Server) startProcess(
	ctx context.Context, request *startProcessRequest, send func(*processResponse) error,
) error {
	terminal, err := request.PTY.terminalSize()
	if err != nil {
		return err
	}
	config, sandbox := request.Process, sandboxOf(ctx)
	start := protocol.StartProcessRequest{
		ProcessConfig: protocol.ProcessConfig{
			Argv: append([]string{config.Cmd}, config.Args...), Env: config.Envs, Dir: config.Cwd, Tag: request.Tag,
		},
		SandboxEnv: sandbox.Env, Stdin: request.Stdin == nil || *request.Stdin, Terminal: terminal,
	}
	if deadline, ok := ctx.Deadline(); ok {
		// The pod counts from later, so the call fails with its deadline before the process is killed.
		start.Timeout = max(time.Until(deadline), time.Nanosecond)
	}
	stream, err := sandbox.Pod.StartProcess(ctx, start)
	if err != nil {
		return err
	}
	return s.relayProcess(ctx, stream, send)
}

func (s *Server) connectProcess(ctx context.Context, request *processRequest, send func(*processResponse) error) error {
	stream, err := sandboxOf(ctx).Pod.AttachProcess(ctx, request.Process.inPod())
	if err != nil {
		return err
	}
	return s.relayProcess(ctx, stream, send)
}

// relayProcess sends a process's events until its end, and closes the stream.
func (s *Server) relayProcess(
	ctx context.Context, stream *protocol.ProcessStream, send func(*processResponse) error,
) error {
	defer stream.Close()
	defer s.Sandboxes.Changed(sandboxOf(ctx).ID)
	message := processEvent{Start: &processStart{stream.PID}}
	for {
		if err := send(&processResponse{message}); err != nil || message.End != nil {
			return err
		}
		event, err := stream.Next()
		switch {
		case err != nil:
			return err
		case event.End == nil:
			message = processEvent{Data: newProcessData(event)}
		case event.End.Stopped:
			return stoppedError(ctx)
		default:
			message = processEvent{End: newProcessEnd(*event.End)}
		}
	}
}

// stoppedError waits for the sandbox to be gone, so that rpcError can say whether it was paused or killed.
func stoppedError(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(goneTimeout):
	}
	return connect.NewError(connect.CodeUnavailable, errors.New("the process was ended with the sandbox's pod"))
}

func listProcesses(ctx context.Context, _ *struct{}) (*processList, error) {
	processes, err := sandboxOf(ctx).Pod.ListProcesses(ctx)
	list := &processList{}
	for _, p := range processes {
		config := processConfig{Cmd: p.Argv[0], Args: p.Argv[1:], Envs: p.Env, Cwd: p.Dir}
		list.Processes = append(list.Processes, processInfo{Config: config, PID: p.PID, Tag: p.Tag})
	}
	return list, err
}

func sendInput(ctx context.Context, request *sendInputRequest) (*struct{}, error) {
	data := slices.Concat(request.Input.Stdin, request.Input.PTY)
	return &struct{}{}, sandboxOf(ctx).Pod.SendInput(ctx, request.Process.inPod(), data)
}

func streamInput(ctx context.Context, stream *connect.ClientStream[streamInputRequest]) (*struct{}, error) {
	var process processSelector
	for stream.Receive() {
		var input processInput
		switch message := stream.Msg(); {
		case message.Start != nil:
			process = message.Start.Process // The empty input shows at once whether it takes any.
		case message.Data != nil:
			input = message.Data.Input
		default:
			continue
		}
		if _, err := sendInput(ctx, &sendInputRequest{process, input}); err != nil {
			return nil, err
		}
	}
	return &struct{}{}, stream.Err()
}

func closeStdin(ctx context.Context, request *processRequest) (*struct{}, error) {
	return &struct{}{}, sandboxOf(ctx).Pod.CloseInput(ctx, request.Process.inPod())
}

func updateProcess(ctx context.Context, request *updateProcessRequest) (*struct{}, error) {
	size, err := request.PTY.terminalSize()
	if size == nil {
		return &struct{}{}, err
	}
	return &struct{}{}, sandboxOf(ctx).Pod.ResizeTerminal(ctx, request.Process.inPod(), *size)
}

func (s *Server) sendSignal(ctx context.Context, request *sendSignalRequest) (*struct{}, error) {
	signal, ok := processSignals[string(request.Signal)]
	if !ok {
		return nil, protocol.Errorf(protocol.Invalid, "signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	defer s.Sandboxes.Changed(sandboxOf(ctx).ID) // Perhaps nobody listens to the process.
	return &struct{}{}, sandboxOf(ctx).Pod.SignalProcess(ctx, request.Process.inPod(), signal)
}
