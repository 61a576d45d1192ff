package rules

import (
	"encoding/json"
	"slices"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// connecting are the methods by which a client connects, stays connected and ends its own calls.
var connecting = []string{
	mcpwire.MethodInitialize, mcpwire.MethodInitialized, mcpwire.MethodDiscover, mcpwire.MethodPing,
	mcpwire.MethodCancelled, mcpwire.MethodProgress, mcpwire.MethodRootsChanged,
}

// capabilityMethods has the capabilities that a caller is shown only if it may send one of their methods.
var capabilityMethods = map[string][]string{
	"prompts": {mcpwire.MethodListPrompts, mcpwire.MethodGetPrompt},
	"resources": {
		mcpwire.MethodListResources, mcpwire.MethodListTemplates, mcpwire.MethodReadResource, mcpwire.MethodSubscribe,
	},
	"completions": {mcpwire.MethodComplete},
	"logging":     {mcpwire.MethodSetLevel},
	"tasks":       {"tasks/get"},
}

// onlyLooks reports whether a message does no more than connect, list, or answer the server.
func onlyLooks(m mcpwire.Message) bool {
	if m.Method == mcpwire.MethodListen {
		return methodToAllow(m) == ""
	}
	_, isList := mcpwire.ListOf(m.Method)
	return m.Kind == mcpwire.Response || isList || slices.Contains(connecting, m.Method)
}

func roleFor(m mcpwire.Message) access.Role {
	if onlyLooks(m) {
		return access.Viewer
	}
	return access.User
}

// CountCalls returns how many of the messages count against a rate limit: all but those that a client connects with.
func CountCalls(messages []mcpwire.Message) (calls int) {
	for _, m := range messages {
		if !onlyLooks(m) && m.Method != mcpwire.MethodSetLevel && m.Method != mcpwire.MethodListen {
			calls++
		}
	}
	return calls
}

// methodToAllow returns what a rule must allow for a message to be sent, or "" if it needs no rule.
func methodToAllow(m mcpwire.Message) string {
	switch m.Method {
	case "", mcpwire.MethodListTools, mcpwire.MethodCallTool, mcpwire.MethodSetLevel:
		return ""
	case mcpwire.MethodListen:
		return methodToListen(mcpwire.AsObject(m.Get("params", "notifications")))
	}
	if slices.Contains(connecting, m.Method) {
		return ""
	}
	return m.Method
}

// methodToListen is methodToAllow for the filter of a subscriptions/listen request.
func methodToListen(filter mcpwire.Object) (method string) {
	for name, value := range filter.All() {
		switch name {
		case "toolsListChanged", "promptsListChanged", "resourcesListChanged":
		case "resourceSubscriptions":
			if string(value) != "null" && (value[0] != '[' || mcpwire.Count(value) > 0) {
				method = mcpwire.MethodSubscribe
			}
		default:
			return mcpwire.MethodListen
		}
	}
	return method
}

// view is an instance as one caller may see and use it.
type view struct {
	caller   access.Caller
	instance access.Instance
}

func (v view) maySend(m mcpwire.Message) bool {
	method := methodToAllow(m)
	if method == "" {
		return v.caller.IsFor(roleFor(m), v.instance)
	}
	return v.caller.MaySend(roleFor(m), v.instance, method)
}

func (v view) mayRequest(method string) bool {
	return v.maySend(mcpwire.Message{Kind: mcpwire.Request, Method: method})
}

func (v view) mayList(tool mcpwire.Object) bool {
	return v.caller.MayList(v.instance, access.Tool{Name: tool.Text("name"), ReadOnly: mcpwire.IsReadOnly(tool)})
}

func (v view) offers(capability string) bool {
	methods, mayBeWithheld := capabilityMethods[capability]
	return !mayBeWithheld || slices.ContainsFunc(methods, v.mayRequest)
}

// capabilities returns those of a server's that the caller can use, so that its client asks for no others.
func (v view) capabilities(all mcpwire.Object) mcpwire.Object {
	offered := all.Without(func(name string) bool { return !v.offers(name) })
	if offered.Get("resources", "subscribe") != nil && !v.mayRequest(mcpwire.MethodSubscribe) {
		return offered.With(json.RawMessage("false"), "resources", "subscribe")
	}
	return offered
}
