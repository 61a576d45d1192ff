package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/instance"
)

var denyingSecrets = keys.Key{Name: "careful", Rules: access.Rules{DenyTools: []string{"*secret", "drop"}}}

func TestAHiddenToolIsNeitherListedNorCallableOnAnyKindOfInstance(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t), &shelf{}
	inJSON := f.serve(mcp.StreamableHTTPOptions{JSONResponse: true})
	stateless := f.serve(mcp.StreamableHTTPOptions{Stateless: true})
	legacy := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return f.server() }, nil)
	const old, latest = mcpwire.LatestSessionVersion, mcpwire.StatelessVersion
	kinds := []struct {
		name, version string
		*pod
	}{
		{"serverless", old, w.deploy(f.stateful)},
		{"always-on in JSON", old, w.deploy(inJSON, alwaysOn)},
		{"passthrough", old, w.deploy(f.stateful, passthrough)},
		{"url", old, w.deployURL(f.stateful(), "")},
		{"url in JSON", old, w.deployURL(inJSON(), "")},
		{"url with HTTP+SSE", old, w.deployURL(legacy, "/sse")},
		{"stateless", latest, w.deploy(stateless)},
		{"stateless url", latest, w.deployURL(stateless(), "")},
	}
	for want, key := range map[string]keys.Key{
		"get_a get_z put":        denyingSecrets,
		"get_a put":              {Name: "picky", Rules: access.Rules{Tools: []string{"p*", "n__get_a", "other__*"}}},
		"get_a get_secret get_z": {Name: "reading", Rules: access.Rules{ReadOnly: true}},
		shelfTools:               {Name: "free"},
	} {
		holder := w.issue(key)
		for _, kind := range kinds {
			what := key.Name + " at " + kind.name
			c := kind.connect(kind.version, holder.header(), nil)
			// The calls come first, as from a client that has not listed.
			for tool := range strings.FieldsSeq(shelfTools + " absent") {
				if _, err := c.try(t.Context(), tool, ""); !strings.Contains(want, tool) {
					contains(t, what+": the error", fmt.Sprint(err), `unknown tool "`+tool+`"`)
				}
			}
			equal(t, what+": what ran", f.takeRan(), want)
			equal(t, what+": the list", c.tools(), want)
			must(t, c.Close())
		}
	}
	w.awaitLine("call careful tools/call drop refused 200 hidden_tool")
	w.awaitLine("call reading tools/call get_z ok 200")
}

func TestRulesAreAppliedToASleepingServerWithoutWakingIt(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy((&shelf{}).serve(mcp.StreamableHTTPOptions{Stateless: true}))
	reader := w.issue(keys.Key{Name: "reader", Rules: access.Rules{ReadOnly: true, DenyTools: []string{"get_secret"}}})
	p.sleep()
	for _, version := range versions {
		c := p.connect(version, reader.header(), nil)
		equal(t, version+": the list", c.tools(), "get_a get_z")
		_, err := c.try(t.Context(), "put", "")
		contains(t, version+": the error", fmt.Sprint(err), "unknown tool")
	}
	page, err := p.connect(mcpwire.StatelessVersion, reader.header(), nil).ListTools(t.Context(), nil)
	must(t, err)
	equal(t, "the scope of a filtered list", page.CacheScope, "private")
	p.woke(0, "before a call")
}

