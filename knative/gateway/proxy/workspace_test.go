package proxy_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

func called(name string) func(*instance.Instance) {
	return func(i *instance.Instance) { i.Name, i.Slug = name, instance.Slug("", name, i.ID) }
}

// endpoint returns the workspace's endpoint, to be used like an instance's.
func (w *world) endpoint(query string) *pod {
	return &pod{w: w, url: w.url + "/workspaces/w/mcp" + query}
}

// toolsOf returns the fixture's tools under each prefix.
func toolsOf(prefixes ...string) string {
	var names []string
	for _, prefix := range prefixes {
		for name := range strings.FieldsSeq(fixtureTools) {
			names = append(names, prefix+"__"+name)
		}
	}
	return strings.Join(names, " ")
}

// deployRemote is deployURL for an instance with that name.
func (w *world) deployRemote(name string, server http.Handler) *pod {
	return w.deployURL(server, "", called(name))
}

// awaitTools lists until the endpoint gives these tools, as a client does that is told of changes.
func (c client) awaitTools(want string) {
	c.p.w.t.Helper()
	var got string
	defer func() { equal(c.p.w.t, "the list", got, want) }()
	eventually(c.p.w.t, "the tools", func() bool {
		got = c.tools()
		return got == want
	})
}

// problems returns what the list of tools says about the servers in trouble.
func (c client) problems() string {
	c.p.w.t.Helper()
	list, err := c.ListTools(c.p.w.t.Context(), nil)
	must(c.p.w.t, err)
	return fmt.Sprint(list.Meta["pilotlight/problems"])
}

func onToolsChanged(changes chan struct{}) *mcp.ClientOptions {
	return &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
		changes <- struct{}{}
	}}
}

// hear lists after each list_changed, and at no other time, until it gets these tools.
func (c client) hear(changes chan struct{}, want string) {
	c.p.w.t.Helper()
	for got := "nothing"; got != want; got = c.tools() {
		receive(c.p.w.t, "list_changed, having "+got, changes)
	}
}

func TestAWorkspacesEndpointListsWithoutWakingAndACallWakesOneServer(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	a, b := w.deploy(newFixture().stateful, called("A")), w.deploy(newFixture().stateless, called("b"))
	w.deploy(newFixture().stateful, called("other"), func(i *instance.Instance) { i.WorkspaceID = "another" })
	unusual := &mcp.ClientCapabilities{Experimental: map[string]any{"unusual": map[string]any{}}}
	a.sleep()
	b.sleep()
	for _, version := range []string{"2025-03-26", "2025-06-18", "2025-11-25", ""} {
		c := w.endpoint("").connect(version, http.Header{"X-Own": {version}}, &mcp.ClientOptions{Capabilities: unusual})
		equal(t, "the revision", c.InitializeResult().ProtocolVersion, cmp.Or(version, "2025-11-25"))
		equal(t, "the tools", c.tools(), toolsOf("a", "b"))
		prompts, err := c.ListPrompts(t.Context(), nil)
		must(t, err)
		equal(t, "the prompts", prompts.Prompts[0].Name+" "+prompts.Prompts[1].Name, "a__greet b__greet")
		_, err = c.ListResources(t.Context(), nil)
		must(t, errors.Join(err, c.Ping(t.Context(), nil)))
		a.woke(0, "after the lists")

		equal(t, "the client that the server sees", c.call("a__who", ""), "ada")
		a.woke(1, "after a call")
		a.sleep()
		must(t, c.Close())
		a.woke(0, "after the session's end")
		b.woke(0, "after another's call")
	}
	equal(t, "the log", w.audited("tools/call")[0], "who ok true")
	equal(t, "the sessions left", w.count(`SELECT count(*) FROM pilotlight.sessions`), 0)
}

