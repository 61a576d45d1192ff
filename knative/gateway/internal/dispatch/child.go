package dispatch

import (
	"context"
	"errors"
	"net/http"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

// asChild serves a call that a workspace's session makes to one of its instances.
// The gateway keeps such a session for every kind of instance, since the client has only one.
func (d *Dispatcher) asChild(ctx context.Context, c *call.Call, parent *session.Session) (*call.Answer, error) {
	if c.Method == http.MethodGet {
		s, err := parent.Child(ctx, c.Entry.Instance)
		if errors.Is(err, session.ErrUnknown) {
			return nil, call.Refuse(http.StatusBadRequest, mcpwire.ResumeHeader+": no such stream in this session")
		}
		if err != nil {
			return nil, err
		}
		return d.listen(ctx, c, s)
	}
	if onlyFollowsUp(c) {
		return d.followUpAsChild(ctx, c, parent)
	}

	started, err := d.Backends.Await(ctx, c.Entry)
	if err != nil {
		return nil, err
	}
	c.Entry = started
	s, err := parent.Join(ctx, c.Entry.Instance)
	if err != nil {
		return nil, err
	}
	if isAsleep(c) {
		s.Slept()
	}
	answer, err := d.post(d.Backends.WithDeadline(ctx, c), c, s)
	if declined, ok := errors.AsType[upstream.Declined](err); ok && len(c.Requests) == 1 {
		return c.Reply(http.StatusOK, declined.Answer.With(c.Requests[0].ID, "id").JSON()), nil
	}
	return answer, err
}

// followUpAsChild drops a follow-up for a server that the session has never used.
func (d *Dispatcher) followUpAsChild(ctx context.Context, c *call.Call, parent *session.Session,
) (*call.Answer, error) {
	s, err := parent.Child(ctx, c.Entry.Instance)
	if errors.Is(err, session.ErrUnknown) {
		return c.Reply(http.StatusAccepted), nil
	}
	if err != nil {
		return nil, err
	}
	return d.postFollowUp(d.Backends.WithDeadline(ctx, c), c, s)
}
