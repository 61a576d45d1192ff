package harness

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// SandboxNamespace is where sandbox pods run.
var SandboxNamespace = labels.Owner{Installation: Namespace}.SandboxNamespace()

// Task calls the sandbox routes for one task, as the Python API does.
type Task struct {
	WorkspaceID, ID string

	stack *Stack
	t     testing.TB
}

// Execution is an execution's record.
type Execution struct {
	ID     string
	Status string
	Error  string
	Result struct {
		ExitCode        int       `json:"exit_code"`
		StdoutRef       OutputRef `json:"stdout_ref"`
		StderrRef       OutputRef `json:"stderr_ref"`
		StdoutTruncated bool      `json:"stdout_truncated"`
		StderrTruncated bool      `json:"stderr_truncated"`
	}
	// Stdout and Stderr are filled in by Run and Await.
	Stdout, Stderr string `json:"-"`
}

// OutputRef says where in S3 an output is.
type OutputRef struct {
	Path    string `json:"relative_path"`
	URI     string `json:"object_uri"`
	Version string `json:"object_version_or_etag"`
	SHA256  string `json:"sha256"`
	Size    int64  `json:"size"`
}

// Ended reports whether the status is final.
func (e Execution) Ended() bool {
	return e.Status == "completed" || e.Status == "failed" || e.Status == "cancelled"
}

// Task returns a new task in a new workspace. Its sandbox goes when the test ends.
func (s *Stack) Task(t testing.TB) *Task {
	return s.TaskIn(t, "ws-"+strings.ToLower(rand.Text()[:10]))
}

// TaskIn returns a new task in the workspace.
func (s *Stack) TaskIn(t testing.TB, workspaceID string) *Task {
	task := &Task{WorkspaceID: workspaceID, ID: "task-" + strings.ToLower(rand.Text()[:10]), stack: s, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			s.Explain(t, SandboxNamespace, labels.TaskID+"="+task.ID)
		}
		_, _ = s.Send(context.Background(), http.MethodDelete, task.deletion(true), s.SandboxAuth("CLEANUP"), nil) // The idle TTL is the net.
	})
	return task
}

// SandboxAuth is the header with one of the secrets CONTROL, FILE, INSPECTION and CLEANUP.
func (s *Stack) SandboxAuth(secret string) http.Header {
	return http.Header{"Authorization": {"Bearer " + s.Vars["SANDBOX_"+secret+"_AUTH_SECRET"]}}
}

// Claims are those of a valid token. The scope is create, read or cancel.
func (k *Task) Claims(scope, executionID, body string) Object {
	claims := Object{
		"v": 1, "scope": "execution." + scope, "workspace_id": k.WorkspaceID, "task_id": k.ID,
		"body_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(body))), "expires_at": time.Now().Unix() + 300, "nonce": rand.Text(),
	}
	if executionID != "" {
		claims["execution_id"] = executionID
	}
	return claims
}

// Signed returns the headers that carry the claims.
func (k *Task) Signed(claims Object) http.Header {
	text, _ := json.Marshal(claims) // Claims hold text and numbers.
	payload := base64.RawURLEncoding.EncodeToString(text)
	mac := hmac.New(sha256.New, []byte(k.stack.Vars["SANDBOX_CONTROL_AUTH_SECRET"]))
	mac.Write([]byte(payload))
	return http.Header{
		"Authorization":            {"Bearer " + payload + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))},
		"X-Agentarea-Workspace-Id": {k.WorkspaceID},
		"X-Agentarea-Task-Id":      {k.ID},
	}
}

func (k *Task) send(method, path string, header http.Header, body any) Response {
	k.t.Helper()
	response, err := k.stack.Send(context.Background(), method, path, header, body)
	Must(k.t, err)
	return response
}

// Body is the request that runs a script. Options go in its command, such as timeout_seconds.
func (k *Task) Body(script string, options ...Object) string {
	command := Object{"command_body": script}
	for _, more := range options {
		command = command.With(more)
	}
	body, _ := json.Marshal(Object{"workspace_id": k.WorkspaceID, "task_id": k.ID, "command": command}) // It holds text and numbers.
	return string(body)
}

