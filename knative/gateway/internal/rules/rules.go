// Package rules holds a restricted caller to what package access decides: it refuses the messages that the caller
// may not send, and takes out of answers what it may not see. Calls of any other caller do not come here.
package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/lru"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
)

// Why a call was refused, as the log names it.
const (
	reasonAmbiguous  = "ambiguous"
	reasonBatch      = "batch"
	reasonHiddenTool = "hidden_tool"
	reasonMethod     = "method"
	reasonRole       = "role"
)

// Dispatch is the rest of the pipeline.
type Dispatch func(context.Context, *call.Call) (*call.Answer, error)

// Guard stands before the rest of the pipeline.
type Guard struct {
	dispatch Dispatch
	answers  *budget.Budget
	// readOnly holds when each tool was last seen with readOnlyHint.
	readOnly *lru.Cache[sighting, time.Time]
}

// NewGuard returns a guard that counts what it holds of answers against a budget.
func NewGuard(dispatch Dispatch, answers *budget.Budget) *Guard {
	sightings := lru.New[sighting, time.Time](maxSightingBytes, maxWorkspaceSightingBytes)
	return &Guard{dispatch: dispatch, answers: answers, readOnly: sightings}
}

// Dispatch answers a call that has passed RefuseAmbiguous. Unless all of its messages are allowed, none is sent.
func (g *Guard) Dispatch(ctx context.Context, c *call.Call) (*call.Answer, error) {
	v := view{c.Caller, c.Entry.ForRules()}
	for _, m := range c.Messages {
		if role := roleFor(m); !v.caller.IsFor(role, v.instance) {
			c.Reason = reasonRole
			const message = "the role viewer may connect and list, and nothing else"
			return nil, call.RefuseInRPC(http.StatusForbidden, mcpwire.CodeInvalidRequest, message)
		}
		if m.Kind == mcpwire.Notification && !v.maySend(m) {
			c.Reason = reasonMethod
			return nil, call.RefuseInRPC(http.StatusForbidden, mcpwire.CodeMethodNotFound, notAllowed(m))
		}
	}
	readOnly, err := g.findReadOnly(ctx, c, v)
	if err != nil {
		return nil, err
	}
	if refusal := v.refuseRequests(c, readOnly); refusal != nil {
		return refusal, nil
	}
	answer, err := g.dispatch(ctx, c)
	if err != nil {
		return nil, err
	}
	return answer, g.filter(c, answer, edits{keepTool: v.mayList, capabilities: v.capabilities})
}

// refuseRequests answers all of a call's requests if it may not make one of them, and otherwise returns nil.
func (v view) refuseRequests(c *call.Call, readOnly map[string]bool) *call.Answer {
	responses := make([]json.RawMessage, len(c.Requests))
	for n := range c.Requests {
		request := &c.Requests[n]
		responses[n], request.Reason = v.refuse(request.Message, readOnly)
		if responses[n] != nil {
			c.Reason = request.Reason
		}
	}
	if c.Reason == "" {
		return nil
	}
	for n := range c.Requests {
		request := &c.Requests[n]
		request.Outcome = call.Refused
		if responses[n] == nil {
			const message = "not sent, since another request of the batch was refused"
			responses[n] = mcpwire.NewError(request.ID, mcpwire.CodeInvalidRequest, message).JSON()
			request.Reason = reasonBatch
		}
	}
	return c.Reply(http.StatusOK, responses...)
}

// refuse returns the response that a server would give if it lacked what is hidden, or nil for an allowed request.
func (v view) refuse(request mcpwire.Message, readOnly map[string]bool) (response json.RawMessage, reason string) {
	if request.Method == mcpwire.MethodCallTool {
		name := request.Text("params", "name")
		if v.caller.MayCall(v.instance, access.Tool{Name: name, ReadOnly: readOnly[name]}) {
			return nil, ""
		}
		message := fmt.Sprintf("unknown tool %q", name)
		return mcpwire.NewError(request.ID, mcpwire.CodeInvalidParams, message).JSON(), reasonHiddenTool
	}
	if v.maySend(request) {
		return nil, ""
	}
	// A client that is shown a capability asks for its lists, and may give up at an error.
	if l, isList := mcpwire.ListOf(request.Method); isList && v.offers(l.Feature) {
		return emptyList(request, l.Items), reasonMethod
	}
	return mcpwire.NewError(request.ID, mcpwire.CodeMethodNotFound, notAllowed(request)).JSON(), reasonMethod
}

func notAllowed(m mcpwire.Message) string {
	return fmt.Sprintf("no rule of this credential allows %q; an admin can add it to the credential's methods",
		methodToAllow(m))
}

func emptyList(request mcpwire.Message, items string) json.RawMessage {
	var result mcpwire.Object
	if request.Get("params", "_meta", mcpwire.MetaVersion) != nil {
		result = mcpwire.AsObject(json.RawMessage(`{"resultType":"complete","ttlMs":0,"cacheScope":"private"}`))
	}
	return mcpwire.NewResult(request.ID, result.With(json.RawMessage("[]"), items).JSON()).JSON()
}
