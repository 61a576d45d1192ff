package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/token"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	maxWaitSeconds = 60
	// killWait stays below the Python client's HTTP timeout.
	killWait = 25 * time.Second
)

func unauthorized(cause error) error { return refuse(http.StatusUnauthorized, "unauthorized", cause) }

// signedFor returns the task that the request's token was made for, or nil if the request needs none.
func (a *API) signedFor(c *gin.Context, request token.Request) (*workspace.Task, error) {
	if rest.Caller(c).IsMember() {
		return nil, nil
	}
	if a.executionsAreOpen() && !rest.HasCredential(c) {
		rest.NoteOperator(c, rest.Unauthenticated)
		return nil, nil
	}
	claims, err := token.Verify(a.Settings.ControlSecret, c.GetHeader("Authorization"), request, time.Now())
	if err != nil {
		return nil, unauthorized(err)
	}
	rest.NoteOperator(c, "SANDBOX_CONTROL_AUTH_SECRET")
	return &workspace.Task{WorkspaceID: claims.WorkspaceID, TaskID: claims.TaskID}, nil
}

func (a *API) createExecution(c *gin.Context) error {
	// A token covers the body, but a request without one is refused before its body is read.
	if !rest.HasCredential(c) {
		if _, err := a.signedFor(c, token.Request{Scope: token.Create}); err != nil {
			return err
		}
	}
	body, err := readBody(c, maxBodyWithStdin)
	if err != nil {
		return err
	}
	signed, err := a.signedFor(c, token.Request{Scope: token.Create, Body: body})
	if err != nil {
		return err
	}
	own := func(workspaceID, taskID scalar) (workspace.Task, error) { return ownTask(c, workspaceID, taskID) }
	task, request, err := parseCreate(body, a.Settings.Executions, own)
	if err != nil {
		return err
	}
	if signed != nil && *signed != task {
		return unauthorized(errors.New("the token's workspace_id and task_id must be the body's"))
	}
	record, err := a.Executions.Create(c.Request.Context(), task, request)
	if err == nil {
		noteExecution(c, record)
		c.JSON(http.StatusAccepted, a.view(record))
	}
	return err
}

// ownExecution returns the execution in the path, if the caller may do that with it.
func (a *API) ownExecution(c *gin.Context, scope token.Scope) (execution.Record, query, error) {
	signed, err := a.signedFor(c, token.Request{Scope: scope, ExecutionID: c.Param("id")})
	if err != nil {
		return execution.Record{}, query{}, err
	}
	if signed != nil && *signed != (workspace.Task{WorkspaceID: c.GetHeader("X-Agentarea-Workspace-ID"), TaskID: c.GetHeader("X-Agentarea-Task-ID")}) {
		return execution.Record{}, query{}, unauthorized(errors.New("the token's workspace_id and task_id must be those in X-Agentarea-Workspace-ID and X-Agentarea-Task-ID"))
	}
	record, err := a.Executions.Get(c.Request.Context(), c.Param("id"))
	if err != nil {
		return record, query{}, err
	}
	if err := checkExecution(c, record); err != nil {
		return execution.Record{}, query{}, err
	}
	if signed != nil && *signed != record.Task {
		return record, query{}, refuse(http.StatusForbidden, "workspace_scope_mismatch", errors.New("the execution belongs to another workspace or task"))
	}
	q, err := queryOf(c)
	return record, q, err
}

func (a *API) getExecution(c *gin.Context) error {
	record, q, err := a.ownExecution(c, token.Read)
	if err != nil {
		return err
	}
	seconds, err := scalar(q.Get("wait")).whole("wait", 0, maxWaitSeconds)
	if seconds > 0 && !record.Status.Ended() {
		ctx, stop := a.untilStopping(c)
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
		record, err = a.Executions.Await(ctx, record.ID)
	}
	if err == nil {
		c.JSON(http.StatusOK, a.view(record))
	}
	return err
}