func TestWhatAServerCouldReadDifferentlyNeverReachesIt(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	var reached atomic.Int64
	p := w.deployURL(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reached.Add(1)
		w.WriteHeader(http.StatusAccepted)
	}), "")
	careful, free := w.issue(denyingSecrets), w.issue(keys.Key{Name: "free"})
	calling := func(params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
	}
	const drop = `"method":"tools/call","params":{"name":"drop"}`
	put := toolCall(1, "put")
	cases := []struct {
		method, body string
		header       []string
		status       int
	}{
		{body: calling(`{"name":"drop","name":"put"}`), status: 400},
		{body: calling(`{"name":"put","name":"drop"}`), status: 400},
		{body: calling(`{"name":"put","Name":"drop"}`), status: 400},
		{body: calling(`{"name":"put","n\u0061me":"drop"}`), status: 400},
		{body: calling(`{"name\u0000":"drop","name":"put"}`), status: 400},
		{body: calling(`{"name":"dr\u006fp"}`), status: 200},
		{body: calling(`{"name":"drop "}`), status: 400},
		{body: calling(`{"name":"drop\u0000"}`), status: 400},
		{body: calling(`{"name":"drop\ud800"}`), status: 400},
		{body: calling(`{"name":["drop"]}`), status: 400},
		{body: calling(`["drop"]`), status: 400},
		{body: calling("{\"name\":\"put\",\"a\":\"\xc0\xa2\"}"), status: 400},
		{body: calling(`{"name":"drop",}`), status: 400},
		{body: calling(`{"name":"drop"},"params":{"name":"put"}`), status: 400},
		{body: calling(`{"name":"put"},"paramſ":{"name":"drop"}`), status: 400},
		{body: `{"jsonrpc":"2.0","id":1,` + drop + `,"method":"ping"}`, status: 400},
		{body: `{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call","params":{"name":"drop"}}`, status: 400},
		{body: `{"jsonrpc":"2.0",` + drop + `}`, status: 400},
		{body: `{"jsonrpc":"2.0","id":null,` + drop + `}`, status: 400},
		{body: `{"id":1,` + drop + `}`, status: 400},
		{body: `{"jsonrpc":"2.0","id":1,"method":"tools\/call","params":{"name":"drop"}}`, status: 200},
		{body: `{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"drop"}}`, status: 400},
		{body: `{"jsonrpc":"2.0","method":"vendor/x"}`, status: 403},
		{body: put + toolCall(2, "drop"), status: 400},
		{body: "[" + put + "," + toolCall(2, "drop") + "]", status: 200},
		{body: "[[" + toolCall(2, "drop") + "]]", status: 400},
		{body: put, header: []string{"Mcp-Name", "drop"}, status: 400},
		{body: put, header: []string{"Mcp-Name", "=?base64?ZHJvcA==?="}, status: 400},
		{body: rpcRequest("ping"), header: []string{"Mcp-Method", "tools/call"}, status: 400},
		{body: put, header: []string{"Content-Type", "text/plain"}, status: 415},
		{body: put, header: []string{"Content-Type", "application/json; charset=utf-7"}, status: 415},
		{body: put, header: []string{"Content-Encoding", "gzip"}, status: 415},
		{method: http.MethodGet, body: put, status: 400},
		{method: http.MethodDelete, body: put, status: 400},
		{method: http.MethodPut, body: put, status: 405},
	}
	for _, c := range cases {
		if c.method == "" {
			c.method = http.MethodPost
		}
		what := fmt.Sprint(c.method, " ", c.body, c.header)
		equal(t, "the status of "+what, p.send(c.method, "", c.body, careful.with(c.header...)...).code, c.status)
		equal(t, "what reached the server of "+what, reached.Swap(0), 0)
		p.send(c.method, "", c.body, free.with(c.header...)...)
		equal(t, "what reached it with no rules, of "+what, reached.Swap(0), 1)
	}
	w.awaitLine("refusal careful tools/call drop refused 400 ambiguous")
	w.awaitLine("refusal careful refused 405 ambiguous")
	w.awaitLine("call free vendor/x forwarded 202")
	w.awaitLine("call free forwarded 202")
	w.awaitLine("call careful tools/call put refused 200 batch")

	p.post("", calling(`{"name":"p\u0075t","arguments":{"name":1,"Name":2,"é":3}}`),
		careful.with("Mcp-Name", "=?base64?cHV0?=", "Content-Type", "application/json; charset=UTF-8")...)
	equal(t, "what reached the server of a clear call", reached.Load(), 1)
}

