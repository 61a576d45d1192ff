package e2b

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// testListener is a sandbox listener over real activation services. It keeps its sandboxes in memory.
type testListener struct {
	URL    string
	Server *Server

	sandboxes sync.Map // of *testSandbox, by id
}

// testSandbox is a sandbox of a testListener. Set its Env and the like before the first request.
type testSandbox struct {
	live.Running
	Service  *activationtest.Pod
	Listener *testListener
	// Stop ends the sandbox for the listener, with live.ErrPaused or live.ErrNotFound.
	Stop context.CancelCauseFunc
	// Opens and Changes count the calls of Open and Changed.
	Opens, Changes atomic.Int32
}

func startListener(t *testing.T, configure ...func(*Server)) *testListener {
	l := &testListener{}
	l.Server = &Server{Log: slog.New(slog.DiscardHandler), Sandboxes: l}
	for _, change := range configure {
		change(l.Server)
	}
	server := httptest.NewServer(httpserve.GuardBodies(l.Server.Listener()))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	l.URL = server.URL
	return l
}

// startSandbox starts a listener with one sandbox.
func startSandbox(t *testing.T) *testSandbox { return startListener(t).add(t) }

func (l *testListener) add(t *testing.T) *testSandbox {
	t.Helper()
	box := &testSandbox{Listener: l}
	box.Sandbox = live.Sandbox{ID: strings.ToLower(rand.Text()), WorkspaceID: "acme", State: live.StateRunning}
	box.Service, box.Pod = activationtest.Assigned(t, protocol.Task{WorkspaceID: box.WorkspaceID, TaskID: box.ID})
	box.Gone, box.Stop = context.WithCancelCause(t.Context())
	l.sandboxes.Store(box.ID, box)
	return box
}

// throughAnotherManager returns the same sandbox behind a listener of its own.
func (b *testSandbox) throughAnotherManager(t *testing.T) *testSandbox {
	same := &testSandbox{Running: b.Running, Service: b.Service, Listener: startListener(t)}
	same.Listener.sandboxes.Store(b.ID, same)
	return same
}

func (l *testListener) find(id string) (*testSandbox, error) {
	found, ok := l.sandboxes.Load(id)
	if !ok {
		return nil, live.ErrNotFound
	}
	box := found.(*testSandbox)
	return box, context.Cause(box.Gone)
}

func (l *testListener) Get(_ context.Context, id string) (live.Sandbox, error) {
	box, err := l.find(id)
	if box == nil || errors.Is(err, live.ErrNotFound) {
		return live.Sandbox{}, err
	}
	sandbox := box.Sandbox
	if err != nil {
		sandbox.State = live.StatePaused
	}
	return sandbox, nil
}

func (l *testListener) Open(_ context.Context, id string) (live.Running, error) {
	box, err := l.find(id)
	if box == nil {
		return live.Running{}, err
	}
	box.Opens.Add(1)
	return box.Running, err
}

func (l *testListener) Changed(id string) {
	if box, _ := l.find(id); box != nil {
		box.Changes.Add(1)
	}
}

func (l *testListener) Select(_ context.Context, matches func(string) bool) (string, error) {
	for id := range l.sandboxes.Range {
		if matches(id.(string)) {
			return id.(string), nil
		}
	}
	return "", live.ErrNotFound
}

func (l *testListener) AccessToken(id string) string  { return "access-" + id }
func (l *testListener) TrafficToken(id string) string { return "traffic-" + id }

// Do sends a request with the SDK's headers, unless it has its own. It makes the sandbox a connect.HTTPClient.
func (b *testSandbox) Do(r *http.Request) (*http.Response, error) {
	for name, value := range map[string]string{
		idHeader: b.ID, portHeader: strconv.Itoa(envdPort), accessTokenHeader: b.Listener.AccessToken(b.ID),
	} {
		if r.Header.Values(name) == nil {
			r.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

// request sends a plain request as the SDK does, and reads the answer. header is names and values in turn.
func (b *testSandbox) request(
	t *testing.T, method, path string, body io.Reader, header ...string,
) (*http.Response, string) {
	t.Helper()
	return exchange(t, b.Do, method, b.Listener.URL+path, body, header...)
}

// exchange sends a request, and reads the answer. header is names and values in turn, and may have Host.
func exchange(
	t *testing.T, send func(*http.Request) (*http.Response, error),
	method, url string, body io.Reader, header ...string,
) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, body)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := send(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(text)
}

// rpcClient returns a client for one method of the sandbox, such as "/process.Process/List".
func rpcClient[Request, Response any](box *testSandbox, procedure string) *connect.Client[Request, Response] {
	return connect.NewClient[Request, Response](box, box.Listener.URL+procedure, connect.WithCodec(jsonCodec("json")))
}
