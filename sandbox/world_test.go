package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
	"github.com/agentarea/pilotlight/test/s3test"
)

var (
	must       = ensure.NoError
	eventually = ensure.Within(waitTimeout)
)

const (
	waitTimeout = 2 * time.Minute
	secret      = "0123456789abcdef0123456789abcdef"
)

func TestMain(m *testing.M) {
	// On return, the exit code is that of the tests.
	if failure := pgtest.Around(func() int { s3test.Main(m); return 0 }); failure != 0 {
		os.Exit(failure)
	}
}

func expect(t testing.TB, what string, got any, part string) {
	t.Helper()
	if text := fmt.Sprint(got); !bytes.Contains([]byte(text), []byte(part)) {
		t.Errorf("%s lacks %q: %s", what, part, text)
	}
}

// processes is a provider whose sandboxes are real activation services on this machine.
type processes struct {
	t      testing.TB
	signer *protocol.Signer
	path   string
	// transport is set before any manager starts.
	transport http.RoundTripper

	mu sync.Mutex // guards the rest
	// room is how many more sandboxes fit.
	room   int
	live   map[string]*process
	claims []string // the tasks, in order
}

type process struct {
	*activationtest.Pod
	provider.Listed
	marks []provider.State
}

func (p *processes) Run(context.Context) {}

func (p *processes) Claim(ctx context.Context, leaseID string, task protocol.Task) (provider.Sandbox, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.room == 0 {
		return provider.Sandbox{}, fmt.Errorf("%w: the machine is full", provider.ErrFull)
	}
	pod := activationtest.Start(p.t, p.signer, leaseID, "PATH="+p.path)
	s := provider.Sandbox{LeaseID: leaseID, Task: task, Name: leaseID, UID: leaseID, Address: pod.Address}
	p.room, p.claims = p.room-1, append(p.claims, task.WorkspaceID+"/"+task.TaskID)
	p.live[leaseID] = &process{Pod: pod, Listed: provider.Listed{Sandbox: s, State: provider.Activating}}
	_, err := p.Client(s).Activate(ctx, nil)
	return s, err
}

func (p *processes) Client(s provider.Sandbox) protocol.Client {
	return protocol.Client{Transport: p.transport, Signer: p.signer, Address: s.Address, PodUID: s.UID, Task: s.Task}
}

func (p *processes) Lost(_ context.Context, s provider.Sandbox) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live[s.Name] == nil {
		return "it was killed"
	}
	return ""
}

func (p *processes) List(context.Context) (listed []provider.Listed, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, process := range p.live {
		listed = append(listed, process.Listed)
	}
	return listed, nil
}

func (p *processes) Mark(_ context.Context, s provider.Sandbox, state provider.State) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if process := p.live[s.Name]; process != nil {
		process.State, process.marks = state, append(process.marks, state)
	}
	return nil
}

func (p *processes) Release(_ context.Context, s provider.Sandbox) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if process := p.live[s.Name]; process != nil {
		process.Kill()
		delete(p.live, s.Name)
		p.room++
	}
	return nil
}

func (p *processes) Runtime(context.Context) (provider.Runtime, error) {
	return provider.Runtime{}, errors.New("nothing is warm")
}

// snapshot returns copies of the live sandboxes, and the claims so far.
func (p *processes) snapshot() (live []process, claims []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for process := range maps.Values(p.live) {
		live = append(live, *process)
	}
	return live, slices.Clone(p.claims)
}

// world is a database, a bucket and a provider, which managers share.
type world struct {
	*processes
	t           testing.TB
	database    pgtest.Database
	settings    config.Manager
	s3          *s3test.Proxy
	newProvider NewProvider
	verifiers   access.Verifiers
	// tracer, if it is set, sees the statements of the managers that start afterwards.
	tracer pgx.QueryTracer
}

func newWorld(t *testing.T, room int) *world {
	t.Parallel()
	return newSerialWorld(t, room)
}

func newSerialWorld(t testing.TB, room int) *world {
	// A PATH without Python and Node, whose versions an activation would take a second to measure.
	path := t.TempDir()
	for _, name := range []string{"bash", "cat", "sleep"} {
		program, err := exec.LookPath(name)
		must(t, errors.Join(err, os.Symlink(program, filepath.Join(path, name))))
	}
	w := &world{
		t: t, database: pgtest.New(t),
		processes: &processes{
			t: t, signer: activationtest.NewSigner(t), path: path, transport: http.DefaultTransport,
			room: room, live: map[string]*process{},
		},
		settings: config.Manager{AllowUnauthenticated: true, Sandboxes: config.Sandboxes{
			Provider: "processes", ControlSecret: secret, FileSecret: secret, InspectionSecret: secret, CleanupSecret: secret,
			Leases: config.Leases{LeaseTTL: time.Hour, IdleTTL: time.Hour, SaveTimeout: time.Hour, MaxPerWorkspace: 20},
			Executions: config.Executions{
				DefaultTimeout: waitTimeout, MaxTimeout: time.Hour, QueueTimeout: waitTimeout,
				CompletionGrace: time.Minute, RecordTTL: time.Hour, MaxQueuedPerWorkspace: 200,
			},
			Workspace: config.Workspace{S3: s3test.Settings(t), MaxFiles: 100, MaxFileBytes: 1 << 20, MaxBytes: 10 << 20},
		}},
	}
	w.s3 = s3test.NewProxy(t, &w.settings.Sandboxes.Workspace.S3)
	w.newProvider = func(context.Context, func() bool) (provider.Provider, error) { return w.processes, nil }
	return w
}

