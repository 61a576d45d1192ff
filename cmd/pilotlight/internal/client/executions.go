package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/sandbox/token"
)

const (
	// tokenLifetime leaves room for a clock that is behind.
	tokenLifetime = 10 * time.Minute
	// streamIdleTimeout is how long a stream may be broken or mute. The manager writes every 15 s.
	streamIdleTimeout = time.Minute
	// maxEventBytes holds a whole output in JSON's longest escapes.
	maxEventBytes = 7 * protocol.MaxOutputBytes
)

var errOldManager = errors.New("the manager is of an earlier release, which ignores --template, --no-internet, " +
	"--cwd, --env, --keep-end and standard input; the command may have started without them, and is cancelled")

// Execution is one run of a command.
type Execution struct {
	ID       string
	Status   string
	Error    string
	Warnings []string
	// Result is nil until the command has ended.
	Result *struct {
		ExitCode        int  `json:"exit_code"`
		StdoutTruncated bool `json:"stdout_truncated"`
		StderrTruncated bool `json:"stderr_truncated"`
		// NewSandbox says why the sandbox replaces an earlier one, and what it lacks.
		NewSandbox map[string]any `json:"new_sandbox"`
	}
}

func onExecution(method, route string, task Task, about token.Request) request {
	return request{
		method: method, path: "/sandbox/executions" + route, secret: controlSecret,
		header: http.Header{"X-Agentarea-Workspace-Id": {task.WorkspaceID}, "X-Agentarea-Task-Id": {task.ID}},
		sign: func(secret string) string {
			return token.Sign(secret, task.WorkspaceID, task.ID, about, time.Now().Add(tokenLifetime))
		},
	}.withBody(about.Body)
}

// Command is a script for bash, and what it runs with.
type Command struct {
	Script string
	// Timeout is the installation's default if 0.
	Timeout       time.Duration
	Cwd           string
	Stdin         []byte
	Environment   map[string]string
	KeepOutputEnd bool
	Choice        Choice
}

// options is what a record tells of the fields that the first release ignores.
type options struct {
	Cwd                  string `json:"cwd"`
	KeepOutputEnd        bool   `json:"keep_output_end"`
	StdinBytes           int    `json:"stdin_bytes"`
	EnvironmentVariables int    `json:"environment_variables"`
}

// Execute queues a command.
func (c *Client) Execute(ctx context.Context, task Task, command Command) (Execution, error) {
	fields := map[string]any{
		"workspace_id": task.WorkspaceID, "task_id": task.ID,
		"command": map[string]any{
			"command_body": command.Script, "timeout_seconds": int64((command.Timeout + time.Second - 1) / time.Second),
			"cwd": command.Cwd, "stdin_base64": command.Stdin, "environment": command.Environment,
			"stdout_max_bytes": protocol.MaxOutputBytes, "stderr_max_bytes": protocol.MaxOutputBytes,
			"keep_output_end": command.KeepOutputEnd,
		},
	}
	if command.Choice != (Choice{}) {
		fields["template"], fields["no_internet"] = command.Choice.Template, command.Choice.NoInternet
	}
	body, _ := json.Marshal(fields) // Text and numbers always encode.
	var queued struct {
		Execution
		Choice
		Command options
	}
	create := onExecution(http.MethodPost, "", task, token.Request{Scope: token.Create, Body: body})
	if err := c.do(ctx, create, &queued); err != nil {
		return Execution{}, err
	}
	sent := options{command.Cwd, command.KeepOutputEnd, len(command.Stdin), len(command.Environment)}
	if queued.Command != sent || queued.Choice != command.Choice {
		return Execution{}, errors.Join(errOldManager, c.Cancel(ctx, task, queued.ID))
	}
	return queued.Execution, nil
}

// Cancel ends an execution, even one that runs.
func (c *Client) Cancel(ctx context.Context, task Task, id string) error {
	r := onExecution(http.MethodDelete, "/"+url.PathEscape(id), task,
		token.Request{Scope: token.Cancel, ExecutionID: id})
	r.query = url.Values{"force": {"true"}}
	return c.do(ctx, r, nil)
}

// Follower receives an execution's output.
type Follower struct {
	Stdout, Stderr io.Writer
	// Started is called once the command runs, before any output, and may be called again.
	Started func()
}

// stream is how far a follower has come.
type stream struct {
	Follower
	lastEvent string
	heard     time.Time
}

// Follow returns an execution once it has ended. A stream that breaks is taken up where it broke, so no output is
// lost or doubled.
func (c *Client) Follow(ctx context.Context, task Task, id string, follower Follower) (Execution, error) {
	s := &stream{Follower: follower, heard: time.Now()}
	for {
		r := onExecution(http.MethodGet, "/"+url.PathEscape(id)+"/stream",
			task, token.Request{Scope: token.Read, ExecutionID: id})
		if s.lastEvent != "" {
			r.header.Set("Last-Event-ID", s.lastEvent)
		}
		ended, err := c.read(ctx, r, s)
		if !Unavailable(err) || time.Since(s.heard) > 2*streamIdleTimeout || !clock.Sleep(ctx, 500*time.Millisecond) {
			return ended, err
		}
	}
}

func (c *Client) read(ctx context.Context, r request, s *stream) (Execution, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(streamIdleTimeout, cancel)
	defer watchdog.Stop()
	body, err := c.open(ctx, r)
	if err != nil {
		return Execution{}, err
	}
	defer body.Close()
	for events := mcpwire.NewEventReader(body, maxEventBytes); ; {
		event, err := events.Next()
		if err != nil {
			return Execution{}, c.unanswered(err)
		}
		// A pager may hold up the output for as long as it likes.
		watchdog.Stop()
		if record, err := s.deliver(event); err != nil || event.Name == "end" {
			return record, err
		}
		s.heard = time.Now()
		watchdog.Reset(streamIdleTimeout)
	}
}

func (s *stream) deliver(event mcpwire.Event) (_ Execution, err error) {
	var data struct {
		Execution
		Text  string
		Bytes []byte `json:"content_base64"`
	}
	if event.Data != nil {
		if err := json.Unmarshal(event.Data, &data); err != nil {
			return Execution{}, fmt.Errorf("read the command's output: %w", err)
		}
	}
	if data.Status == "running" || event.Name == "stdout" || event.Name == "stderr" {
		s.Started()
	}
	switch event.Name {
	case "stdout":
		_, err = s.Stdout.Write(append(data.Bytes, data.Text...))
	case "stderr":
		_, err = s.Stderr.Write(append(data.Bytes, data.Text...))
	}
	for _, line := range event.Other {
		if id, ok := strings.CutPrefix(line, "id: "); ok {
			s.lastEvent = id
		}
	}
	return data.Execution, err
}
