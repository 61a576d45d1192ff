package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/instance"
)

// Client is who sent one HTTP request, and in which session.
type Client struct {
	endpoint  *Endpoint
	caller    access.Caller
	workspace string
	// searches says that the client has asked for the two tools in place of all.
	searches bool
	// session is nil until initialize has been answered.
	session *session.Session
}

// Admit checks a request as a whole, and finds its session.
func (e *Endpoint) Admit(ctx context.Context, c *call.Call) (*Client, error) {
	client := &Client{endpoint: e, caller: c.Caller, workspace: c.Workspace}
	var err error
	if client.searches, err = wantsSearch(c.Query); err != nil {
		return nil, err
	}
	id, version := c.Header.Get(mcpwire.SessionHeader), c.Header.Get(mcpwire.VersionHeader)
	switch {
	case !slices.Contains([]string{http.MethodGet, http.MethodPost, http.MethodDelete}, c.Method):
		return nil, call.RefuseUnknownMethod()
	case c.Invalid != nil:
		return nil, c.Invalid
	case c.Is(mcpwire.MethodInitialize):
		return client, nil
	case id == "" && c.Method == http.MethodGet:
		return nil, call.RefuseOutsideSession()
	case id == "":
		// This is how an older server answers, so a client of a revision without sessions falls back to initialize.
		return nil, call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidRequest,
			mcpwire.SessionHeader+": is missing; this endpoint has sessions, so send initialize first")
	}
	if client.session, err = e.Sessions.FindParent(ctx, c.Workspace, c.Caller, id); err != nil {
		return nil, err
	}
	if version != "" && !mcpwire.HasSessions(version) {
		message := mcpwire.VersionHeader + ": this session speaks " + client.session.Version
		return nil, call.Refuse(http.StatusBadRequest, message)
	}
	if c.Batch && client.session.Version > mcpwire.LastBatchVersion {
		return nil, call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidRequest,
			"body: revisions after "+mcpwire.LastBatchVersion+" have no batches")
	}
	return client, nil
}

// wantsSearch refuses any other query, since none reaches a server.
func wantsSearch(rawQuery string) (bool, error) {
	query, err := url.ParseQuery(rawQuery)
	tools := strings.Join(query["tools"], ",")
	if err != nil || len(query) > 1 || len(query) == 1 && tools != "search" && tools != "all" {
		return false, call.Refuse(http.StatusBadRequest, "query: the only options are tools=search and tools=all")
	}
	return tools == "search", nil
}

func invalidParams(format string, args ...any) error {
	return call.RefuseInRPC(http.StatusOK, mcpwire.CodeInvalidParams, fmt.Sprintf(format, args...))
}

// Serve takes a GET, a DELETE or one message. It returns the endpoint's own answer,
// or else has made c a call to one instance, and returns its route.
func (cl *Client) Serve(ctx context.Context, c *call.Call) (*call.Answer, *Route, error) {
	route, err := cl.route(ctx, c)
	if route != nil || err != nil {
		return nil, route, err
	}
	answer, err := cl.answer(ctx, c)
	return answer, nil, err
}

// answer serves what concerns no one instance.
func (cl *Client) answer(ctx context.Context, c *call.Call) (*call.Answer, error) {
	switch {
	case c.Method == http.MethodGet:
		return cl.listen(ctx, c)
	case c.Method == http.MethodDelete:
		return &call.Answer{Status: http.StatusOK}, cl.end(ctx)
	case len(c.Requests) == 0:
		return c.Reply(http.StatusAccepted), cl.notify(ctx, c.Messages[0])
	}
	if err := cl.count(&cl.endpoint.InFlight.Calls, c); err != nil {
		return nil, err
	}
	request := c.Messages[0]
	result, err := cl.result(ctx, request)
	if err != nil {
		return nil, err
	}
	if len(result) > mcpwire.SmallBodyBytes {
		if err := c.Charge(cl.endpoint.InFlight.Answers.For(cl.workspace), len(result)); err != nil {
			return nil, err
		}
	}
	// Reply would parse the whole of a long list, only to learn that it is a result.
	c.Requests[0].Outcome = call.OK
	answer := call.JSON(http.StatusOK, mcpwire.NewResult(request.ID, result).JSON())
	if request.Method == mcpwire.MethodInitialize {
		answer.Header.Set(mcpwire.SessionHeader, cl.session.ID)
	}
	return answer, nil
}

func (cl *Client) result(ctx context.Context, request mcpwire.Message) (json.RawMessage, error) {
	switch request.Method {
	case mcpwire.MethodInitialize:
		return cl.initialize(ctx, request.Get("params"))
	case mcpwire.MethodPing:
		return json.RawMessage("{}"), nil
	case mcpwire.MethodSetLevel:
		if !cl.session.CanDefer(request) {
			return nil, invalidParams("params.level: must be one of %s", strings.Join(session.Levels(), ", "))
		}
		cl.session.Succeeded(ctx, request)
		return json.RawMessage("{}"), nil
	case mcpwire.MethodCallTool: // Any other tool has a route.
		return cl.search(ctx, mcpwire.AsObject(request.Get("params", "arguments")))
	}
	for l := range lists {
		if lists[l].Method == request.Method {
			return cl.list(ctx, l, request)
		}
	}
	return nil, call.RefuseInRPC(http.StatusOK, mcpwire.CodeMethodNotFound,
		"a workspace's endpoint cannot tell which server this method is for; send it to the instance's own address")
}

// count holds what the endpoint answers itself to the limits, as if it were one more instance of the workspace.
func (cl *Client) count(counter *inflight.Counter, c *call.Call) error {
	own := &instance.Instance{ID: "endpoint of " + cl.workspace, WorkspaceID: cl.workspace}
	counted := &call.Call{Entry: &directory.Entry{Instance: own}}
	c.Defer(counted.Release)
	return counter.Add(counted)
}
