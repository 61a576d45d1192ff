package httpserve

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestInterruptingABodyEndsItsReadAndSparesOneThatIsWhole(t *testing.T) {
	server := httptest.NewServer(GuardBodies(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/first" {
			InterruptBody(r)
		}
		_, readErr := io.ReadAll(r.Body)
		InterruptBody(r)
		time.Sleep(50 * time.Millisecond) // net/http notices a deadline on another goroutine.
		fmt.Fprint(w, readErr != nil, r.Context().Err() != nil)
	})))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	answers := bufio.NewReader(conn)
	for _, request := range []struct{ path, body, want string }{
		{"/whole", "ab", "false false"},
		{"/whole", "ab", "false false"},
		{"/first", "a", "true true"},
	} {
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n%s", request.path, request.body)
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(answer.Body)
		answer.Body.Close()
		if string(got) != request.want {
			t.Errorf("%s: that the read failed and the context ended is %q, want %q", request.path, got, request.want)
		}
	}
}
