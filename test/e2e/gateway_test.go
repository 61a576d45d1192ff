//go:build e2e

package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/test/harness"
)

func TestProgressArrivesBeforeTheCallEnds(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]object{"docker": stack.HTTPServer(t), "command": stack.StdioServer(t)} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			session := stack.Create(t, spec).Connect(&mcp.ClientOptions{
				ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { cancel() },
			})
			// The call would take an hour. Only its progress, if it is streamed, ends it.
			call := &mcp.CallToolParams{Name: "echo", Arguments: object{"text": "x", "delay_ms": 3_600_000}}
			call.SetProgressToken("p")
			if _, err := session.CallTool(ctx, call); !errors.Is(err, context.Canceled) {
				t.Fatalf("the call ended with %v, and no progress", err)
			}
		})
	}
}

func TestACallerCannotSteerKnativeOrLeakItsCredential(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t))
	other := stack.Create(t, stack.HTTPServer(t).With(object{"environment": object{"WHO": "the other"}}))
	session, err := stack.Dial(t.Context(), i.MCPPath(), http.Header{
		"Knative-Serving-Namespace": {other.Namespace},
		"Knative-Serving-Revision":  {other.Await("running").Revision},
		"K-Network-Probe":           {"probe"},
		"User-Agent":                {"kube-probe/1.34"},
		"X-Custom":                  {"passes"},
	}, nil)
	must(t, err)
	defer session.Close()

	who, err := session.Text(t.Context(), "env", object{"text": "WHO"})
	must(t, err)
	equal(t, "the instance that answered", who, "")
	headers, err := session.Text(t.Context(), "headers", object{})
	must(t, err)
	contains(t, "the server's headers", headers, "X-Custom:[passes]")
	lacks(t, "the server's headers", headers, stack.Secret)
}

func TestTheGatewayRefusesWhatItCannotRoute(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, object{"type": "url", "endpoint_url": stack.ServeToTenants(t, http.NotFoundHandler())})
	for path, code := range map[string]int{
		"/mcp/" + uuid.NewString() + "/mcp": http.StatusBadGateway,
		"/mcp/not-a-uuid/mcp":               http.StatusNotFound,
		"/mcp/" + i.ID:                      http.StatusNotFound,
		"/mcp/" + i.ID + "/other":           http.StatusNotFound,
		"/mcp/":                             http.StatusNotFound,
	} {
		response, err := stack.Send(t.Context(), http.MethodPost, path, stack.MCPHeader(), harness.Initialize)
		must(t, err)
		equal(t, "the status of "+path, response.Code, code)
	}
	header := stack.MCPHeader()
	header.Set("Expect", "100-continue")
	response, err := stack.Send(t.Context(), http.MethodPost, i.MCPPath(), header, strings.Repeat(" ", 32<<20+1))
	must(t, err)
	response.Expect(t, http.StatusRequestEntityTooLarge)
}

func TestAURLInstanceIsProxiedAndHasNoWorkload(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "key"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		seen := r.Extra.Header.Get("X-Api-Key") + r.Extra.Header.Get("X-Agentarea-Manager-Authorization")
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: seen}}}, nil, nil
	})
	address := stack.ServeToTenants(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	i := stack.Create(t, object{"type": "url", "endpoint_url": address + "/mcp", "headers": object{"X-Api-Key": "k-123"}})

	equal(t, "the status", i.Status, "running")
	equal(t, "the credentials that the server saw", i.Call("key", object{}), "k-123")
	equal(t, "the workload", stack.Kubectl(t, "get", "ksvc,pods,secrets", "-A", "-l", i.Selector(), "-o", "name"), "")

	// A listener of this test's, at a private address that is not allow-listed.
	private, err := stack.Listen("tcp", "10.200.0.1:0")
	must(t, err)
	defer private.Close()
	i.Put(object{"endpoint_url": "http://" + private.Addr().String() + "/mcp"})
	i.Post(harness.Initialize).Expect(t, http.StatusForbidden)
}

// A proxy that closes a request's body when the answer begins loses a few quick streams in a hundred.
func TestQuickStreamsAreNeverCutOff(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.StdioServer(t))
	var clients errgroup.Group
	for range 10 {
		session := i.Connect(nil)
		clients.Go(func() error {
			for range 100 {
				call := &mcp.CallToolParams{Name: "echo", Arguments: object{"text": "x", "delay_ms": 1}}
				call.SetProgressToken("p")
				if _, err := session.CallTool(t.Context(), call); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, clients.Wait())
}
