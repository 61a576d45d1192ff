package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/instance"
)

// revisions plays the Services of an instance: those of the Revisions "old" and "new", and its route.
type revisions struct {
	*pod
	addresses map[string]string
	// unknown is how many requests the activator will answer as if it did not know their Revision.
	unknown atomic.Int64
}

func (w *world) deployRevisions(edits ...func(*instance.Instance)) *revisions {
	r := &revisions{pod: w.deploy(nil, edits...), addresses: map[string]string{}}
	for name, headers := range map[string]string{"old": "ns/old", "new": "ns/new", "route": "/"} {
		s := newFixture().server()
		addTool(s, "where", func(context.Context, *mcp.CallToolRequest, string) (string, error) { return name, nil })
		server := streamable(s, nil)
		service := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, in *http.Request) {
			switch {
			case in.Header.Get("K-Network-Probe") != "":
			case in.Header.Get("X-Test") != "" && r.unknown.Add(-1) >= 0:
				http.Error(rw, `Error getting active endpoint: revision "x" not found`, http.StatusNotFound)
			default:
				equal(w.t, "Knative's headers", in.Header.Get("Knative-Serving-Namespace")+"/"+in.Header.Get("Knative-Serving-Revision"), headers)
				server.ServeHTTP(rw, in)
			}
		}))
		w.t.Cleanup(func() { _ = service.Config.Close() })
		r.addresses[name] = service.URL
	}
	return r
}

// split gives the Revisions those percents, and waits until both replicas know. With none the status is an older manager's.
func (r *revisions) split(oldPercent, newPercent int) {
	status := instance.Status{
		Generation: r.Generation, Phase: instance.Running, Address: r.addresses["route"], Route: "route",
		Revision: "old", Traffic: fmt.Sprint(oldPercent, newPercent),
	}
	var targets []instance.Target
	for n, name := range []string{"old", "new"} {
		if percent := []int{oldPercent, newPercent}[n]; percent > 0 {
			targets = append(targets, instance.Target{Revision: name, Percent: percent, Address: r.addresses[name]})
		}
	}
	status.Split = instance.NewSplit(targets...)
	must(r.w.t, r.w.instances.SaveStatus(context.Background(), r.Instance, status, nil))
	r.awaitKnown("the split", func(e *directory.Entry) bool { return e.Status.Traffic == status.Traffic })
}

func TestASessionStaysOnItsRevisionWhileThatHasTraffic(t *testing.T) {
	t.Parallel()
	r := newGateway(t).deployRevisions(alwaysOn)
	r.split(100, 0)
	c := r.connect("", nil, nil)
	stays := func(want string) {
		t.Helper()
		for range 4 {
			equal(t, "the session's Revision", c.call("where", ""), want)
		}
	}
	stays("old")
	r.split(1, 99)
	stays("old")
	r.split(0, 100)
	stays("new")
	r.split(99, 1)
	stays("new")
}

func TestNewSessionsFollowTheSplitAndKeepTheirRevisionUnderPassthrough(t *testing.T) {
	t.Parallel()
	r := newGateway(t).deployRevisions(passthrough)
	r.split(100, 0)
	equal(t, "the length of the server's own id", len(r.post("", hello).header.Get(mcpwire.SessionHeader)), 26)
	r.split(50, 50)
	seen := map[string]bool{}
	eventually(t, "sessions on both Revisions", func() bool {
		c := r.connect("", nil, nil)
		first := c.call("where", "")
		for range 4 {
			equal(t, "the session's Revision", c.call("where", ""), first)
		}
		seen[first] = true
		return seen["old"] && seen["new"]
	})
}

func TestTheRouteIsTakenByTheSettingOrWhileAStatusNamesNoRevision(t *testing.T) {
	t.Parallel()
	byRoute := newGateway(t, func(s *config.Gateway) { s.CallPath = config.CallRoute }).deployRevisions()
	byRoute.split(100, 0)
	equal(t, "the way by the setting", byRoute.connect("", nil, nil).call("where", ""), "route")
	unnamed := newGateway(t).deployRevisions()
	unnamed.split(0, 0)
	equal(t, "the way with no Revision", unnamed.connect("", nil, nil).call("where", ""), "route")
}

func TestARouteThatIsLostTwiceInARowCostsNoCall(t *testing.T) {
	t.Parallel()
	p := newGateway(t).deploy(newFixture().stateful, passthrough)
	var arrived atomic.Int64
	flapping := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Probes and calls take turns. The route is lost at the first call, and at the second and its probe.
		if n := arrived.Add(1); n == 2 || n == 4 || n == 5 {
			http.NotFound(w, r)
			return
		}
		p.ServeHTTP(w, r)
	}))
	defer flapping.Close()
	status := instance.Status{Generation: p.Generation, Phase: instance.Running, Address: flapping.URL, Route: "flapping"}
	must(t, p.w.instances.SaveStatus(t.Context(), p.Instance, status, nil))
	eventually(t, "the gateway to hear of the route", func() bool {
		entry, err := p.w.replicas[0].Load().known.Lookup(t.Context(), p.ID)
		return err == nil && entry.Status.Route == status.Route
	})
	equal(t, "the status", p.post("", hello, replicaHeader, "0").code, http.StatusOK)
	equal(t, "the probes and calls", arrived.Load(), 7)
}

func TestTheActivatorsOwn404IsNotPassedOffAsTheServers(t *testing.T) {
	t.Parallel()
	r := newGateway(t).deployRevisions(passthrough)
	r.split(1, 99)
	id := r.session()
	r.post(id, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	r.unknown.Store(1)
	contains(t, "the answer", r.post(id, toolCall(2, "who"), "X-Test", "1").body, "raw")
}
