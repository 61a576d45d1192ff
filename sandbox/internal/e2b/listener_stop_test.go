package e2b

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/activation/activationtest"
)

func TestAStoppingManagerEndsOnlyEndlessRequestsAndNoProcess(t *testing.T) {
	t.Parallel()
	stopping := make(chan struct{})
	box := startListener(t, func(s *Server) { s.Stopping = stopping }).add(t)
	limited, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	withDeadline := listenToProcess(limited, t, box, "Start", bashProcess("cat"))
	endless := listenToProcess(t.Context(), t, box, "Start", bashProcess("cat"))
	events := openEvents(t, box)

	close(stopping)
	endless.expectError(connect.CodeUnavailable, "connect again")
	if _, err := io.Copy(io.Discard, events); err == nil {
		t.Error("the events ended as if they were whole")
	}

	again := listenToProcess(limited, t, box, "Connect", endless.selector)
	for _, call := range []processCall{withDeadline, again} {
		expectProcessAnswer(t, box, "SendInput", call.selector+`,"input":{"stdin":"`+inBase64("on")+`"}`, "{}")
		call.expectData("stdout", "on")
	}
}

// openEvents returns the body of server-sent events that never end.
func openEvents(t *testing.T, box *testSandbox) io.Reader {
	port := strconv.Itoa(activationtest.ReservePort(t))
	app, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = app.Close() })
	go func() {
		if conn, err := app.Accept(); err == nil {
			defer conn.Close()
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
			<-t.Context().Done()
		}
	}()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, box.Listener.URL, nil)
	request.Header.Set(portHeader, port)
	request.Header.Set("Accept", "text/event-stream")
	response, err := box.Do(request)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}