// Submit posts an execution request, correctly signed.
func (k *Task) Submit(body string) Response {
	k.t.Helper()
	return k.send(http.MethodPost, "/sandbox/executions", k.Signed(k.Claims("create", "", body)), body)
}

// Start queues a script, and returns the execution's id.
func (k *Task) Start(script string, options ...Object) string {
	k.t.Helper()
	var record Execution
	k.Submit(k.Body(script, options...)).Expect(k.t, http.StatusAccepted).Decode(k.t, &record)
	return record.ID
}

// Record reads an execution. A query such as "?wait=10" may follow the id.
func (k *Task) Record(id string) Response {
	k.t.Helper()
	bare, _, _ := strings.Cut(id, "?")
	return k.send(http.MethodGet, "/sandbox/executions/"+id, k.Signed(k.Claims("read", bare, "")), nil)
}

// AwaitStatus waits for one of the statuses, through restarts of the manager. Another final one fails the test.
func (k *Task) AwaitStatus(id string, statuses ...string) (record Execution) {
	k.t.Helper()
	Eventually(k.t, fmt.Sprintf("execution %s to be %v", id, statuses), func() error {
		response, err := k.stack.Send(context.Background(), http.MethodGet, "/sandbox/executions/"+id, k.Signed(k.Claims("read", id, "")), nil)
		if err != nil || response.Code != http.StatusOK {
			return fmt.Errorf("status %d: %s (%w)", response.Code, response.Body, err)
		}
		response.Decode(k.t, &record)
		for _, status := range statuses {
			if record.Status == status {
				return nil
			}
		}
		if record.Ended() {
			k.t.Fatalf("the execution is not %v: %s", statuses, response.Body)
		}
		return fmt.Errorf("it is %s", record.Status)
	})
	return record
}

// Await waits for an execution's end, whatever it is, and fetches its output.
func (k *Task) Await(id string) Execution {
	k.t.Helper()
	record := k.AwaitStatus(id, "completed", "failed", "cancelled")
	if record.Result.StdoutRef.Size+record.Result.StderrRef.Size == 0 {
		return record
	}
	Eventually(k.t, "the output", func() error {
		output := map[string][]byte{}
		err := k.Follow(id, "", func(event OutputEvent) bool {
			output[event.Type] = append(output[event.Type], event.Content...)
			return true
		})
		record.Stdout, record.Stderr = string(output["stdout"]), string(output["stderr"])
		return err
	})
	return record
}

// Run is Start and Await.
func (k *Task) Run(script string, options ...Object) Execution {
	k.t.Helper()
	return k.Await(k.Start(script, options...))
}

// Output runs a script that must complete with exit code 0, and returns its stdout without surrounding space.
func (k *Task) Output(script string, options ...Object) string {
	k.t.Helper()
	done := k.Run(script, options...)
	if done.Status != "completed" || done.Result.ExitCode != 0 {
		k.t.Fatalf("%s: %s with exit code %d: %s\n%s%s", script, done.Status, done.Result.ExitCode, done.Error, done.Stdout, done.Stderr)
	}
	return strings.TrimSpace(done.Stdout)
}

// Cancel cancels an execution.
func (k *Task) Cancel(id string, force bool) Response {
	k.t.Helper()
	return k.send(http.MethodDelete, "/sandbox/executions/"+id+"?force="+strconv.FormatBool(force), k.Signed(k.Claims("cancel", id, "")), nil)
}

// OutputEvent is one event of an execution's stream. Content is output, or else the record.
type OutputEvent struct {
	ID, Type string
	Content  []byte
}