func TestAWorkspacesSessionOutlivesASleepAndARestartAndNeedsNoQueryWhenWarm(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy(newFixture().stateful, called("a"))
	c := w.endpoint("").connect("", nil, nil)
	equal(t, "the answer", c.call("a__echo", "first"), "first")
	p.sleep()
	w.restart()
	equal(t, "the tools", c.tools(), toolsOf("a"))
	p.woke(0, "after a list")
	equal(t, "the answer", c.call("a__who", ""), "ada")

	// The replica's background work makes queries too, now and then.
	warm := w.endpoint("").connect("", http.Header{replicaHeader: {"0"}}, nil)
	queries := func() int64 { return w.replicas[0].Load().pool.Stat().AcquireCount() }
	eventually(t, "three calls and lists in a row with no query", func() bool {
		before := queries()
		for range 3 {
			warm.call("a__echo", "")
			warm.tools()
		}
		return queries() == before
	})
}

func TestNamesAtAWorkspacesEndpointAreFitUniqueAndLeadToTheirTool(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	long := strings.Repeat("long", 30)
	names := []string{"a.b", "a_b", "a/b", long + "1", long + "2", "x__y", "plain--abcdefgh"}
	serving := func(server string) func() http.Handler {
		return func() http.Handler {
			s := mcp.NewServer(&mcp.Implementation{Name: server}, nil)
			for _, name := range names {
				addTool(s, name, func(context.Context, *mcp.CallToolRequest, string) (string, error) {
					return server + " " + name, nil
				})
			}
			return streamable(s, nil)
		}
	}
	older, younger := w.deploy(serving("older"), called("Same")), w.deploy(serving("younger"), called("same"))
	c := w.endpoint("").connect("", nil, nil)
	reached := map[string]string{}
	for name := range strings.FieldsSeq(c.tools()) {
		if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`).MatchString(name) {
			t.Errorf("clients refuse the name %q", name)
		}
		reached[c.call(name, "")] = name
	}
	equal(t, "the tools that were reached", len(reached), 2*len(names))
	equal(t, "the older one's name", reached["older a_b"], "same__a_b")
	equal(t, "the younger one's name", reached["younger x__y"], younger.Slug+"__x__y")

	_, err := w.pool.Exec(t.Context(), `UPDATE pilotlight.instances SET deleted = true WHERE id = $1`, older.ID)
	must(t, err)
	eventually(t, "the older one to go", func() bool { return len(strings.Fields(c.tools())) == len(names) })
	equal(t, "a name from before", c.call(reached["younger "+long+"2"], ""), "younger "+long+"2")
	for _, name := range []string{"", "echo", "nobody__echo", "same__", "same__gone--abcdefgh"} {
		_, err := c.try(t.Context(), name, "")
		contains(t, "the error", fmt.Sprint(err), "unknown tool")
	}
}

func TestABrokenServerNeitherSpoilsAWorkspacesListNorVanishes(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	w.deploy(newFixture().stateful, called("good"))
	w.deploy(nil, called("starting"))
	failed := w.deploy(nil, called("failed"))
	status := instance.Status{Generation: failed.Generation, Phase: instance.Failed, Failure: "no such image"}
	must(t, w.instances.SaveStatus(t.Context(), failed.Instance, status, nil))
	w.deployRemote("locked", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	release, server := make(chan struct{}), newFixture().stateful()
	w.deployRemote("slow", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			server.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}))
	w.deploy(func() http.Handler {
		s := mcp.NewServer(&mcp.Implementation{Name: "sloppy"}, nil)
		addTool(s, "fine", echo)
		s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
				result, err := next(ctx, method, r)
				if list, ok := result.(*mcp.ListToolsResult); ok {
					list.Tools = append(list.Tools, list.Tools[0], &mcp.Tool{Name: "odd", InputSchema: map[string]any{"type": "string"}})
				}
				return result, err
			}
		})
		return streamable(s, nil)
	}, called("sloppy"))

	changes := make(chan struct{}, 100)
	c := w.endpoint("").connect("", nil, onToolsChanged(changes))
	equal(t, "the tools", c.tools(), toolsOf("good")+" sloppy__fine")
	eventually(t, "the refusal", func() bool { return strings.Contains(c.problems(), "HTTP 401 server:locked") })
	for _, want := range []string{"is starting server:starting", "no such image server:failed", "yet server:slow", "2 of its items"} {
		contains(t, "the problems", c.problems(), want)
	}
	contains(t, "the instructions", c.InitializeResult().Instructions, "no such image")
	for tool, want := range map[string]string{"failed__x": "no such image", "locked__x": "HTTP 401"} {
		_, err := c.try(t.Context(), tool, "")
		contains(t, "the error", fmt.Sprint(err), want)
	}
	equal(t, "the answer after those", c.call("good__echo", "still"), "still")

	close(release)
	c.hear(changes, toolsOf("good", "slow")+" sloppy__fine")
	equal(t, "the remote server's answer", c.call("slow__who", ""), "ada")
}

func TestEveryChangeOfAWorkspacesServersSendsListChanged(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	changes := make(chan struct{}, 100)
	c := w.endpoint("").connect("", apart, onToolsChanged(changes))
	equal(t, "the tools of an empty workspace", c.tools(), "")

	f := newFixture()
	a := w.deploy(f.stateful, called("a"))
	c.hear(changes, toolsOf("a"))
	a.update(func() http.Handler { return streamable(f.server("zero"), nil) })
	c.hear(changes, toolsOf("a")+" a__zero")
	c.call("a__add", "zz")
	c.hear(changes, toolsOf("a")+" a__zero a__zz")
	_, err := w.pool.Exec(t.Context(), `UPDATE pilotlight.instances SET deleted = true WHERE id = $1`, a.ID)
	must(t, err)
	c.hear(changes, "")

	remote := newFixture()
	w.deployRemote("r", remote.stateful())
	c.hear(changes, toolsOf("r"))
	c.call("r__echo", "")
	time.Sleep(2 * linger) // Only the client's stream keeps the server's open now.
	addTool(remote.latest.Load(), "zz", echo)
	c.hear(changes, toolsOf("r")+" r__zz")
}

func TestAPassthroughServerIsListedInTheClientsOwnSessionAndNeverWokenForIt(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	var handshakes atomic.Int64
	p := w.deploy(func() http.Handler {
		s := newFixture().server()
		s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
				if method == "initialize" {
					handshakes.Add(1)
				}
				return next(ctx, method, r)
			}
		})
		return streamable(s, nil)
	}, called("p"), passthrough)
	p.sleep()
	changes := make(chan struct{}, 100)
	c := w.endpoint("").connect("", nil, onToolsChanged(changes))
	equal(t, "the tools", c.tools(), "p__start_server")
	p.woke(0, "after a list")
	contains(t, "the answer", c.call("p__start_server", ""), "runs")
	c.hear(changes, toolsOf("p"))
	equal(t, "the answer", c.call("p__who", ""), "ada")
	equal(t, "the handshakes", handshakes.Load(), 1)

	p.sleep()
	w.endpoint("").connect("", nil, nil).awaitTools(toolsOf("p"))
	p.woke(0, "after another session's list")
}

func TestTwoServersAskTheClientAtOnceAndEachGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	w.deploy(newFixture().stateful, called("a"))
	w.deploy(newFixture().stateful, called("b"), alwaysOn)
	var asked sync.WaitGroup
	logs := make(chan string, 100)
	c := w.endpoint("").connect("", apart, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked.Done()
			asked.Wait() // Both servers have a request of the same id open now.
			if r.Params.Message == "apart" {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}
			return &mcp.ElicitResult{Action: "cancel"}, nil
		},
		LoggingMessageHandler: func(_ context.Context, r *mcp.LoggingMessageRequest) {
			logs <- fmt.Sprint(r.Params.Logger, " ", r.Params.Data)
		},
	})
	// A request too large to be read in one part is still given an id of its own.
	for _, text := range []string{"small", strings.Repeat("large", 400_000)} {
		asked.Add(2)
		other := make(chan string, 1)
		go func() {
			answer, err := c.try(t.Context(), "a__ask", text)
			other <- fmt.Sprint(answer, " ", err)
		}()
		equal(t, "the answer on the session's stream", c.call("b__ask", "apart"), "decline")
		equal(t, "the answer on the call's stream", receive(t, "the call", other), "cancel <nil>")
	}

	for _, level := range []mcp.LoggingLevel{"error", "info"} { //nolint:staticcheck // Older revisions log.
		must(t, c.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: level})) //nolint:staticcheck // The same.
		c.call("a__log", string(level))
	}
	eventually(t, "a message at the new level", func() bool {
		c.call("a__log", "info")
		return len(logs) > 0
	})
	equal(t, "the first message", <-logs, "a info")
}

func TestProgressAndCancellationFlowThroughAWorkspacesEndpoint(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	f := newFixture()
	w.deploy(f.stateful, called("a"))
	progress := make(chan any, 1)
	c := w.endpoint("").connect("", nil, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			progress <- r.Params.ProgressToken
		},
	})
	ctx, cancel := context.WithCancel(t.Context())
	go c.CallTool(ctx, &mcp.CallToolParams{Name: "a__hang", Meta: mcp.Meta{"progressToken": "mine"}}) //nolint:errcheck // It is cancelled.
	equal(t, "the progress token", receive(t, "progress", progress), "mine")
	receive(t, "the call to begin", f.entered)
	cancel()
	receive(t, "the server to stop", f.left)

	// A client that does not hang up, and tells the other replica.
	e := w.endpoint("")
	id, ended := e.session(), make(chan answer)
	go func() { ended <- e.post(id, toolCall(7, "a__hang"), replicaHeader, "0") }()
	receive(t, "the call to begin", f.entered)
	notice := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`
	equal(t, "the status", e.post(id, notice, replicaHeader, "1").code, http.StatusAccepted)
	receive(t, "the server to stop", f.left)
	receive(t, "the call's stream to end", ended)
}

func TestResourcesAreListedAsleepAndRoutedToTheirServer(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	deploy := func(name string) *pod {
		return w.deploy(func() http.Handler {
			s := mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{
				SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
				UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
				CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
					value := name + " " + r.Params.Ref.URI + r.Params.Ref.Name
					return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{value}}}, nil
				},
			})
			read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: name}}}, nil
			}
			s.AddResource(&mcp.Resource{Name: "shared", URI: watched}, read)
			s.AddResource(&mcp.Resource{Name: "own", URI: "own://" + name}, read)
			s.AddResourceTemplate(&mcp.ResourceTemplate{Name: "rows", URITemplate: "db://" + name + "/{row}"}, read)
			s.AddTool(&mcp.Tool{Name: "touch", InputSchema: map[string]any{"type": "object"}},
				func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					link := &mcp.CallToolResult{Content: []mcp.Content{&mcp.ResourceLink{Name: "shared", URI: watched}}}
					return link, s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: watched})
				})
			return streamable(s, nil)
		}, called(name))
	}
	a, b := deploy("a"), deploy("b")
	a.sleep()
	b.sleep()
	updates := make(chan string, 10)
	c := w.endpoint("").connect("", apart, &mcp.ClientOptions{
		ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
	})
	const ofB = "pilotlight://b/" + watched
	var uris []string
	for resource, err := range c.Resources(t.Context(), nil) {
		must(t, err)
		uris = append(uris, resource.URI)
	}
	equal(t, "the resources", strings.Join(uris, " "), "own://a "+watched+" own://b "+ofB)
	_, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "nobodys://x"})
	contains(t, "the error", fmt.Sprint(err), "no server lists")
	b.woke(0, "after the list")

	read := func(uri, server string) {
		result, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
		must(t, err)
		equal(t, "what was read", result.Contents[0].URI+" "+result.Contents[0].Text, uri+" "+server)
	}
	for _, uri := range []string{"own://b", ofB, "db://b/7", "pilotlight://b/own://b"} {
		read(uri, "b")
	}
	for want, ref := range map[string]*mcp.CompleteReference{
		"b db://b/{row}": {Type: "ref/resource", URI: "db://b/{row}"}, "b greet": {Type: "ref/prompt", Name: "b__greet"},
	} {
		completed, err := c.Complete(t.Context(), &mcp.CompleteParams{Ref: ref, Argument: mcp.CompleteParamsArgument{Name: "row"}})
		must(t, err)
		equal(t, "the completion", completed.Completion.Values[0], want)
	}
	must(t, c.Subscribe(t.Context(), &mcp.SubscribeParams{URI: ofB}))
	b.sleep()
	result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "b__touch"})
	must(t, err)
	equal(t, "the link", result.Content[0].(*mcp.ResourceLink).URI, ofB)
	equal(t, "the update", receive(t, "an update", updates), ofB)
	a.woke(0, "after using the other")
	read(watched, "a")
}

