package e2b

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

const testDomain = "sandboxes.test"

func withDomain(s *Server) { s.Settings.Live.Domain = testDomain + ":8443" }

func (b *testSandbox) host(port int) string {
	return strconv.Itoa(port) + "-" + b.ID + "." + testDomain
}

// get sends a request with no headers but the given ones.
func (l *testListener) get(t *testing.T, path string, header ...string) (*http.Response, string) {
	t.Helper()
	return exchange(t, http.DefaultTransport.RoundTrip, http.MethodGet, l.URL+path, nil, header...)
}

func TestTheListenerAnswersAsTheSDKExpects(t *testing.T) {
	t.Parallel()
	l := startListener(t, withDomain)
	running, paused, killed := l.add(t), l.add(t), l.add(t)
	paused.Stop(live.ErrPaused)
	killed.Stop(live.ErrNotFound)
	named := func(box, owner *testSandbox) []string {
		return []string{idHeader, box.ID, accessTokenHeader, l.AccessToken(owner.ID)}
	}
	for name, c := range map[string]struct {
		path   string
		header []string
		status int
		text   string
	}{
		"running": {"/health", named(running, running), 204, ""},
		"by host": {"/health", []string{
			"Host", strings.ToUpper(running.host(envdPort)) + ".:443", accessTokenHeader, l.AccessToken(running.ID),
		}, 204, ""},
		"paused":             {"/health", named(paused, paused), 502, "was not found"},
		"killed":             {"/health", named(killed, killed), 502, `"message":"The sandbox was not found"`},
		"a killed one's use": {"/files", named(killed, killed), 502, `"sandboxId":"` + killed.ID},
		"the API":            {"/instances", named(running, running), 404, "does not offer"},
		"no sandbox":         {"/health", nil, 400, "name a sandbox"},
		"a probe":            {"/livez", nil, 200, ""},
		"a bad id":           {"/health", []string{idHeader, "../x"}, 400, idHeader},
		"a bad port":         {"/health", []string{idHeader, running.ID, portHeader, "65536"}, 400, portHeader},
		"another domain":     {"/health", []string{"Host", running.host(envdPort) + ".example"}, 400, "name a sandbox"},
		"the traffic token": {"/health", []string{
			idHeader, running.ID, accessTokenHeader, l.TrafficToken(running.ID),
		}, 401, accessTokenHeader},
		"on another's host": {"/health", append(named(running, running), "Host", paused.host(envdPort)), 401, ""},
	} {
		response, text := l.get(t, c.path, c.header...)
		if response.StatusCode != c.status || !strings.Contains(text, c.text) {
			t.Errorf("%s: got %d %s, want %d with %q", name, response.StatusCode, text, c.status, c.text)
		}
	}

	_, want := l.get(t, "/files", named(running, killed)...)
	for _, box := range []*testSandbox{paused, killed} {
		response, text := l.get(t, "/files", named(box, running)...)
		if response.StatusCode != http.StatusUnauthorized || text != want {
			t.Errorf("a wrong token got %d %s here, and %s from a running sandbox", response.StatusCode, text, want)
		}
	}
	if paused.Opens.Load() != 0 {
		t.Error("a wrong token or /health opened a paused sandbox, which may resume it")
	}

	const asked = "authorization,e2b-sandbox-id,x-access-token"
	response, _ := exchange(t, http.DefaultTransport.RoundTrip, http.MethodOptions, l.URL+"/files", nil,
		"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", asked)
	h := response.Header
	if h.Get("Access-Control-Allow-Origin") != "*" || h.Get("Access-Control-Allow-Headers") != asked {
		t.Errorf("a preflight got %d %v", response.StatusCode, h)
	}
}

func TestAStreamIsKeptAliveCountedAndEndedWithItsSandbox(t *testing.T) {
	t.Parallel()
	type message struct{ Kind string }
	const procedure = "/test.Test/Wait"
	box, mux := startSandbox(t), http.NewServeMux()
	s := box.Listener.Server
	handleServerStream(s, mux, procedure, &message{"keepalive"},
		func(ctx context.Context, _ *message, send func(*message) error) error {
			_ = send(&message{"start"})
			<-ctx.Done()
			return ctx.Err()
		})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serveEnvd(w, r, box.ID, mux)
	}))
	t.Cleanup(server.Close)
	box.Listener.URL = server.URL
	open := func(name, value string) *connect.ServerStreamForClient[message] {
		request := connect.NewRequest(&message{})
		request.Header().Set(name, value)
		stream, err := rpcClient[message, message](box, procedure).CallServerStream(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		stream.Receive()
		return stream
	}

	if err := open("Authorization", "Basic cm9vdDo=").Err(); connect.CodeOf(err) != connect.CodeInvalidArgument {
		t.Errorf("as root: %v", err)
	}
	first := open(keepAliveHeader, "1")
	if first.Msg().Kind != "start" || !first.Receive() || first.Msg().Kind != "keepalive" {
		t.Fatalf("got %+v: %v", first.Msg(), first.Err())
	}
	for range maxOpenPerSandbox - 1 {
		if err := open(keepAliveHeader, "50").Err(); err != nil {
			t.Fatal(err)
		}
	}
	if err := open(keepAliveHeader, "50").Err(); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Errorf("one past the limit: %v", err)
	}
	box.Stop(live.ErrNotFound)
	for first.Receive() {
		continue
	}
	err := first.Err()
	const want = "was not found: the sandbox was killed or reached its end of life"
	if connect.CodeOf(err) != connect.CodeUnavailable || !strings.Contains(err.Error(), want) {
		t.Errorf("after a kill: %v", err)
	}
}

func FuzzAHostNamesOnePortOfOneSandbox(f *testing.F) {
	for _, host := range []string{"80-a." + testDomain, "080-a." + testDomain, "1-a.b." + testDomain, "-.", "[::1]:1"} {
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		to, ok := targetOfHost(host, testDomain)
		if ok && (to.port < 1 || hostName(host) != strconv.Itoa(to.port)+"-"+to.id+"."+testDomain) {
			t.Errorf("%q gave %+v", host, to)
		}
	})
}
