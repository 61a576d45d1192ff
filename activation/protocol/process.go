package protocol

import (
	"strings"
	"syscall"
	"time"
)

// The routes for processes. A process is live: unlike an execution it has input and perhaps a terminal, and its
// output goes to whoever listens.
var (
	StartProcessRoute   = Route{"/v1/processes/start", ScopeExecute}
	AttachProcessRoute  = Route{"/v1/processes/attach", ScopeExecute}
	ListProcessesRoute  = Route{"/v1/processes/list", ScopeExecute}
	SendInputRoute      = Route{"/v1/processes/input", ScopeExecute}
	CloseInputRoute     = Route{"/v1/processes/close-input", ScopeExecute}
	ResizeTerminalRoute = Route{"/v1/processes/resize", ScopeExecute}
	SignalProcessRoute  = Route{"/v1/processes/signal", ScopeExecute}
)

// Limits on processes.
const (
	MaxProcesses = 100 // running at once
	MaxListeners = 16  // of one process
	// MaxProcessBytes bounds a process's arguments, variables, folder and tag together.
	MaxProcessBytes = 256 << 10
	// MaxLagBytes is how far a listener may fall behind a process's output before it is cut off.
	MaxLagBytes = 8 << 20
	// BacklogBytes is how much of the latest output that nobody has heard is kept for the next listener.
	BacklogBytes = 256 << 10
	// KeptProcesses is how many of the latest ended processes can still be attached to.
	KeptProcesses = 32
	// MaxChunkBytes bounds the data of one ProcessEvent.
	MaxChunkBytes = 32 << 10
)

// Terminal is the Stream of a process with a terminal, which has no other.
const Terminal Stream = "terminal"

// ProcessConfig says what a process runs.
type ProcessConfig struct {
	// Argv is run without a shell. A first word without a slash is looked up on PATH.
	Argv []string          `json:"argv"`
	Env  map[string]string `json:"env,omitempty"`
	// Dir is where it starts: absolute, or relative to UserHomeDir, for which a leading "~" stands too.
	Dir string `json:"dir,omitempty"`
	// Tag is a name to find it by. Of several processes with one tag, the latest is found.
	Tag string `json:"tag,omitempty"`
}

// TerminalSize counts characters.
type TerminalSize struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// StartProcessRequest is the head of StartProcessRoute.
type StartProcessRequest struct {
	ProcessConfig
	// ID makes the call safe to repeat. The Client makes one up if it is empty.
	ID string `json:"id"`
	// SandboxEnv yields to Env, and is never listed.
	SandboxEnv map[string]string `json:"sandbox_env,omitempty"`
	// Stdin keeps standard input open for SendInput. Otherwise it is empty.
	Stdin bool `json:"stdin,omitempty"`
	// Terminal, if not nil, asks for a controlling terminal as standard input, output and error.
	Terminal *TerminalSize `json:"terminal,omitempty"`
	// Timeout, if not 0, is when the process is killed with all that it started.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Check names the field that is wrong.
func (r StartProcessRequest) Check() error {
	args := strings.Join(r.Argv, " ")
	switch {
	case len(r.Argv) == 0 || r.Argv[0] == "":
		return Errorf(Invalid, "the command must not be empty")
	case strings.Contains(args, "\x00"):
		return Errorf(Invalid, "the command and its args must hold no NUL")
	case strings.Contains(r.Dir, "\x00"):
		return Errorf(Invalid, "the working directory must hold no NUL")
	case r.Timeout < 0:
		return Errorf(Invalid, "timeout must not be negative")
	}
	size := len(args) + len(r.Dir) + len(r.Tag)
	for _, env := range []map[string]string{r.SandboxEnv, r.Env} {
		if err := checkEnv(env); err != nil {
			return err
		}
		for name, value := range env {
			size += len(name) + len("=") + len(value)
		}
	}
	if size > MaxProcessBytes {
		return Errorf(Invalid, "the command, its args and its env must have at most %d bytes together", MaxProcessBytes)
	}
	return CheckExecutionID(r.ID)
}

// ProcessSelector names a process by its PID, or else by its Tag. It is the head of AttachProcessRoute
// and CloseInputRoute.
type ProcessSelector struct {
	PID int    `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// ProcessInfo describes a running process. PID is the program's own, as commands in the sandbox see it.
type ProcessInfo struct {
	ProcessConfig
	PID int `json:"pid"`
}

// InputRequest is the head of SendInputRoute.
type InputRequest struct {
	Process ProcessSelector `json:"process"`
	ID      string          `json:"id"` // the input is skipped if the one before it had the same
	Data    []byte          `json:"data"`
}

// ResizeRequest is the head of ResizeTerminalRoute.
type ResizeRequest struct {
	Process ProcessSelector `json:"process"`
	Size    TerminalSize    `json:"size"`
}

// SignalRequest is the head of SignalProcessRoute.
type SignalRequest struct {
	Process ProcessSelector `json:"process"`
	Signal  syscall.Signal  `json:"signal"` // as Linux numbers it
}

// ProcessEvent is a line in the answer of StartProcessRoute and AttachProcessRoute. The first has PID, the last has
// End or Error, and those between have Stream and Data.
type ProcessEvent struct {
	PID    int         `json:"pid,omitempty"`
	Stream Stream      `json:"stream,omitempty"`
	Data   []byte      `json:"data,omitempty"`
	End    *ProcessEnd `json:"end,omitempty"`
	Error  *Error      `json:"error,omitempty"`
}

// ProcessEnd says how a process ended.
type ProcessEnd struct {
	ExitCode int            `json:"exit_code"`        // 128+n after signal n
	Signal   syscall.Signal `json:"signal,omitempty"` // that ended it
	TimedOut bool           `json:"timed_out,omitempty"`
	// Stopped says that StopProcesses or the pod's termination ended it, so that its exit code tells nothing.
	Stopped bool `json:"stopped,omitempty"`
	// OutOfMemory is as in Execution.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
}
