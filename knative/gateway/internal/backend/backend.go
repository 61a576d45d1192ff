// Package backend takes a call to its instance's server, and returns the server's messages. It owns reaching,
// waking, deadlines, the few safe retries and the memory of answers. There are two backends: Knative, for
// workloads, and remote, for url instances. Whether a call needs its server at all is left to package dispatch.
package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// ErrCallTimeout is the cause with which a call to a remote server ends when it has taken too long.
var ErrCallTimeout = errors.New("the server did not answer within MCP_CALL_TIMEOUT; the call may or may not have run")

// Policy is described at proxy.Policy.
type Policy interface {
	Admit(ctx context.Context, i *instance.Instance) (done func(), err error)
	RemoteHeaders(ctx context.Context, i *instance.Instance) (map[string]string, error)
}

// Config is what Backends are made of. proxy.Config describes most of it.
type Config struct {
	Telemetry                   telemetry.Telemetry
	Instances                   *directory.Directory
	Policy                      Policy
	InFlight                    *inflight.Tracker
	Cluster, Remote             http.RoundTripper
	StartupTimeout, CallTimeout time.Duration
	CallRevisions               bool
}

// Backends is a replica's way to all servers.
type Backends struct {
	config          Config
	knative, remote backend
}

// backend is the way to one kind of server.
type backend interface {
	// probe says why a request cannot leave yet, although the instance's status allows it.
	probe(ctx context.Context, entry *directory.Entry) error
	// send addresses a request and sends it. It returns errNotRouted if that reached no server.
	send(out request) (*http.Response, error)
}

// New returns both backends.
func New(c Config) *Backends {
	return &Backends{config: c, knative: newKnative(c), remote: remote{c.Policy, traced(c.Remote, false)}}
}

func (b *Backends) of(entry *directory.Entry) backend {
	if entry.Spec.Source() == spec.FromRemote {
		return b.remote
	}
	return b.knative
}

// WithDeadline limits a call to a remote server, as Knative limits the others.
func (b *Backends) WithDeadline(ctx context.Context, c *call.Call) context.Context {
	if c.Entry.Spec.Source() != spec.FromRemote || c.Listens() || b.config.CallTimeout == 0 {
		return ctx
	}
	ctx, cancel := context.WithTimeoutCause(ctx, b.config.CallTimeout, ErrCallTimeout)
	c.Defer(cancel)
	return ctx
}

// Admit asks the policy, once, before a call may wake a pod or run on a server.
func (b *Backends) Admit(ctx context.Context, c *call.Call) error {
	if c.Sent {
		return nil
	}
	done, err := b.config.Policy.Admit(ctx, c.Entry.Instance)
	if err != nil {
		return err
	}
	c.Sent = true
	c.Defer(done)
	return nil
}

// Send posts a call in the server's session of that id, or outside any if it is empty.
func (b *Backends) Send(ctx context.Context, c *call.Call, serverSession string) (*call.Answer, error) {
	response, err := b.Server(c).Post(ctx, &upstream.Conn{ID: serverSession}, c.Body, c.Messages)
	if err != nil {
		return nil, Unanswered(ctx, err)
	}
	return b.Receive(ctx, c, response)
}

// Forward passes a call and its answer on unread, for a server that keeps its own sessions.
func (b *Backends) Forward(ctx context.Context, c *call.Call) (*call.Answer, error) {
	out := &http.Request{Method: c.Method, URL: serverURL(c.Entry.Instance, c.Query), Header: maps.Clone(c.Header)}
	upstream.SetBody(out, c.Body)
	c.Sent = true
	via := b.link(c)
	via.clientsSession, via.clientsStream = true, c.Listens()
	if via.clientsStream && c.Header.Get(mcpwire.SessionHeader) != "" {
		// If the instance is hibernated, that session ended with its pod. Reopening its stream must not restore it.
		via.admitted = false
	}
	response, err := via.RoundTrip(out.WithContext(ctx))
	if err != nil {
		return nil, Unanswered(ctx, err)
	}
	c.Defer(func() { _ = response.Body.Close() })
	body := &reader{from: response.Body.(*meteredBody).ReadCloser}
	header := call.ServerHeader(response.Header)
	return &call.Answer{Status: response.StatusCode, Header: header, Next: body.nextChunk}, nil
}

// Unanswered describes the failure of a request that was made with ctx.
func Unanswered(ctx context.Context, err error) error {
	return fmt.Errorf("%w: %w", call.ErrUnanswered, errors.Join(err, context.Cause(ctx)))
}
