package demo

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

const (
	workspaceID = "demo"

	sales = `region,amount
north,120
south,80
north,45
west,200
south,15
`
	script = `python3 - <<'END'
import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["amount"])
with open("totals.txt", "w") as out:
    print(", ".join(f"{region} {total}" for region, total in totals.most_common()), file=out)
END`
)

// Sandbox shows a task's files outliving its pod.
type Sandbox struct {
	URL     string
	Secrets release.Secrets
	// Pods returns the names of the sandbox pods that match a label selector, without those that are stopping.
	Pods func(ctx context.Context, selector string) ([]string, error)
	Out  io.Writer

	taskID string
}

// act is one numbered step of a demo. It returns what there is to say about its outcome.
type act struct {
	title string
	play  func(context.Context) (string, error)
}

// Run plays the demo with a new task, whose last pod it leaves in place.
func (s Sandbox) Run(ctx context.Context) error {
	s.taskID = "sales-" + strings.ToLower(rand.Text()[:6])
	var first string
	return s.play(ctx, []act{
		{"5. Look at the pool of warm sandboxes", s.awaitPool},
		{"6. Upload sales.csv for the task " + s.taskID, func(ctx context.Context) (string, error) {
			if err := s.upload(ctx, "sales.csv", sales); err != nil {
				return "", err
			}
			pod, err := s.pod(ctx)
			return "it claimed " + pod, err
		}},
		{"7. Sum it by region with a Python script", func(ctx context.Context) (string, error) {
			_, err := s.execute(ctx, "", script)
			return "exit code 0; totals.txt is committed to S3", err
		}},
		{"8. Let the pod go", func(ctx context.Context) (_ string, err error) {
			first, err = s.release(ctx)
			return first + " is deleted", err
		}},
		{"9. Read totals.txt", func(ctx context.Context) (string, error) { return s.readElsewhere(ctx, first) }},
	})
}

func (s Sandbox) play(ctx context.Context, acts []act) error {
	for _, act := range acts {
		fmt.Fprintf(s.Out, "\n%s\n", act.title)
		start := time.Now()
		actCtx, cancel := context.WithTimeout(ctx, actTimeout)
		outcome, err := act.play(actCtx)
		cancel()
		if err != nil {
			return err
		}
		fmt.Fprintf(s.Out, "   %5.1fs  %s\n", time.Since(start).Seconds(), outcome)
	}
	return nil
}

func (s Sandbox) awaitPool(ctx context.Context) (string, error) {
	for range 60 {
		if pods, err := s.Pods(ctx, "mcp.agentarea.io/status=waiting"); err != nil || len(pods) > 0 {
			return strings.Join(pods, " "), err
		}
		time.Sleep(time.Second)
	}
	return "none is warm, so the task will start a pod of its own", nil
}

func (s Sandbox) pod(ctx context.Context) (string, error) {
	pods, err := s.Pods(ctx, "mcp.agentarea.io/task-id="+s.taskID)
	if err == nil && len(pods) != 1 {
		err = fmt.Errorf("the task should have one pod, and has %q", pods)
	}
	return strings.Join(pods, ""), err
}

func (s Sandbox) podOtherThan(ctx context.Context, first string) (string, error) {
	pod, err := s.pod(ctx)
	if pod == first {
		return "", errors.New("the task still has its first pod")
	}
	return pod, err
}

// release deletes the task's pod, and returns its name.
func (s Sandbox) release(ctx context.Context) (string, error) {
	pod, err := s.pod(ctx)
	if err != nil {
		return "", err
	}
	query := url.Values{"force": {"true"}}
	_, err = s.call(ctx, http.MethodDelete, "/sandbox/task/"+s.taskID, query, s.Secrets.Cleanup, nil)
	return pod, err
}

func (s Sandbox) upload(ctx context.Context, path, content string) error {
	query := url.Values{"path": {path}, "size": {strconv.Itoa(len(content))}, "sha256": {digest([]byte(content))}, "mode": {"600"}}
	_, err := s.call(ctx, http.MethodPut, "/sandbox/file-content", query, s.Secrets.File, []byte(content))
	return err
}

