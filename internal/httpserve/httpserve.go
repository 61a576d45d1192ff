// Package httpserve runs an HTTP listener, keeps slow clients from holding it, and shuts it down gracefully.
// It also compares a request's bearer token with a shared secret.
package httpserve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// LivePath answers 200 as long as the process serves, for the kubelet's probes.
const LivePath = "/livez"

// AllPaths marks a handler that is given LivePath too, since its paths are those of other people's servers.
type AllPaths struct{ http.Handler }

// quietPeriod is how long a stopping server must have been idle before it closes its clients' connections.
const quietPeriod = 2 * time.Second

// Run serves handler until ctx ends, and then drains for at most the drain timeout.
func Run(ctx context.Context, log *slog.Logger, address string, drainTimeout time.Duration, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Info("listening", "address", address)
	return serve(ctx, log, listener, drainTimeout, handler)
}

// serve does not stop with http.Server.Shutdown alone. That closes each connection the moment it is idle,
// which is just when a busy client sends its next request, and no client may repeat a POST that broke.
// So a stopping server goes on answering, and tells each client to take its next request elsewhere.
func serve(ctx context.Context, log *slog.Logger, listener net.Listener, drainTimeout time.Duration, handler http.Handler) error {
	var requests activity
	_, allPaths := handler.(AllPaths)
	server := &http.Server{
		Handler: GuardBodies(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ctx.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			if allPaths || r.URL.Path != LivePath {
				requests.begun.Add(1)
				defer requests.ended.Add(1)
				handler.ServeHTTP(w, r)
			}
		})),
		// There is no read or write timeout: uploads have any size, and streams last as long as their calls.
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnState:         limitUnsent,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	// From then on each connection brings one more request at most, so the drain ends under any load.
	defer time.AfterFunc(quietPeriod, func() { _ = listener.Close() }).Stop() // Shutdown may have closed it.
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	requests.awaitQuiet(drain)
	if errors.Is(server.Shutdown(drain), context.DeadlineExceeded) {
		log.Warn("cut off the requests that outlasted DRAIN_TIMEOUT")
		return server.Close()
	}
	return nil
}

// activity counts requests.
type activity struct{ begun, ended atomic.Int64 }

// awaitQuiet returns when no request has been open for the quiet period, or when ctx ends.
func (a *activity) awaitQuiet(ctx context.Context) {
	ticker := time.NewTicker(quietPeriod / 20)
	defer ticker.Stop()
	for seen, since := a.ended.Load(), time.Now(); time.Since(since) < quietPeriod; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if a.begun.Load() != seen {
			seen, since = a.ended.Load(), time.Now()
		}
	}
}
