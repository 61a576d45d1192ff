package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// shelf makes servers for the tests of rules, and notes which tools have run. Those named get_* are read-only.
type shelf struct {
	mu  sync.Mutex
	ran []string
}

const shelfTools = "drop get_a get_secret get_z put"

func (f *shelf) server() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "shelf", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	s.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "hello"}, nil
	})
	s.AddResource(&mcp.Resource{Name: "notes", URI: "test://notes"},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "noted"}}}, nil
		})
	for name := range strings.FieldsSeq(shelfTools) {
		tool := &mcp.Tool{
			Name: name, InputSchema: map[string]any{"type": "object"},
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: strings.HasPrefix(name, "get_")},
		}
		s.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.ran = append(f.ran, name)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name}}}, nil
		})
	}
	return s
}

func (f *shelf) serve(options mcp.StreamableHTTPOptions) func() http.Handler {
	return func() http.Handler { return streamable(f.server(), &options) }
}

func (f *shelf) stateful() http.Handler { return streamable(f.server(), nil) }

// takeRan returns the tools that have run since it was last asked.
func (f *shelf) takeRan() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	ran := strings.Join(f.ran, " ")
	f.ran = nil
	return ran
}

// deployURL creates a url instance for a handler, at a path.
func (w *world) deployURL(handler http.Handler, path string, edits ...func(*instance.Instance)) *pod {
	remote := httptest.NewServer(handler)
	w.t.Cleanup(func() { _ = remote.Config.Close() })
	atURL := func(i *instance.Instance) { i.Spec = spec.Spec{Type: spec.URL, URL: remote.URL + path} }
	return w.deploy(nil, append(edits, atURL)...)
}

func rpcRequest(method string) string { return `{"jsonrpc":"2.0","id":7,"method":"` + method + `"}` }

// awaitLine waits for a line of the audit log: its message, caller's name, method, tool, outcome, status and reason.
func (w *world) awaitLine(want string) {
	w.t.Helper()
	eventually(w.t, "the line "+want, func() bool {
		for line := range strings.Lines(w.logged()) {
			var l struct {
				Msg, Method, Tool, Outcome, Reason string
				Caller                             struct{ Name string }
				Status                             int
			}
			must(w.t, json.Unmarshal([]byte(line), &l))
			text := fmt.Sprintln(l.Msg, l.Caller.Name, l.Method, l.Tool, l.Outcome, l.Status, l.Reason)
			if strings.Join(strings.Fields(text), " ") == want {
				return true
			}
		}
		return false
	})
}
