package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/internal/backend"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

// initialize starts a session. A server that sleeps hears of it at the first real call.
func (d *Dispatcher) initialize(ctx context.Context, c *call.Call) (*call.Answer, error) {
	i, handshake := c.Entry.Instance, c.Requests[0].Get("params")
	if len(handshake) > session.MaxHandshakeBytes {
		message := fmt.Sprintf("params: larger than the limit of %d KiB", session.MaxHandshakeBytes>>10)
		return nil, call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidParams, message)
	}
	if handshake == nil || !takesOwnAnswers(c) {
		return d.work(ctx, c, "")
	}
	if caller, ok := catalog.SessionCaller(i, d.Backends.Server(c), handshake); ok && sleeps(i) {
		recorded, err := d.catalogFor(ctx, c, caller)
		if err != nil {
			return nil, err
		}
		if recorded != nil {
			s, err := d.Sessions.Create(ctx, i, handshake, mcpwire.AsObject(recorded.Greeting.Result), nil)
			if err == nil {
				return d.answerInitialize(c, s.ID, recorded.Greeting.Result)
			}
			if errors.Is(err, session.ErrFull) {
				return nil, err
			}
			// The database is away, so only the server can keep the session.
		}
	}
	return d.initializeOnServer(ctx, c, handshake)
}

func (d *Dispatcher) initializeOnServer(ctx context.Context, c *call.Call, handshake json.RawMessage,
) (*call.Answer, error) {
	if err := d.Backends.Admit(ctx, c); err != nil {
		return nil, err
	}
	i, server := c.Entry.Instance, d.Backends.Server(c)
	conn, result, err := server.Open(ctx, handshake)
	if declined, ok := errors.AsType[upstream.Declined](err); ok {
		return c.Reply(http.StatusOK, declined.Answer.With(c.Requests[0].ID, "id").JSON()), nil
	}
	if err != nil {
		return nil, backend.Unanswered(ctx, err)
	}
	s, err := d.Sessions.Create(ctx, i, handshake, result, conn)
	if err == nil {
		return d.answerInitialize(c, s.ID, result.JSON())
	}
	if errors.Is(err, session.ErrFull) || conn.Local() {
		server.Close(ctx, conn)
		return nil, err
	}
	d.Log.Warn("this session will end with its pod", "instance", i.ID, "error", err)
	return d.answerInitialize(c, session.DirectID(i, conn.ID), result.JSON())
}

func (d *Dispatcher) answerInitialize(c *call.Call, sessionID string, result json.RawMessage) (*call.Answer, error) {
	response, err := d.copyFor(c, c.Messages[0], catalog.Answer{Result: result})
	if err != nil {
		return nil, err
	}
	answer := c.Reply(http.StatusOK, response)
	answer.Header.Set(mcpwire.SessionHeader, sessionID)
	return answer, nil
}

// takesOwnAnswers reports whether the gateway may answer a call itself, which it does only if every server would
// accept the call's headers. Any other call goes to the server, which may refuse it.
func takesOwnAnswers(c *call.Call) bool {
	version := c.Header.Get(mcpwire.VersionHeader)
	knownVersion := version == "" || mcpwire.HasSessions(version) || c.Is(mcpwire.MethodInitialize)
	return knownVersion && mcpwire.Accepts(c.Header, "application/json")
}
