package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/dispatch"
	"github.com/agentarea/pilotlight/knative/gateway/session"
)

// codeResourceNotFound is the specification's error for an unknown URI.
const codeResourceNotFound = -32002

// Route is the way of one call to its instance, and of the answer back.
type Route struct {
	client *Client
	server *server
	// message is the client's, in the server's terms.
	message mcpwire.Object
	// askedURI is what the client called the resource that the server calls ownURI.
	askedURI, ownURI string
	// starts marks a call of startTool.
	starts bool
}

// route makes c a call to one instance. It returns nil if the endpoint answers c itself.
func (cl *Client) route(ctx context.Context, c *call.Call) (route *Route, err error) {
	switch c.Method {
	case http.MethodGet:
		return cl.routeResumption(ctx, c)
	case http.MethodPost:
		route, err = cl.routeMessage(ctx, c.Messages[0])
	}
	if route == nil {
		return nil, err
	}
	body := route.message.JSON()
	if len(body) > mcpwire.SmallBodyBytes {
		if err := c.Charge(cl.endpoint.InFlight.Bodies.For(cl.workspace), len(body)); err != nil {
			return nil, err
		}
	}
	route.address(c)
	c.Requests = nil
	c.Parse(body)
	return route, c.Invalid
}

func (r *Route) address(c *call.Call) {
	c.Entry, c.Query = r.server.Entry, ""
	c.Header = childHeader(r.client.session, c.Entry, c.Header)
}

// Context returns the context in which to dispatch the call.
func (r *Route) Context(ctx context.Context, c *call.Call) context.Context {
	if len(c.Requests) > 0 {
		ctx = r.client.cancellable(ctx, c)
	}
	return session.WithParent(ctx, r.client.session)
}

func (cl *Client) routeMessage(ctx context.Context, m mcpwire.Message) (*Route, error) {
	switch {
	case m.Kind == mcpwire.Response:
		return cl.routeByMark(ctx, m.Object, "id")
	case m.Kind == mcpwire.Notification && m.Method == mcpwire.MethodProgress:
		return cl.routeByMark(ctx, m.Object, "params", "progressToken")
	case m.Kind == mcpwire.Notification:
		return nil, nil
	}
	switch m.Method {
	case mcpwire.MethodCallTool:
		return cl.routeTool(ctx, m.Object)
	case mcpwire.MethodGetPrompt:
		return cl.routeByName(ctx, m.Object, prompts, "name")
	case mcpwire.MethodReadResource, mcpwire.MethodSubscribe, mcpwire.MethodUnsubscribe:
		return cl.routeByURI(ctx, m.Object, "uri")
	case mcpwire.MethodComplete:
		if m.Text("params", "ref", "type") == "ref/resource" {
			return cl.routeByURI(ctx, m.Object, "ref", "uri")
		}
		return cl.routeByName(ctx, m.Object, prompts, "ref", "name")
	}
	return nil, nil
}

// named returns the server with that prefix or slug, or nil if the caller sees none.
func (cl *Client) named(ctx context.Context, name string) (*server, error) {
	r, err := cl.endpoint.rosters.get(ctx, cl.workspace)
	if err == nil && r.byName[name] == nil {
		r, err = cl.endpoint.rosters.reread(ctx, cl.workspace)
	}
	if err != nil || r.byName[name] == nil || !cl.sees(r.byName[name]) {
		return nil, err
	}
	return r.byName[name], nil
}

// routeByMark routes by the id or token that markID has put at a path. Without one, no server waits for the message.
func (cl *Client) routeByMark(ctx context.Context, m mcpwire.Object, name string, deeper ...string) (*Route, error) {
	slug, id := unmarkID(m.Text(name, deeper...))
	if id == nil {
		return nil, nil
	}
	s, err := cl.named(ctx, slug)
	if s == nil {
		return nil, err
	}
	return &Route{client: cl, server: s, message: m.With(id, name, deeper...)}, nil
}

