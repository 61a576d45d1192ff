package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// roundTrips records the calls to Postgres and to pods that are made for executions. It knows them by their
// callers, and so leaves out all that is periodic.
type roundTrips struct {
	mu            sync.Mutex // guards the rest
	database, pod []string
}

var (
	forAnExecution = regexp.MustCompile(`execution\.\(\*(Executions\)\.Create|dispatcher\)\.take|job\))`)
	ownFunction    = regexp.MustCompile(`sandbox/(?:execution|lease|replica)\.\(\*\w+\)\.(\w+)`)
)

func (r *roundTrips) note(calls *[]string) {
	stack := string(debug.Stack())
	// The test's provider activates a pod as it is claimed, which the pool has done before.
	if !forAnExecution.MatchString(stack) || strings.Contains(stack, "(*job).watch") ||
		strings.Contains(stack, "(*processes).Claim") {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	*calls = append(*calls, ownFunction.FindStringSubmatch(stack)[1])
}

func (r *roundTrips) RoundTrip(request *http.Request) (*http.Response, error) {
	r.note(&r.pod)
	return http.DefaultTransport.RoundTrip(request)
}

func (r *roundTrips) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	r.note(&r.database)
	return ctx
}

func (r *roundTrips) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	r.note(&r.database)
	return ctx
}

func (*roundTrips) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*roundTrips) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*roundTrips) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// ofOneExecution waits for a job's last step, and returns the calls since it was last asked.
func (r *roundTrips) ofOneExecution(t *testing.T) (database, pod []string) {
	eventually(t, "the hold's release", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.Contains(r.database, "Insist") {
			return false
		}
		database, pod, r.database, r.pod = r.database, r.pod, nil, nil
		return true
	})
	return database, pod
}

// complete runs a script as the Python API does.
func (m *manager) complete(task workspace.Task, script string) {
	m.t.Helper()
	expect(m.t, "the record", m.call("GET", m.submit(task, script)+"?wait=60", nil), `"status":"completed"`)
}

// A step that a busy machine makes slow is followed by a check, so each count gets more than one try.
func TestAnExecutionTakesFewRoundTrips(t *testing.T) {
	w, trips := newWorld(t, 1), &roundTrips{}
	w.tracer, w.transport, w.settings.Sandboxes.Workspace.Publish = trips, trips, new(false)
	m := w.start()
	count := func(task workspace.Task, script string) [3]int {
		w.s3.Calls()
		m.complete(task, script)
		database, pod := trips.ofOneExecution(t)
		s3 := w.s3.Calls()
		t.Logf("%s\nPostgres: %v\npod: %v\nS3: %q", script, database, pod, s3)
		return [3]int{len(database), len(pod), len(s3)}
	}
	task := taskOf("acme", "none")
	eventually(t, "a new task with 15 calls to Postgres, 4 to the pod and 10 to S3", func() bool {
		m.remove(task)
		task = taskOf("acme", rand.Text())
		return count(task, "echo hello > greeting; cat greeting") == [3]int{15, 4, 10}
	})
	eventually(t, "a held sandbox with 8 calls to Postgres, 3 to the pod and 4 to S3", func() bool {
		calls := count(task, "echo "+rand.Text())
		return calls == [3]int{8, 3, 4} || calls == [3]int{8, 3, 5} // The head is read beside a slow scan.
	})
}

// A release holds the lock while it saves, and a command must not start in a sandbox that is about to go.
func TestACommandInAHeldSandboxWaitsForTheTasksLock(t *testing.T) {
	w := newWorld(t, 1)
	m, task := w.start(), taskOf("acme", "report")
	m.complete(task, "true")
	var execution string
	must(t, m.api.Leases.Locked(t.Context(), task, func(context.Context) error {
		execution = m.submit(task, gate)
		eventually(t, "the command to wait", func() bool {
			return strings.Contains(m.call("GET", execution, nil), `"status":"claimed"`)
		})
		return nil
	}))
	_, open := w.atGate()
	expect(t, "a wait that runs out", m.call("GET", execution+"?wait=1", nil), `"status":"running"`)
	open()
	expect(t, "the end", m.await(execution), `"status":"completed"`)
}

func TestAManagerThatWasJustTakenForDeadStillQueuesACommand(t *testing.T) {
	w := newWorld(t, 1)
	m, task := w.start(), taskOf("acme", "report")
	m.complete(task, "true")
	// Without the trigger, it learns of this only at its next heartbeat.
	_, err := m.pool.Exec(t.Context(), `DROP TRIGGER replicas ON pilotlight.replicas; DELETE FROM pilotlight.replicas`)
	must(t, err)
	m.complete(task, "true")
}

// BenchmarkExecution runs echo in a held sandbox, with two managers.
func BenchmarkExecution(b *testing.B) {
	w := newSerialWorld(b, 1)
	w.settings.Sandboxes.Workspace.Publish = new(false)
	m, other, task := w.start(), w.start(), taskOf("acme", "report")
	m.complete(task, "echo hello > greeting")
	acquired := func() int64 { return m.pool.Stat().AcquireCount() + other.pool.Stat().AcquireCount() }
	before, round := acquired(), 0
	for b.Loop() {
		round++
		m.complete(task, fmt.Sprint("echo ", round))
	}
	b.ReportMetric(float64(acquired()-before)/float64(round), "queries/op")
}
