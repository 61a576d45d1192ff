package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	defaultOutputBytes = 1 << 20
	maxPaths           = 256
	maxCwdBytes        = 4095
	// maxBodyWithStdin has room for protocol.MaxStdinBytes in base64, beside what maxBody has room for.
	maxBodyWithStdin = 2 << 20
)

// inlineFields are those of the synchronous call. To ignore them would run something other than what was meant.
var inlineFields = []string{"args", "env", "script", "input_files", "content_base64", "script_content", "script_name"}

// createBody is the body of POST /sandbox/executions. It may name a template, but never an image or a provider.
type createBody struct {
	WorkspaceID scalar `json:"workspace_id"`
	TaskID      scalar `json:"task_id"`
	WorkflowID  scalar `json:"workflow_id"`
	SessionID   scalar `json:"session_id"`
	Template    scalar `json:"template"`
	NoInternet  scalar `json:"no_internet"`
	Runtime     struct {
		Region scalar `json:"region"`
	} `json:"runtime"`
	Command commandBody `json:"command"`
	// ManifestRef brings no warning, since every command starts from the newest manifest.
	ManifestRef anyValue `json:"workspace_manifest_ref"`
}

type commandBody struct {
	Body           string             `json:"command_body"`
	Cwd            string             `json:"cwd"`
	Stdin          string             `json:"stdin"`
	StdinBase64    string             `json:"stdin_base64"`
	Environment    map[string]*scalar `json:"environment"`
	TimeoutSeconds scalar             `json:"timeout_seconds"`
	WorkflowID     scalar             `json:"workflow_id"`
	StdoutMaxBytes scalar             `json:"stdout_max_bytes"`
	StderrMaxBytes scalar             `json:"stderr_max_bytes"`
	KeepOutputEnd  scalar             `json:"keep_output_end"`
	ArtifactPaths  []string           `json:"artifact_paths"`
}

// parseCreate has findTask turn the body's two ids into a task.
func parseCreate(
	body []byte, limits config.Executions, findTask func(workspaceID, taskID scalar) (workspace.Task, error),
) (workspace.Task, execution.Request, error) {
	var (
		b     createBody
		top   members
		inner struct{ Command, Runtime members }
	)
	if err := cmp.Or(decode(body, &b), decode(body, &top), decode(body, &inner)); err != nil {
		return workspace.Task{}, execution.Request{}, err
	}
	if len(body) > maxBody && b.Command.Stdin == "" && b.Command.StdinBase64 == "" {
		return workspace.Task{}, execution.Request{}, invalid("body", "larger than the limit of %d bytes", maxBody)
	}
	var (
		task     workspace.Task
		r        execution.Request
		problems [10]error
	)
	problems[0] = refuseFields("", top, append([]string{"metadata"}, inlineFields...))
	problems[1] = refuseFields("command.", inner.Command, inlineFields)
	task, problems[2] = findTask(b.WorkspaceID, b.TaskID)
	r, problems[3] = b.Command.parse(limits)
	r.WorkflowID, problems[4] = cmp.Or(b.WorkflowID, b.Command.WorkflowID).label("workflow_id")
	r.SessionID, problems[5] = b.SessionID.label("session_id")
	r.Region, problems[6] = b.Runtime.Region.label("runtime.region")
	r.Choice.Template, problems[7] = b.Template.label("template")
	r.Choice.NoInternet, problems[8] = b.NoInternet.flag("no_internet", false)
	problems[9] = cmp.Or(inner.Command.refuseNoInternet("command."), inner.Runtime.refuseNoInternet("runtime."))
	r.Warnings = slices.Concat(
		top.ignored("", b), inner.Command.ignored("command.", b.Command), inner.Runtime.ignored("runtime.", b.Runtime))
	return task, r, cmp.Or(problems[:]...)
}