func (a *API) cancelExecution(c *gin.Context) error {
	record, q, err := a.ownExecution(c, token.Cancel)
	if err != nil {
		return err
	}
	force, err := q.flag("force", false)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), killWait)
	defer cancel()
	if record, err = a.Executions.Cancel(ctx, record.ID, force); err != nil {
		return err
	}
	code := http.StatusOK
	if !record.Status.Ended() {
		code = http.StatusAccepted
	}
	c.JSON(code, a.view(record))
	return nil
}

type recordView struct {
	ID          string `json:"id"`
	Revision    int64  `json:"revision"`
	WorkspaceID string `json:"workspace_id"`
	TaskID      string `json:"task_id"`
	WorkflowID  string `json:"workflow_id,omitempty"`
	SessionID   string `json:"session_id,omitempty"`
	Template    string `json:"template,omitempty"`
	NoInternet  bool   `json:"no_internet,omitempty"`
	Runtime     struct {
		Provider string `json:"provider"`
		Region   string `json:"region,omitempty"`
	} `json:"runtime"`
	Status     execution.Status  `json:"status"`
	Command    commandView       `json:"command"`
	Result     *execution.Result `json:"result,omitempty"`
	OutputRefs []workspace.Entry `json:"output_refs,omitempty"`
	Error      string            `json:"error,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`

	CreatedAt      time.Time `json:"created_at"`
	UpdatedAt      time.Time `json:"updated_at"`
	QueueExpiresAt time.Time `json:"queue_expires_at"`
	StartedAt      time.Time `json:"started_at,omitzero"`
	ExpiresAt      time.Time `json:"execution_expires_at,omitzero"`
	CompletedAt    time.Time `json:"completed_at,omitzero"`
}

type commandView struct {
	Body           string   `json:"command_body"`
	TimeoutSeconds int64    `json:"timeout_seconds"`
	WorkflowID     string   `json:"workflow_id,omitempty"`
	StdoutMaxBytes int64    `json:"stdout_max_bytes"`
	StderrMaxBytes int64    `json:"stderr_max_bytes"`
	ArtifactPaths  []string `json:"artifact_paths,omitempty"`
	Cwd            string   `json:"cwd,omitempty"`
	KeepOutputEnd  bool     `json:"keep_output_end,omitempty"`
	// Of the input and the environment, only their sizes are told.
	StdinBytes           int `json:"stdin_bytes,omitempty"`
	EnvironmentVariables int `json:"environment_variables,omitempty"`
}

func (a *API) view(r execution.Record) recordView {
	utc := func(t *time.Time) time.Time {
		if t == nil {
			return time.Time{}
		}
		return t.UTC()
	}
	request := r.Request
	v := recordView{
		ID: r.ID, Revision: r.Revision, WorkspaceID: r.Task.WorkspaceID, TaskID: r.Task.TaskID,
		WorkflowID: request.WorkflowID, SessionID: request.SessionID, Status: r.Status, Error: r.Error,
		Template: request.Choice.Template, NoInternet: request.Choice.NoInternet, Warnings: request.Warnings,
		Command: commandView{
			Body: request.Script, TimeoutSeconds: int64(request.Timeout / time.Second), WorkflowID: request.WorkflowID,
			StdoutMaxBytes: request.StdoutMaxBytes, StderrMaxBytes: request.StderrMaxBytes, ArtifactPaths: request.ArtifactPaths,
			Cwd: request.Dir, KeepOutputEnd: request.KeepOutputEnd,
			StdinBytes: request.StdinBytes, EnvironmentVariables: request.EnvironmentVariables,
		},
		CreatedAt: r.CreatedAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(), QueueExpiresAt: r.QueueExpiresAt.UTC(),
		StartedAt: utc(r.StartedAt), ExpiresAt: utc(r.ExpiresAt), CompletedAt: utc(r.CompletedAt),
	}
	v.Runtime.Provider, v.Runtime.Region = a.Settings.Provider, request.Region
	if r.Outcome != nil {
		v.Result, v.OutputRefs = &r.Outcome.Result, r.Outcome.Files
	}
	return v
}
