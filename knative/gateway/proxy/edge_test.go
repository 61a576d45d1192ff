package proxy_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/door"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

const secret = "the-shared-secret-of-at-least-32-bytes"

func closed(s *config.Gateway) { s.Door.AllowUnauthenticated = false }

// at returns the instance as it is reached at a path below /mcp/.
func (p *pod) at(path string) *pod {
	return &pod{Instance: p.Instance, w: p.w, url: p.w.url + "/mcp/" + path}
}

func tokenPath(p *pod) string { return p.ID + "/t/" + p.URLToken() + "/mcp" }

func TestOnlyTheSecretOrTheInstancesOwnTokenLetsACallerIn(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t, closed), newFixture()
	p, other := w.deploy(f.stateful), w.deploy(f.stateful)
	for _, c := range []struct {
		name, path, credential string
		want                   int
	}{
		{"the secret", p.ID + "/mcp", "Bearer " + secret, 200},
		{"the secret, by slug", p.Slug, "bearer " + secret, 200},
		{"the token", tokenPath(p), "", 200},
		{"nothing", p.ID + "/mcp", "", 401},
		{"nothing, at a path that is no route", "a/b/c", "", 401},
		{"a wrong secret", p.ID + "/mcp", "Bearer " + secret + "x", 401},
		{"the token in place of the secret", p.ID + "/mcp", "Bearer " + p.URLToken(), 401},
		{"another's token", p.ID + "/t/" + other.URLToken() + "/mcp", "", 401},
		{"a wrong token beside the secret", p.ID + "/t/x/mcp", "Bearer " + secret, 401},
		{"an empty token", p.ID + "/t//mcp", "", 401},
		{"a token for no instance", uuid.NewString() + "/t/" + p.URLToken() + "/mcp", "", 401},
		{"the token, at a path that is no route", p.ID + "/t/" + p.URLToken(), "", 404},
		{"the secret, with an id for a slug", p.ID, "Bearer " + secret, 404},
	} {
		equal(t, "the status for "+c.name, p.at(c.path).post("", hello, proxy.AuthHeader, c.credential).code, c.want)
	}
}

func TestAnOpenGatewayStillRefusesAWrongSecret(t *testing.T) {
	t.Parallel()
	p := newGateway(t).deploy(newFixture().stateful)
	equal(t, "the status for nothing", p.post("", hello).code, http.StatusOK)
	equal(t, "the status for a wrong secret", p.post("", hello, proxy.AuthHeader, "Bearer x").code, http.StatusUnauthorized)
}

func TestNoCredentialOfOursReachesAServer(t *testing.T) {
	t.Parallel()
	w := newGateway(t, closed)
	basic := &http.Request{Header: http.Header{}}
	basic.SetBasicAuth("admin", secret)
	for _, p := range []*pod{w.deploy(headerMirror), w.deploy(headerMirror, passthrough)} {
		for _, authorization := range []string{"Bearer " + secret, basic.Header.Get("Authorization")} {
			seen := p.at(tokenPath(p)).post("", toolCall(1, "echo"), proxy.AuthHeader, "Bearer "+secret,
				"Authorization", authorization, "X-Api-Key", secret, "Referer", tokenPath(p), "X-Custom", "passes").body
			contains(t, "what the server saw", seen, "X-Custom:[passes]")
			equal(t, "a credential in "+seen, strings.Contains(seen, secret) || strings.Contains(seen, p.URLToken()), false)
		}
		seen := p.post("", toolCall(1, "echo"), proxy.AuthHeader, "Bearer "+secret, "Authorization", "Bearer the-users").body
		contains(t, "what the server saw", seen, "Bearer the-users")
	}
}

func TestATokenThatCannotBeCheckedGets503(t *testing.T) {
	t.Parallel()
	w := newGateway(t, closed)
	seen := w.deploy(newFixture().stateful)
	unseen := w.deploy(nil)
	equal(t, "the status before", seen.at(tokenPath(seen)).post("", hello, replicaHeader, "0").code, http.StatusOK)
	w.database.SetAway(t, true)
	refused := unseen.at(tokenPath(unseen)).post("", hello)
	equal(t, "the status of a token that is new here", refused.code, http.StatusServiceUnavailable)
	equal(t, "its Retry-After", refused.header.Get("Retry-After"), "1")
	equal(t, "the status of a known one", seen.at(tokenPath(seen)).post("", hello, replicaHeader, "0").code, http.StatusOK)
}

