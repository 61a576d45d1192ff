package protocol

import (
	"strings"
	"time"
)

// Limits on executions.
const (
	MaxScriptBytes = 256 << 10
	MaxStdinBytes  = 1 << 20
	MaxOutputBytes = 16 << 20 // kept of each stream
	MaxWait        = time.Minute
	MaxRunning     = 32
	MaxExecutions  = 100_000 // in a pod's life
	// KeptOutputs is how many of the latest ended executions still have their output.
	KeptOutputs = 16
	// InlineBytes is the size up to which output comes with the status.
	InlineBytes = 32 << 10
)

// Exit codes of a command that did not end by itself.
const (
	ExitTimedOut = 124 // as timeout(1)
	ExitKilled   = 137
)

// Command is a script for bash, or for sh in a root without bash.
type Command struct {
	ID             string            `json:"id"`
	Script         string            `json:"script"`
	Args           []string          `json:"args,omitempty"` // $1 and on
	Env            map[string]string `json:"env,omitempty"`
	Timeout        time.Duration     `json:"timeout"`
	StdoutMaxBytes int64             `json:"stdout_max_bytes"`
	StderrMaxBytes int64             `json:"stderr_max_bytes"`

	// Dir is where it starts: absolute, or relative to WorkspaceDir.
	Dir   string `json:"dir,omitempty"`
	Stdin []byte `json:"stdin,omitempty"`
	// KeepEnd gives half of each stream's limit to its end, which can be read once the command has ended.
	KeepEnd bool `json:"keep_end,omitempty"`
}

// Check names the field that is wrong.
func (c Command) Check() error {
	switch {
	case len(c.Script) > MaxScriptBytes || strings.Contains(c.Script, "\x00"):
		return Errorf(Invalid, "script must have at most %d bytes, and no NUL", MaxScriptBytes)
	case c.Timeout <= 0:
		return Errorf(Invalid, "timeout must be above 0")
	case c.StdoutMaxBytes < 0 || c.StdoutMaxBytes > MaxOutputBytes:
		return Errorf(Invalid, "stdout_max_bytes must be from 0 to %d", MaxOutputBytes)
	case c.StderrMaxBytes < 0 || c.StderrMaxBytes > MaxOutputBytes:
		return Errorf(Invalid, "stderr_max_bytes must be from 0 to %d", MaxOutputBytes)
	case strings.Contains(strings.Join(c.Args, ""), "\x00"):
		return Errorf(Invalid, "args must hold no NUL")
	case strings.Contains(c.Dir, "\x00"):
		return Errorf(Invalid, "dir must hold no NUL")
	case len(c.Stdin) > MaxStdinBytes:
		return Errorf(Invalid, "stdin must have at most %d bytes", MaxStdinBytes)
	}
	if err := checkEnv(c.Env); err != nil {
		return err
	}
	return CheckExecutionID(c.ID)
}

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return Errorf(Invalid, `env %q needs a name without "=", and no NUL`, name)
		}
	}
	return nil
}

// CheckExecutionID accepts 1 to 128 bytes.
func CheckExecutionID(id string) error {
	if id == "" || len(id) > 128 {
		return Errorf(Invalid, "id must have 1 to 128 bytes")
	}
	return nil
}

// State is Running, or how an execution ended.
type State string

const (
	Running  State = "running"
	Exited   State = "exited"
	TimedOut State = "timed_out"
	Killed   State = "killed"
)

// Execution is the status of a Command.
type Execution struct {
	ID       string `json:"id"`
	State    State  `json:"state"`
	ExitCode int    `json:"exit_code"` // 128+n after signal n
	// OutOfMemory says that the command failed, and that while it ran the kernel
	// killed a process of the sandbox for lack of memory.
	OutOfMemory bool          `json:"out_of_memory,omitempty"`
	StartedAt   time.Time     `json:"started_at"` // zero if it was killed before it came
	Duration    time.Duration `json:"duration"`
	Stdout      Output        `json:"stdout"`
	Stderr      Output        `json:"stderr"`
}

// Output describes the Size bytes that are kept of a stream. They are its first, or with Command.KeepEnd
// its first and its last, around a line that says how many are left out.
type Output struct {
	Size      int64 `json:"size"`
	Truncated bool  `json:"truncated,omitempty"`
	// Data is all of it when len(Data) equals Size. Otherwise use Client.Output.
	Data []byte `json:"data,omitempty"`
}

// Stream is Stdout or Stderr.
type Stream string

const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// ExecuteRequest is the head of ExecuteRoute.
type ExecuteRequest struct {
	Command Command       `json:"command"`
	Wait    time.Duration `json:"wait"`
}

// WaitRequest is the head of WaitRoute and KillRoute.
type WaitRequest struct {
	ID   string        `json:"id"`
	Wait time.Duration `json:"wait"`
}

// OutputRequest is the head of OutputRoute.
type OutputRequest struct {
	ID     string `json:"id"`
	Stream Stream `json:"stream"`
	Offset int64  `json:"offset"`
	Follow bool   `json:"follow"` // go on until the execution ends
}