// Follow reads an execution's stream, after the event with the given id, until it ends or visit returns false.
func (k *Task) Follow(id, after string, visit func(OutputEvent) bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, k.stack.URL+"/sandbox/executions/"+id+"/stream", nil)
	if err != nil {
		return err
	}
	request.Header, request.Close = k.Signed(k.Claims("read", id, "")), true
	request.Header.Set("Last-Event-ID", after)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("status %d: %s", response.StatusCode, body)
	}
	for events := mcpwire.NewEventReader(response.Body, 4<<20); ; {
		event, err := events.Next()
		if err != nil {
			return fmt.Errorf("the stream broke before its end: %w", err)
		}
		if event.Data == nil {
			continue // A comment keeps a silent stream open, as while the task waits for a pod.
		}
		out := OutputEvent{Type: event.Name, Content: event.Data}
		for _, line := range event.Other {
			if id, ok := strings.CutPrefix(line, "id: "); ok {
				out.ID = id
			}
		}
		if out.Type == "stdout" || out.Type == "stderr" {
			var chunk struct {
				Text   string `json:"text"`
				Binary []byte `json:"content_base64"`
			}
			if err := json.Unmarshal(event.Data, &chunk); err != nil {
				return err
			}
			out.Content = slices.Concat(chunk.Binary, []byte(chunk.Text))
		}
		if !visit(out) || out.Type == "end" {
			return nil
		}
	}
}

// Query is the task's ids and further names and values, as a query string with its "?".
func (k *Task) Query(pairs ...string) string {
	query := url.Values{"workspace_id": {k.WorkspaceID}, "task_id": {k.ID}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return "?" + query.Encode()
}

// Files calls a file or artifact route. An Object body gets the task's ids.
func (k *Task) Files(method, path string, body any) Response {
	k.t.Helper()
	if object, ok := body.(Object); ok {
		body = Object{"workspace_id": k.WorkspaceID, "task_id": k.ID}.With(object)
	}
	return k.send(method, path, k.stack.SandboxAuth("FILE"), body)
}

// Put uploads a file.
func (k *Task) Put(path, content string) Response {
	k.t.Helper()
	return k.Files(http.MethodPut, "/sandbox/file-content"+k.Query("path", path, "size", strconv.Itoa(len(content)),
		"sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(content))), "mode", "600"), content)
}

// Get downloads a file.
func (k *Task) Get(path string) Response {
	k.t.Helper()
	return k.Files(http.MethodGet, "/sandbox/file-content"+k.Query("path", path), nil)
}

// List names the files under a prefix.
func (k *Task) List(prefix string) []string {
	k.t.Helper()
	var listing struct{ Paths []string }
	k.Files(http.MethodGet, "/sandbox/files"+k.Query("list", prefix), nil).Expect(k.t, http.StatusOK).Decode(k.t, &listing)
	return listing.Paths
}

// Pods returns the task's pods that are not being deleted, in whichever namespace its template has.
func (k *Task) Pods() []corev1.Pod {
	k.t.Helper()
	return k.stack.livePods(k.t, metav1.NamespaceAll, labels.TaskID+"="+k.ID)
}

// Pod returns the task's pod, of which there must be one.
func (k *Task) Pod() *corev1.Pod {
	k.t.Helper()
	pods := k.Pods()
	if len(pods) != 1 {
		k.t.Fatalf("the task has %d pods, want 1", len(pods))
	}
	return &pods[0]
}

// SandboxPods returns the selected sandbox pods that are not being deleted.
func (s *Stack) SandboxPods(t testing.TB, selector string) []corev1.Pod {
	t.Helper()
	return s.livePods(t, SandboxNamespace, selector)
}

func (s *Stack) livePods(t testing.TB, namespace, selector string) (live []corev1.Pod) {
	t.Helper()
	pods, err := s.Kube.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
	Must(t, err)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			live = append(live, pod)
		}
	}
	return live
}

func (k *Task) deletion(force bool) string {
	return "/sandbox/task/" + k.ID + k.Query("force", strconv.FormatBool(force))
}

// Delete ends the task: its sandbox goes at once if forced, and else after the idle TTL.
func (k *Task) Delete(force bool) {
	k.t.Helper()
	k.send(http.MethodDelete, k.deletion(force), k.stack.SandboxAuth("CLEANUP"), nil).Expect(k.t, http.StatusNoContent)
}
