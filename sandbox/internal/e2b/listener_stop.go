package e2b

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/httpserve"
)

// stopDelay is how long a stopping manager keeps its endless requests. By then it takes no new connections,
// so a client that connects again reaches another.
const stopDelay = 5 * time.Second

var errStopping = errors.New("the manager is stopping, and the sandbox runs on; connect again")

// isEndless is true of a request that may never end by itself, and so would keep a stopping manager from ending:
// a stream with no deadline, a WebSocket, or server-sent events.
func isEndless(r *http.Request) bool {
	isStream := strings.HasPrefix(r.Header.Get("Content-Type"), "application/connect+")
	return isStream && r.Header.Get("Connect-Timeout-Ms") == "" ||
		r.Header.Get("Upgrade") != "" || strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

// endAtStop calls end soon after the manager begins to stop, unless unwatch is called first.
func (s *Server) endAtStop(r *http.Request, end context.CancelCauseFunc) (unwatch func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-s.Stopping:
		case <-ctx.Done():
		}
		if clock.Sleep(ctx, stopDelay) {
			end(errStopping)
			httpserve.InterruptBody(r) // A read of the body does not end with the context.
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}
