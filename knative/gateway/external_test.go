package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/telemetry"
)

const onlyKey = keys.Prefix + "0a"

type oneKey struct{}

func (oneKey) Owns(token string) bool { return strings.HasPrefix(token, keys.Prefix) }

func (oneKey) Verify(_ context.Context, token string) (access.Caller, error) {
	if token != onlyKey {
		return access.Caller{}, access.ErrInvalid
	}
	return access.Caller{Kind: access.Key}, nil
}

// externalTo returns the URL of an external listener in front of the manager.
func externalTo(t *testing.T, manager http.HandlerFunc) string {
	behind := httptest.NewServer(manager)
	t.Cleanup(behind.Close)
	address := &url.URL{Scheme: "http", Host: behind.Listener.Addr().String()}
	g := New(slog.New(slog.DiscardHandler), telemetry.Telemetry{}, Access{}, nil, nil, address)
	g.Trust(access.Verifiers{oneKey{}})
	external := httptest.NewServer(g.External())
	t.Cleanup(external.Close)
	return external.URL
}

func TestTheExternalListenerTakesE2BsHeaderOnlyOnItsRoutes(t *testing.T) {
	t.Parallel()
	external := externalTo(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"))
	})
	for _, c := range []struct{ path, key, want string }{
		{"/e2b/v2/sandboxes", onlyKey, "200 Bearer " + onlyKey},
		{"/e2b/v2/sandboxes", "e2b_0a", "200 Bearer " + onlyKey},
		{"/e2b/v2/sandboxes", "e2b_0b", "401"},
		{"/instances", onlyKey, "401"},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, external+c.path, nil)
		request.Header.Set("X-API-KEY", c.key)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with %s gives %s, want %s", c.path, c.key, got, c.want)
		}
	}
}

func TestTheExternalListenerPassesAWebSocketToTheManager(t *testing.T) {
	t.Parallel()
	external := externalTo(t, func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			_ = socket.Write(r.Context(), websocket.MessageText, []byte(r.Header.Get("Authorization")))
			_ = socket.Close(websocket.StatusNormalClosure, "")
		}
	})
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + onlyKey}}}
	socket, _, err := websocket.Dial(t.Context(), external+"/sandbox/shell", options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.CloseNow() }()
	if _, got, err := socket.Read(t.Context()); err != nil || string(got) != "Bearer "+onlyKey {
		t.Errorf("read %q, %v", got, err)
	}
}
