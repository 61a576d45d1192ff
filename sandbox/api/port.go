package api

import (
	"cmp"
	"context"
	"math"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/sandboxsocket"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

// forwardPort carries one TCP connection to a port of the task's sandbox over a WebSocket.
// Without a port it only holds the sandbox, for the time between connections.
func (a *API) forwardPort(c *gin.Context) error {
	q, task, err := taskQuery(c)
	if err != nil {
		return err
	}
	port, err := scalar(q.Get("port")).whole("port", 0, math.MaxUint16)
	if err == nil && port == 0 && q.Has("port") {
		err = invalid("port", "must be a whole number from 1 to %d", math.MaxUint16)
	}
	if err = cmp.Or(err, a.checkSocketRequest(c)); err != nil {
		return err
	}
	return a.holdForSocket(c, task, false, func(hold *lease.Hold) error {
		if port == 0 {
			a.serveSocket(c, hold, awaitSessionEnd)
			return nil
		}
		conn, err := hold.Pod.DialPort(c.Request.Context(), int(port))
		if err != nil {
			return dialRefusal(err)
		}
		defer conn.Close()
		a.serveSocket(c, hold, func(ctx context.Context, session socketSession) (sandboxsocket.Control, error) {
			return sandboxsocket.Control{}, session.Join(ctx, conn.(sandboxsocket.TCPConn))
		})
		return nil
	})
}

func awaitSessionEnd(ctx context.Context, session socketSession) (sandboxsocket.Control, error) {
	go session.receive(ctx, func(sandboxsocket.Message) error { return nil })
	<-ctx.Done()
	return sandboxsocket.Control{}, ctx.Err()
}

func dialRefusal(err error) error {
	switch protocol.CodeOf(err) {
	case protocol.NotFound:
		return refuse(http.StatusBadGateway, "port_closed", err)
	case protocol.Invalid:
		return refuse(http.StatusBadRequest, "invalid_request", err)
	case protocol.Busy:
		return refuse(http.StatusTooManyRequests, "too_many_sockets", err)
	case protocol.Unsupported:
		return refuse(http.StatusNotImplemented, "not_offered", err)
	}
	return err
}
