package backend

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"net/url"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// maxAttempts bounds how often one request is sent, in case its route keeps appearing and vanishing.
const maxAttempts = 5

// Server reaches a call's instance as its caller. It may outlive the call.
func (b *Backends) Server(c *call.Call) upstream.Server {
	return b.link(c).server(c.Query, c.Header)
}

// Anonymous reaches the Revision that has most of an instance's traffic, as nobody in particular.
func (b *Backends) Anonymous(entry *directory.Entry) upstream.Server {
	return link{backends: b, first: entry, place: mainRevision}.server("", nil)
}

// link sends each request to whatever serves an instance at that moment.
type link struct {
	backends *Backends
	first    *directory.Entry
	// place is where the link falls in a traffic split: from 0 to 99, or mainRevision.
	place int
	// listens marks requests that only listen. They end with their Revision, whose pod they would keep alive.
	listens bool
	// admitted marks the requests of a call that may wake a pod. Only those end a hibernation.
	admitted bool
	// clientsSession says that the client sees the server's session id.
	clientsSession bool
	// clientsStream marks a client's own request that only listens.
	clientsStream bool
}

// request is one HTTP request on its way to a server.
type request struct {
	*http.Request
	link
	entry *directory.Entry
	// abort ends the request. It is called at the latest when the answer is closed.
	abort context.CancelCauseFunc
}

func (b *Backends) link(c *call.Call) link {
	l := link{backends: b, first: c.Entry, admitted: c.Sent, place: rand.N(100)} //nolint:gosec // It only spreads load.
	if id := c.Header.Get(mcpwire.SessionHeader); id != "" {
		l.place = int(crc32.ChecksumIEEE([]byte(id)) % 100) // Every replica finds the same.
	}
	return l
}

func (l link) server(query string, header http.Header) upstream.Server {
	streams := l
	streams.listens, streams.admitted = true, false
	return upstream.Server{
		Calls: l, Streams: streams, OnReplaced: l.onReplaced, URL: serverURL(l.first.Instance, query),
		Header: header, Memory: l.backends.config.InFlight.Following.For(l.first.WorkspaceID),
	}
}

// serverURL is the instance's MCP endpoint. A workload's host is filled in when a request leaves.
func serverURL(i *instance.Instance, query string) *url.URL {
	if i.Spec.Source() == spec.FromRemote {
		address, _ := url.Parse(i.Spec.URL) // It was validated before it was stored.
		return address
	}
	return &url.URL{Path: "/mcp", RawQuery: query}
}

// RoundTrip repeats a request that got no further than Knative, since nothing has run. A server's own 404 may
// look the same, so after the first repeat it goes on only while a probe shows that the way is really gone.
func (l link) RoundTrip(out *http.Request) (*http.Response, error) {
	session := out.Header[mcpwire.SessionHeader] // Sending may change it.
	for attempt := 1; ; attempt++ {
		response, err := l.attempt(out)
		repeat := errors.Is(err, errNotRouted) && (out.Body == nil || out.GetBody != nil) && attempt < maxAttempts
		if !repeat || attempt > 1 && l.answersProbe(out.Context()) {
			if response != nil {
				return response, nil
			}
			return nil, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
		out = out.Clone(out.Context())
		if session != nil {
			out.Header[mcpwire.SessionHeader] = session
		}
		if out.Body != nil {
			out.Body, _ = out.GetBody() // It reads from memory.
		}
	}
}

func (l link) answersProbe(ctx context.Context) bool {
	entry, err := l.backends.config.Instances.Latest(ctx, l.first)
	return err == nil && l.backends.of(entry).probe(ctx, entry) == nil
}

func (l link) attempt(out *http.Request) (*http.Response, error) {
	via := l.backends.of(l.first)
	entry, err := l.backends.await(out.Context(), l.first, via, l.admitted && out.Method != http.MethodDelete)
	if err != nil {
		return nil, err
	}
	// Neither a caller's headers nor an instance's secrets may go to a successor.
	if !bytes.Equal(entry.Key, l.first.Key) || entry.Spec.URL != l.first.Spec.URL {
		return nil, replaced()
	}
	ctx, abort := context.WithCancelCause(out.Context())
	if l.listens {
		l.afterReplacement(ctx, entry, sameRevisions, func() { abort(nil) })
	} else if entry.Spec.HasVolume() && !l.clientsStream {
		// An update waits for these requests before it stops the volume's pod.
		context.AfterFunc(ctx, l.backends.config.InFlight.Begin(instance.SentCalls(entry.ID)))
	}
	response, err := via.send(request{out.WithContext(ctx), l, entry, abort})
	if response == nil {
		abort(nil)
		return nil, err
	}
	response.Body = newMeteredBody(response, l.backends.config.InFlight.Answers.For(entry.WorkspaceID), abort)
	return response, err
}

// onReplaced calls f when other Revisions take over. It also does so when calls are held for a volume's handover,
// since that update would otherwise wait for an HTTP+SSE conversation that never ends.
func (l link) onReplaced(ctx context.Context, f func()) {
	same := func(before, after *directory.Entry) bool {
		return sameRevisions(before, after) && after.Status.HeldSince.IsZero()
	}
	if entry, err := l.backends.config.Instances.Latest(ctx, l.first); err == nil {
		l.afterReplacement(ctx, entry, same, f)
	}
}

// afterReplacement calls f when ctx ends, or other Revisions take over from entry's.
func (l link) afterReplacement(
	ctx context.Context, entry *directory.Entry, same func(before, after *directory.Entry) bool, f func(),
) {
	serving, stop := l.backends.config.Instances.While(ctx, entry.AskedAs, entry, func(latest *directory.Entry) bool {
		return same(entry, latest)
	})
	context.AfterFunc(serving, func() {
		stop()
		f()
	})
}

func sameRevisions(before, after *directory.Entry) bool {
	return routingOf(before.Current()) == routingOf(after.Current())
}

// routing is the part of a status that says where calls go.
type routing struct{ route, revision, traffic string }

func routingOf(s instance.Status) routing { return routing{s.Route, s.Revision, s.Traffic} }