func (cl *Client) routeTool(ctx context.Context, m mcpwire.Object) (*Route, error) {
	switch name := m.Text("params", "name"); {
	case cl.searches && name == searchTool:
		return nil, nil
	case cl.searches && name == callTool:
		wrapped := mcpwire.AsObject(m.Get("params", "arguments"))
		arguments := wrapped.Get("arguments")
		if arguments == nil || string(arguments) == "null" {
			arguments = json.RawMessage("{}")
		}
		if wrapped.Text("name") == "" || arguments[0] != '{' {
			return nil, invalidParams("%s takes a tool's name as name, and an object as arguments", callTool)
		}
		m = m.With(wrapped.Get("name"), "params", "name").With(arguments, "params", "arguments")
	}
	route, err := cl.routeByName(ctx, m, tools, "name")
	if err != nil || route.message.Text("params", "name") != startTool {
		return route, err
	}
	// Unless the server has a tool of that name itself, the call becomes a tools/list, which starts the server.
	if o := cl.offers(ctx, []*server{route.server}, recorded)[0]; o.trueName(tools, o.prefix, startTool) == "" {
		route.starts = cl.caller.MayCall(o.rules, access.Tool{Name: startTool})
	}
	if route.starts {
		route.message = mcpwire.NewRequest(m.Get("id"), mcpwire.MethodListTools, nil)
	}
	return route, nil
}

// routeByName routes by the name of a tool or a prompt, at a path in params.
func (cl *Client) routeByName(ctx context.Context, m mcpwire.Object, l int, path ...string) (*Route, error) {
	joined := m.Text("params", path...)
	prefix, name, _ := strings.Cut(joined, access.Separator)
	if name != "" {
		s, err := cl.named(ctx, prefix)
		if err != nil {
			return nil, err
		}
		if s != nil && isAltered(name) {
			name = cl.offers(ctx, []*server{s}, asked)[0].trueName(l, prefix, name)
		}
		if s != nil && name != "" {
			return &Route{client: cl, server: s, message: m.With(mcpwire.Quote(name), "params", path...)}, nil
		}
	}
	return nil, invalidParams("unknown %s %q; names here are <server>__<name>, as %s gives them",
		strings.TrimSuffix(lists[l].Items, "s"), shorten(joined, 2*maxNameLength), lists[l].Method)
}

// trueName returns what the server calls the item that has this prefix and name at the endpoint, or "".
func (o *offer) trueName(l int, prefix, name string) string {
	if o.index != nil {
		for _, it := range o.index.items[l] {
			if joinName(prefix, it.name) == prefix+access.Separator+name {
				return it.name
			}
		}
	}
	return ""
}

// routeByURI routes by a resource's URI or a template, at a path in params.
func (cl *Client) routeByURI(ctx context.Context, m mcpwire.Object, path ...string) (*Route, error) {
	uri := m.Text("params", path...)
	if uri == "" {
		return nil, invalidParams("params.%s: must be a URI", strings.Join(path, "."))
	}
	// The same view as the list's, so that a URI leads to the server that it was listed for.
	v, err := cl.view(ctx, asked)
	if err != nil {
		return nil, err
	}
	o, own := v.owner(uri)
	if o == nil {
		return nil, call.RefuseInRPC(http.StatusOK, codeResourceNotFound,
			"no server lists this resource; to ask one for it, send "+uriScheme+"<server>/<uri>")
	}
	message := m.With(mcpwire.Quote(own), "params", path...)
	return &Route{client: cl, server: o.server, message: message, askedURI: uri, ownURI: own}, nil
}

// routeResumption routes a GET that asks for the rest of a call's stream, by the slug before the event's id.
func (cl *Client) routeResumption(ctx context.Context, c *call.Call) (*Route, error) {
	slug, id, _ := strings.Cut(c.Header.Get(mcpwire.ResumeHeader), ":")
	if id == "" || dispatch.IsOwnEventID(id) {
		return nil, nil
	}
	s, err := cl.named(ctx, slug)
	if s == nil {
		return nil, cmp.Or(err, error(errNoStream))
	}
	route := &Route{client: cl, server: s}
	route.address(c)
	c.Header.Set(mcpwire.ResumeHeader, id)
	return route, nil
}

var errNoStream = call.Refuse(http.StatusBadRequest, mcpwire.ResumeHeader+": that stream cannot be resumed")
