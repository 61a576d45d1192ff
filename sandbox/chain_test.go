package sandbox

import (
	"context"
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

func TestAnExecutionTakesFewRoundTrips(t *testing.T) {
	w, trips := newWorld(t, 2), &roundTrips{}
	w.tracer, w.transport, w.settings.Sandboxes.Workspace.Publish = trips, trips, new(false)
	m, task := w.start(), taskOf("acme", "report")
	m.complete(taskOf("acme", "first"), "true") // By its end the manager has finished starting.
	trips.ofOneExecution(t)
	for _, c := range []struct {
		name, script      string
		database, pod, s3 int
	}{
		{"a new task", "echo hello > greeting; cat greeting", 15, 4, 10},
		{"a held sandbox", "echo again", 8, 3, 4},
	} {
		w.s3.Calls()
		m.complete(task, c.script)
		database, pod := trips.ofOneExecution(t)
		s3 := w.s3.Calls()
		if c.name == "a held sandbox" && len(s3) == c.s3+1 && slices.Contains(s3[2:], "GET head.json") {
			c.s3++ // On a busy machine the scan is slow enough to have the head read beside it.
		}
		t.Logf("%s:\nPostgres %d %v\npod %d %v\nS3 %d %q", c.name, len(database), database, len(pod), pod, len(s3), s3)
		if len(database) != c.database || len(pod) != c.pod || len(s3) != c.s3 {
			t.Errorf("%s should take %d calls to Postgres, %d to the pod and %d to S3", c.name, c.database, c.pod, c.s3)
		}
	}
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