// manager is one replica.
type manager struct {
	*Service
	t    testing.TB
	url  string
	pool *pgxpool.Pool
	// signal begins the shutdown, and stop sees it through.
	signal, stop func()
}

func (w *world) start() *manager {
	t := w.t
	ctx, cancel := context.WithCancel(context.Background())
	pool, err := postgres.Connect(ctx, w.database.URL)
	must(t, err)
	if w.tracer != nil {
		traced := pool.Config()
		traced.ConnConfig.Tracer = w.tracer
		pool.Close()
		pool, err = pgxpool.NewWithConfig(ctx, traced)
		must(t, err)
	}
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	service, err := Start(ctx, log, telemetry.Telemetry{}, pool, w.settings, w.newProvider)
	must(t, err)
	router := rest.NewRouter(log)
	router.Use(rest.Guard{Log: log, Verifiers: w.verifiers}.Handle)
	service.Register(router)
	server := httptest.NewServer(router)
	var running sync.WaitGroup
	drained := make(chan struct{})
	running.Go(func() { service.Run(ctx, drained) })
	m := &manager{Service: service, t: t, url: server.URL, pool: pool, signal: cancel, stop: sync.OnceFunc(func() {
		cancel()
		server.Close()
		close(drained)
		running.Wait()
		pool.Close()
	})}
	t.Cleanup(m.stop)
	return m
}

// crash cuts the manager off from the database first, so that it hands nothing over.
func (m *manager) crash() {
	m.pool.Close()
	m.stop()
}

// call returns the status and the body. It sends no credential to the routes of older callers.
func (m *manager) call(method, path string, body any, credential ...string) string {
	content, _ := json.Marshal(body)
	request, _ := http.NewRequest(method, m.url+path, bytes.NewReader(content))
	for _, credential := range credential {
		request.Header.Set("Authorization", "Bearer "+credential)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s%s", response.StatusCode, answer, cmp.Or(err, errors.New("")))
}

func taskOf(workspaceID, taskID string) workspace.Task {
	return workspace.Task{WorkspaceID: workspaceID, TaskID: taskID}
}

func query(task workspace.Task) string {
	return "?" + url.Values{"workspace_id": {task.WorkspaceID}, "task_id": {task.TaskID}}.Encode()
}

func (m *manager) post(task workspace.Task, script string) string {
	return m.call("POST", "/sandbox/executions", map[string]any{
		"workspace_id": task.WorkspaceID, "task_id": task.TaskID, "command": map[string]any{"command_body": script},
	})
}

// submit returns the execution's path.
func (m *manager) submit(task workspace.Task, script string) string {
	m.t.Helper()
	var record struct{ ID string }
	if answer := m.post(task, script); answer[:3] != "202" || json.Unmarshal([]byte(answer[4:]), &record) != nil {
		m.t.Error(answer)
	}
	return "/sandbox/executions/" + record.ID
}

// await returns an execution's whole stream, which ends with its record.
func (m *manager) await(execution string) string { return m.call("GET", execution+"/stream", nil) }

func (m *manager) put(task workspace.Task, path string) string {
	return m.call("PUT", "/sandbox/files", map[string]any{"workspace_id": task.WorkspaceID, "task_id": task.TaskID, "path": path, "content_base64": ""})
}

func (m *manager) remove(task workspace.Task) {
	expect(m.t, "a deletion", m.call("DELETE", "/sandbox/task/"+task.TaskID+query(task)+"&force=true", nil, secret), "204")
}

// gate is a script's first part: it notes that it has started, and waits for the file "go".
const gate = "echo started >> log; until [ -e go ]; do sleep 0.05; done; "

// atGate waits until the only sandbox's command has started, and returns a way to let it go on.
func (w *world) atGate() (sandbox process, open func()) {
	eventually(w.t, "the command to start", func() bool {
		live, _ := w.snapshot()
		if len(live) != 1 {
			return false
		}
		sandbox = live[0]
		_, err := os.Stat(filepath.Join(sandbox.Workspace, "log"))
		return err == nil
	})
	return sandbox, func() { must(w.t, os.WriteFile(filepath.Join(sandbox.Workspace, "go"), nil, 0o644)) }
}

// joinFirstReleaseManager adds the replica "old" as that release does, with no level, and waits until m has seen it.
func (m *manager) joinFirstReleaseManager() {
	_, err := m.pool.Exec(m.t.Context(), `INSERT INTO pilotlight.replicas VALUES ('old', 'epoch', now() + '1 hour')`)
	must(m.t, err)
	eventually(m.t, "the older manager to be seen", func() bool { return !m.replica.Upgraded() })
}

type heldCalls struct {
	arrived chan struct{}
	proceed func()
}

// holdCalls keeps the calls with that method for the chosen keys from S3 until proceed.
func (w *world) holdCalls(method string, chosen func(key string) bool) heldCalls {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive, proceed := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(released) })
	w.t.Cleanup(proceed)
	w.s3.Intercept(func(answer http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == method && chosen(r.URL.Path) {
			arrive()
			<-released
		}
		server.ServeHTTP(answer, r)
	})
	return heldCalls{arrived, proceed}
}

func (w *world) awaitPods(count int) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint(count, " pods"), func() bool {
		pods, _ := w.snapshot()
		return len(pods) == count
	})
}
