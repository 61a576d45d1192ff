//go:build e2e

package bench

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// maxQueriesPerThousand leaves room for the installation's own loops, whose rate is not quite even.
// A query for each call would be 1,000.
const maxQueriesPerThousand = 50.0

// newKey returns a user's key that has no rules, and is revoked when the row ends.
func newKey(b *testing.B, workspace string) string {
	name := "bench-" + uuid.NewString()
	key := stack.NewKey(b, workspace, name, "user")
	b.Cleanup(func() {
		stack.API(b, http.MethodDelete, "/keys/"+name+"?workspace_id="+workspace, nil).Expect(b, http.StatusOK)
	})
	return key
}

func withKey(path, key string) endpoint {
	return endpoint{gateway + path, http.Header{"Authorization": {"Bearer " + key}}}
}

// keyCall sends both sides to one replica of the gateway, since two differ by more than the target allows.
func keyCall(b *testing.B, i *harness.Instance) {
	replica := "http://" + net.JoinHostPort(replicas(b, "gateway")[0].Status.PodIP, "8000")
	keyed, shared := withKey(i.MCPPath(), newKey(b, i.WorkspaceID)), throughGateway(i)
	keyed.url, shared.url = replica+i.MCPPath(), replica+i.MCPPath()
	ours, baseline := keyed.connect(b), shared.connect(b)
	defer ours.close()
	defer baseline.close()
	// The gateway and the server are warm from the row before, so only the new sessions are not.
	interleave(warmUp/10, ours.sampler(fixtureEcho), baseline.sampler(fixtureEcho))
	defer clients{ours, baseline}.expectKeptConnections(b, "key_call_dials", 2*calls)()

	atRest, restTime := countTransactions(b, func() { time.Sleep(5 * time.Second) })
	var ourTimes, baselineTimes samples
	busy, busyTime := countTransactions(b, func() {
		ourTimes, baselineTimes = interleave(calls, ours.sampler(fixtureEcho), baseline.sampler(fixtureEcho))
	})
	compareTimes("key_call", 1.05, ourTimes, baselineTimes)

	if atRest == 0 {
		b.Fatal("Postgres counted nothing at rest, so its count during the calls proves nothing")
	}
	b.Logf("Postgres ran %.0f transactions in %v of calls, and %.0f in %v at rest", busy, busyTime, atRest, restTime)
	rate := 1000 * max(0, busy-atRest*busyTime.Seconds()/restTime.Seconds()) / calls
	sheet.Reports["key_call_queries"] = figures.Summarise(samples{rate}, "in 1000", new(maxQueriesPerThousand))
	if rate > maxQueriesPerThousand {
		b.Fatalf("1,000 calls with a key made %.0f queries", rate)
	}
}

// countTransactions has Postgres count all of the database's during work. A query outside a transaction is one too.
func countTransactions(b *testing.B, work func()) (count float64, took time.Duration) {
	const total = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()"
	before := stack.SQL(b, total).(int64)
	took = timed(work)
	return float64(stack.SQL(b, total).(int64) - before), took
}
