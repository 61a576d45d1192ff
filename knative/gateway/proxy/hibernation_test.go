package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

func (p *pod) record() *instance.Instance {
	i, err := p.w.instances.Get(context.Background(), p.ID)
	must(p.w.t, err)
	return i
}

// hibernate plays the manager: it marks a sleeping instance, and records that its objects are gone.
func (p *pod) hibernate() {
	p.sleep()
	eventually(p.w.t, "the hibernation", func() bool {
		_, err := p.w.instances.WithLock(context.Background(), p.ID, func(ctx context.Context, r store.Record) error {
			have, err := r.Get(ctx)
			must(p.w.t, err)
			must(p.w.t, r.Transaction().Exec(ctx, `DELETE FROM pilotlight.pod_reservations WHERE id = $1`, p.ID))
			_, err = r.Hibernate(ctx, have)
			return err
		})
		must(p.w.t, err)
		recorded, _, err := p.w.instances.FinishHibernation(context.Background(), p.record(), 0)
		must(p.w.t, err)
		return recorded
	})
	for n := range p.w.replicas {
		p.w.replicas[n].Load().known.Changed(p.ID)
	}
}

// restoreDuring plays the manager while calls run: once the mark is cleared, it gives the instance a route.
func (p *pod) restoreDuring(calls func()) {
	done := make(chan bool)
	go func() {
		defer close(done)
		calls()
	}()
	eventually(p.w.t, "a call to end the hibernation", func() bool { return !p.record().Hibernated })
	p.woke(0, "before the restore")
	p.report(instance.Sleeping)
	receive(p.w.t, "the calls", done)
}

func TestAHibernatedInstanceIsListedAndOnlyACallRestoresIt(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy(newFixture().stateful, called("a"))
	older, atWorkspace := p.connect("2025-11-25", nil, nil), w.endpoint("").connect("", nil, nil)
	equal(t, "an answer before", older.call("echo", "x"), "x")

	for _, call := range []func(){
		func() { equal(t, "the answer in the same session", older.call("echo", "y"), "y") },
		func() { equal(t, "the answer at the workspace's endpoint", atWorkspace.call("a__echo", "z"), "z") },
	} {
		p.hibernate()
		for _, version := range versions {
			c := p.connect(version, nil, nil)
			equal(t, "the tools", c.tools(), fixtureTools)
			must(t, c.Close())
		}
		must(t, older.Ping(t.Context(), nil))
		equal(t, "the workspace's tools", atWorkspace.tools(), toolsOf("a"))
		equal(t, "the phase after the lists", p.record().Current().Phase, instance.Hibernated)
		p.restoreDuring(call)
		p.woke(1, "after the call")
	}
}

func TestServersOfTheOtherTransportsAreRestoredToo(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t), newFixture()
	for _, p := range []*pod{w.deploy(f.stateless), w.deploy(f.legacy)} {
		p.hibernate()
		c := p.connect("", nil, nil)
		equal(t, "the tools", c.tools(), fixtureTools)
		equal(t, "the phase after the list", p.record().Current().Phase, instance.Hibernated)
		p.restoreDuring(func() { equal(t, "the answer", c.call("echo", "x"), "x") })
	}
}

func TestAPassthroughSessionsStreamRestoresNothing(t *testing.T) {
	t.Parallel()
	p := newGateway(t).deploy(newFixture().stateful, passthrough)
	id := p.session()
	p.hibernate()
	equal(t, "the stream's status", p.send(http.MethodGet, id, "").code, http.StatusServiceUnavailable)
	equal(t, "the phase", p.record().Current().Phase, instance.Hibernated)
	p.restoreDuring(func() { equal(t, "a new handshake's status", p.post("", hello).code, http.StatusOK) })
}

func TestCallsFromGatewaysThatHaveNotHeardOfAHibernationSucceed(t *testing.T) {
	t.Parallel()
	w := newGateway(t)
	p := w.deploy(newFixture().stateful)
	id := p.session()
	p.sleep()
	// With no notification, both replicas go on taking it for asleep.
	_, err := w.pool.Exec(t.Context(), `BEGIN; SET LOCAL session_replication_role = replica;
		UPDATE pilotlight.instances SET hibernated_at = now();
		UPDATE pilotlight.instance_status SET status = status || '{"phase": "hibernated", "spec_digest": "d"}'; COMMIT`)
	must(t, err)
	p.restoreDuring(func() {
		answers := make(chan answer, 2)
		for n := range 2 {
			go func() { answers <- p.post(id, toolCall(2+n, "who"), replicaHeader, fmt.Sprint(n)) }()
		}
		for range 2 {
			contains(t, "the answer", (<-answers).body, "raw")
		}
	})
}

func TestAWakeAtMaxContainersHibernatesAnIdlePodButNoBusyOne(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t, func(s *config.Gateway) { s.Door.MaxPods = 1 }), newFixture()
	holder, sleeper := w.deploy(f.stateful), w.deploy(f.stateful)
	sleeper.sleep()
	status := holder.record().Status
	status.HoldsPod = true
	must(t, w.instances.SaveStatus(t.Context(), holder.Instance, status, nil))
	must(t, w.instances.SavePolicy(t.Context(), store.Policy{Evict: true}))
	_, err := w.pool.Exec(t.Context(), `DELETE FROM pilotlight.pod_reservations`)
	must(t, err)

	busy, id := holder.session(), sleeper.session()
	go func() { _, _ = holder.begin(http.MethodPost, busy, toolCall(2, "hang")) }()
	receive(t, "the call", f.entered)
	inFlight := func() int { return w.count(`SELECT count(*) FROM pilotlight.calls_in_flight`) }
	eventually(t, "the call to be published", func() bool { return inFlight() == 1 })
	refused := sleeper.post(id, toolCall(2, "who"))
	contains(t, "the refusal", refused.header.Get(proxy.StartFailureHeader), "MAX_CONTAINERS")

	holder.post(busy, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	eventually(t, "the call to end", func() bool { return inFlight() == 0 })
	contains(t, "the answer", sleeper.post(id, toolCall(3, "who")).body, "raw")
	equal(t, "the holder's phase", holder.record().Current().Phase, instance.Hibernated)
}
