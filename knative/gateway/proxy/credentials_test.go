package proxy_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/access/login"
	"github.com/agentarea/pilotlight/internal/access/verifiers"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/door"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/test/oidctest"
)

// entrance is one more replica of a world, with both listeners, keys and a provider. It is open to callers
// with no credential, and its manager only notes what it is asked.
type entrance struct {
	*world
	mainURL, externalURL string
	known                *directory.Directory
	keys                 *keys.Store
	provider             *oidctest.Provider
	managerGot           chan *http.Request
}

func newEntrance(t *testing.T) *entrance {
	t.Parallel()
	e := &entrance{world: newGateway(t), provider: oidctest.New(t), managerGot: make(chan *http.Request, 64)}
	manager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { e.managerGot <- r }))
	t.Cleanup(manager.Close)
	managerURL, err := url.Parse(manager.URL)
	must(t, err)
	external := httptest.NewUnstartedServer(nil)
	e.externalURL = "http://" + external.Listener.Addr().String()

	ctx, log := t.Context(), slog.New(slog.NewJSONHandler(e.world, nil))
	var loops sync.WaitGroup
	t.Cleanup(loops.Wait)
	members, err := verifiers.Open(ctx, log, e.pool, login.Settings{
		Issuer: e.provider.Issuer, URL: e.externalURL, RequiredScopes: []string{"mcp"},
		Grants: []login.Grant{{Value: "eng", Workspace: "w"}},
	})
	must(t, err)
	e.keys = members.Keys
	loops.Go(func() { members.Run(ctx) })

	settings := *e.front
	settings.ManagerURL = manager.URL
	e.known = directory.New(e.instances.Find)
	front := door.New(log, settings, e.instances, e.known, secrets.NewResolver(config.Secrets{}, e.pool))
	calls, err := proxy.Start(ctx, &loops, proxy.Config{
		Log: log, Pool: e.pool, Instances: e.known, Policy: front, InFlight: front.InFlight(),
		Cluster: proxy.ClusterTransport(), StartupTimeout: waitTimeout, Sessions: e.settings,
	})
	must(t, err)
	open := gateway.Access{Secret: secret, Open: true}
	whole := gateway.New(log, telemetry.Telemetry{}, open, front, calls, managerURL)
	whole.AllowOrigins([]string{"https://app.example"})
	whole.Trust(members.Verifiers)

	main := httptest.NewServer(httpserve.GuardBodies(whole))
	e.mainURL = main.URL
	external.Config.Handler = httpserve.GuardBodies(whole.External())
	external.Start()
	t.Cleanup(func() {
		_ = main.Config.Close()
		_ = external.Config.Close()
	})
	return e
}

func (e *entrance) inside(path string) *pod  { return &pod{w: e.world, url: e.mainURL + path} }
func (e *entrance) outside(path string) *pod { return &pod{w: e.world, url: e.externalURL + path} }

// key returns the Authorization of a new key, whose name is its role.
func (e *entrance) key(workspace string, role access.Role) string {
	want := keys.Key{WorkspaceID: workspace, Name: string(role), Role: role}
	_, value, err := e.keys.Create(context.Background(), want)
	must(e.t, err)
	return "Bearer " + value
}

// token returns the Authorization of a user of the workspace "w", with some claims changed.
func (e *entrance) token(changes ...any) string {
	claims := oidctest.Claims{"aud": e.externalURL, "scope": "mcp", "groups": "eng"}
	for n := 0; n < len(changes); n += 2 {
		claims[changes[n].(string)] = changes[n+1]
	}
	return "Bearer " + e.provider.Token(claims)
}

func headerMirror() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_, _ = fmt.Fprint(w, r.URL, r.Header, password)
	})
}

func TestAKeyOrATokenIsTheCallerWhateverElseARequestHas(t *testing.T) {
	e := newEntrance(t)
	p := e.deploy(newFixture().stateful)
	own, foreign := e.key("w", access.User), e.key("other", access.Admin)
	bySlug, byToken, operator := "/mcp/"+p.Slug, "/mcp/"+tokenPath(p), "Bearer "+secret
	for _, c := range []struct{ name, path, secret, authorization, want string }{
		{"nothing", bySlug, "", "", "200 401"},
		{"the secret", bySlug, operator, "", "200 401"},
		{"the secret in Authorization", bySlug, "", operator, "200 401"},
		{"a token URL", byToken, "", "", "200 200"},
		{"a key", bySlug, "", own, "200 200"},
		{"a login", bySlug, "", e.token(), "200 200"},
		{"a login in no group", bySlug, "", e.token("groups", nil), "404 404"},
		{"a wrong key beside the secret", bySlug, operator, own + "0", "401 401"},
		{"an expired login beside the secret", bySlug, operator, e.token("exp", 1), "401 401"},
		{"another service's token beside the secret", bySlug, operator, e.token("aud", "api://other"), "200 401"},
		{"another's key beside the secret", bySlug, operator, foreign, "404 404"},
		{"another's key at a token URL", byToken, "", foreign, "404 404"},
		{"a key at a wrong token URL", "/mcp/" + p.ID + "/t/x/mcp", "", own, "401 401"},
	} {
		status := func(at *pod) int {
			return at.post("", hello, proxy.AuthHeader, c.secret, "Authorization", c.authorization).code
		}
		equal(t, "the statuses for "+c.name, fmt.Sprint(status(e.inside(c.path)), status(e.outside(c.path))), c.want)
	}
}