func (s Sandbox) readElsewhere(ctx context.Context, first string) (string, error) {
	totals, err := s.call(ctx, http.MethodGet, "/sandbox/file-content", url.Values{"path": {"totals.txt"}}, s.Secrets.File, nil)
	if err != nil {
		return "", err
	}
	second, err := s.podOtherThan(ctx, first)
	return fmt.Sprintf("%s\n           from the new pod %s, restored from S3", bytes.TrimSpace(totals), second), err
}

// execute runs a script that must succeed, in a folder of the task's files, and returns its standard output.
func (s Sandbox) execute(ctx context.Context, dir, script string) (string, error) {
	body, err := json.Marshal(map[string]any{
		"workspace_id": workspaceID, "task_id": s.taskID, "command": map[string]any{"command_body": script, "cwd": dir},
	})
	if err != nil {
		return "", err
	}
	answer, err := s.call(ctx, http.MethodPost, "/sandbox/executions", nil, s.token("create", "", body), body)
	if err != nil {
		return "", err
	}
	var queued struct{ ID string }
	if err := json.Unmarshal(answer, &queued); err != nil {
		return "", err
	}
	path := "/sandbox/executions/" + queued.ID + "/stream"
	stream, err := s.call(ctx, http.MethodGet, path, nil, s.token("read", queued.ID, nil), nil)
	if err != nil {
		return "", err
	}
	return outputOf(stream)
}

// outputOf reads an execution's whole stream of events. It fails unless the exit code is 0.
func outputOf(stream []byte) (string, error) {
	output := map[string]string{}
	for events := mcpwire.NewEventReader(bytes.NewReader(stream), len(stream)); ; {
		event, err := events.Next()
		if err != nil {
			return "", fmt.Errorf("the script's stream broke off: %w", err)
		}
		if event.Data == nil {
			continue
		}
		var data struct {
			Text, Status, Error string
			Result              struct {
				ExitCode int `json:"exit_code"`
			}
		}
		if err := json.Unmarshal(event.Data, &data); err != nil {
			return "", err
		}
		switch {
		case event.Name != "end":
			output[event.Name] += data.Text
		case data.Status == "completed" && data.Result.ExitCode == 0:
			return strings.TrimSpace(output["stdout"]), nil
		default:
			return "", fmt.Errorf("the script is %s, with exit code %d: %s\n%s%s",
				data.Status, data.Result.ExitCode, data.Error, output["stdout"], output["stderr"])
		}
	}
}

// token signs one request, as the Python API does.
func (s Sandbox) token(scope, executionID string, body []byte) string {
	claims := map[string]any{
		"v": 1, "scope": "execution." + scope, "workspace_id": workspaceID, "task_id": s.taskID,
		"body_sha256": digest(body), "expires_at": time.Now().Add(5 * time.Minute).Unix(), "nonce": rand.Text(),
	}
	if executionID != "" {
		claims["execution_id"] = executionID
	}
	text, _ := json.Marshal(claims) // only text and numbers
	payload := base64.RawURLEncoding.EncodeToString(text)
	mac := hmac.New(sha256.New, []byte(s.Secrets.Control))
	mac.Write([]byte(payload))
	return payload + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// call names the task in both of the ways that routes expect: in headers, and in a query if there is one.
func (s Sandbox) call(ctx context.Context, method, path string, query url.Values, secret string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if query != nil {
		query.Set("workspace_id", workspaceID)
		query.Set("task_id", s.taskID)
		request.URL.RawQuery = query.Encode()
	}
	request.Header.Set("X-Agentarea-Workspace-ID", workspaceID)
	request.Header.Set("X-Agentarea-Task-ID", s.taskID)
	return send(&http.Client{Transport: bearer{header: "Authorization", secret: secret}}, request)
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
