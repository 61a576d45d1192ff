//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/test/harness"
)

// pinnedClient is an MCP client that talks to one gateway replica, and keeps a stream open.
type pinnedClient struct {
	t      *testing.T
	client *http.Client
	url    string
	header http.Header
	// ended is closed when the stream ends.
	ended chan struct{}
}

// listenOnEachGateway opens a session and its stream on each replica. key is empty for a token URL.
func listenOnEachGateway(t *testing.T, path, key string) (clients []*pinnedClient) {
	t.Helper()
	gateways, err := stack.Kube.CoreV1().Pods(harness.Namespace).
		List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=gateway"})
	must(t, err)
	equal(t, "the number of gateways", len(gateways.Items), 2)
	transport := &http.Transport{
		DialContext: stack.DialContext, DisableKeepAlives: true, ResponseHeaderTimeout: harness.Patience,
	}
	for _, pod := range gateways.Items {
		c := &pinnedClient{
			t: t, client: &http.Client{Transport: transport}, ended: make(chan struct{}),
			url: "http://" + net.JoinHostPort(pod.Status.PodIP, "8000") + path,
			header: http.Header{
				"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			},
		}
		if key != "" {
			c.header.Set("Authorization", "Bearer "+key)
		}
		c.header.Set("Mcp-Session-Id", c.post(harness.Initialize).Expect(t, http.StatusOK).Header.Get("Mcp-Session-Id"))
		c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).Expect(t, http.StatusAccepted)
		stream := c.send(http.MethodGet, "")
		equal(t, "the stream's status", stream.StatusCode, http.StatusOK)
		go func() {
			defer close(c.ended)
			_, _ = io.Copy(io.Discard, stream.Body) // It may end in any way.
		}()
		clients = append(clients, c)
	}
	return clients
}

func (c *pinnedClient) send(method, body string) *http.Response {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url, strings.NewReader(body))
	must(c.t, err)
	request.Header = c.header.Clone()
	response, err := c.client.Do(request)
	must(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (c *pinnedClient) post(message string) harness.Response {
	c.t.Helper()
	response := c.send(http.MethodPost, message)
	body, err := io.ReadAll(response.Body)
	must(c.t, err)
	return harness.Response{Code: response.StatusCode, Header: response.Header, Body: string(body)}
}

func (c *pinnedClient) call() harness.Response {
	c.t.Helper()
	return c.post(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hi"}}}`)
}

func expectServed(t *testing.T, clients []*pinnedClient) {
	t.Helper()
	for _, c := range clients {
		contains(t, "the answer", c.call().Expect(t, http.StatusOK).Body, `"hi"`)
		select {
		case <-c.ended:
			t.Fatal("a stream has ended whose credential has not")
		default:
		}
	}
}

// expectShutOut logs how long that took, which a busy machine may stretch at will.
func expectShutOut(t *testing.T, by string, clients []*pinnedClient, end func()) {
	t.Helper()
	began := time.Now()
	end()
	for _, c := range clients {
		select {
		case <-c.ended:
		case <-time.After(harness.Patience):
			t.Fatalf("a stream outlived %s", by)
		}
		c.call().Expect(t, http.StatusUnauthorized)
	}
	t.Logf("%s held on every gateway after %v", by, time.Since(began).Round(time.Millisecond))
}

func TestARevocationAndARotationHoldOnEachGatewayAndEndOnlyTheirStreams(t *testing.T) {
	t.Parallel()
	workspace := "revocation-" + uuid.NewString()
	deleteWorkspace := func(query string) {
		stack.API(t, http.MethodDelete, "/workspaces/"+workspace+query, nil).Expect(t, http.StatusOK)
	}
	t.Cleanup(func() { deleteWorkspace("?purge=true") })
	i := stack.CreateFrom(t, harness.CreateRequest(t, stack.HTTPServer(t)).With(object{"workspace_id": workspace}))
	listenWithKey := func(name string) []*pinnedClient {
		return listenOnEachGateway(t, i.MCPPath(), stack.NewKey(t, workspace, name, "user"))
	}
	listenWithToken := func(internalURL string) []*pinnedClient {
		parsed, err := url.Parse(internalURL)
		must(t, err)
		return listenOnEachGateway(t, parsed.Path, "")
	}
	leaked, kept, oldToken := listenWithKey("leaked"), listenWithKey("kept"), listenWithToken(i.InternalURL)
	expectServed(t, leaked)

	expectShutOut(t, "a revocation", leaked, func() {
		stack.API(t, http.MethodDelete, "/keys/leaked?workspace_id="+workspace, nil).Expect(t, http.StatusOK)
	})
	expectServed(t, oldToken)
	var rotated harness.View
	expectShutOut(t, "a rotation", oldToken, func() {
		stack.API(t, http.MethodPost, i.Path()+"/rotate-token", nil).Expect(t, http.StatusOK).Decode(t, &rotated)
	})
	expectServed(t, listenWithToken(rotated.InternalURL))
	expectServed(t, kept)
	equal(t, "the number of Revisions", len(i.Revisions()), 1)

	eventually(t, "each caller's calls to be counted", func() error {
		var usage struct {
			Workspaces []struct {
				Keys []struct {
					Kind  string
					Calls int
				}
			}
		}
		stack.API(t, http.MethodGet, "/usage?group_by=key&workspace_id="+workspace, nil).
			Expect(t, http.StatusOK).Decode(t, &usage)
		if got := fmt.Sprint(usage.Workspaces); got != "[{[{key 2} {key 2} {url-token 4}]}]" {
			return fmt.Errorf("they are %s", got)
		}
		return nil
	})
	deleteWorkspace("")
	list := stack.API(t, http.MethodGet, "/keys?workspace_id="+workspace, nil).Expect(t, http.StatusOK).Body
	contains(t, "a deleted workspace's keys", list, `"name":"kept"`)
	lacks(t, "a deleted workspace's keys", list, `"revoked_at":null`)
}