func TestNoKeyOrTokenOfOursReachesAServer(t *testing.T) {
	e := newEntrance(t)
	p := e.deploy(headerMirror, passthrough)
	caller := e.key("w", access.User)
	for _, authorization := range []string{caller, e.key("other", access.User), e.token()} {
		value := strings.TrimPrefix(authorization, "Bearer ")
		basic := &http.Request{Header: http.Header{}}
		basic.SetBasicAuth("me", value)
		for _, first := range []string{caller, basic.Header.Get("Authorization"), "Token " + value} {
			seen := e.inside("/mcp/"+p.Slug+"?a=1&access_token="+value).post("", toolCall(1, "echo"),
				"Authorization", first, "X-Api-Key", value, "Cookie", "t="+value+"; b=c", "X-Custom", "passes").body
			contains(t, "what the server saw", seen, "X-Custom:[passes]")
			contains(t, "what the server saw", seen, "?a=1")
			leaked := strings.Contains(seen, value) || strings.Contains(seen, "Authorization")
			equal(t, "a credential in "+seen, leaked, false)
		}
	}
	theirs := e.token("aud", "api://other")
	for _, at := range []*pod{e.inside("/mcp/" + p.Slug), e.outside("/mcp/" + tokenPath(p))} {
		seen := at.post("", toolCall(1, "echo"), proxy.AuthHeader, "Bearer "+secret, "Authorization", theirs).body
		contains(t, "what the server saw", seen, theirs)
	}
}

func TestAnothersInstanceIsLikeNoneAndIsNeitherStartedNorStopped(t *testing.T) {
	e := newEntrance(t)
	stopped := e.deploy(nil)
	_, err := e.pool.Exec(t.Context(), `UPDATE pilotlight.instances SET stopped = true`)
	must(t, err)
	foreign, noID := e.key("other", access.Admin), uuid.NewString()
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		for _, form := range []string{"/mcp/%s", "/mcp/%s/mcp"} {
			for name, none := range map[string]string{stopped.ID: noID, stopped.Slug: instance.Slug("", "n", noID)} {
				ask := func(name string) string {
					got := e.outside(fmt.Sprintf(form, name)).send(method, "", hello, "Authorization", foreign)
					return fmt.Sprint(got.code, got.body)
				}
				equal(t, "the answer to "+method+" "+form, ask(name), ask(none))
			}
		}
	}
	start, stop := e.outside("/mcp/"+stopped.Slug), e.outside("/mcp/"+stopped.ID)
	user := e.key("w", access.User)
	equal(t, "a viewer's start", start.post("", hello, "Authorization", e.key("w", access.Viewer)).code, 403)
	equal(t, "a user's stop", stop.send(http.MethodDelete, "", "", "Authorization", user).code, 403)
	equal(t, "the requests to the manager", len(e.managerGot), 0)

	admin := e.key("w", access.Admin)
	equal(t, "an admin's stop", stop.send(http.MethodDelete, "", "", "Authorization", admin).code, 204)
	equal(t, "what the manager got", receive(t, "the stop", e.managerGot).URL.Path, "/instances/"+stopped.ID+"/stop")
	start.post("", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, "Authorization", user)
	equal(t, "what the manager got", receive(t, "the start", e.managerGot).URL.Path, "/instances/"+stopped.ID+"/start")
}

// holdStream opens a session's stream, and returns a channel that is closed at its end.
func holdStream(at *pod, header ...string) <-chan struct{} {
	session := at.post("", hello, header...).header.Get(mcpwire.SessionHeader)
	stream, err := at.begin(http.MethodGet, session, "", header...)
	must(at.w.t, err)
	equal(at.w.t, "the stream's status", stream.StatusCode, http.StatusOK)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, stream.Body)
	}()
	return ended
}

func TestAStreamEndsWithItsOwnCredentialAlone(t *testing.T) {
	e := newEntrance(t)
	p := e.deploy(newFixture().stateful)
	bySlug, byToken := e.outside("/mcp/"+p.Slug), e.outside("/mcp/"+tokenPath(p))
	ofKey, ofURL := holdStream(bySlug, "Authorization", e.key("w", access.User)), holdStream(byToken)
	ofAdmin := holdStream(bySlug, "Authorization", e.key("w", access.Admin))
	stillOpen := func(what string, ended <-chan struct{}) {
		select {
		case <-ended:
			t.Errorf("%s has ended", what)
		default:
		}
	}

	e.known.Changed(p.ID)
	_, err := e.keys.Revoke(t.Context(), "w", string(access.User))
	must(t, err)
	receive(t, "the end of the key's stream", ofKey)
	stillOpen("the token URL's stream", ofURL)

	_, err = e.instances.RotateToken(t.Context(), p.Instance)
	must(t, err)
	e.known.Changed(p.ID)
	receive(t, "the end of the token URL's stream", ofURL)
	equal(t, "the status of the old URL", byToken.post("", hello).code, http.StatusUnauthorized)

	expiring := e.token("exp", time.Now().Add(15*time.Second).Unix())
	receive(t, "the end of the login's stream", holdStream(bySlug, "Authorization", expiring))
	stillOpen("another key's stream", ofAdmin)
}

