package proxy

import (
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
)

type metrics struct {
	methods                 telemetry.Label
	calls, asleep, refusals telemetry.Counter
	callTime                telemetry.Durations
}

func newMetrics(t telemetry.Telemetry, inFlight *inflight.Tracker, bus *peers.Bus) metrics {
	t.CounterFunc("pilotlight_gateway_peer_messages_dropped_total",
		"Messages for other gateway replicas that were dropped, as too many or too large.",
		func() float64 { return float64(bus.Dropped()) })
	t.Gauge("pilotlight_calls_open", "Calls that wait or run.", nil, inFlight.Calls.Total)
	t.Gauge("pilotlight_streams_open", "Clients' streams that only listen.", nil, inFlight.Streams.Total)
	methods := telemetry.NewLabel("method", mcpwire.MethodInitialize, mcpwire.MethodDiscover, mcpwire.MethodPing,
		mcpwire.MethodListen, mcpwire.MethodListTools, mcpwire.MethodCallTool, mcpwire.MethodListPrompts,
		mcpwire.MethodGetPrompt, mcpwire.MethodListResources, mcpwire.MethodReadResource, telemetry.Other)
	outcomes := telemetry.NewLabel("outcome",
		call.OK, call.ToolError, call.Failed, call.Refused, call.Cancelled, call.Broken, call.Forwarded)
	return metrics{
		methods: methods,
		calls:   t.Counter("pilotlight_calls_total", "MCP requests that have ended.", methods, outcomes),
		asleep: t.Counter("pilotlight_calls_asleep_total",
			"MCP requests that were answered while their instance slept on.", methods),
		refusals: t.Refusals(),
		callTime: t.Durations("pilotlight_call_duration_seconds", "How long MCP requests took.",
			telemetry.NewLabel("answered_by", "gateway", "server")),
	}
}
