package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// pod plays Knative and the manager for one instance: a request starts a new server
// if there is none, and the status follows.
type pod struct {
	*instance.Instance
	w     *world
	url   string
	route *httptest.Server
	// wakes counts the servers started by a request, and open the requests in flight.
	wakes, open atomic.Int64
	// unrouted is how many requests the networking layer will answer with 404.
	unrouted atomic.Int64
	// gate is held by a test to keep a wake from finishing.
	gate sync.RWMutex

	mu       sync.Mutex
	start    func() http.Handler
	server   http.Handler
	revision int
}

func alwaysOn(i *instance.Instance)    { i.Mode = spec.AlwaysOn }
func passthrough(i *instance.Instance) { i.Spec.Passthrough = true }

// deploy creates an instance, and waits until its first pod's catalog has been read.
func (w *world) deploy(start func() http.Handler, edits ...func(*instance.Instance)) *pod {
	id := uuid.NewString()
	i := &instance.Instance{
		ID: id, Name: "n", ServiceName: "n", WorkspaceID: "w", Slug: instance.Slug("", "n", id), Namespace: "ns",
		Mode: spec.Serverless, Spec: spec.Spec{Type: spec.Docker, Port: 8000},
	}
	for _, edit := range edits {
		edit(i)
	}
	i, err := w.instances.Create(context.Background(), i, 1000)
	must(w.t, err)
	p := &pod{Instance: i, w: w, url: w.url + "/" + id}
	if w.front != nil {
		p.url = w.url + "/mcp/" + id + "/mcp"
	}
	if start == nil {
		return p
	}
	p.route = httptest.NewServer(p)
	w.t.Cleanup(func() {
		_ = p.route.Config.Close()
	})
	p.update(start)
	return p
}

// update starts a new Revision.
func (p *pod) update(start func() http.Handler) {
	p.mu.Lock()
	p.start, p.server = start, start()
	p.revision++
	p.report(instance.Running)
	p.mu.Unlock()
	p.settle()
}

// settle waits until no reading of the catalog is due or under way.
func (p *pod) settle() {
	eventually(p.w.t, "the catalog", func() bool {
		return p.Spec.Passthrough || p.w.count(`SELECT count(*) FROM pilotlight.catalogs
			WHERE instance = $1 AND revision = $2 AND NOT slept AND changes = followed AND claimed_until < now() + '10 s'`,
			p.ID, fmt.Sprint("route/", p.revision)) == 1
	})
}

func (p *pod) report(phase instance.Phase) {
	status := instance.Status{Generation: p.Generation, Phase: phase, Address: p.route.URL, Route: "route", Revision: fmt.Sprint(p.revision)}
	if err := p.w.instances.SaveStatus(context.Background(), p.Instance, status, nil); err != nil {
		p.w.t.Error(err)
	}
}

func (p *pod) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.unrouted.Add(-1) >= 0 {
		http.NotFound(w, r)
		return
	}
	if r.Header.Get("K-Network-Probe") != "" {
		return
	}
	p.open.Add(1)
	defer p.open.Add(-1)
	p.gate.RLock()
	p.mu.Lock()
	if p.server == nil {
		p.wakes.Add(1)
		p.server = p.start()
		p.report(instance.Running)
	}
	server := p.server
	p.mu.Unlock()
	p.gate.RUnlock()
	r.Host = r.Header.Get("K-Original-Host")
	server.ServeHTTP(w, r)
}

// sleep waits until nothing keeps the pod awake, ends it, and waits until that is known.
func (p *pod) sleep() {
	p.w.t.Helper()
	quiet := 0
	eventually(p.w.t, "the pod to be idle", func() bool {
		if quiet++; p.open.Load() > 0 {
			quiet = 0
		}
		return quiet > 20
	})
	p.settle()
	p.mu.Lock()
	p.server = nil
	p.report(instance.Sleeping)
	p.mu.Unlock()
	p.wakes.Store(0)
	eventually(p.w.t, "the gateways to hear of the sleep", func() bool {
		for n := range p.w.replicas {
			if entry, err := p.w.replicas[n].Load().known.Lookup(context.Background(), p.ID); err != nil || entry.Status.Phase != instance.Sleeping {
				return false
			}
		}
		return p.Spec.Passthrough || p.w.count(`SELECT count(*) FROM pilotlight.catalogs WHERE instance = $1 AND slept`, p.ID) == 1
	})
}

// crash replaces the server at once, and breaks its connections.
func (p *pod) crash() {
	p.mu.Lock()
	p.server = p.start()
	p.mu.Unlock()
	p.route.CloseClientConnections()
}

func (p *pod) woke(times int64, when string) {
	p.w.t.Helper()
	equal(p.w.t, "the number of wakes "+when, p.wakes.Load(), times)
}

// awaitKnown waits until every replica's copy of the instance shows a change.
func (p *pod) awaitKnown(what string, shows func(*directory.Entry) bool) {
	p.w.t.Helper()
	for n := range p.w.replicas {
		eventually(p.w.t, "a gateway to hear of "+what, func() bool {
			entry, err := p.w.replicas[n].Load().known.Lookup(context.Background(), p.ID)
			return err == nil && shows(entry)
		})
	}
}
