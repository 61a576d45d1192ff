// Package endpoint makes one MCP server of all the instances in a workspace that a caller may use. It answers
// handshakes and lists itself, and turns any other message into a call to one instance, whose answer it translates.
// Authorizing and dispatching that call, and writing HTTP, are left to the proxy.
package endpoint

import (
	"context"
	"sync"

	"github.com/agentarea/pilotlight/internal/lru"
	"github.com/agentarea/pilotlight/knative/gateway/internal/dispatch"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
	"github.com/agentarea/pilotlight/knative/store"
)

// Endpoint is a replica's part in every workspace's endpoint.
type Endpoint struct {
	*dispatch.Dispatcher
	// life ends what outlasts a request.
	life          context.Context
	rosters       *rosters
	indexes       *lru.Cache[indexKey, *index]
	readings      *lru.Cache[string, *reading]
	starting      sync.Mutex // makes looking for a reading and starting it one step
	calls         *lru.Cache[callKey, *routedCall]
	cancellations peers.Topic[cancellation]
}

// New returns an endpoint, which needs Run. It must be called before the bus runs.
func New(life context.Context, d *dispatch.Dispatcher, records *store.Store, bus *peers.Bus) *Endpoint {
	e := &Endpoint{
		Dispatcher: d, life: life, rosters: newRosters(records, d.Instances),
		indexes:  lru.New[indexKey, *index](maxIndexBytes, maxWorkspaceIndexBytes),
		readings: lru.New[string, *reading](maxReadingBytes, maxWorkspaceReadingBytes),
		calls:    lru.New[callKey, *routedCall](maxCallBytes, maxWorkspaceCallBytes),
	}
	e.readings.InUse = (*reading).underWay
	e.calls.InUse = (*routedCall).running
	e.cancellations = peers.NewTopic(bus, "workspace-cancel", func(c cancellation) { go e.cancelHere(c) })
	d.Instances.OnChanged(e.rosters.changed)
	d.Catalogs.OnChanged(e.rosters.changed)
	return e
}

// Run follows the changes of instances until the endpoint's life ends.
func (e *Endpoint) Run() { e.rosters.run(e.life) }
