// Package dispatch decides who answers a call: the gateway itself, from the catalog and its
// sessions, or the instance's server, through its backend. Only real work goes to a server that sleeps.
package dispatch

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/backend"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/gateway/stateless"
	"github.com/agentarea/pilotlight/knative/gateway/streams"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Dispatcher answers calls. All its fields must be set.
type Dispatcher struct {
	Log       *slog.Logger
	Instances *directory.Directory
	InFlight  *inflight.Tracker
	Backends  *backend.Backends
	Catalogs  *catalog.Cache
	Sessions  *session.Registry
	Streams   *streams.Registry
	Hub       *stateless.Hub
	// Draining ends when the streams that only listen are to move to another replica.
	Draining context.Context
}

// Dispatch returns a call's answer, which can be read until the call is released.
func (d *Dispatcher) Dispatch(ctx context.Context, c *call.Call) (*call.Answer, error) {
	ctx = postgres.WithWorkspace(ctx, c.Entry.WorkspaceID)
	ctx = call.WithMessages(ctx, c.Messages)
	if parent := session.ParentOf(ctx); parent != nil {
		return d.asChild(ctx, c, parent)
	}
	post := c.Method == http.MethodPost
	if post || !mediated(c.Entry.Instance) {
		started, err := d.Backends.Await(ctx, c.Entry)
		if err != nil {
			return nil, err
		}
		c.Entry = started
	}
	ctx = d.Backends.WithDeadline(ctx, c)

	sessionID := c.Header.Get(mcpwire.SessionHeader)
	switch {
	case !mediated(c.Entry.Instance):
		return d.forward(ctx, c)
	case c.Invalid != nil:
		return nil, c.Invalid
	case post && isStateless(c):
		return d.stateless(ctx, c)
	case c.Is(mcpwire.MethodInitialize):
		return d.initialize(ctx, c)
	case sessionID != "":
		return d.inSession(ctx, c, sessionID)
	case post:
		return d.work(ctx, c, "") // Some servers need no handshake. The others will say so.
	}
	return nil, call.RefuseOutsideSession()
}

// mediated reports whether the gateway keeps an instance's sessions. A url instance
// has no pod to spare, and only needs that if it speaks the HTTP+SSE transport.
func mediated(i *instance.Instance) bool {
	path, _, _ := strings.Cut(i.Spec.URL, "?")
	return !i.Spec.Passthrough && (i.Spec.Source() != spec.FromRemote || strings.HasSuffix(path, "/sse"))
}

// sleeps reports whether an instance scales to zero while the gateway answers handshakes and lists for it.
func sleeps(i *instance.Instance) bool {
	return i.Mode == spec.Serverless && i.Spec.Source() != spec.FromRemote && !i.Spec.Passthrough
}

func isAsleep(c *call.Call) bool { return c.Entry.Current().Phase.Asleep() }

// forward serves an instance that keeps its own sessions.
func (d *Dispatcher) forward(ctx context.Context, c *call.Call) (*call.Answer, error) {
	var err error
	if c.Listens() {
		ctx, err = d.UntilDrain(ctx, c), d.InFlight.Streams.Add(c)
	} else {
		err = d.Backends.Admit(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return d.Backends.Forward(ctx, c)
}

// work sends a call outside any session that the gateway keeps, and follows what the server announces around it.
func (d *Dispatcher) work(ctx context.Context, c *call.Call, serverSession string) (*call.Answer, error) {
	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	d.followServer(ctx, c)
	return d.send(ctx, c, serverSession)
}

// send is like work, but does not follow the server's streams. It is for a call that must not delay sleep, as a list.
func (d *Dispatcher) send(ctx context.Context, c *call.Call, serverSession string) (*call.Answer, error) {
	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	answer, err := d.Backends.Send(ctx, c, serverSession)
	if err != nil {
		return nil, err
	}
	answer.Observe(func(m call.Received) {
		if m.ChangedFeature() != "" {
			d.Catalogs.Outdate(context.WithoutCancel(ctx), c.Entry.ID)
		}
	})
	return answer, nil
}

// followServer keeps the server's notification streams open during a call, and for the linger after it.
func (d *Dispatcher) followServer(ctx context.Context, c *call.Call) {
	entry := c.Entry
	c.Defer(d.Hub.Begin(ctx, entry.Instance, func() upstream.Server { return d.Backends.Anonymous(entry) }))
}

// catalogFor returns the entry from which to answer a call, or nil if the server has to answer.
func (d *Dispatcher) catalogFor(ctx context.Context, c *call.Call, caller catalog.Caller) (*catalog.Entry, error) {
	// If the latest start failed, the pod that sleeps may not wake either. A caller
	// that verifies the server must find that out, and not get the catalog's word.
	if status := c.Entry.Current(); status.Failure != "" && status.Phase != instance.Running {
		return nil, nil
	}
	recorded, learn := d.Catalogs.Lookup(ctx, c.Entry.Instance, caller)
	if !learn {
		return recorded, nil
	}
	// This is the first caller of its kind, so the server is asked what it tells such a caller.
	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	return d.Catalogs.Learn(ctx, c.Entry.Instance, d.Backends.Server(c), caller)
}

// copyFor returns a recorded answer as the response to a request, and counts that copy against the workspace's budget.
func (d *Dispatcher) copyFor(c *call.Call, request mcpwire.Message, recorded catalog.Answer) (json.RawMessage, error) {
	if size := len(recorded.Result) + len(recorded.Error); size > mcpwire.SmallBodyBytes || c.Batch {
		if err := c.Charge(d.InFlight.Answers.For(c.Entry.WorkspaceID), size); err != nil {
			return nil, err
		}
	}
	return recorded.To(request.ID), nil
}
