//go:build e2e

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	// replicas is how many there are of each program.
	replicas = 2
	// faultyCallTimeout is when a client gives up on a call that a fault may have left hanging.
	faultyCallTimeout = 30 * time.Second

	knativeNamespace = "knative-serving"
)

var (
	// workspaces are those of the well-behaved clients.
	workspaces    = []string{"chaos-a", "chaos-b"}
	allWorkspaces = append([]string{largeWorkspace, floodWorkspace, crowdedWorkspace}, workspaces...)
)

type object = harness.Object

// run is one chaos run. Only the test's own goroutine may call its methods that return no error and can fail the test.
type run struct {
	t     *testing.T
	stack *harness.Stack
	began time.Time
	// http keeps its connections, as real callers do.
	http    *http.Client
	witness *witness
	// workload is the json_spec of the HTTP fixture.
	workload object
	// standing instances are called all through the run. The first is a command, which an upgrade gives a new Revision.
	standing []*instance
	// phase changes only while no client runs.
	phase history.Phase

	// mu guards what follows.
	mu        sync.Mutex
	history   *history.History
	instances []*instance
	tasks     []*task
}

func newRun(t *testing.T, stack *harness.Stack, h *history.History) *run {
	h.Instances = history.Ledger{Writes: map[string][]history.Write{}, Found: map[string]string{}}
	h.Files = history.Ledger{Writes: map[string][]history.Write{}, Found: map[string]string{}}
	h.Commands = map[string]history.Outcome{}
	r := &run{t: t, stack: stack, began: time.Now(), history: h, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	r.phase = history.Between
	t.Cleanup(r.http.CloseIdleConnections)
	return r
}

// client is one user. Its step makes a few calls, and returns their errors.
type client struct {
	name  string
	pause time.Duration
	step  func() error
}

// setUp returns the clients when all that they need is running. The standing instances' callers come first.
func (r *run) setUp() []client {
	t := r.t
	scale := func(count string) {
		r.stack.Kubectl(t, "scale", "deployment/activator", "--namespace="+knativeNamespace, "--replicas="+count)
	}
	before := r.stack.Kubectl(t, "get", "deployment/activator", "--namespace="+knativeNamespace, "--output=jsonpath={.spec.replicas}")
	t.Cleanup(func() { scale(before) })
	scale(strconv.Itoa(replicas))

	// An earlier run may have been interrupted, and this one may be.
	sweep := func() {
		if len(r.leftInDatabase()) > 0 {
			harness.Eventually(t, "the workspaces' deletion", r.deleteWorkspaces)
			harness.Eventually(t, "the workspaces to go", func() error { return asError(r.leftOfWorkspaces()) })
		}
	}
	sweep()
	t.Cleanup(sweep)
	r.watchPods()
	r.witness = newWitness(r)
	r.workload = r.stack.HTTPServer(t)

	var clients []client
	for n, spec := range []object{
		r.stack.StdioServer(t).With(object{"mode": "always-on"}),
		r.stack.StdioServer(t).With(object{"mode": "serverless"}),
		r.workload.With(object{"mode": "serverless"}),
		r.workload.With(object{"mode": "always-on", "passthrough": true}),
	} {
		i := r.newInstance(workspaces[n%len(workspaces)], spec)
		harness.Must(t, r.create(i))
		r.standing = append(r.standing, i)
		clients = append(clients, r.caller(fmt.Sprint("caller ", n), i))
	}
	for n := range 3 {
		clients = append(clients, r.worker(fmt.Sprint("worker ", n)))
	}
	for _, i := range r.standing {
		harness.Eventually(t, "a standing instance to answer", func() error { return r.serves(t.Context(), i) })
	}
	harness.Eventually(t, "two replicas of everything", r.allReplicasReady)
	return append(clients,
		r.registrar("deployer", 5*time.Second, r.workload.With(drowsy)),
		// These cost no pod, so they can be many. Nothing calls them.
		r.registrar("registrar", 300*time.Millisecond, object{"type": "url", "url": "http://" + r.witness.address + "/mcp"}))
}

// during keeps the clients busy while work runs, and waits for their last calls.
func (r *run) during(phase history.Phase, clients []client, work func()) {
	r.phase = phase
	defer func() { r.phase = history.Between }()
	r.logf("%s", phase)
	ctx, stop := context.WithCancel(r.t.Context())
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop()
	for _, c := range clients {
		busy.Go(func() {
			for clock.Sleep(ctx, c.pause) {
				_ = c.step() // Its calls are in the history.
			}
		})
	}
	work()
}

// random returns a stream of its own for each name, so that no client's choices depend on another's speed.
func (r *run) random(name string) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(r.history.Seed, name))
	return rand.New(rand.NewChaCha8(seed))
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.t.Output(), "%6.1fs  %s\n", r.now().Seconds(), fmt.Sprintf(format, args...))
}

func (r *run) record(change func(h *history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.history)
}

// errWrong marks an answer that no outage excuses.
var errWrong = errors.New("wrong answer")

func expect(what, got, want string) error {
	if got != want {
		return fmt.Errorf("%w: %s is %.80q, want %.80q", errWrong, what, got, want)
	}
	return nil
}

// call makes a call, and records it.
func (r *run) call(kind history.Kind, do func(context.Context) error) error {
	timeout := harness.Patience
	if r.phase.Faulty() && kind != history.Command {
		timeout = faultyCallTimeout
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), timeout)
	defer cancel()
	call := history.Call{Phase: r.phase, Kind: kind, Began: r.now()}
	err := do(ctx)
	if call.Ended = r.now(); err != nil {
		call.Error, call.Wrong = err.Error(), errors.Is(err, errWrong)
	}
	r.record(func(h *history.History) { h.Calls = append(h.Calls, call) })
	return err
}

// wrote records a write, which was acknowledged unless there is an error, and returns that error.
func (r *run) wrote(ledger *history.Ledger, key, value string, err error) error {
	r.record(func(*history.History) {
		ledger.Writes[key] = append(ledger.Writes[key], history.Write{Value: value, Acknowledged: err == nil})
	})
	return err
}

// send returns the body of a success. No client asks for what was not acknowledged, so a 404 is a wrong answer.
func (r *run) send(ctx context.Context, method, path string, header http.Header, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.stack.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := r.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	err = fmt.Errorf("%s %s: status %d: %.300s", method, path, response.StatusCode, answer)
	if response.StatusCode == http.StatusNotFound {
		err = fmt.Errorf("%w: %w", errWrong, err)
	}
	return nil, err
}

// retry is harness.Eventually for any goroutine: it returns the last error when ctx ends.
func retry(ctx context.Context, try func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if err := try(); err == nil || !clock.Sleep(ctx, pause) {
			return err
		}
	}
}
