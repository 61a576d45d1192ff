package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// workflowWorkspace has the tasks of the synchronous call, which names no workspace.
	workflowWorkspace = member.WorkflowWorkspace
	// maxArgumentBytes bounds args and env together. Linux takes no longer string.
	maxArgumentBytes = 128<<10 - 1
	// maxInlineArtifacts bounds the content of all artifacts in one answer.
	maxInlineArtifacts = 16 << 20
)

// interpreters run a script by its extension. Any other script is started as a program.
var interpreters = map[string]string{".py": "python3", ".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "bash"}

// executeBody is the body of POST /sandbox/execute.
type executeBody struct {
	ScriptName     string            `json:"script_name"`
	ScriptContent  string            `json:"script_content"`
	Args           []scalar          `json:"args"`
	Env            map[string]scalar `json:"env"`
	InputFiles     []inlineFile      `json:"input_files"`
	ArtifactPaths  []string          `json:"artifact_paths"`
	TimeoutSeconds scalar            `json:"timeout_seconds"`
	WorkflowID     scalar            `json:"workflow_id"`

	given members
}

func (b *executeBody) UnmarshalJSON(text []byte) error {
	type fields executeBody // without this method
	return cmp.Or(json.Unmarshal(text, (*fields)(b)), json.Unmarshal(text, &b.given))
}

// parse returns the command, and the files that it needs.
func (b executeBody) parse(limits config.Executions) (r execution.Request, files []workspace.Upload, err error) {
	r = execution.Request{
		Script: `exec ` + interpreters[strings.ToLower(path.Ext(b.ScriptName))] + ` "$@"`, Args: []string{"./" + b.ScriptName}, Env: map[string]string{},
		StdoutMaxBytes: defaultOutputBytes, StderrMaxBytes: defaultOutputBytes, ArtifactPaths: b.ArtifactPaths,
		Warnings: b.given.ignored("", b),
	}
	if err := b.given.refuseNoInternet(""); err != nil {
		return r, nil, err
	}
	size := 0
	for _, arg := range b.Args {
		r.Args, size = append(r.Args, string(arg)), size+len(arg)+1
	}
	for name, value := range b.Env {
		r.Env[name], size = string(value), size+len(name)+len(value)+2
	}
	if r.Timeout, err = timeoutOf("timeout_seconds", b.TimeoutSeconds, limits); err != nil {
		return r, nil, err
	}
	if err := workspace.CheckPath(b.ScriptName); err != nil {
		return r, nil, invalid("script_name", "%v", err)
	}
	switch err := (protocol.Command{ID: anyID, Args: r.Args, Env: r.Env, Timeout: r.Timeout}).Check(); {
	case err != nil:
		return r, nil, invalid("body", "%v", err)
	case b.ScriptContent == "":
		return r, nil, invalid("script_content", "is required")
	case size > maxArgumentBytes:
		return r, nil, invalid("args", "have %d bytes together with env; the limit is %d", size, maxArgumentBytes)
	case len(b.InputFiles) > maxPaths:
		return r, nil, invalid("input_files", "has %d entries; the limit is %d", len(b.InputFiles), maxPaths)
	}
	for i, file := range b.InputFiles {
		upload, err := file.upload(fmt.Sprintf("input_files[%d].", i))
		if err != nil {
			return r, nil, err
		}
		files = append(files, upload)
	}
	r.WorkflowID, err = b.WorkflowID.label("workflow_id")
	return r, append(files, uploadOf(b.ScriptName, 0o755, []byte(b.ScriptContent))), cmp.Or(err, checkPaths("artifact_paths", b.ArtifactPaths))
}

// workflowTask is the task of a workflow, whose id may be any text.
func workflowTask(id string) workspace.Task {
	return workspace.Task{WorkspaceID: workflowWorkspace, TaskID: labels.Value(id)}
}

// execute is the oldest callers' call: an execution like any other, whose end it waits for.
func (a *API) execute(c *gin.Context) error {
	var body executeBody
	done, err := a.readInline(c, &body)
	if err != nil {
		return err
	}
	defer done()
	request, files, err := body.parse(a.Settings.Executions)
	if err != nil {
		return err
	}
	ctx := c.Request.Context()
	task := workflowTask(cmp.Or(request.WorkflowID, uuid.NewString()))
	noteTask(c, task)
	if request.WorkflowID == "" {
		// Nobody can name this task again, so there is nothing to save.
		defer func() { _ = a.Destroy(ctx, lease.Scope(task)) }() // If this fails, the idle TTL does it.
	}
	for _, file := range files {
		if err := a.put(ctx, task, file); err != nil {
			return err
		}
	}
	done()

	record, err := a.createWithPrivateEnv(ctx, task, request)
	if errors.Is(err, execution.ErrQueueFull) {
		return refuse(http.StatusServiceUnavailable, "sandbox_unavailable", err)
	} else if err != nil {
		return err
	}
	// Nobody else knows the id, and args may hold secrets. If this fails, the record's TTL does it.
	defer func(id string) { _ = a.Executions.Forget(ctx, id) }(record.ID)
	if record, err = a.Executions.Await(ctx, record.ID); err != nil {
		return err
	}
	if !record.Status.Ended() {
		// The caller has hung up.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), killWait)
		defer cancel()
		_, err := a.Executions.Cancel(grace, record.ID, true)
		return cmp.Or(err, ctx.Err())
	}
	if record.Status != execution.Completed {
		return refuse(http.StatusInternalServerError, "execution_failed", errors.New(cmp.Or(record.Error, "the execution was cancelled")))
	}
	return a.answerInline(c, task, *record.Outcome, request.Warnings)
}

// createWithPrivateEnv has the request's Env encrypted, unless an older manager that could not read it is alive.
func (a *API) createWithPrivateEnv(ctx context.Context, task workspace.Task,
	request execution.Request,
) (execution.Record, error) {
	private := request
	private.Env, private.Private.Environment = nil, request.Env
	record, err := a.Executions.Create(ctx, task, private)
	if errors.Is(err, execution.ErrUpgrading) {
		return a.Executions.Create(ctx, task, request)
	}
	return record, err
}

type inlineArtifact struct {
	execution.Artifact
	Content []byte `json:"content_base64,omitzero"`
}

// fitting picks the artifacts whose content goes into the answer, by their index. A path counts each time that it is named.
func fitting(outcome execution.Outcome) (entries map[int]workspace.Entry, total int64) {
	entries = map[int]workspace.Entry{}
	for i, described := range outcome.Result.Artifacts {
		at := slices.IndexFunc(outcome.Files, func(entry workspace.Entry) bool { return entry.Path == described.Path })
		if at >= 0 && total+outcome.Files[at].Size <= maxInlineArtifacts {
			entries[i], total = outcome.Files[at], total+outcome.Files[at].Size
		}
	}
	return entries, total
}

func (a *API) answerInline(c *gin.Context, task workspace.Task, outcome execution.Outcome, warnings []string) error {
	ctx, result := c.Request.Context(), outcome.Result
	entries, total := fitting(outcome)
	if err := a.inline.Acquire(ctx, total); err != nil {
		return err
	}
	defer a.inline.Release(total)

	var failure error
	load := func(entry workspace.Entry) (content []byte) {
		body, err := a.Files.OpenObject(ctx, task, entry)
		if err == nil {
			defer body.Close()
			content, err = io.ReadAll(body)
		}
		failure = cmp.Or(failure, err)
		return content
	}
	var artifacts []inlineArtifact
	for i, described := range result.Artifacts {
		inline := inlineArtifact{Artifact: described}
		if entry, fits := entries[i]; fits {
			inline.Content = load(entry)
		} else if inline.Error == "" {
			inline.Error = fmt.Sprintf("the artifacts of one answer may hold %d bytes together", maxInlineArtifacts)
		}
		artifacts = append(artifacts, inline)
	}
	answer := gin.H{
		"stdout": string(load(result.Stdout)), "stderr": string(load(result.Stderr)),
		"exit_code": result.ExitCode, "execution_time_ms": result.Milliseconds,
	}
	for key, truncated := range map[string]bool{"stdout_truncated": result.StdoutTruncated, "stderr_truncated": result.StderrTruncated} {
		if truncated {
			answer[key] = true
		}
	}
	if artifacts != nil {
		answer["artifacts"] = artifacts
	}
	if warnings != nil {
		answer["warnings"] = warnings
	}
	if failure == nil {
		c.JSON(http.StatusOK, answer)
	}
	return failure
}

func (a *API) deleteWorkflow(c *gin.Context) error {
	err := a.Remove(c.Request.Context(), lease.Scope(workflowTask(c.Param("id"))))
	if err == nil {
		c.Status(http.StatusNoContent)
	}
	return err
}
