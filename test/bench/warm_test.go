//go:build e2e

package bench

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	loadClients = 16
	loadCalls   = 2000
	// loadRounds is even, so that each side goes first as often as the other.
	loadRounds = 4
	// maxDialsPerThousand leaves room for a client that opens one more connection, as when its last is still busy.
	maxDialsPerThousand = 5.0
)

// awake returns a serverless instance that has a pod for the length of any row.
func awake(b *testing.B) *harness.Instance {
	i := stack.Create(b, stack.HTTPServer(b).With(object{"mode": "serverless", "idle_timeout": "30m"}))
	i.Await("running")
	return i
}

// clients are sessions that take the same way to a server.
type clients []session

// connectBoth returns that many clients of an instance through the gateway, and as many through Knative's route.
func connectBoth(b *testing.B, i *harness.Instance, count int) (ours, baseline clients) {
	route := throughRoute(i.Service().Status.Address.URL.String())
	for range count {
		ours, baseline = append(ours, throughGateway(i).connect(b)), append(baseline, route.connect(b))
	}
	one, other := ours[0].InitializeResult(), baseline[0].InitializeResult()
	if one.ProtocolVersion != other.ProtocolVersion {
		b.Fatalf("our side speaks %s, and the baseline %s", one.ProtocolVersion, other.ProtocolVersion)
	}
	return ours, baseline
}

func (all clients) close() {
	for _, s := range all {
		s.close()
	}
}

// expectKeptConnections returns a check to run after that many calls. It reports how often the clients
// have connected since, and fails if that was often: the row would then be timing TCP's handshake.
func (all clients) expectKeptConnections(b *testing.B, key string, calls int) (check func()) {
	for _, s := range all {
		s.dials.Store(0)
	}
	return func() {
		var dials int64
		for _, s := range all {
			dials += s.dials.Load()
		}
		rate := 1000 * float64(dials) / float64(calls)
		sheet.Reports[key] = figures.Summarise(samples{rate}, "in 1000", new(maxDialsPerThousand))
		if rate > maxDialsPerThousand {
			b.Fatalf("%s: %d calls made %d new connections", key, calls, dials)
		}
	}
}

func warmCall(b *testing.B) {
	i := awake(b)
	ours, baseline := warmCalls(b, i)
	compareTimes("warm_call", 0.95, ours, baseline)
	keyCall(b, i)
}

// warmCalls times calls through the gateway, and through Knative's route.
func warmCalls(b *testing.B, i *harness.Instance) (ourTimes, routeTimes samples) {
	ours, baseline := connectBoth(b, i, 1)
	defer ours.close()
	defer baseline.close()
	warmUpBoth(b, ours[0], baseline[0], fixtureEcho)
	defer ours.expectKeptConnections(b, "warm_call_dials_ours", calls)()
	defer baseline.expectKeptConnections(b, "warm_call_dials_route", calls)()
	return interleave(calls, ours[0].sampler(fixtureEcho), baseline[0].sampler(fixtureEcho))
}

func warmLoad(b *testing.B) {
	ours, baseline := connectBoth(b, awake(b), loadClients)
	defer ours.close()
	defer baseline.close()
	ours.load(b, 2*warmUp)
	baseline.load(b, 2*warmUp)
	defer ours.expectKeptConnections(b, "warm_load_dials_ours", loadRounds*loadCalls)()
	defer baseline.expectKeptConnections(b, "warm_load_dials_route", loadRounds*loadCalls)()
	side := func(all clients) func(int) time.Duration {
		return func(int) time.Duration {
			awaitCalm(b, 5*time.Second)
			return timed(func() { all.load(b, loadCalls) })
		}
	}
	ourTimes, routeTimes := interleave(loadRounds, side(ours), side(baseline))
	compareTimes("warm_load", 1.00, ourTimes, routeTimes)
}

// load shares that many calls evenly among the clients, each of which makes its own one after another.
func (all clients) load(b *testing.B, calls int) {
	var callers errgroup.Group
	for _, s := range all {
		callers.Go(func() (err error) {
			for n := 0; n < calls/len(all) && err == nil; n++ {
				_, err = s.tryCall(fixtureEcho)
			}
			return err
		})
	}
	must(b, callers.Wait())
}