func (c commandBody) parse(limits config.Executions) (execution.Request, error) {
	r := execution.Request{Script: c.Body, Dir: c.Cwd, ArtifactPaths: c.ArtifactPaths}
	outputLimit := func(field string, given scalar) (int64, error) {
		return given.whole(field, defaultOutputBytes, protocol.MaxOutputBytes)
	}
	var problems [9]error
	problems[0] = checkScript("command.command_body", r.Script)
	r.Timeout, problems[1] = timeoutOf("command.timeout_seconds", c.TimeoutSeconds, limits)
	r.StdoutMaxBytes, problems[2] = outputLimit("command.stdout_max_bytes", c.StdoutMaxBytes)
	r.StderrMaxBytes, problems[3] = outputLimit("command.stderr_max_bytes", c.StderrMaxBytes)
	r.KeepOutputEnd, problems[4] = c.KeepOutputEnd.flag("command.keep_output_end", false)
	problems[5] = checkPaths("command.artifact_paths", r.ArtifactPaths)
	problems[6] = checkCwd("command.cwd", r.Dir)
	r.Private.Stdin, problems[7] = c.stdin()
	r.Private.Environment, problems[8] = environmentOf("command.environment", c.Environment)
	return r, cmp.Or(problems[:]...)
}

func (c commandBody) stdin() (content []byte, err error) {
	field := "command.stdin"
	switch {
	case c.Stdin != "" && c.StdinBase64 != "":
		return nil, invalid(field, "cannot be given together with command.stdin_base64")
	case c.Stdin != "":
		content = []byte(c.Stdin)
	case c.StdinBase64 != "":
		field = "command.stdin_base64"
		content, err = fromBase64(field, c.StdinBase64)
	}
	if len(content) > protocol.MaxStdinBytes {
		return nil, invalid(field, "has %d bytes; the limit is %d, so upload it as a file",
			len(content), protocol.MaxStdinBytes)
	}
	return content, err
}

// environmentOf quotes nothing in its errors, since a wrong name may be a secret.
func environmentOf(field string, given map[string]*scalar) (map[string]string, error) {
	if len(given) == 0 {
		return nil, nil
	}
	variables, size := map[string]string{}, 0
	for name, value := range given {
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return nil, invalid(field, `a name must not be empty, or contain "=" or a NUL character`)
		case value == nil:
			return nil, invalid(field, `a value is null; give text, or leave the variable out`)
		case strings.Contains(string(*value), "\x00"):
			return nil, invalid(field, "a value must not contain a NUL character")
		}
		variables[name] = string(*value)
		size += len(name) + len(*value) + len("=\x00")
	}
	if size > maxArgumentBytes {
		return nil, invalid(field, "has %d bytes; the limit is %d", size, maxArgumentBytes)
	}
	return variables, nil
}

func checkCwd(field, dir string) error {
	if len(dir) > maxCwdBytes || strings.Contains(dir, "\x00") {
		return invalid(field, "must have at most %d bytes, and no NUL character", maxCwdBytes)
	}
	return nil
}

func refuseFields(prefix string, given members, refused []string) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if slices.Contains(refused, name) {
			return invalid(prefix+name, "is not accepted; put the whole command in command.command_body "+
				"and its variables in command.environment, and send files to the file routes")
		}
	}
	return nil
}

func checkScript(field, script string) error {
	switch {
	case strings.TrimSpace(script) == "":
		return invalid(field, "is required")
	case len(script) > protocol.MaxScriptBytes:
		return invalid(field, "has %d bytes; the limit is %d", len(script), protocol.MaxScriptBytes)
	case strings.Contains(script, "\x00"):
		return invalid(field, "must not contain a NUL character")
	}
	return nil
}

func timeoutOf(field string, seconds scalar, limits config.Executions) (time.Duration, error) {
	n, err := seconds.whole(field, 0, int64(limits.MaxTimeout/time.Second))
	return cmp.Or(time.Duration(n)*time.Second, limits.DefaultTimeout), err
}

func checkPaths(field string, paths []string) error {
	if len(paths) > maxPaths {
		return invalid(field, "has %d entries; the limit is %d", len(paths), maxPaths)
	}
	for i, path := range paths {
		if err := workspace.CheckPath(path); err != nil {
			return invalid(fmt.Sprintf("%s[%d]", field, i), "%v", err)
		}
	}
	return nil
}
