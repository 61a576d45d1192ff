package e2b

import (
	"encoding/json"
	"fmt"
	"math"
	"syscall"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// The messages of the service process.Process.

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type processSelector struct {
	PID uint32 `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

func (s processSelector) inPod() protocol.ProcessSelector {
	return protocol.ProcessSelector{PID: int(s.PID), Tag: s.Tag}
}

type ptyOptions struct {
	Size struct {
		Cols uint32 `json:"cols"`
		Rows uint32 `json:"rows"`
	} `json:"size"`
}

// terminalSize is nil if there are no options.
func (o *ptyOptions) terminalSize() (*protocol.TerminalSize, error) {
	if o == nil {
		return nil, nil
	}
	if max(o.Size.Cols, o.Size.Rows) > math.MaxUint16 {
		return nil, protocol.Errorf(protocol.Invalid, "pty.size: cols and rows must be at most %d", math.MaxUint16)
	}
	return &protocol.TerminalSize{Cols: uint16(o.Size.Cols), Rows: uint16(o.Size.Rows)}, nil
}

type startProcessRequest struct {
	Process processConfig `json:"process"`
	PTY     *ptyOptions   `json:"pty,omitempty"`
	Tag     string        `json:"tag,omitempty"`
	Stdin   *bool         `json:"stdin,omitempty"` // true if absent
}

// processRequest is the request of Connect and CloseStdin.
type processRequest struct {
	Process processSelector `json:"process"`
}

type updateProcessRequest struct {
	Process processSelector `json:"process"`
	PTY     *ptyOptions     `json:"pty,omitempty"`
}

type sendInputRequest struct {
	Process processSelector `json:"process"`
	Input   processInput    `json:"input"`
}

// processInput has one of its fields. Either goes to the input that the process has.
type processInput struct {
	Stdin []byte `json:"stdin,omitempty"`
	PTY   []byte `json:"pty,omitempty"`
}

// streamInputRequest has one of its fields, or is a keep-alive.
type streamInputRequest struct {
	Start *processRequest `json:"start,omitempty"`
	Data  *streamedInput  `json:"data,omitempty"`
}

type streamedInput struct {
	Input processInput `json:"input"`
}

type sendSignalRequest struct {
	Process processSelector `json:"process"`
	Signal  json.RawMessage `json:"signal"` // an enum's name or its number
}

var processSignals = map[string]syscall.Signal{
	`"SIGNAL_SIGKILL"`: syscall.SIGKILL, "9": syscall.SIGKILL,
	`"SIGNAL_SIGTERM"`: syscall.SIGTERM, "15": syscall.SIGTERM,
}

type processList struct {
	Processes []processInfo `json:"processes,omitempty"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

// processResponse is a message in the answer of Start and Connect.
type processResponse struct {
	Event processEvent `json:"event"`
}

// processEvent has one of its fields.
type processEvent struct {
	Start     *processStart `json:"start,omitempty"`
	Data      *processData  `json:"data,omitempty"`
	End       *processEnd   `json:"end,omitempty"`
	KeepAlive *struct{}     `json:"keepalive,omitempty"`
}

type processStart struct {
	PID int `json:"pid"`
}

// processData has one of its fields.
type processData struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	PTY    []byte `json:"pty,omitempty"`
}

func newProcessData(event protocol.ProcessEvent) *processData {
	switch event.Stream {
	case protocol.Stderr:
		return &processData{Stderr: event.Data}
	case protocol.Terminal:
		return &processData{PTY: event.Data}
	default:
		return &processData{Stdout: event.Data}
	}
}

type processEnd struct {
	ExitCode int    `json:"exitCode"` // -1 after a signal
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"` // the message of the SDK's exception
}

func newProcessEnd(end protocol.ProcessEnd) *processEnd {
	message := &processEnd{ExitCode: end.ExitCode, Exited: true, Status: fmt.Sprintf("exit status %d", end.ExitCode)}
	if end.Signal != 0 {
		message = &processEnd{ExitCode: -1, Status: "signal: " + end.Signal.String()}
	}
	switch {
	case end.TimedOut:
		message.Error = message.Status + " (at its timeout)"
	case end.OutOfMemory:
		message.Error = message.Status + " (the sandbox ran out of memory)"
	case message.ExitCode != 0:
		message.Error = message.Status
	}
	return message
}
