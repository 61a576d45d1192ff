package e2b

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// startApp stands for a dev server. A test's sandboxes share the machine's network, so each of them reaches it.
func startApp(t *testing.T) (port int) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Peer", r.RemoteAddr)
		fmt.Fprintf(w, "app: %s %s\n", r.Host, r.RequestURI)
		_ = r.Header.Write(w)
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+r.Host+"/next", http.StatusFound)
	})
	mux.HandleFunc("/lines", func(w http.ResponseWriter, r *http.Request) {
		connection := http.NewResponseController(w)
		_ = connection.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = connection.Flush() {
			fmt.Fprintln(w, lines.Text())
		}
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		// Accept refuses an Origin that is not the Host.
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(t.Context(), socket, websocket.MessageText)
			_, _ = io.Copy(conn, conn)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func TestWhoReachesAPort(t *testing.T) {
	t.Parallel()
	l, app := startListener(t, withDomain, func(s *Server) { s.Settings.Live.PublicPorts = true }), startApp(t)
	private, public, closed := l.add(t), l.add(t), activationtest.ReservePort(t)
	public.Public = true
	token, host, port := l.TrafficToken(private.ID), private.host(app), strconv.Itoa(app)
	cookie, service := trafficTokenName+"="+token, int(netip.MustParseAddrPort(private.Service.Address).Port())
	check := func(name string, status int, text, path string, header ...string) {
		t.Helper()
		if response, got := l.get(t, path, header...); response.StatusCode != status || !strings.Contains(got, text) {
			t.Errorf("%s: got %d %s, want %d with %q", name, response.StatusCode, got, status, text)
		}
	}
	check("no token", 403, trafficTokenName, "/", "Host", host)
	check("another's token", 403, "", "/", "Host", host, trafficTokenName, l.TrafficToken(public.ID))
	check("a wrong token for nothing", 403, "", "/", "Host", "80-nothing."+testDomain, trafficTokenName, token)
	check("a header on another's host", 403, "", "/", "Host", host, idHeader, public.ID, portHeader, port)
	check("public, but by header", 403, "", "/", idHeader, public.ID, portHeader, port)
	check("a cookie, but by header", 403, "", "/", idHeader, private.ID, portHeader, port, "Cookie", cookie)
	check("another page's script", 403, "", "/", "Host", host, "Cookie", cookie, "Origin", "http://"+public.host(app))
	check("another page's image", 403, "", "/", "Host", host, "Cookie", cookie, "Sec-Fetch-Site", "same-site")
	if private.Opens.Load()+public.Opens.Load() != 0 {
		t.Error("a refused request opened a sandbox, which may resume it")
	}

	check("public", 200, "app:", "/health", "Host", public.host(app))
	check("by host", 200, "app:", "/livez", "Host", host, trafficTokenName, token)
	check("by header", 200, "app:", "/", idHeader, private.ID, portHeader, port, trafficTokenName, token)
	check("the access token", 200, "app:", "/", "Host", host, accessTokenHeader, l.AccessToken(private.ID))
	check("in the query", 200, "app:", "/?"+cookie, "Host", host)
	check("a link", 200, "app:", "/",
		"Host", host, "Cookie", cookie, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate")
	check("closed", 502, "port is not open", "/", "Host", private.host(closed), trafficTokenName, token)
	check("the service", 400, "Pilotlight's own", "/health", "Host", private.host(service), trafficTokenName, token)
	check("nothing", 502, "was not found", "/", "Host", "80-nothing."+testDomain)

	strict := startListener(t, withDomain)
	strict.sandboxes.Store(public.ID, public)
	if response, _ := strict.get(t, "/", "Host", public.host(app)); response.StatusCode != http.StatusForbidden {
		t.Errorf("public where the deployment does not allow it: %s", response.Status)
	}
}

func TestAnAppSeesLocalhostAndNoneOfOurTokens(t *testing.T) {
	t.Parallel()
	l, app := startListener(t, withDomain), startApp(t)
	box, other := l.add(t), l.add(t)
	token, host := l.TrafficToken(box.ID), box.host(app)

	response, _ := l.get(t, "//page?a=1&"+trafficTokenName+"="+token, "Host", host, "Accept", "text/html")
	cookies := response.Cookies()
	if response.Header.Get("Location") != "//"+host+"//page?a=1" || len(cookies) != 1 ||
		!cookies[0].HttpOnly || cookies[0].Domain != "" {
		t.Fatalf("a browser's first request got %d %v", response.StatusCode, response.Header)
	}
	cookie := cookies[0].Name + "=" + cookies[0].Value
	first, seen := l.get(t, "/a%2Fb?x=1;2&"+cookie, "Host", host, "Cookie", "a=1; "+cookie+"; b=2",
		"Origin", "https://"+host, "Authorization", "Bearer its-own", idHeader, box.ID, portHeader, "1",
		accessTokenHeader, l.AccessToken(box.ID), trafficTokenName, token)
	for _, want := range []string{
		appHost(app) + " /a%2Fb?x=1;2\n", "Cookie: a=1; b=2\r", "Origin: http://" + appHost(app), "Bearer its-own",
	} {
		if !strings.Contains(seen, want) || strings.Contains(seen, box.ID) || strings.Contains(seen, "E2b-") {
			t.Errorf("the app must see %q, and nothing of ours:\n%s", want, seen)
		}
	}
	_, seen = l.get(t, "/", "Host", host, "Cookie", cookie, accessTokenHeader, "its-own")
	if !strings.Contains(seen, accessTokenHeader+": its-own") {
		t.Errorf("the app did not get its own header:\n%s", seen)
	}
	response, _ = l.get(t, "/redirect", "Host", host, "Cookie", cookie)
	if location := response.Header.Get("Location"); location != "//"+host+"/next" {
		t.Errorf("a redirect leads to %s", location)
	}

	second, _ := other.request(t, http.MethodGet, "/", nil, portHeader, strconv.Itoa(app))
	if peer := second.Header.Get("Peer"); peer == "" || peer == first.Header.Get("Peer") {
		t.Errorf("another sandbox's request came over the connection %q", peer)
	}
	const policy = "Content-Security-Policy"
	if first.Header.Get(policy) != "" || second.Header.Get(policy) != "sandbox" {
		t.Errorf("a page may run on its own host alone, but got %v there and %v elsewhere", first.Header, second.Header)
	}
}

func TestAPortStreamsBothWaysUntilItsSandboxEnds(t *testing.T) {
	t.Parallel()
	box, app := startListener(t, withDomain).add(t), startApp(t)
	echoes := func(w io.Writer, r *bufio.Reader) {
		t.Helper()
		go fmt.Fprintln(w, "hello")
		if line, err := r.ReadString('\n'); line != "hello\n" {
			t.Fatalf("read %q: %v", line, err)
		}
	}

	body, upload := io.Pipe()
	defer upload.Close()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, box.Listener.URL+"/lines",
		io.MultiReader(strings.NewReader("hello\n"), body))
	request.Header.Set(portHeader, strconv.Itoa(app))
	response, err := box.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(response.Body)
	echoes(io.Discard, lines)
	echoes(upload, lines)

	socket, _, err := websocket.Dial(t.Context(), box.Listener.URL+"/socket", &websocket.DialOptions{
		Host: box.host(app), HTTPHeader: http.Header{
			"Origin": {"https://" + box.host(app)},
			"Cookie": {trafficTokenName + "=" + box.Listener.TrafficToken(box.ID)},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	conn := websocket.NetConn(t.Context(), socket, websocket.MessageText)
	messages := bufio.NewReader(conn)
	echoes(conn, messages)

	box.Stop(live.ErrNotFound)
	for name, stream := range map[string]io.Reader{"the answer": lines, "the WebSocket": messages} {
		if _, err := io.ReadAll(stream); err == nil {
			t.Errorf("%s ended as if it were whole", name)
		}
	}
}
