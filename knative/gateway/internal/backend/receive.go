package backend

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

// Receive turns a server's response into the call's answer, and closes it when the call is released.
func (b *Backends) Receive(ctx context.Context, c *call.Call, response *upstream.Response) (*call.Answer, error) {
	account := b.config.InFlight.Answers.For(c.Entry.WorkspaceID)
	body := &reader{from: response.Body, hold: account.Hold(), events: response.Next != nil}
	c.Defer(func() {
		body.hold.Release()
		_ = response.Body.Close()
	})
	hangUp := func(error) {} // Events that come whole end with their last answer.
	if metered, ok := response.Body.(*meteredBody); ok {
		body.from, hangUp = metered.ReadCloser, metered.abort // The reader counts only what it holds.
	} else if body.events {
		encoded := &encodedEvents{next: response.Next, hold: account.Hold()}
		c.Defer(encoded.hold.Release)
		body.from = encoded
	}

	answer := &call.Answer{Status: response.Code, Header: MediatedHeader(response.Header), Events: body.events}
	if body.events {
		answer.Next = (&eventStream{ctx: ctx, call: c, body: body, hangUp: hangUp}).next
		return answer, nil
	}
	next := func() (call.Part, error) {
		part, whole, err := body.next()
		if whole != nil {
			messages, _, _ := mcpwire.Parse(whole.text) // What is no message is passed on all the same.
			part.Messages = settle(c, messages, whole.outlined)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			err = Unanswered(ctx, err)
		}
		return part, err
	}
	var err error
	if answer.First, err = next(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if answer.First.Unfinished {
		answer.Next = next
	}
	return answer, nil
}

// MediatedHeader is what a client may see of a server's header, when the gateway stands between their sessions.
func MediatedHeader(h http.Header) http.Header {
	h = call.ServerHeader(h)
	delete(h, mcpwire.SessionHeader)
	delete(h, "Content-Length")
	return h
}

func settle(c *call.Call, messages []mcpwire.Message, outlined bool) []call.Received {
	received := make([]call.Received, len(messages))
	for n, m := range messages {
		received[n] = call.Received{Message: m, Outlined: outlined}
		if m.Kind == mcpwire.Response {
			received[n].Answers = c.Settle(m)
		}
	}
	return received
}