func TestAListIsFilteredHoweverItComes(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	careful := w.issue(denyingSecrets)
	// The list is larger than any message that the gateway holds whole.
	tools := func(names ...string) string {
		var all []string
		for _, name := range names {
			all = append(all, fmt.Sprintf(`{"description":%q,"name":%q}`, strings.Repeat("x", mebibyte/2), name))
		}
		return `{"result":{"tools":[` + strings.Join(all, ",") + `]},"jsonrpc":"2.0","id":7}`
	}
	whole, filtered := tools("drop", "a", "my_secret", "b", "drop"), tools("a", "b")
	for _, frame := range []struct{ contentType, before, after string }{
		{"application/json", "", ""},
		{"application/json", "[", "]"},
		{"text/event-stream", "id: 1\ndata: ", "\n\n"},
	} {
		start := func() http.Handler {
			inner := newFixture().stateful()
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				listens := r.Method == http.MethodGet && r.Header.Get("Last-Event-Id") == ""
				if listens || r.Header.Get("Mcp-Scripted") == "" {
					inner.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Content-Type", frame.contentType)
				w.Header().Set("Content-Length", fmt.Sprint(len(frame.before+whole+frame.after)))
				_, _ = io.WriteString(w, frame.before+whole+frame.after)
			})
		}
		for kind, p := range map[string]*pod{"always-on": w.deploy(start, alwaysOn), "url": w.deployURL(start(), "")} {
			id, header := careful.session(p), careful.with("Mcp-Scripted", "1")
			for way, got := range map[string]answer{
				"asked for":              p.post(id, rpcRequest("tools/list"), header...),
				"on another's stream":    p.post(id, toolCall(7, "echo"), header...),
				"on a stream that ended": p.send(http.MethodGet, id, "", append(header, "Last-Event-Id", "0")...),
			} {
				if got.body != frame.before+filtered+frame.after {
					t.Errorf("%s, %s, %+v: %d %s", kind, way, frame, got.code, strings.ReplaceAll(got.body, "xx", ""))
				}
			}
		}
	}
}

func TestAnAnswerThatRulesCannotReadIsWithheld(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	careful := w.issue(denyingSecrets)
	for _, header := range [][2]string{
		{"Content-Encoding", "br"}, {"Content-Type", "application/json; charset=utf-16"}, {"Content-Type", "text/xml"},
	} {
		p := w.deployURL(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set(header[0], header[1])
			_, _ = io.WriteString(w, "drop")
		}), "")
		equal(t, "the status with "+header[1], p.post("", rpcRequest("tools/list"), careful.with()...).code, 502)
	}
}

func TestAReadOnlyCallFailsClosedAndPassesOnTheServersRefusal(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	reader := w.issue(keys.Key{Name: "reader", Rules: access.Rules{ReadOnly: true}})
	const hinted = `{"name":"get","annotations":{"readOnlyHint":true}}`
	for _, c := range []struct {
		status int
		list   string
		want   string
	}{
		{200, `"result":{"tools":[` + hinted + `]}`, "202 "},
		{200, `"result":{"tools":[` + hinted + `,{"name":"get"}]}`, "unknown tool"},
		{200, `"result":{"tools":[{"name":"get","annotations":{"readOnlyHint":"true"}}]}`, "unknown tool"},
		{200, `"result":{"tools":[],"nextCursor":"endless"}`, "unknown tool"},
		{200, `"error":{"code":-32603,"message":"no"}`, "502 the server failed tools/list"},
		{200, `"result":`, "502 the server gave no answer"},
		{404, `"error":{"code":-32001,"message":"session gone"}`, "404 "},
	} {
		p := w.deployURL(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request struct {
				ID     json.RawMessage
				Method string
			}
			_ = json.NewDecoder(r.Body).Decode(&request)
			if request.Method != "tools/list" {
				w.WriteHeader(http.StatusAccepted)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID, c.list)
		}), "")
		got := p.post("", toolCall(1, "get"), reader.with()...)
		contains(t, "the answer after "+c.list, fmt.Sprint(got.code, " ", got.body), c.want)
	}
}