func TestLargeAnswersAndBatchesPassAWorkspacesEndpoint(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	for name, inJSON := range map[string]bool{"events": false, "json": true} {
		w.deploy(func() http.Handler {
			s := newFixture().server()
			addTool(s, "large", func(context.Context, *mcp.CallToolRequest, string) (string, error) {
				return strings.Repeat("x", upstream.MaxMessageBytes+1), nil
			})
			return streamable(s, &mcp.StreamableHTTPOptions{JSONResponse: inJSON})
		}, called(name))
	}
	e := w.endpoint("")
	id := e.session()
	for _, tool := range []string{"events__large", "json__large"} {
		got := e.post(id, toolCall(1, tool)).body
		if strings.Count(got, "x") <= upstream.MaxMessageBytes || !strings.HasSuffix(strings.TrimSpace(got), "}}") {
			t.Errorf("%s gave %d bytes, which end in %q", tool, len(got), got[max(len(got)-200, 0):])
		}
	}

	batch := e.post(id, "["+toolCall(1, "events__who")+`,{"jsonrpc":"2.0","method":"notifications/initialized"},`+
		toolCall(2, "json__who")+","+toolCall(3, "nobody__who")+`,{"jsonrpc":"2.0","id":4,"method":"ping"}]`)
	var got []string
	for events := mcpwire.NewEventReader(strings.NewReader(batch.body), 1<<20); ; {
		event, err := events.Next()
		if err != nil {
			break
		}
		for _, m := range upstream.Messages(event) {
			got = append(got, fmt.Sprint(string(m.ID), " ", m.Failed()))
		}
	}
	equal(t, "the batch's responses", strings.Join(got, ", "), "1 false, 2 false, 3 true, 4 false")
}

