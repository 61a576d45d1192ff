package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/internal/usage"
	"github.com/agentarea/pilotlight/knative/spec"
)

const (
	// maxLoggedName bounds a method's or a tool's name in the log.
	maxLoggedName = 128
	// Anybody can be refused, so these bound the lines about requests with no valid credential.
	strangerLinesPerSecond, strangerLinesAtOnce = 100, 1000
)

// record logs, counts and traces each of the call's requests, once. It names no argument, header or session.
func (r *reply) record() {
	c, outcome := r.call, r.sharedOutcome()
	for _, request := range append(c.Requests, unanswerable(c)...) {
		if request.Outcome == "" {
			request.Outcome, request.Reason = outcome, c.Reason
		}
		r.proxy.recordRequest(r.ctx, c, request, time.Since(r.began), r.status)
	}
	if len(c.Requests) == 0 && c.Reason != "" {
		r.proxy.logRefusal(c, "", r.status, outcome)
	}
	c.Requests, c.Reason = nil, ""
}

// sharedOutcome returns the outcome of the requests that have none of their own.
func (r *reply) sharedOutcome() string {
	plainBody := r.status != 0 && !r.events
	switch {
	case r.outcome != "":
		return r.outcome
	case r.status >= http.StatusBadRequest:
		return call.Failed
	case r.ctx.Err() != nil && !plainBody: // A client may hang up as soon as it has a plain body.
		return call.Cancelled
	}
	return call.Forwarded
}

// unanswerable returns what has gone to a server, and may have run there, although it is no JSON-RPC request:
// a tool call without an id, say, or a body that the gateway cannot parse.
func unanswerable(c *call.Call) (calls []call.Request) {
	if !c.Sent || c.Reason != "" {
		return nil
	}
	if c.Invalid != nil && len(c.Messages) == 0 {
		return []call.Request{{}}
	}
	for _, m := range c.Messages {
		if m.Kind == mcpwire.Notification && !strings.HasPrefix(m.Method, "notifications/") {
			calls = append(calls, call.Request{Message: m})
		}
	}
	return calls
}

// logRefusal writes the line of a refused HTTP request in which the gateway has read no JSON-RPC request.
func (p *Proxy) logRefusal(c *call.Call, target string, status int, outcome string) {
	if c.Caller.Kind == "" && !p.strangers.Allow() {
		return
	}
	var first mcpwire.Message
	if len(c.Messages) > 0 {
		first = c.Messages[0]
	}
	workspace, id := whereTo(c)
	p.log.LogAttrs(context.Background(), slog.LevelInfo, "refusal", slog.Any("caller", c.Caller),
		slog.String("workspace", workspace), slog.String("instance", cmp.Or(id, target)),
		slog.String("http_method", shorten(c.Method)),
		slog.String("method", shorten(first.Method)), slog.String("tool", toolOf(first)),
		slog.String("outcome", outcome), slog.Int("status", status), slog.String("reason", c.Reason))
}

// targetOf returns the id or the known slug by which a request names an instance. Other text may be a stray secret.
func (p *Proxy) targetOf(r *http.Request) string {
	path, toInstance := strings.CutPrefix(r.URL.Path, "/mcp/")
	name, _, _ := strings.Cut(path, "/")
	if toInstance && (spec.IsUUID(name) || p.instances.Knows(name)) {
		return name
	}
	return ""
}

func (p *Proxy) recordRequest(ctx context.Context, c *call.Call, request call.Request, took time.Duration, status int) {
	method, outcome, metrics := shorten(request.Method), request.Outcome, p.metrics
	workspace, id := whereTo(c)
	asleep, answeredBy := c.Entry != nil && c.Entry.Current().Phase.Asleep(), "gateway"
	if c.Sent {
		answeredBy = "server"
	}
	tool := toolOf(request.Message)

	metrics.calls.Add(1, method, outcome)
	metrics.callTime.Observe(took, answeredBy)
	if asleep && !c.Sent && outcome != call.Refused && outcome != call.Cancelled {
		metrics.asleep.Add(1, method)
	}
	if p.usage != nil && c.Entry != nil && usage.IsCall(method, status) {
		failed := outcome != call.OK && outcome != call.Forwarded && outcome != call.Cancelled
		p.usage.CountFor(c.Caller, c.Entry.Instance, failed)
	}
	var reason slog.Attr // A handler leaves out an empty one.
	if request.Reason != "" {
		reason = slog.String("reason", request.Reason)
	}
	p.log.LogAttrs(context.Background(), slog.LevelInfo, "call", slog.Any("caller", c.Caller),
		slog.String("workspace", workspace), slog.String("instance", id),
		slog.String("method", method), slog.String("tool", tool),
		slog.String("outcome", outcome), slog.Int("status", status),
		slog.Float64("duration_ms", float64(took.Microseconds())/1000),
		slog.Bool("forwarded", c.Sent), slog.Bool("woke", c.Sent && asleep), reason)

	span := telemetry.SpanOf(ctx)
	if !span.Recording() {
		return
	}
	span.Answered(status)
	span.FailIf(outcome == call.Failed || outcome == call.Broken)
	span.Set("pilotlight.workspace", workspace)
	span.Set("pilotlight.instance", id)
	span.Set("pilotlight.answered_by", answeredBy)
	if !c.Batch {
		span.Rename("mcp " + metrics.methods.Bound(method))
		span.Set("mcp.method.name", method)
		span.Set("gen_ai.tool.name", tool)
		span.Set("pilotlight.outcome", outcome)
	}
}

func whereTo(c *call.Call) (workspace, instanceID string) {
	if c.Entry == nil {
		return shorten(c.Workspace), ""
	}
	return c.Entry.WorkspaceID, c.Entry.ID
}

func toolOf(m mcpwire.Message) string {
	if m.Method != mcpwire.MethodCallTool {
		return ""
	}
	return shorten(m.Text("params", "name"))
}

func shorten(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxLoggedName)], "")
}
