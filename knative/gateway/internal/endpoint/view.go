package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/instance"
)

// depth is how far a view goes to learn what servers offer. None wakes a pod.
type depth int

const (
	// recorded takes what is known, and starts in the background the readings that clients share.
	recorded depth = iota
	// asked also asks the session's own conversations, and waits a little for what is not known.
	asked
)

// view is what the servers that a caller sees offer to its session.
type view struct {
	client *Client
	roster *roster
	offers []*offer
	// resourceOffers is nil until withResources is called.
	resourceOffers []*offer
}

// offer is one server's part of a view.
type offer struct {
	*server
	// index is nil if the server's lists are not known.
	index *index
	// problem says why they are not, or why they or the server may fail the client.
	problem string
	// awaited is a reading that would give better lists, or nil.
	awaited *reading
}

// needsStart reports whether nothing but a call can make the server's lists known.
func (o *offer) needsStart() bool {
	return o.index == nil && (o.Stopped || o.Spec.Passthrough && o.Current().Phase.Asleep())
}

func (cl *Client) view(ctx context.Context, d depth) (*view, error) {
	r, err := cl.endpoint.rosters.get(ctx, cl.workspace)
	if err != nil {
		return nil, err
	}
	return &view{client: cl, roster: r, offers: cl.offers(ctx, r.servers, d)}, nil
}

func (cl *Client) offers(ctx context.Context, servers []*server, d depth) []*offer {
	kind, _ := catalog.KindOf(cl.session.Handshake) // initialize has checked it.
	offers := make([]*offer, 0, len(servers))
	for _, s := range servers {
		if cl.sees(s) {
			offers = append(offers, cl.offer(ctx, s, kind, d))
		}
	}
	// All readings have begun by now, so their waits overlap.
	for _, o := range offers {
		if o.awaited != nil && d == asked {
			o.awaited.await(ctx)
		}
		cl.settle(o)
	}
	return offers
}

// offer finds the best listing that is at hand, and starts a reading if the server is awake and has a better one.
func (cl *Client) offer(ctx context.Context, s *server, kind catalog.Kind, d depth) *offer {
	e, o := cl.endpoint, &offer{server: s}
	switch {
	case s.remote():
		kind = kind.Narrowed(strconv.FormatInt(s.Generation, 10))
		saved, _, _ := e.Catalogs.Saved(ctx, s.Instance, kind)
		o.index = e.indexOf(s, kind.Name(), saved)
		if s.awake() && (saved == nil || time.Since(saved.ReadAt) > listingTTL) {
			o.awaited = e.readShared(s, kind)
		}
		if saved != nil && o.awaited != nil {
			o.problem, o.awaited = o.awaited.lastProblem(), nil // A list that is a little old beats a wait.
		}
	case s.Spec.Passthrough:
		// Its lists may depend on anything, so they are kept for this caller and client alone.
		client := mcpwire.AsObject(cl.session.Handshake).Text("clientInfo", "name")
		kind = kind.Narrowed(labels.Hash(32, string(cl.caller.Kind), cl.caller.ID, client))
		saved, _, _ := e.Catalogs.Saved(ctx, s.Instance, kind)
		o.index = e.indexOf(s, kind.Name(), saved)
	default:
		var latest *catalog.Listing
		latest, o.problem = e.Catalogs.Latest(ctx, s.Instance)
		saved, current, indifferent := e.Catalogs.Saved(ctx, s.Instance, kind)
		if saved != nil {
			o.index = e.indexOf(s, kind.Name(), saved)
		} else {
			o.index = e.indexOf(s, "", latest)
		}
		if latest != nil && !indifferent && !current && s.awake() {
			o.awaited = e.readShared(s, kind)
		}
	}
	if d == asked {
		o.awaited = cmp.Or(cl.readOwn(ctx, s, kind), o.awaited)
	}
	return o
}

// settle takes the outcome of an offer's reading, and says what is wrong with the offer.
func (cl *Client) settle(o *offer) {
	if r := o.awaited; r != nil {
		if !r.underWay() && r.listing != nil {
			o.index, o.problem = cl.endpoint.indexOf(o.server, r.key, r.listing), ""
		} else if o.index == nil {
			o.problem = cmp.Or(r.lastProblem(), "it has not answered yet")
		}
	}
	switch status := o.Current(); {
	case status.Failure != "" && !status.Phase.Routable():
		o.problem = "it failed to start: " + status.Failure
	case o.needsStart():
		o.problem = "its lists are not known until it runs; call " + joinName(o.prefix, startTool)
	case o.index == nil && status.Phase == instance.Starting:
		o.problem = "it is starting"
	case o.index == nil:
		o.problem = cmp.Or(o.problem, "its lists have not been read yet")
	case o.index.source.ProtocolVersion >= mcpwire.StatelessVersion:
		o.index, o.problem = nil, "it speaks only "+mcpwire.StatelessVersion+"; use the instance's own address"
	case o.index.skipped > 0:
		o.problem = fmt.Sprintf("%d of its items are malformed or listed twice, and are left out", o.index.skipped)
	default:
		o.problem = cmp.Or(o.problem, o.index.source.Problem)
	}
}

// withResources returns the offers whose resources the caller may know of.
func (v *view) withResources() []*offer {
	if v.resourceOffers == nil {
		v.resourceOffers = slices.DeleteFunc(append([]*offer{}, v.offers...), func(o *offer) bool {
			may := func(method string) bool { return v.client.caller.MaySend(access.Viewer, o.rules, method) }
			methods := []string{
				mcpwire.MethodListResources, mcpwire.MethodListTemplates,
				mcpwire.MethodReadResource, mcpwire.MethodSubscribe,
			}
			return o.index == nil || !o.index.hasResources || !slices.ContainsFunc(methods, may)
		})
	}
	return v.resourceOffers
}

// items yields what the caller may see of one list.
func (v *view) items(l int) iter.Seq2[*offer, item] {
	caller := v.client.caller
	return func(yield func(*offer, item) bool) {
		for _, o := range v.offers {
			var items []item
			switch {
			case l == tools && o.needsStart():
				items = []item{startItem(o.server)}
			case o.index != nil && (l == tools || caller.MaySend(access.Viewer, o.rules, lists[l].Method)):
				items = o.index.items[l]
			}
			filtered := l == tools && caller.HidesTools(o.rules)
			for _, it := range items {
				hidden := filtered && !caller.MayList(o.rules, access.Tool{Name: it.name, ReadOnly: it.readOnly})
				if !hidden && !yield(o, it) {
					return
				}
			}
		}
	}
}

// startTool stands in for the tools of a server that has to run before they are known.
const startTool = "start_server"

func startItem(s *server) item {
	tool := mcpwire.Object{}.With(mcpwire.Quote(joinName(s.prefix, startTool)), "name").
		With(mcpwire.Quote("Starts the server "+s.prefix+", whose tools are listed once it runs."), "description").
		With(json.RawMessage(`{"type":"object","properties":{}}`), "inputSchema")
	return newItem(startTool, tool)
}
