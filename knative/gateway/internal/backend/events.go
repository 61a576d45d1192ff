package backend

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

// encodedEvents reads events that come whole, such as those of an HTTP+SSE server, as the bytes of a stream.
type encodedEvents struct {
	next    func() (mcpwire.Event, error)
	hold    *budget.Hold
	pending bytes.Buffer
}

func (e *encodedEvents) Read(p []byte) (int, error) {
	if e.pending.Len() == 0 {
		e.pending = bytes.Buffer{}
		e.hold.Release()
		event, err := e.next()
		if err == nil && len(event.Data) > freeBytes {
			err = e.hold.Add(len(event.Data))
		}
		if err != nil {
			return 0, err
		}
		_ = mcpwire.WriteEvent(&e.pending, event) // A buffer takes everything.
	}
	return e.pending.Read(p)
}

// eventStream follows a call's stream of events, to tell a proper end from a broken one.
type eventStream struct {
	ctx    context.Context
	call   *call.Call
	body   *reader
	hangUp context.CancelCauseFunc

	text   bytes.Reader
	parser *mcpwire.EventReader
	// complete says that every request has its answer.
	complete bool
	// mayEnd says that the server gave an id to resume from, or an unreadable event that may have been the answer.
	mayEnd bool
}

func (s *eventStream) next() (call.Part, error) {
	c := s.call
	part, whole, err := s.body.next()
	switch {
	case err == nil:
	case s.complete, errors.Is(err, io.EOF) && (s.mayEnd || !c.Pending()):
		return part, io.EOF
	case errors.Is(err, io.EOF):
		return part, Unanswered(s.ctx, io.ErrUnexpectedEOF)
	default:
		return part, Unanswered(s.ctx, err)
	}
	if whole == nil {
		return part, nil
	}

	if s.parser == nil {
		s.parser = mcpwire.NewEventReader(&s.text, maxHeldBytes)
	}
	s.text.Reset(whole.text)
	event, _ := s.parser.Next() // Blank lines alone are no event.
	s.text.Reset(nil)           // It would keep a buffer that the budget has stopped counting.
	part.Messages = settle(c, upstream.Messages(event), whole.outlined)
	hasID := slices.ContainsFunc(event.Other, func(line string) bool { return strings.HasPrefix(line, "id:") })
	s.mayEnd = s.mayEnd || hasID || whole.outlined && len(part.Messages) == 0

	answers := slices.ContainsFunc(part.Messages, func(m call.Received) bool { return m.Kind == mcpwire.Response })
	if answers && !s.complete && !c.Pending() {
		s.complete = true
		// A server that kept the stream open now would keep its pod awake.
		tail := time.AfterFunc(upstream.TailTimeout, func() { s.hangUp(nil) })
		c.Defer(func() { tail.Stop() })
	}
	// The last answer waits for the stream's end.
	// Clients hang up at the answer, and keep their connection only if the end came with it.
	part.Urgent = len(part.Messages) > 0 && !s.complete
	return part, nil
}
