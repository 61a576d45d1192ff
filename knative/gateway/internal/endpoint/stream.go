package endpoint

import (
	"context"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/dispatch"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/gateway/streams"
	"github.com/agentarea/pilotlight/knative/spec"
)

const (
	// settleDelay lets a burst of changes become one list_changed, and lets the other replicas hear of them first.
	settleDelay = 250 * time.Millisecond
	// recheckInterval is how soon a stream's lists are looked at again while a server's are missing.
	recheckInterval = 30 * time.Second
)

// listen holds the session's GET.
func (cl *Client) listen(ctx context.Context, c *call.Call) (*call.Answer, error) {
	e := cl.endpoint
	if !mcpwire.Accepts(c.Header, "text/event-stream") {
		return nil, call.Refuse(http.StatusNotAcceptable, "Accept must allow text/event-stream")
	}
	if err := cl.count(&e.InFlight.Streams, c); err != nil {
		return nil, err
	}
	v, err := cl.view(ctx, recorded)
	if err != nil {
		return nil, err
	}
	ctx = e.UntilDrain(ctx, c)
	s := &stream{client: cl, ctx: ctx, digests: v.digests(), kept: map[string]context.CancelFunc{}}
	s.Stream = &streams.Stream{Session: cl.session.ID, Workspace: cl.workspace}
	c.Defer(e.Streams.Open(s.Stream))
	go s.watch(v)

	answer := &call.Answer{Status: http.StatusOK, Events: true, Idle: s, IdleUntil: ctx}
	answer.First.Bytes = dispatch.PrimingEvent(cl.session)
	return answer, nil
}

// stream is a session's GET. Its children deliver to it from any replica.
type stream struct {
	*streams.Stream
	client *Client
	ctx    context.Context

	// Only watch uses the rest. kept ends the following of a server's own stream, by instance and generation.
	digests map[string]uint64
	kept    map[string]context.CancelFunc
}

// Take translates the children's messages.
func (s *stream) Take() (messages [][]byte, last bool) {
	queued, last := s.Stream.Take()
	for _, data := range queued {
		if translated := s.translate(data); translated != nil {
			messages = append(messages, translated)
		}
	}
	return messages, last
}

func (s *stream) translate(data []byte) []byte {
	cl, object := s.client, mcpwire.AsObject(data)
	sender := object.Text(session.SenderField)
	if sender == "" {
		return data
	}
	r, err := cl.endpoint.rosters.get(s.ctx, cl.workspace)
	if err != nil {
		return nil
	}
	m := mcpwire.Message{Kind: mcpwire.Notification, Method: object.Text("method")}
	from := r.find(sender)
	if m.Method == "" || from == nil || !cl.sees(from) {
		return nil // A response belongs on its request's stream.
	}
	m.Object = mcpwire.NewNotification(m.Method, object.Get("params"))
	if id := object.Get("id"); id != nil {
		m.Kind, m.Object = mcpwire.Request, m.With(id, "id")
	}
	return (&Route{client: cl, server: from}).translate(s.ctx, m)
}

// watch sends list_changed whenever what the client would be given changes, until the stream ends.
func (s *stream) watch(v *view) {
	for {
		joined := s.client.session.Changed()
		s.keepServersStreams(v)
		var recheck <-chan time.Time
		if slices.ContainsFunc(v.offers, func(o *offer) bool { return o.index == nil && o.awaited != nil }) {
			recheck = time.After(recheckInterval)
		}
		select {
		case <-s.ctx.Done():
			return
		case <-joined:
			continue
		case <-recheck:
		case <-v.roster.outdated.Done():
		}
		if !clock.Sleep(s.ctx, settleDelay) {
			return
		}
		var err error
		if v, err = s.client.view(s.ctx, recorded); err != nil {
			s.End() // The client opens another.
			return
		}
		digests := v.digests()
		for _, feature := range mcpwire.Features() {
			if digests[feature] != s.digests[feature] {
				s.Put(listChanged(feature))
			}
		}
		s.digests = digests
	}
}

// keepServersStreams follows the streams of the servers that the session has used, and that have no sleep to lose.
func (s *stream) keepServersStreams(v *view) {
	wanted := map[string]bool{}
	for _, o := range v.offers {
		if o.Stopped || o.Mode == spec.Serverless && !o.remote() || !s.client.session.HasChild(o.ID) {
			continue
		}
		key := fmt.Sprint(o.ID, " ", o.Generation)
		wanted[key] = true
		if s.kept[key] != nil {
			continue
		}
		if child, err := s.client.session.Child(s.ctx, o.Instance); err == nil {
			ctx, stop := context.WithCancel(s.ctx)
			s.kept[key] = stop
			child.Keep(ctx, s.client.reach(o.server))
		}
	}
	for key, stop := range s.kept {
		if !wanted[key] {
			stop()
			delete(s.kept, key)
		}
	}
}

// digests returns a number for each feature that changes when its lists do.
func (v *view) digests() map[string]uint64 {
	digests := map[string]uint64{}
	for l := range lists {
		if l == tools && v.client.searches {
			continue
		}
		var sum uint64
		for o, it := range v.items(l) {
			sum += maphash.Comparable(hashSeed, [2]uint64{it.hash, maphash.String(hashSeed, o.prefix)})
		}
		for _, o := range v.offers {
			// Only a client's list has such a server asked.
			if o.index == nil && o.Spec.Passthrough && o.awake() {
				sum += maphash.String(hashSeed, o.ID)
			}
		}
		digests[lists[l].Feature] += sum
	}
	return digests
}
