package catalog

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// ContextHeader names the caller anew in every call, so no answer to it is worth keeping.
const ContextHeader = "X-Agentarea-Context"

// maxHelloBytes bounds what is decoded, which takes many times its size in memory.
const maxHelloBytes = 64 << 10

// Caller is all that a server is told about a client, and could choose its answers by.
type Caller struct {
	version   string
	stateless bool
	// hello is the params of initialize, or a stateless request's _meta.
	hello        json.RawMessage
	capabilities map[string]any
	// identity holds the headers, the query and the unknown fields. It may hold credentials.
	identity map[string]any
}

// SessionCaller describes the client that sent initialize with these params.
// It reports false if only the server can judge them.
func SessionCaller(i *instance.Instance, server upstream.Server, params json.RawMessage) (Caller, bool) {
	return describe(i, server, Caller{hello: params}, "protocolVersion", "capabilities", "clientInfo")
}

// StatelessCaller is SessionCaller for a request of a stateless revision.
func StatelessCaller(i *instance.Instance, server upstream.Server, request mcpwire.Message) (Caller, bool) {
	c, ok := describe(i, server, Caller{stateless: true, hello: request.Get("params", "_meta")},
		mcpwire.MetaVersion, mcpwire.MetaCapabilities, mcpwire.MetaClientInfo)
	return c, ok && c.version == server.Header.Get(mcpwire.VersionHeader) &&
		request.Method == server.Header.Get(mcpwire.MethodHeader)
}

// Anonymous describes a client that says nothing about itself but its protocol revision.
func Anonymous(version string) Caller { return withCapabilities(version, `{}`) }

func withCapabilities(version, capabilities string) Caller {
	c := Caller{version: version, stateless: version >= mcpwire.StatelessVersion}
	names := []string{"protocolVersion", "capabilities", "clientInfo"}
	if c.stateless {
		names = []string{mcpwire.MetaVersion, mcpwire.MetaCapabilities, mcpwire.MetaClientInfo}
	}
	c.hello = mcpwire.Object{}.With(mcpwire.Quote(version), names[0]).With(json.RawMessage(capabilities), names[1]).
		With(json.RawMessage(`{"name":"pilotlight-catalog","version":"1"}`), names[2]).JSON()
	_ = json.Unmarshal([]byte(capabilities), &c.capabilities) // They are this package's constants.
	return c
}

// Hello is what the caller tells a server about itself.
func (c Caller) Hello() json.RawMessage { return c.hello }

// Identified reports whether the caller says more than its revision and capabilities.
func (c Caller) Identified() bool { return len(c.identity) > 0 }

// describe completes c from its hello, whose members have the given names.
func describe(
	i *instance.Instance, server upstream.Server, c Caller, version, capabilities, info string,
) (Caller, bool) {
	hello := mcpwire.AsObject(c.hello)
	c.version, c.identity = hello.Text(version), map[string]any{}
	if len(c.hello) > maxHelloBytes || c.version == "" || hello.Text(info, "name") == "" {
		return c, false
	}
	decoder := json.NewDecoder(bytes.NewReader(hello.Get(capabilities)))
	decoder.UseNumber() // Numbers that differ only in their last digits must not share an entry.
	if decoder.Decode(&c.capabilities) != nil || c.capabilities == nil {
		return c, false
	}
	// The Python SDK spells "none" in these ways.
	for name, value := range c.capabilities {
		members, ok := value.(map[string]any)
		if value == nil || ok && len(members) == 0 && (name == "experimental" || name == "extensions") {
			delete(c.capabilities, name)
		}
	}
	for name, value := range hello.All() {
		if name != version && name != capabilities && name != info && !incidental(name, value) {
			c.identity["field "+name] = []byte(value)
		}
	}
	if i.Spec.Transport() == spec.OverStdio {
		return c, true // Headers end at the bridge.
	}
	for name, values := range server.Header {
		if identifies(name, values) {
			c.identity["header "+name] = []byte(strings.Join(values, "\n"))
		}
	}
	if server.URL.RawQuery != "" {
		c.identity["query"] = []byte(server.URL.RawQuery)
	}
	return c, server.Header[ContextHeader] == nil
}

// identifies reports whether a header could tell a server who is calling. Any does that is not known not to.
func identifies(name string, values []string) bool {
	switch name {
	case "Accept", "Content-Type", "User-Agent", "Cache-Control", "Pragma", "Priority", "Via", "Sec-Fetch-Mode",
		mcpwire.SessionHeader, mcpwire.VersionHeader, mcpwire.MethodHeader, mcpwire.ResumeHeader,
		"Traceparent", "Tracestate", "B3", "Sentry-Trace", "X-Request-Id", "X-Correlation-Id",
		"X-Amzn-Trace-Id", "X-Cloud-Trace-Context":
		return false
	case "Accept-Language": // Node's fetch always sends it.
		return !slices.Equal(values, []string{"*"})
	}
	return !strings.HasPrefix(name, "X-B3-")
}

// incidental reports whether a member of params or _meta has no bearing on the answer.
func incidental(name string, value json.RawMessage) bool {
	if name == "_meta" {
		for name, value := range mcpwire.AsObject(value).All() {
			if name == "_meta" || !incidental(name, value) {
				return false
			}
		}
		return true
	}
	return name == "progressToken" || name == "traceparent" || name == "tracestate"
}

// IsPlainList reports whether a request is for one of a catalog's lists, with no more than a cursor.
// A stateless request's _meta is not judged here, since it is part of its Caller.
func IsPlainList(request mcpwire.Message, stateless bool) bool {
	for name, value := range mcpwire.AsObject(request.Get("params")).All() {
		cursor := name == "cursor" && (value[0] == '"' || string(value) == "null")
		if !cursor && (name != "_meta" || !stateless && !incidental(name, value)) {
			return false
		}
	}
	return slices.ContainsFunc(lists, func(l mcpwire.List) bool { return l.Method == request.Method })
}

// key names the caller's entry without giving its credentials away.
func (c Caller) key(i *instance.Instance) string {
	identity := c.identity
	if len(identity) == 0 {
		identity = nil
	}
	return i.Digest("catalog", encode([]any{c.stateless, c.version, c.capabilities, identity}))
}

// standardCapabilities is everything that the protocol itself lets a client offer.
const standardCapabilities = `{"roots":{"listChanged":true},` +
	`"sampling":{"context":{},"tools":{}},"elicitation":{"form":{},"url":{}}}`

// commonKey names the entry of a server that answers alike with none of the standard
// capabilities and with all. It is "" for a caller that says anything beyond those.
func (c Caller) commonKey() string {
	for name := range c.capabilities {
		if name != "roots" && name != "sampling" && name != "elicitation" {
			return ""
		}
	}
	if c.Identified() || c.stateless != (c.version >= mcpwire.StatelessVersion) ||
		!slices.Contains(recordedVersions, c.version) {
		return ""
	}
	return "common " + c.version
}
