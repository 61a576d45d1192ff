package execution

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// Request is what a caller asked for, checked and with its defaults. It is stored as JSON.
type Request struct {
	Script         string            `json:"script"`
	Args           []string          `json:"args,omitempty"`
	Env            map[string]string `json:"env,omitempty"`
	Timeout        time.Duration     `json:"timeout"`
	StdoutMaxBytes int64             `json:"stdout_max_bytes"`
	StderrMaxBytes int64             `json:"stderr_max_bytes"`
	ArtifactPaths  []string          `json:"artifact_paths,omitempty"`

	// Dir is where the command starts: absolute, or relative to the workspace.
	Dir string `json:"dir,omitempty"`
	// KeepOutputEnd has truncated output keep its end as well as its start.
	KeepOutputEnd bool `json:"keep_output_end,omitempty"`
	// Choice binds the task, unless it is empty.
	Choice lease.Choice `json:"choice,omitzero"`
	// Private is for Create alone. A Record has only the two counts, which Create sets.
	Private              PrivateInput `json:"-"`
	EnvironmentVariables int          `json:"environment_variables,omitempty"`
	StdinBytes           int          `json:"stdin_bytes,omitempty"`

	// These are only given back.
	Warnings   []string `json:"warnings,omitempty"`
	WorkflowID string   `json:"workflow_id,omitempty"`
	SessionID  string   `json:"session_id,omitempty"`
	Region     string   `json:"region,omitempty"`

	// TraceParent lets the replica that runs it continue the caller's trace.
	TraceParent string `json:"traceparent,omitempty"`
}

func (r Request) hasPrivateInput() bool { return r.EnvironmentVariables > 0 || r.StdinBytes > 0 }

// needsUpgrade reports whether a manager of the first release would run the command wrongly.
func (r Request) needsUpgrade() bool {
	return r.Dir != "" || r.KeepOutputEnd || r.hasPrivateInput() || !r.Choice.IsDefault()
}

// Result is how a command ended. It is stored in the wire contract's form.
type Result struct {
	ExitCode        int             `json:"exit_code"`
	Milliseconds    int64           `json:"execution_time_ms"`
	Stdout          workspace.Entry `json:"stdout_ref"`
	Stderr          workspace.Entry `json:"stderr_ref"`
	StdoutTruncated bool            `json:"stdout_truncated,omitempty"`
	StderrTruncated bool            `json:"stderr_truncated,omitempty"`
	Artifacts       []Artifact      `json:"artifacts,omitempty"`
	// NewSandbox is set until one execution has completed in a sandbox that replaces an earlier one.
	NewSandbox *lease.Replacement `json:"new_sandbox,omitempty"`
	// Unpublished says which committed files were left out of the Python API's manifest.
	Unpublished string `json:"unpublished,omitempty"`
}

// Artifact describes one of a request's ArtifactPaths as it was committed.
type Artifact struct {
	Path        string `json:"path"`
	Name        string `json:"name"`
	ContentType string `json:"content_type"`
	Size        int64  `json:"size"`
	SHA256      string `json:"sha256"`
	Error       string `json:"error,omitempty"`
}

// Outcome is a Result with the entries of its artifacts.
type Outcome struct {
	Result Result            `json:"result"`
	Files  []workspace.Entry `json:"files,omitempty"`
}

// Record is one execution.
type Record struct {
	ID       string
	Revision int64
	Task     workspace.Task
	Request  Request
	Status   Status
	// Outcome is there once the command has ended and its output is stored, even if the execution then failed.
	Outcome *Outcome
	Error   string

	CreatedAt, UpdatedAt, QueueExpiresAt time.Time
	StartedAt, ExpiresAt, CompletedAt    *time.Time

	owner, lease string
	kill         bool
}

const columns = `id, revision, workspace_id, task_id, request, status, result, error, created_at, updated_at,
	queue_expires_at, started_at, execution_expires_at, completed_at, coalesce(owner, ''), lease, kill`

// fields are where the columns go.
func (r *Record) fields() []any {
	return []any{
		&r.ID, &r.Revision, &r.Task.WorkspaceID, &r.Task.TaskID, (*storedRequest)(&r.Request),
		&r.Status, &r.Outcome, &r.Error, &r.CreatedAt, &r.UpdatedAt,
		&r.QueueExpiresAt, &r.StartedAt, &r.ExpiresAt, &r.CompletedAt, &r.owner, &r.lease, &r.kill,
	}
}

func scanRecord(row pgx.CollectableRow) (r Record, err error) {
	err = row.Scan(r.fields()...)
	return r, err
}