func TestNoHeaderOfAClientsReachesAServerThroughAWorkspacesEndpoint(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	var seen sync.Map
	w.deploy(func() http.Handler {
		server := newFixture().stateful()
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen.Store(fmt.Sprint(r.Header, r.URL), true)
			server.ServeHTTP(w, r)
		})
	}, called("a"), func(i *instance.Instance) { i.Spec.Context = true })
	header := http.Header{}
	for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Mcp-Param-Token", catalog.ContextHeader} {
		header.Set(name, "private")
	}
	c := w.endpoint("?tools=all").connect("", header, nil)
	c.tools()
	c.call("a__echo", "")
	for request := range seen.Range {
		if text := request.(string); strings.Contains(text, "private") || strings.Contains(text, c.ID()) || strings.Contains(text, "tools=") {
			t.Errorf("the server saw %s", text)
		}
	}
}

func TestAWorkspacesEndpointRefusesBadRequestsClearly(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	e := w.endpoint("")
	id := e.session()
	request := func(method, params string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	}
	elsewhere := &pod{w: w, url: w.url + "/workspaces/another/mcp"}
	for want, got := range map[string]answer{
		"400 query: the only options":    w.endpoint("?tools=serach").post("", hello),
		"400 send initialize first":      e.post("", request("tools/list", "{}")),
		"400 not valid JSON":             e.post(id, "{"),
		"400 this session speaks":        e.post(id, request("ping", "{}"), mcpwire.VersionHeader, "1999-01-01"),
		"404 unknown or expired":         e.post(id+"x", request("ping", "{}")),
		"404 unknown or expired session": elsewhere.post(id, request("ping", "{}")),
		"405 use GET, POST or DELETE":    e.send(http.MethodPut, id, ""),
		"400 cannot be resumed":          e.send(http.MethodGet, id, "", mcpwire.ResumeHeader, "nobody:1"),
		"200 must have protocolVersion":  e.post("", request("initialize", "{}")),
		"200 params.cursor":              e.post(id, request("tools/list", `{"cursor":"x"}`)),
		"200 params.level":               e.post(id, request("logging/setLevel", `{"level":"loud"}`)),
		"200 params.uri":                 e.post(id, request("resources/read", `{}`)),
		"200 the instance's own address": e.post(id, request("tasks/list", `{}`)),
		"200 unknown prompt":             e.post(id, request("prompts/get", `{"name":7}`)),
		"202 ":                           e.post(id, `{"jsonrpc":"2.0","id":"a:","result":{}}`),
	} {
		code, text, _ := strings.Cut(want, " ")
		equal(t, "the status for "+text, strconv.Itoa(got.code), code)
		contains(t, "the answer", got.body, text)
	}
	equal(t, "the status of the end", e.send(http.MethodDelete, id, "").code, http.StatusOK)
	eventually(t, "the session to be gone", func() bool { return e.post(id, request("ping", "{}")).code == http.StatusNotFound })
}

