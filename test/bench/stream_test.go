//go:build e2e

package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// idleStream opens a session and its GET stream for each of 5,000 clients, all on one gateway.
func idleStream(b *testing.B) {
	const clients = 5000
	i := stack.Create(b, stack.HTTPServer(b).With(drowsy))
	// A gateway that has been busy holds freed memory, in which the streams would hide.
	stack.Restart(b, "gateway")
	// The streams would in turn be counted in later rows.
	b.Cleanup(func() { stack.BeginRestart(b, "gateway") })
	i.AwaitSleep()

	pod := &replicas(b, "gateway")[0]
	address := "http://" + net.JoinHostPort(pod.Status.PodIP, "8000") + i.MCPPath()
	transport := &http.Transport{DialContext: stack.DialContext, MaxIdleConnsPerHost: 16}
	defer transport.CloseIdleConnections()
	ctx, hangUp := context.WithCancel(b.Context())
	defer hangUp()

	before := residentMiB(b, pod)
	var (
		opening errgroup.Group
		ended   atomic.Int64
	)
	opening.SetLimit(8)
	for range clients {
		opening.Go(func() error { return holdStream(ctx, transport, address, func() { ended.Add(1) }) })
	}
	must(b, opening.Wait())
	var each samples
	for range 5 {
		time.Sleep(time.Second)
		each = append(each, (residentMiB(b, pod)-before)*1024/clients)
	}
	if ended.Load() > 0 || len(i.Pods()) > 0 {
		b.Fatalf("%d streams ended, and the instance has %d pods", ended.Load(), len(i.Pods()))
	}
	sheet.Reports["idle_stream"] = figures.Summarise(each, "KiB", new(64.0))
}

// holdStream returns once the stream is open. It is read until ctx ends.
func holdStream(ctx context.Context, transport http.RoundTripper, address string, ended func()) error {
	header := stack.MCPHeader()
	for _, step := range []struct{ method, body string }{
		{http.MethodPost, harness.Initialize},
		{http.MethodPost, `{"jsonrpc":"2.0","method":"notifications/initialized"}`},
		{http.MethodGet, ""},
	} {
		request, err := http.NewRequestWithContext(ctx, step.method, address, strings.NewReader(step.body))
		if err != nil {
			return err
		}
		request.Header = header.Clone()
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		drain := func() {
			_, _ = io.Copy(io.Discard, response.Body) // Only its end matters.
			response.Body.Close()
		}
		switch {
		case response.StatusCode >= http.StatusMultipleChoices:
			drain()
			return fmt.Errorf("%s %s: status %d", step.method, step.body, response.StatusCode)
		case step.method == http.MethodGet:
			go func() { drain(); ended() }()
		default:
			drain()
		}
		if id := response.Header.Get("Mcp-Session-Id"); id != "" {
			header.Set("Mcp-Session-Id", id)
		}
	}
	return nil
}
