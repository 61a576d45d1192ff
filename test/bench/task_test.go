//go:build e2e

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/harness"
)

// caller uses the sandbox routes as the Python API would: from inside the cluster, on kept connections.
type caller struct {
	client *http.Client
	// traceparent, unless it is empty, has the requests traced.
	traceparent string
}

func newCaller(b *testing.B) caller {
	transport := &http.Transport{DialContext: stack.DialContext, MaxIdleConnsPerHost: 64}
	b.Cleanup(transport.CloseIdleConnections)
	return caller{client: &http.Client{Transport: transport, Timeout: harness.Patience}}
}

// record is what the rows need of an execution's record.
type record struct {
	ID, Status, Error string
	Result            struct {
		ExitCode     int   `json:"exit_code"`
		Milliseconds int64 `json:"execution_time_ms"`
	}
}

func (c caller) send(ctx context.Context, method, path string, header http.Header, body string) (r record, err error) {
	request, err := http.NewRequestWithContext(ctx, method, gateway+path, strings.NewReader(body))
	if err != nil {
		return r, err
	}
	request.Header = header
	if c.traceparent != "" {
		request.Header.Set("Traceparent", c.traceparent)
	}
	response, err := c.client.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return r, fmt.Errorf("%s %s: status %d: %s (%w)", method, path, response.StatusCode, answer, err)
	}
	err = json.Unmarshal(answer, &r)
	return r, err
}

func (c caller) submit(ctx context.Context, task *harness.Task, script string) (record, error) {
	body := task.Body(script)
	return c.send(ctx, http.MethodPost, "/sandbox/executions", task.Signed(task.Claims("create", "", body)), body)
}

// run times a script from its request to its completed record, by when its output and files are in S3.
// It also returns how long the script itself ran. Any goroutine may use it.
func (c caller) run(ctx context.Context, task *harness.Task, script string) (whole, itself time.Duration, err error) {
	began := time.Now()
	r, err := c.submit(ctx, task, script)
	for err == nil && !(harness.Execution{Status: r.Status}).Ended() {
		r, err = c.send(ctx, http.MethodGet, "/sandbox/executions/"+r.ID+"?wait=60", task.Signed(task.Claims("read", r.ID, "")), "")
	}
	if err == nil && (r.Status != "completed" || r.Result.ExitCode != 0) {
		err = fmt.Errorf("%s: %s with exit code %d: %s", script, r.Status, r.Result.ExitCode, r.Error)
	}
	return time.Since(began), time.Duration(r.Result.Milliseconds) * time.Millisecond, err
}

func (c caller) time(b *testing.B, task *harness.Task, script string) time.Duration {
	b.Helper()
	took, _, err := c.run(b.Context(), task, script)
	must(b, err)
	return took
}
