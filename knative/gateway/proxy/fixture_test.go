package proxy_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

const watched = "test://watched"

// fixture makes servers on the official SDK, and is what outlives them.
type fixture struct {
	// entered and left receive when the tool "hang" begins and is cancelled.
	entered, left chan struct{}
	hangs         atomic.Int64
	latest        atomic.Pointer[mcp.Server]
}

func newFixture() *fixture {
	return &fixture{entered: make(chan struct{}, 2048), left: make(chan struct{}, 2048)}
}

func addTool(s *mcp.Server, name string, run func(context.Context, *mcp.CallToolRequest, string) (string, error)) {
	type arguments struct {
		Text string `json:"text,omitempty"`
	}
	mcp.AddTool(s, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
		text, err := run(ctx, r, args.Text)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
	})
}

func echo(_ context.Context, _ *mcp.CallToolRequest, text string) (string, error) { return text, nil }

const fixtureTools = "add ask echo hang log touch who"

func (f *fixture) server(extraTools ...string) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "fixture", Version: "1"}, &mcp.ServerOptions{
		PageSize:           3,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	f.latest.Store(s)
	s.AddPrompt(&mcp.Prompt{Name: "greet"}, nil)
	s.AddResourceTemplate(&mcp.ResourceTemplate{Name: "any", URITemplate: "test://{name}"}, nil)
	for _, name := range append(extraTools, "echo") {
		addTool(s, name, echo)
	}
	addTool(s, "add", func(_ context.Context, _ *mcp.CallToolRequest, name string) (string, error) {
		addTool(s, name, echo)
		return "", nil
	})
	addTool(s, "who", func(_ context.Context, r *mcp.CallToolRequest, _ string) (string, error) {
		return r.ClientInfo().Name, nil
	})
	addTool(s, "touch", func(ctx context.Context, _ *mcp.CallToolRequest, _ string) (string, error) {
		return "", s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: watched})
	})
	// With a context of their own, messages take the session's stream rather than the call's.
	addTool(s, "log", func(_ context.Context, r *mcp.CallToolRequest, text string) (string, error) {
		return "", r.Session.Log(context.Background(), &mcp.LoggingMessageParams{Level: "info", Data: text}) //nolint:staticcheck // Older revisions log.
	})
	addTool(s, "ask", func(ctx context.Context, r *mcp.CallToolRequest, text string) (string, error) {
		if text == "apart" {
			ctx = context.Background()
		}
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: text, RequestedSchema: map[string]any{"type": "object"}})
		if err != nil {
			return "", err
		}
		return answer.Action, nil
	})
	addTool(s, "hang", func(ctx context.Context, r *mcp.CallToolRequest, _ string) (string, error) {
		f.hangs.Add(1)
		if token := r.Params.GetProgressToken(); token != nil {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1})
		}
		f.entered <- struct{}{}
		<-ctx.Done()
		f.left <- struct{}{}
		return "", ctx.Err()
	})
	return s
}

func streamable(s *mcp.Server, options *mcp.StreamableHTTPOptions) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, options)
}

func (f *fixture) stateful() http.Handler { return streamable(f.server(), nil) }

func (f *fixture) stateless() http.Handler {
	return streamable(f.server(), &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
}

// legacy speaks only HTTP+SSE, at /sse.
func (f *fixture) legacy() http.Handler {
	s, mux := f.server(), http.NewServeMux()
	mux.Handle("/sse", mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s }, nil))
	return mux
}

type withHeader http.Header

func (h withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, h)
	// "GET/POST" pins the stream to one replica and the rest to the other.
	if get, rest, split := strings.Cut(r.Header.Get(replicaHeader), "/"); split {
		if r.Header.Set(replicaHeader, rest); r.Method == http.MethodGet || r.Header.Get(mcpwire.MethodHeader) == mcpwire.MethodListen {
			r.Header.Set(replicaHeader, get)
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

// apart has a client hold its stream on one replica and call on the other.
var apart = http.Header{replicaHeader: {"0/1"}}

// client is a session of the official client.
type client struct {
	*mcp.ClientSession
	p *pod
}

// connect asks for a revision, or for the latest. header and options may be nil.
func (p *pod) connect(version string, header http.Header, options *mcp.ClientOptions) client {
	t := p.w.t
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "ada", Version: "1"}, options).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: p.url, HTTPClient: &http.Client{Transport: withHeader(header)}},
		&mcp.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return client{session, p}
}

func (c client) try(ctx context.Context, tool, text string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: map[string]any{"text": text}})
	if err != nil {
		return "", err
	}
	if text = result.Content[0].(*mcp.TextContent).Text; result.IsError {
		return "", fmt.Errorf("the tool failed: %s", text)
	}
	return text, nil
}

func (c client) call(tool, text string) string {
	c.p.w.t.Helper()
	answer, err := c.try(c.p.w.t.Context(), tool, text)
	must(c.p.w.t, err)
	return answer
}

// tools returns the names on all pages.
func (c client) tools() string {
	c.p.w.t.Helper()
	var names []string
	for tool, err := range c.Tools(c.p.w.t.Context(), nil) {
		must(c.p.w.t, err)
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"raw","version":"1"}}}`

func toolCall(id int, tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{}}}`, id, tool)
}

// begin sends a raw request, with further headers as name and value.
func (p *pod) begin(method, session, body string, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(p.w.t.Context(), method, p.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if session != "" {
		request.Header.Set(mcpwire.SessionHeader, session)
	}
	for n := 0; n < len(header); n += 2 {
		request.Header.Set(header[n], header[n+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return (&http.Client{Timeout: waitTimeout}).Do(request)
}

type answer struct {
	code   int
	header http.Header
	body   string
}

func (p *pod) send(method, session, body string, header ...string) answer {
	p.w.t.Helper()
	response, err := p.begin(method, session, body, header...)
	must(p.w.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(p.w.t, err)
	return answer{response.StatusCode, response.Header, string(content)}
}

func (p *pod) post(session, body string, header ...string) answer {
	p.w.t.Helper()
	return p.send(http.MethodPost, session, body, header...)
}

// session starts a raw session.
func (p *pod) session() string {
	p.w.t.Helper()
	a := p.post("", hello)
	if a.code != http.StatusOK {
		p.w.t.Fatalf("initialize: %+v", a)
	}
	return a.header.Get(mcpwire.SessionHeader)
}
