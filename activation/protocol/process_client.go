package protocol

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"syscall"
)

// StartProcess starts a process and listens to it. The process runs on whatever becomes of ctx and the stream.
// Busy means that MaxProcesses are running, and Conflict that the pod is terminating.
func (c Client) StartProcess(ctx context.Context, request StartProcessRequest) (*ProcessStream, error) {
	request.ID = cmp.Or(request.ID, rand.Text())
	return c.listen(ctx, StartProcessRoute, request)
}

// AttachProcess listens to a process that is running or has lately ended. Its output begins with the latest that
// nobody has heard, up to BacklogBytes.
func (c Client) AttachProcess(ctx context.Context, process ProcessSelector) (*ProcessStream, error) {
	return c.listen(ctx, AttachProcessRoute, process)
}

// ListProcesses describes the running processes, oldest first.
func (c Client) ListProcesses(ctx context.Context) ([]ProcessInfo, error) {
	processes, err := call[[]ProcessInfo](ctx, c, ListProcessesRoute, struct{}{})
	if slices.ContainsFunc(processes, func(p ProcessInfo) bool { return len(p.Argv) == 0 }) {
		return nil, Errorf(Failed, "the sandbox's list of processes is malformed: one has no command")
	}
	return processes, err
}

// SendInput writes to a process's standard input or terminal. It waits while the process does not read.
// Like the calls below, it answers NotFound for a process that has ended.
func (c Client) SendInput(ctx context.Context, process ProcessSelector, data []byte) error {
	for {
		size := min(len(data), MaxStdinBytes)
		_, err := call[struct{}](ctx, c, SendInputRoute, InputRequest{process, rand.Text(), data[:size]})
		data = data[size:]
		if err != nil || len(data) == 0 {
			return err
		}
	}
}

// CloseInput ends a process's standard input. A terminal takes Ctrl-D instead.
func (c Client) CloseInput(ctx context.Context, process ProcessSelector) error {
	_, err := call[struct{}](ctx, c, CloseInputRoute, process)
	return err
}

// ResizeTerminal changes the size of a process's terminal, whose foreground gets SIGWINCH.
func (c Client) ResizeTerminal(ctx context.Context, process ProcessSelector, size TerminalSize) error {
	_, err := call[struct{}](ctx, c, ResizeTerminalRoute, ResizeRequest{process, size})
	return err
}

// SignalProcess signals a process's group. SIGKILL ends all that the process started, and the call waits for that.
func (c Client) SignalProcess(ctx context.Context, process ProcessSelector, signal syscall.Signal) error {
	_, err := call[struct{}](ctx, c, SignalProcessRoute, SignalRequest{process, signal})
	return err
}

// ProcessStream is one listener's view of a process. Close it when done.
type ProcessStream struct {
	PID int

	body  io.Closer
	lines *bufio.Reader
}

func (c Client) listen(ctx context.Context, route Route, request any) (*ProcessStream, error) {
	body, err := c.send(ctx, route, request)
	if err != nil {
		return nil, err
	}
	stream := &ProcessStream{body: body, lines: bufio.NewReader(body)}
	first, err := stream.Next()
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	stream.PID = first.PID
	return stream, nil
}

// Next waits for an event, which has either Stream and Data, or End. Nothing follows an End or an error.
// The code TooLarge means that this listener fell more than MaxLagBytes behind.
func (s *ProcessStream) Next() (ProcessEvent, error) {
	var event ProcessEvent
	if err := decodeHead(s.lines, 2*MaxChunkBytes, &event); err != nil {
		return ProcessEvent{}, fmt.Errorf("reading a process's output from the sandbox: %w", err)
	}
	if event.Error != nil {
		return ProcessEvent{}, event.Error
	}
	if event.End != nil {
		_, _ = s.lines.Peek(1) // seeing the end keeps the connection
	}
	return event, nil
}

// Close stops listening, and leaves the process running.
func (s *ProcessStream) Close() error { return s.body.Close() }
