package server

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// portDialTimeout passes only when a port's listen backlog is full. A closed port refuses at once.
const portDialTimeout = 10 * time.Second

const upgraded = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " +
	protocol.PortUpgrade + "\r\n\r\n"

func (s *server) registerPorts(mux *http.ServeMux) {
	open := make(chan struct{}, protocol.MaxPortConnections)
	handle(s, mux, protocol.DialPortRoute, func(c call, request protocol.DialPortRequest) error {
		select {
		case open <- struct{}{}:
			defer func() { <-open }()
			return c.connectPort(request.Port)
		default:
			return protocol.Errorf(protocol.Busy,
				"the sandbox's ports have %d open connections, which is the limit", protocol.MaxPortConnections)
		}
	})
}

// connectPort joins the call's connection to a port, until both sides have finished.
func (c call) connectPort(port int) error {
	service := c.ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort()
	switch {
	case port < 1 || port > math.MaxUint16:
		return protocol.Errorf(protocol.Invalid, "port: must be from 1 to %d", math.MaxUint16)
	case port == int(service.Port()):
		return protocol.Errorf(protocol.Invalid, "port: %d is Pilotlight's own in a sandbox; use another", port)
	case c.header.Get("Upgrade") != protocol.PortUpgrade:
		return protocol.Errorf(protocol.Invalid, "the way to the sandbox cannot carry a port's connection")
	}
	app, err := dialOwnPort(c.ctx, service.Addr().Unmap(), uint16(port))
	if err != nil {
		return err
	}
	defer app.Close()
	_, _ = io.Copy(io.Discard, c.content)
	caller, _, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return err
	}
	defer caller.Close()
	// The caller sends nothing before this, so the server has buffered nothing.
	if _, err := io.WriteString(caller, upgraded); err == nil {
		join(caller.(*net.TCPConn), app)
	}
	return nil
}

// dialOwnPort tries each address on which a program of the sandbox may listen.
func dialOwnPort(ctx context.Context, own netip.Addr, port uint16) (*net.TCPConn, error) {
	addresses := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	if !slices.Contains(addresses, own) {
		addresses = append(addresses, own)
	}
	dialer := net.Dialer{Timeout: portDialTimeout}
	for _, address := range addresses {
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String())
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
		if os.IsTimeout(err) {
			return nil, protocol.Errorf(protocol.Busy, "the program on port %d accepts no more connections", port)
		}
	}
	return nil, protocol.Errorf(protocol.NotFound, "nothing listens on port %d in the sandbox", port)
}

// join copies both ways, and passes on the end of each direction. A caller that has left looks like one that has
// finished sending, so after that the app may not stay silent for ever.
func join(caller, app *net.TCPConn) {
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		_, _ = io.Copy(app, caller) // The app may still have an answer.
		_ = app.CloseWrite()
		_ = app.SetReadDeadline(time.Now().Add(protocol.HalfClosedTimeout))
	})
	for {
		n, err := io.Copy(caller, app)
		switch {
		case err == nil:
			_ = caller.CloseWrite()
			return
		case n == 0 || !errors.Is(err, os.ErrDeadlineExceeded):
			_, _ = caller.Close(), app.Close()
			return
		}
		_ = app.SetReadDeadline(time.Now().Add(protocol.HalfClosedTimeout))
	}
}