func TestARestrictedCallerIsOfferedOnlyTheMethodsThatItsRulesAllow(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy((&shelf{}).serve(mcp.StreamableHTTPOptions{Stateless: true}))
	for n, c := range []struct {
		key  keys.Key
		want string
	}{
		{keys.Key{}, "prompts resources prompts/list prompts/get resources/list resources/read tools/call"},
		{keys.Key{Rules: access.Rules{Tools: []string{"put"}}}, "tools/call"},
		{keys.Key{Rules: access.Rules{Methods: []string{"prompts/*"}}}, "prompts prompts/list prompts/get tools/call"},
		{keys.Key{Rules: access.Rules{ReadOnly: true, Methods: []string{"*/read"}}}, "resources resources/read"},
		{keys.Key{Role: access.Viewer}, "prompts resources prompts/list resources/list"},
		{keys.Key{Role: access.Viewer, Rules: access.Rules{ReadOnly: true}}, ""},
	} {
		c.key.Name = fmt.Sprint("key", n)
		holder := w.issue(c.key)
		for _, version := range []string{mcpwire.LatestSessionVersion, mcpwire.StatelessVersion} {
			session, ctx := p.connect(version, holder.header(), nil), t.Context()
			var got []string
			note := func(what string, works bool) {
				if works {
					got = append(got, what)
				}
			}
			offered := session.InitializeResult().Capabilities
			note("prompts", offered.Prompts != nil)
			note("resources", offered.Resources != nil)
			prompts, err := session.ListPrompts(ctx, nil)
			equal(t, "whether listing prompts works", err == nil, offered.Prompts != nil)
			note("prompts/list", err == nil && len(prompts.Prompts) > 0)
			_, err = session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet"})
			note("prompts/get", err == nil)
			resources, err := session.ListResources(ctx, nil)
			equal(t, "whether listing resources works", err == nil, offered.Resources != nil)
			note("resources/list", err == nil && len(resources.Resources) > 0)
			_, err = session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "test://notes"})
			note("resources/read", err == nil)
			_, err = session.try(ctx, "put", "")
			note("tools/call", err == nil)
			equal(t, fmt.Sprintf("what %+v gets in %s", c.key.Rules, version), strings.Join(got, " "), c.want)
			equal(t, "whether it still lists tools", session.tools() != "", true)
		}
	}
	w.awaitLine("call key1 prompts/get refused 200 method")
	w.awaitLine("call key4 tools/call put refused 403 role")

	const listen = `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":%s}}`
	careful := w.issue(denyingSecrets)
	for _, body := range []string{
		vendorCall, fmt.Sprintf(listen, `{"resourceSubscriptions":["test://notes"]}`),
		fmt.Sprintf(listen, `{"all":true}`),
	} {
		contains(t, "the answer to "+body, p.post("", body, careful.with()...).body, "no rule of this credential")
	}
}

func TestAnInstancesOwnRulesBindEveryCallerAtOnceAndWakeNothing(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t), &shelf{}
	p := w.deploy(f.serve(mcp.StreamableHTTPOptions{Stateless: true}))
	admin := w.issue(keys.Key{Name: "admin", Role: access.Admin})
	p.sleep()
	changes := make(chan struct{}, 16)
	options := &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	}
	clients := []client{
		p.connect(mcpwire.LatestSessionVersion, nil, options),
		p.at(tokenPath(p)).connect(mcpwire.LatestSessionVersion, nil, options),
		p.connect(mcpwire.StatelessVersion, admin.header(), options),
	}
	eventually(t, "the streams", func() bool { return w.measured("pilotlight_streams_open") == len(clients) })

	_, err := w.instances.Update(t.Context(), p.ID, func(i *instance.Instance) error {
		i.Spec.AllowTools, i.Spec.DenyTools = []string{"get_*"}, []string{"*secret"}
		return nil
	})
	must(t, err)
	for range clients {
		receive(t, "list_changed", changes)
	}
	p.awaitKnown("the rules", func(e *directory.Entry) bool { return e.Spec.HasToolRules() })
	for _, c := range clients {
		equal(t, "the list", c.tools(), "get_a get_z")
		_, err := c.try(t.Context(), "get_secret", "")
		contains(t, "the error", fmt.Sprint(err), "unknown tool")
		equal(t, "whether prompts are offered", c.InitializeResult().Capabilities.Prompts != nil, true)
	}
	p.woke(0, "after the change")
	equal(t, "what ran", f.takeRan(), "")
}