func TestACallsStreamIsResumedAndRootsFlowThroughAWorkspacesEndpoint(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	rootsChanged := make(chan struct{}, 1)
	w.deploy(func() http.Handler {
		s := mcp.NewServer(&mcp.Implementation{Name: "polled"}, &mcp.ServerOptions{
			RootsListChangedHandler: func(context.Context, *mcp.RootsListChangedRequest) { rootsChanged <- struct{}{} },
		})
		addTool(s, "polled", func(_ context.Context, r *mcp.CallToolRequest, text string) (string, error) {
			r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
			return text, nil
		})
		return streamable(s, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})
	}, called("a"), alwaysOn)
	e := w.endpoint("")
	equal(t, "the answer after the stream was closed", e.connect("", nil, nil).call("a__polled", "later"), "later")

	id := e.session()
	e.post(id, toolCall(1, "a__nothing"))
	e.post(id, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	receive(t, "the server to hear of the roots", rootsChanged)
}

func TestAServerCannotAnswerWhatAClientAskedAnother(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	server := newFixture().stateless()
	w.deployRemote("stray", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		size, err := strconv.Atoi(mcpwire.AsObject(body).Text("params", "name"))
		if err != nil {
			server.ServeHTTP(w, r)
			return
		}
		mcpwire.SetStreamHeaders(w.Header())
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"result\":{\"text\":%q},\"id\":99}\n\n", strings.Repeat("x", size))
	}))
	e := w.endpoint("")
	id := e.session()
	for _, tool := range []string{"stray__1", "stray__3000000"} {
		var ids string
		for events := mcpwire.NewEventReader(strings.NewReader(e.post(id, toolCall(1, tool)).body), 8<<20); ; {
			event, err := events.Next()
			if err != nil {
				break
			}
			for _, m := range upstream.Messages(event) {
				ids += string(m.ID)
			}
		}
		equal(t, "the ids that "+tool+" answered", ids, "1")
	}
}
