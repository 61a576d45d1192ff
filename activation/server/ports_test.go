package server_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
)

// echoAtEnd answers each connection with all that it got, once the caller has finished sending.
func echoAtEnd(t *testing.T, host string, port int) {
	listener := ok(net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port))))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				got, _ := io.ReadAll(conn)
				_, _ = conn.Write(got)
			}()
		}
	}()
}

func TestAPortIsReachedOnLoopbackAndOnThePodsAddressAlone(t *testing.T) {
	t.Parallel()
	const own, another = "127.0.0.2", "127.0.0.3"
	b := newBox(t, protocol.EnvAddress+"="+own)
	sent := make([]byte, 1<<20)
	_, _ = rand.Read(sent)
	for _, host := range []string{"127.0.0.1", "::1", own} {
		port := activationtest.ReservePort(t)
		echoAtEnd(t, host, port)
		conn := ok(b.DialPort(t.Context(), port))
		ok(conn.Write(sent))
		if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
			t.Fatal(err)
		}
		if got := ok(io.ReadAll(conn)); !bytes.Equal(got, sent) {
			t.Errorf("%s answered %d bytes that are not those sent", host, len(got))
		}
		_ = conn.Close()
	}

	elsewhere := activationtest.ReservePort(t)
	echoAtEnd(t, another, elsewhere)
	for port, want := range map[int]protocol.Code{
		elsewhere: protocol.NotFound, 0: protocol.Invalid, 1<<16 + elsewhere: protocol.Invalid,
		int(netip.MustParseAddrPort(b.Address).Port()): protocol.Invalid,
	} {
		if _, err := b.DialPort(t.Context(), port); protocol.CodeOf(err) != want {
			t.Errorf("port %d: got %v, want the code %s", port, err, want)
		}
	}
	stranger := b.pod.Client(protocol.Task{WorkspaceID: task.WorkspaceID, TaskID: "another"})
	if _, err := stranger.DialPort(t.Context(), elsewhere); protocol.CodeOf(err) != protocol.Unauthorized {
		t.Errorf("another task: %v", err)
	}
}

func TestConnectionsToPortsAreLimitedAndGivenBack(t *testing.T) {
	t.Parallel()
	b, port := newBox(t), activationtest.ReservePort(t)
	echoAtEnd(t, "127.0.0.1", port)
	var last net.Conn
	for range protocol.MaxPortConnections {
		conn := ok(b.DialPort(t.Context(), port))
		defer conn.Close()
		last = conn
	}
	_, err := b.DialPort(t.Context(), port)
	if protocol.CodeOf(err) != protocol.Busy || !strings.Contains(err.Error(), "limit") {
		t.Fatalf("one past the limit: %v", err)
	}
	_ = last.Close()
	for deadline := time.Now().Add(time.Minute); protocol.CodeOf(err) == protocol.Busy && time.Now().Before(deadline); {
		last, err = b.DialPort(t.Context(), port)
	}
	if err != nil {
		t.Fatalf("after one was closed: %v", err)
	}
	_ = last.Close()
}
