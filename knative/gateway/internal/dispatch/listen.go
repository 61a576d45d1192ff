package dispatch

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/backend"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/gateway/stateless"
	"github.com/agentarea/pilotlight/knative/gateway/streams"
)

// ownEventID begins the ids of the gateway's own events, from which there is nothing to resume.
const ownEventID = "pilotlight-"

// listen holds a session's GET.
func (d *Dispatcher) listen(ctx context.Context, c *call.Call, s *session.Session) (*call.Answer, error) {
	if !mcpwire.Accepts(c.Header, "text/event-stream") {
		return nil, call.Refuse(http.StatusNotAcceptable, "Accept must allow text/event-stream")
	}
	if err := d.InFlight.Streams.Add(c); err != nil {
		return nil, err
	}
	if last := c.Header.Get(mcpwire.ResumeHeader); last != "" && !IsOwnEventID(last) {
		return d.resume(ctx, c, s)
	}
	answer := d.openStream(ctx, c, &streams.Stream{Session: s.ID, Features: s.Announced})
	if !sleeps(c.Entry.Instance) {
		s.Keep(answer.IdleUntil, d.Backends.Server(c))
	}
	answer.First.Bytes = PrimingEvent(s)
	return answer, nil
}

// PrimingEvent begins a session's GET. The Go SDK's client gives up after five streams that end without a new id.
func PrimingEvent(s *session.Session) []byte {
	if s.Version < mcpwire.LatestSessionVersion {
		return nil
	}
	return encode(mcpwire.Event{Name: "prime", Other: []string{"id: " + ownEventID + rand.Text()}})
}

// IsOwnEventID reports whether an id is a PrimingEvent's.
func IsOwnEventID(id string) bool { return strings.HasPrefix(id, ownEventID) }

// resume passes on the rest of a call's stream, which the server broke off to be polled.
func (d *Dispatcher) resume(ctx context.Context, c *call.Call, s *session.Session) (*call.Answer, error) {
	if isAsleep(c) && !s.Active() {
		return nil, call.Refuse(http.StatusBadRequest, mcpwire.ResumeHeader+": that stream ended with its pod")
	}
	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	ctx, end := s.Begin(ctx, nil, true)
	c.Defer(end)
	response, err := s.Resume(ctx, d.Backends.Server(c))
	if err != nil {
		return nil, backend.Unanswered(ctx, err)
	}
	if response.Code == http.StatusNotFound {
		response.Code = http.StatusBadRequest // Only the server's session is gone, not the client's.
	}
	answer, err := d.Backends.Receive(ctx, c, response)
	if err != nil {
		return nil, err
	}
	answer.Observe(func(m call.Received) { s.Heard(ctx, m.Message) })
	return answer, nil
}

// subscribe holds a subscriptions/listen request in the server's place.
func (d *Dispatcher) subscribe(ctx context.Context, c *call.Call, caller catalog.Caller, grant stateless.Grant,
) (*call.Answer, error) {
	// Reading the catalog may have marked the instance as busy. An open stream is not work, so that mark ends here.
	c.Release()
	if err := d.InFlight.Streams.Add(c); err != nil {
		return nil, err
	}
	if len(c.Body) > session.MaxSubscriptionBytes {
		const message = "params: a subscription may take 64 KiB"
		return nil, call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidParams, message)
	}
	request := &c.Requests[0]
	stream := &streams.Stream{Subscription: bytes.Clone(request.ID), Features: grant.Features}
	answer := d.openStream(ctx, c, stream)
	if !sleeps(c.Entry.Instance) {
		d.followServer(answer.IdleUntil, c)
	}
	if grant.Resources || caller.Identified() && len(grant.Features) > 0 {
		d.Hub.Subscribe(answer.IdleUntil, d.Backends.Server(c), request.Object, stream)
	}
	request.Outcome = call.OK
	answer.First.Bytes = encode(mcpwire.Event{Name: "message", Data: grant.Acknowledgment})
	return answer, nil
}

// openStream returns the answer that carries an idle stream. That ends when the replica
// drains, and when the instance is deleted or is to be served in another way.
func (d *Dispatcher) openStream(ctx context.Context, c *call.Call, stream *streams.Stream) *call.Answer {
	was, announced := c.Entry, c.Entry
	stream.Instance, stream.Workspace = was.ID, was.WorkspaceID
	c.Defer(d.Streams.Open(stream))
	ctx, stop := d.Instances.While(d.UntilDrain(ctx, c), was.AskedAs, was, func(is *directory.Entry) bool {
		if !is.Spec.SameToolRules(announced.Spec) {
			announced = is
			stream.ListChanged("tools")
		}
		return mediated(is.Instance) && sleeps(is.Instance) == sleeps(was.Instance) && is.Spec.URL == was.Spec.URL
	})
	c.Defer(stop)
	return &call.Answer{Status: http.StatusOK, Events: true, Idle: stream, IdleUntil: ctx}
}

// UntilDrain returns the context of a stream that only listens, which moves to another replica when this one drains.
func (d *Dispatcher) UntilDrain(ctx context.Context, c *call.Call) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(d.Draining, cancel)
	c.Defer(func() {
		unhook()
		cancel()
	})
	return ctx
}

func encode(e mcpwire.Event) []byte {
	var text bytes.Buffer
	_ = mcpwire.WriteEvent(&text, e) // A buffer takes everything.
	return text.Bytes()
}
