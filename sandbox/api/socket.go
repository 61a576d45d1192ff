package api

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/sandboxsocket"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// These bound the shells and forwarded connections that are open on one manager.
	maxSockets, maxSocketsPerWorkspace = 1024, 256
	// commitInterval spaces the commits of a task's files while a socket is open.
	commitInterval = 15 * time.Second
	// commitTimeout bounds one of them. What it leaves is saved before the sandbox is released.
	commitTimeout = 2 * time.Minute
)

var (
	errRevoked  = errors.New("the credential was revoked or has expired")
	errStopping = errors.New("the manager is stopping; connect again")

	errTooManySockets = fmt.Errorf("too many shells and forwarded connections are open: "+
		"the limit is %d for a workspace, and %d for all together", maxSocketsPerWorkspace, maxSockets)
)

// checkSocketRequest refuses what could not become a WebSocket into a sandbox, before any is started.
func (a *API) checkSocketRequest(c *gin.Context) error {
	if !strings.EqualFold(c.GetHeader("Upgrade"), "websocket") {
		c.Header("Upgrade", "websocket")
		return refuse(http.StatusUpgradeRequired, "upgrade_required",
			errors.New("this route is a WebSocket; a proxy on the way must pass on the header Upgrade"))
	}
	if a.Settings.Provider == config.ProviderOpenSandbox {
		return refuse(http.StatusNotImplemented, "not_offered",
			errors.New("the provider opensandbox offers no shells and no ports"))
	}
	return nil
}

// holdForSocket calls serve while it holds the task's sandbox.
func (a *API) holdForSocket(c *gin.Context, task workspace.Task, create bool, serve func(*lease.Hold) error) error {
	place := a.sockets.For(task.WorkspaceID).Hold()
	if place.Add(1) != nil {
		return refuse(http.StatusTooManyRequests, "too_many_sockets", errTooManySockets)
	}
	defer place.Release()
	hold, err := a.Leases.Acquire(c.Request.Context(), task, rand.Text(), create)
	if err != nil {
		return err
	}
	defer hold.Release()
	return hold.Explain(c.Request.Context(), serve(hold))
}

// socketSession is an open socket into a sandbox.
type socketSession struct {
	sandboxsocket.Socket
	// end ends the context of the session's work, and says why.
	end context.CancelCauseFunc
}

// serveSocket upgrades the request and runs work, which returns the last message. It commits the task's files now and
// then, and before that message. A revocation, the manager's stop and the sandbox's loss end work's context.
func (a *API) serveSocket(
	c *gin.Context, hold *lease.Hold, work func(context.Context, socketSession) (sandboxsocket.Control, error),
) {
	// No origin is checked, since no cookie counts here.
	conn, err := websocket.Accept(c.Writer, c.Request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered.
	}
	socket, afterwards := sandboxsocket.New(conn), context.WithoutCancel(c.Request.Context())
	ctx, end := context.WithCancelCause(afterwards)
	defer context.AfterFunc(c.Request.Context(), func() { end(errRevoked) })()
	defer context.AfterFunc(a.Stopping, func() { end(errStopping) })()

	open, closed := context.WithCancel(afterwards)
	defer closed()
	go func() { end(keepSocketAlive(open, socket)) }()
	var committing sync.WaitGroup
	committing.Go(func() { end(a.commitRegularly(ctx, hold)) })
	last, err := work(ctx, socketSession{socket, end})
	end(err)
	if err != nil {
		err = context.Cause(ctx)
	}
	committing.Wait()

	if uncommitted := commit(afterwards, hold); lease.IsLost(uncommitted) {
		err = uncommitted
	} else if uncommitted != nil {
		err = errors.Join(err, fmt.Errorf("the task's files could not be saved: %w", uncommitted))
	}
	if is[*schema.Error](err) {
		a.Log.Error("a socket failed", "route", c.FullPath(), "error", err)
		err = errors.New("the manager could not use its database, so the task's files may not be saved yet")
	}
	if err != nil {
		last = sandboxsocket.Control{Error: fmt.Sprintf("%.2000s", err)}
	}
	farewell, cancel := context.WithTimeout(afterwards, writeTimeout)
	defer cancel()
	_ = socket.SendControl(farewell, last) // The client may have left.
	_ = socket.Close(websocket.StatusNormalClosure, "")
}

// keepSocketAlive keeps proxies from closing a silent socket, and finds a client that has vanished.
func keepSocketAlive(ctx context.Context, socket sandboxsocket.Socket) error {
	for clock.Sleep(ctx, keepAlive) {
		if err := socket.SendControl(ctx, sandboxsocket.Control{}); err != nil {
			return err
		}
	}
	return nil
}

// commitRegularly returns when ctx ends or the sandbox is lost.
func (a *API) commitRegularly(ctx context.Context, hold *lease.Hold) error {
	for clock.Sleep(ctx, commitInterval) {
		if err := commit(ctx, hold); lease.IsLost(err) {
			return err
		} else if err != nil && ctx.Err() == nil {
			a.Log.Warn("cannot commit the files of an open sandbox", "sandbox", hold.Sandbox.Name, "error", err)
		}
	}
	return nil
}

func commit(ctx context.Context, hold *lease.Hold) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	_, err := hold.Commit(ctx)
	return err
}

// receive passes on the client's messages until the socket closes, which ends the session. It outlives the session's
// context, whose end would close the socket before the last message is sent.
func (s socketSession) receive(ctx context.Context, handle func(sandboxsocket.Message) error) {
	for {
		message, err := s.Receive(context.WithoutCancel(ctx))
		if err == nil {
			err = handle(message)
		}
		if err != nil {
			s.end(err)
			return
		}
	}
}
