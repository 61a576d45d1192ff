// Package call has the nouns of the gateway's pipeline: the Call that goes down it,
// and the Answer or the error that comes back. It decides nothing.
package call

import (
	"errors"
	"net/http"
	"slices"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
)

// Call is a client's HTTP request, parsed. Only the request's goroutine uses it.
type Call struct {
	Caller access.Caller
	// Entry is the instance that is called. It is nil if there is none, as when a workspace's endpoint answers
	// by itself. Workspace may then say where the call was sent.
	Entry     *directory.Entry
	Workspace string

	Method string
	Query  string
	// Header is what a server may see of the client's header.
	Header http.Header
	Body   []byte

	Messages []mcpwire.Message
	Batch    bool
	// Requests are those of the messages that expect an answer.
	Requests []Request
	// Invalid says why a POST holds no messages. A server that keeps its own sessions still gets the body.
	Invalid error

	// Sent says that something has left for the server on the call's behalf.
	Sent bool
	// Reason is the log's word for why the gateway refused the call, if it did.
	Reason string

	releases []func()
}

// Request is a JSON-RPC request, and what became of it.
type Request struct {
	mcpwire.Message
	// Outcome is empty until the request is answered.
	Outcome string
	// Reason is set where it differs among a batch's requests.
	Reason string
}

// The outcomes of a request, as the log names them.
const (
	OK        = "ok"
	ToolError = "tool_error" // a result with isError
	Failed    = "error"      // a JSON-RPC error, or the server's HTTP error
	Refused   = "refused"    // by the gateway
	Cancelled = "cancelled"  // or the client hung up
	Broken    = "broken"     // it may have run, and no answer came
	Forwarded = "forwarded"  // the gateway did not read the answer
)

// Parse gives the call its body, and a POST its messages.
func (c *Call) Parse(body []byte) {
	c.Body = body
	if c.Method != http.MethodPost {
		return
	}
	var err error
	c.Messages, c.Batch, err = mcpwire.Parse(body)
	for _, m := range c.Messages {
		if m.Kind == mcpwire.Request {
			c.Requests = append(c.Requests, Request{Message: m})
		}
	}
	switch {
	case mcpwire.MediaType(c.Header) != "application/json":
		c.Invalid = Refuse(http.StatusUnsupportedMediaType, "Content-Type must be application/json")
	case errors.Is(err, mcpwire.ErrSyntax):
		c.Invalid = RefuseInRPC(http.StatusBadRequest, mcpwire.CodeParseError, "body: "+err.Error())
	case err != nil:
		c.Invalid = RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidRequest, "body: "+err.Error())
	}
}

// Is reports whether the body is one request, of that method.
func (c *Call) Is(method string) bool {
	return !c.Batch && len(c.Requests) == 1 && c.Requests[0].Method == method
}

// Listens reports whether the call asks for a stream that only listens.
func (c *Call) Listens() bool { return c.Method == http.MethodGet || c.Is(mcpwire.MethodListen) }

// Settle records a response, and returns the request that it answers, or nil.
func (c *Call) Settle(response mcpwire.Message) *Request {
	for n := range c.Requests {
		request := &c.Requests[n]
		if request.Outcome != "" || len(c.Requests) > 1 && request.Key() != response.Key() {
			continue
		}
		switch {
		case response.Failed():
			request.Outcome = Failed
		case request.Method == mcpwire.MethodCallTool && string(response.Get("result", "isError")) == "true":
			request.Outcome = ToolError
		default:
			request.Outcome = OK
		}
		return request
	}
	return nil
}

// Pending reports whether a request still waits for its answer.
func (c *Call) Pending() bool {
	return slices.ContainsFunc(c.Requests, func(r Request) bool { return r.Outcome == "" })
}

// Defer is like defer, for what must last until the answer has been written.
func (c *Call) Defer(release func()) { c.releases = append(c.releases, release) }

// Charge counts n bytes against an account until the call is released, or returns budget.ErrFull.
func (c *Call) Charge(account budget.Account, n int) error {
	hold := account.Hold()
	c.Defer(hold.Release)
	return hold.Add(n)
}

// Release runs what has been deferred, the latest first.
func (c *Call) Release() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
	c.releases = nil
}