type queryCounter struct{ atomic.Int64 }

func (q *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	q.Add(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestAFloodOfWrongTokenURLsCostsFewQueriesAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy(nil)
	var queries queryCounter
	settings, err := pgxpool.ParseConfig(w.database.URL)
	must(t, err)
	settings.ConnConfig.Tracer = &queries
	pool, err := pgxpool.NewWithConfig(t.Context(), settings)
	must(t, err)
	defer pool.Close()
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	front := door.New(slog.New(slog.DiscardHandler), config.Gateway{}, records, directory.New(records.Find), nil)

	queries.Store(0)
	began := time.Now()
	var flood sync.WaitGroup
	for range 5000 {
		flood.Go(func() {
			_, err := front.Find(t.Context(), uuid.NewString())
			equal(t, "a wrong name being unknown", errors.Is(err, store.ErrNotFound), true)
		})
	}
	_, err = front.Find(t.Context(), p.Slug)
	must(t, err)
	flood.Wait()
	if limit := 12 + int64(10*time.Since(began).Seconds()); queries.Load() > limit {
		t.Errorf("%d queries, want at most %d", queries.Load(), limit)
	}
}

func TestABodyThatNeverEndsIsAnswered(t *testing.T) {
	t.Parallel()
	w := newGateway(t, closed)
	p := w.deploy(nil)
	status := func(path string) int {
		conn, err := net.Dial("tcp", w.replicas[0].Load().url.Host)
		must(t, err)
		defer conn.Close()
		must(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
		_, err = fmt.Fprintf(conn, "POST /mcp/%s HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{", path)
		must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	equal(t, "the status with no credential", status(p.ID+"/mcp"), http.StatusUnauthorized)
	equal(t, "the status with one", status(tokenPath(p)), http.StatusRequestTimeout)
}

func TestARemoteServerThatNeverAnswersMeetsTheCallTimeout(t *testing.T) {
	t.Parallel()
	w := newGateway(t, func(s *config.Gateway) { s.CallTimeout = 100 * time.Millisecond })
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer silent.Close()
	for _, path := range []string{"/mcp", "/sse"} {
		p := w.deploy(nil, func(i *instance.Instance) { i.Spec = spec.Spec{Type: spec.URL, URL: silent.URL + path} })
		got := p.post("", toolCall(1, "echo"))
		equal(t, "the status at "+path, got.code, http.StatusGatewayTimeout)
		contains(t, "the refusal", got.body, "MCP_CALL_TIMEOUT")
	}
}

func TestAnUnknownVersionGets400WhereNoServerCouldRefuseIt(t *testing.T) {
	t.Parallel()
	p := newGateway(t).deploy(newFixture().stateful)
	id := p.session()
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		equal(t, "the status of a "+method, p.send(method, id, "", mcpwire.VersionHeader, "1999-01-01").code, http.StatusBadRequest)
	}
	equal(t, "the status with its own", p.send(http.MethodDelete, id, "", mcpwire.VersionHeader, "2025-03-26").code, http.StatusOK)
}

func TestOnlyAllowedOriginsMayCallOnceThereAreAny(t *testing.T) {
	t.Parallel()
	allowing := func(s *config.Gateway) { s.AllowedOrigins = []string{"https://app.example"} }
	open, strict := newGateway(t).deploy(newFixture().stateful), newGateway(t, allowing).deploy(newFixture().stateful)
	for origin, want := range map[string]string{
		"": "200 200", "https://App.example": "200 200", "https://other.example": "200 403",
		"http://app.example": "200 403", "null": "200 403", "http://gateway.example": "403 403",
	} {
		status := func(p *pod) int { return p.post("", hello, "Host", "gateway.example", "Origin", origin).code }
		equal(t, "the statuses for "+origin, fmt.Sprint(status(open), status(strict)), want)
	}
}