func TestARefusalLeadsTheGoClientToTheProvider(t *testing.T) {
	e := newEntrance(t)
	for _, path := range []string{"/mcp/none", "/mcp/none/mcp/", "/workspaces/a%2Fb/mcp?tools=search"} {
		for authorization, want := range map[string]string{
			"":                            "401 ",
			e.token("exp", 1):             "401 invalid_token",
			e.token("aud", "api://other"): "401 invalid_token",
			e.token("aud", e.externalURL+"/mcp/another"): "401 invalid_token",
			e.token("scope", "openid"):                   "403 insufficient_scope",
		} {
			got := e.outside(path).post("", hello, "Authorization", authorization)
			challenges, err := oauthex.ParseWWWAuthenticate(got.header.Values("WWW-Authenticate"))
			must(t, err)
			challenge := challenges[0].Params
			equal(t, "the answer at "+path, fmt.Sprint(got.code, " ", challenge["error"]), want)
			equal(t, "the scope", challenge["scope"], "mcp")
			// This fails unless the resource is the client's own URL.
			metadata, err := oauthex.GetProtectedResourceMetadata(t.Context(),
				challenge["resource_metadata"], e.externalURL+path, nil)
			must(t, err)
			equal(t, "the provider", metadata.AuthorizationServers[0], e.provider.Issuer)
		}
	}
	withoutProvider := &pod{w: e.world, url: e.url + login.MetadataPath}
	equal(t, "the status without a provider", withoutProvider.send(http.MethodGet, "", "").code, http.StatusNotFound)
}

func TestOnlyAMembersRequestGoesFromOutsideToTheManager(t *testing.T) {
	e := newEntrance(t)
	key := e.key("w", access.Viewer)
	for _, path := range []string{"/instances", "/health", "/sandbox/execute", "/mcp", "//mcp/x", "/mcp/../instances"} {
		for _, authorization := range []string{"", "Bearer " + secret, "Bearer a-sandbox-secret", key + "0"} {
			got := e.outside(path).post("", "{}", "Authorization", authorization, proxy.AuthHeader, "Bearer "+secret)
			equal(t, "the status at "+path, got.code, http.StatusUnauthorized)
		}
	}
	equal(t, "the requests to the manager", len(e.managerGot), 0)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, e.externalURL+"/instances?a=plk_b", nil)
	must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer a-sandbox-secret", key}, "Connection": {"Authorization"}}
	request.Header.Set(proxy.AuthHeader, "Bearer "+secret)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	got := receive(t, "the request", e.managerGot)
	equal(t, "the manager's Authorization", fmt.Sprint(got.Header["Authorization"]), "["+key+"]")
	equal(t, "the manager's secret", got.Header.Get(proxy.AuthHeader), "")
	equal(t, "the manager's query", got.URL.RawQuery, "a=plk_b")
}

func TestABrowserBehindAnIngressListsWithoutAWake(t *testing.T) {
	e := newEntrance(t)
	p := e.deploy(newFixture().stateful)
	p.sleep()
	at := e.outside("/mcp/" + p.Slug)
	allowed := map[string]string{"https://app.example": "https://app.example", "https://evil.example": ""}
	for origin, want := range allowed {
		got := at.send(http.MethodOptions, "", "", "Origin", origin,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization,mcp-param-a")
		equal(t, "the origin that a preflight allows", got.header.Get("Access-Control-Allow-Origin"), want)
	}
	refused := at.post("", hello, "Origin", "https://app.example")
	contains(t, "the exposed headers", refused.header.Get("Access-Control-Expose-Headers"), "Www-Authenticate")
	equal(t, "the status for another origin",
		at.post("", hello, "Origin", "https://evil.example", "Authorization", e.token()).code, http.StatusForbidden)

	header := []string{
		"Authorization", e.token(), "Origin", "https://app.example", "Sec-Ch-Ua-Mobile", "?0", "Accept-Language", "de",
		"X-Real-Ip", "192.0.2.1", "X-Forwarded-Port", "443", "X-Envoy-External-Address", "192.0.2.1",
	}
	greeted := at.post("", hello, header...)
	contains(t, "the exposed headers", greeted.header.Get("Access-Control-Expose-Headers"), mcpwire.SessionHeader)
	const list = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
	contains(t, "the list", at.post(greeted.header.Get(mcpwire.SessionHeader), list, header...).body, `"echo"`)
	p.woke(0, "after a list")
}
