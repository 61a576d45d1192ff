// Package demo shows Pilotlight's two jobs on an installation that is already running: a real MCP server
// from npm answers, sleeps and wakes for the next call, and a task's files, repository and dependencies
// outlive its sandbox.
package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/internal/clock"
)

const (
	// A fixed id makes the demo repeatable: creating the same instance again is harmless.
	instanceID = "0f11e5f5-de30-4000-8000-000000000001"
	server     = "@modelcontextprotocol/server-filesystem"
	tool       = "list_allowed_directories"
	idle       = "10s"

	// PodSelector selects the pods of the demo's instance.
	PodSelector = "mcp.agentarea.io/instance-id=" + instanceID
	// Path is the instance's path in the REST API.
	Path = "/instances/" + instanceID

	actTimeout   = 5 * time.Minute
	pollInterval = 2 * time.Second
)

// Demo is an installation to show.
type Demo struct {
	URL    string
	Secret string
	// Pods returns the names of the pods in a namespace that match PodSelector, and are not stopping.
	Pods func(ctx context.Context, namespace string) ([]string, error)
	Out  io.Writer
}

// Instance is what the API says about the demo's instance.
type Instance struct {
	Mode      string `json:"mode"`
	Namespace string `json:"namespace"`
	Slug      string `json:"slug"`
}

// Run plays the demo, and leaves its instance in place.
func (d Demo) Run(ctx context.Context) (Instance, error) {
	fmt.Fprintf(d.Out, "\n1. Register `npx -y %s /tmp`, to sleep after %s\n", server, idle)
	instance, err := d.register(ctx)
	if err != nil {
		return instance, fmt.Errorf("register the server: %w", err)
	}
	fmt.Fprintf(d.Out, "   It is the Knative Service %s/%s, in %s mode.\n", instance.Namespace, instance.Slug, instance.Mode)

	fmt.Fprintf(d.Out, "\n2. Call %s with the official MCP client\n", tool)
	if _, err := d.call(ctx); err != nil {
		return instance, err
	}

	fmt.Fprintln(d.Out, "\n3. Leave it alone until its pods reach zero (about half a minute)")
	if err := d.awaitSleep(ctx, instance.Namespace); err != nil {
		return instance, err
	}

	fmt.Fprintln(d.Out, "\n4. Call it again")
	wake, err := d.call(ctx)
	if err != nil {
		return instance, err
	}
	fmt.Fprintf(d.Out, "\nWoke from zero in %.1f s: a new pod, the server's start, the MCP handshake and the call.\n", wake.Seconds())
	return instance, nil
}

func (d Demo) register(ctx context.Context) (instance Instance, err error) {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	body, err := json.Marshal(map[string]any{
		"instance_id": instanceID, "service_name": instanceID, "name": "Filesystem", "workspace_id": "demo",
		"json_spec": map[string]any{
			"type": "command", "command": "npx", "args": []string{"-y", server, "/tmp"},
			"lazy_provisioning": true, "idle_timeout": idle,
		},
	})
	if err != nil {
		return instance, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL+"/instances", bytes.NewReader(body))
	if err != nil {
		return instance, err
	}
	request.Header.Set("Content-Type", "application/json")
	if body, err = send(d.client("Authorization"), request); err != nil {
		return instance, err
	}
	return instance, json.Unmarshal(body, &instance)
}

// send returns the body of a successful answer.
func send(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", request.Method, request.URL.Path, response.Status, body)
	}
	return body, err
}

// call opens a session, calls the tool, and closes the session so that nothing keeps the pod awake.
func (d Demo) call(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	start := time.Now()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "pilotlight-demo", Version: "1"}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{
			Endpoint:   d.URL + "/mcp/" + instanceID + "/mcp",
			HTTPClient: d.client("X-AgentArea-Manager-Authorization"),
		}, nil)
	if err != nil {
		return 0, fmt.Errorf("connect to the server: %w; GET %s%s has its status", err, d.URL, Path)
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: map[string]any{}})
	if err != nil {
		return 0, fmt.Errorf("call %s: %w", tool, err)
	}
	took := time.Since(start)

	var words []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			words = append(words, strings.Fields(text.Text)...)
		}
	}
	answer := strings.Join(words, " ")
	if result.IsError {
		return 0, fmt.Errorf("%s failed: %s", tool, answer)
	}
	fmt.Fprintf(d.Out, "   %5.1fs  %s\n", took.Seconds(), answer)
	return took, nil
}

func (d Demo) awaitSleep(ctx context.Context, namespace string) error {
	start := time.Now()
	for shown := -1; time.Since(start) < actTimeout; {
		pods, err := d.Pods(ctx, namespace)
		if err != nil {
			return err
		}
		if len(pods) != shown {
			shown = len(pods)
			fmt.Fprintf(d.Out, "   %5.1fs  pods: %d %s\n", time.Since(start).Seconds(), shown, strings.Join(pods, " "))
		}
		// This waits at zero too, since Knative still sends calls to a pod that has only just begun to stop.
		if !clock.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
		if shown == 0 {
			return nil
		}
	}
	return fmt.Errorf("the server is still awake after %s; is another client connected to it?", actTimeout)
}

func (d Demo) client(header string) *http.Client {
	return &http.Client{Transport: bearer{header: header, secret: d.Secret}}
}

type bearer struct{ header, secret string }

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(b.header, "Bearer "+b.secret)
	return http.DefaultTransport.RoundTrip(request)
}
