package dispatch

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/internal/backend"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/instance"
)

// inSession serves a request that names a session.
func (d *Dispatcher) inSession(ctx context.Context, c *call.Call, id string) (*call.Answer, error) {
	s, err := d.Sessions.Find(ctx, c.Entry.Instance, id)
	if err != nil {
		if serverSession, ok := session.ParseDirectID(c.Entry.Instance, id); ok {
			return d.inDirectSession(ctx, c, serverSession)
		}
		return nil, err
	}
	if isAsleep(c) {
		s.Slept()
	}
	version := c.Header.Get(mcpwire.VersionHeader)
	switch {
	case c.Method == http.MethodPost:
		return d.post(ctx, c, s)
	case version != "" && version != s.Version && version != mcpwire.StatelessVersion && !mcpwire.HasSessions(version):
		// The server judges a POST's version, but never sees these requests.
		return nil, call.Refuse(http.StatusBadRequest, mcpwire.VersionHeader+": this session speaks "+s.Version)
	case c.Method == http.MethodGet:
		return d.listen(ctx, c, s)
	case c.Method == http.MethodDelete:
		tellServer := isAwake(c) || s.Active() && c.Entry.Current().Phase.Routable()
		return &call.Answer{Status: http.StatusOK}, s.End(ctx, d.Backends.Server(c), tellServer)
	}
	return nil, call.RefuseUnknownMethod()
}

// inDirectSession serves a session that began while the database was away.
func (d *Dispatcher) inDirectSession(ctx context.Context, c *call.Call, serverSession string) (*call.Answer, error) {
	switch {
	case c.Method != http.MethodPost:
		return nil, call.RefuseMethod("POST", "this session takes only POST")
	case len(c.Messages) == 1 && c.Messages[0].Method == mcpwire.MethodInitialized:
		return c.Reply(http.StatusAccepted), nil
	}
	return d.work(ctx, c, serverSession)
}

func isAwake(c *call.Call) bool {
	phase := c.Entry.Current().Phase
	return phase == instance.Running || phase == instance.Remote
}

func (d *Dispatcher) post(ctx context.Context, c *call.Call, s *session.Session) (*call.Answer, error) {
	if onlyFollowsUp(c) {
		return d.postFollowUp(ctx, c, s)
	}
	for _, request := range c.Requests {
		if err := s.Check(request.Message); err != nil {
			return nil, call.RefuseInRPC(http.StatusOK, mcpwire.CodeInvalidParams, err.Error())
		}
	}
	if answer, err := d.answerInPlace(ctx, c, s); answer != nil || err != nil {
		return answer, err
	}

	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	// A list is no work: if it prolonged the linger, a client that keeps listing would keep the pod awake.
	listing := len(c.Requests) == 1 && catalog.IsPlainList(c.Requests[0].Message, false)
	ctx, end := s.Begin(ctx, c.Messages, !listing)
	c.Defer(end)
	var list session.List
	if listing {
		list = s.List(c.Requests[0].Message)
	} else {
		d.followServer(ctx, c)
	}
	answer, err := d.Backends.SendInSession(ctx, c, s)
	if err != nil {
		return nil, err
	}
	answer.Observe(func(m call.Received) {
		s.Heard(ctx, m.Message)
		if m.Answers == nil || m.Failed() {
			return
		}
		s.Succeeded(ctx, m.Answers.Message)
		if !m.Outlined {
			list.Keep(m.Get("result"))
		}
	})
	return answer, nil
}

// onlyFollowsUp reports whether all of a call's messages are about earlier calls.
func onlyFollowsUp(c *call.Call) bool {
	return !slices.ContainsFunc(c.Messages, func(m mcpwire.Message) bool { return !session.IsAside(m) })
}

// postFollowUp serves messages about an earlier call, such as its cancellation. They wake nothing.
func (d *Dispatcher) postFollowUp(ctx context.Context, c *call.Call, s *session.Session) (*call.Answer, error) {
	response, err := s.SendAside(ctx, d.Backends.Server(c), c.Body, c.Messages, isAsleep(c))
	if err != nil {
		return nil, backend.Unanswered(ctx, err)
	}
	if response == nil {
		return c.Reply(http.StatusAccepted), nil
	}
	return d.Backends.Receive(ctx, c, response)
}

// answerInPlace answers a call without the server. It returns nil unless it can answer all of it.
func (d *Dispatcher) answerInPlace(ctx context.Context, c *call.Call, s *session.Session) (*call.Answer, error) {
	if !takesOwnAnswers(c) || c.Batch && s.Version > mcpwire.LastBatchVersion {
		return nil, nil
	}
	// Unless the server knows the session, its next call begins with a handshake, which tells what was deferred.
	unknownToServer := !s.Connected() || isAsleep(c) && !s.Active()
	var responses []json.RawMessage
	for _, m := range c.Messages {
		var (
			response json.RawMessage
			err      error
		)
		switch request := m.Kind == mcpwire.Request; {
		case !request && m.Method == mcpwire.MethodInitialized:
			continue // It is part of every handshake.
		case request && (m.Method == mcpwire.MethodPing || unknownToServer && s.CanDefer(m)):
			response = mcpwire.NewResult(m.ID, json.RawMessage("{}")).JSON()
		// After a call the server lists for itself: the call may have changed the list, and the pod is awake anyway.
		case request && sleeps(c.Entry.Instance) && !s.Active() && catalog.IsPlainList(m, false):
			response, err = d.recordedList(ctx, c, s, m)
		}
		if response == nil || err != nil {
			return nil, err
		}
		responses = append(responses, response)
	}
	for _, request := range c.Requests {
		s.Succeeded(ctx, request.Message)
	}
	return c.Reply(http.StatusOK, responses...), nil
}

// recordedList returns the response to a list request, or nil if the server has to answer.
func (d *Dispatcher) recordedList(ctx context.Context, c *call.Call, s *session.Session, request mcpwire.Message,
) (json.RawMessage, error) {
	if own := s.List(request); own.Diverged && isAwake(c) {
		if own.Result == nil {
			return nil, nil
		}
		return d.copyFor(c, request, catalog.Answer{Result: own.Result})
	}
	caller, ok := catalog.SessionCaller(c.Entry.Instance, d.Backends.Server(c), s.Handshake)
	if !ok {
		return nil, nil
	}
	recorded, err := d.catalogFor(ctx, c, caller)
	if recorded == nil {
		return nil, err
	}
	if page, ok := recorded.Page(request); ok && page.Status == http.StatusOK {
		return d.copyFor(c, request, page)
	}
	return nil, nil
}
