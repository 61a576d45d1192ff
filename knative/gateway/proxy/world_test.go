package proxy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/door"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var (
	must       = ensure.NoError
	eventually = ensure.Within(waitTimeout)
)

const (
	waitTimeout = 2 * time.Minute
	linger      = time.Second
)

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s lacks %q: %s", what, part, text)
	}
}

func receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(waitTimeout):
		t.Fatalf("waited %v for %s", waitTimeout, what)
	}
	return value
}

// world is two gateway replicas on one database, behind a balancer that alternates between them.
type world struct {
	t         testing.TB
	database  pgtest.Database
	pool      *pgxpool.Pool
	instances *store.Store
	keyring   *keys.Store
	settings  config.Sessions
	// front is set if each replica is a whole gateway, with its door. Otherwise it is a proxy alone.
	front    *config.Gateway
	replicas [2]atomic.Pointer[replica]
	url      string
	// admitted counts what the policy was asked about.
	admitted atomic.Int64

	logMu sync.Mutex
	log   bytes.Buffer
}

type replica struct {
	url      *url.URL
	pool     *pgxpool.Pool
	known    *directory.Directory
	metrics  *prometheus.Registry
	inFlight *inflight.Tracker
	stop     func()
}

func newWorld(t testing.TB, edits ...func(*config.Sessions)) *world {
	return startWorld(t, nil, edits...)
}

// newGateway returns a world of whole gateways, which let in callers with no credential unless an edit says otherwise.
func newGateway(t testing.TB, edits ...func(*config.Gateway)) *world {
	front := &config.Gateway{
		GatewaySecret: secret, CallTimeout: waitTimeout, CallPath: config.CallRevision,
		Door: config.Door{AllowUnauthenticated: true, MaxPods: 1000, HangTimeout: waitTimeout},
	}
	for _, edit := range edits {
		edit(front)
	}
	return startWorld(t, front)
}

func startWorld(t testing.TB, front *config.Gateway, edits ...func(*config.Sessions)) *world {
	w := &world{t: t, front: front, database: pgtest.New(t), settings: config.Sessions{Linger: linger, IdleTimeout: time.Hour, MaxPerInstance: 10_000}}
	for _, edit := range edits {
		edit(&w.settings)
	}
	var err error
	w.pool, err = postgres.Connect(t.Context(), w.database.URL)
	must(t, err)
	t.Cleanup(w.pool.Close)
	w.instances, err = store.Open(t.Context(), w.pool)
	must(t, err)
	if front != nil {
		w.keyring, err = keys.Open(t.Context(), w.pool)
		must(t, err)
	}
	w.restart()

	var turn atomic.Int64
	balancer := httptest.NewServer(buffering(&httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug), Transport: proxy.ClusterTransport(),
		Rewrite: func(r *httputil.ProxyRequest) {
			n := turn.Add(1) % 2
			if pinned := r.In.Header.Get(replicaHeader); pinned != "" {
				n = int64(pinned[0] - '0')
			}
			r.SetURL(w.replicas[n].Load().url)
			r.Out.Host = r.In.Host
			r.Out.Header.Del(replicaHeader)
		},
	}))
	w.url = balancer.URL
	t.Cleanup(func() {
		for n := range w.replicas {
			w.replicas[n].Load().stop()
		}
		balancer.CloseClientConnections()
		balancer.Close()
		if t.Failed() {
			t.Log(w.logged())
		}
	})
	return w
}

// replicaHeader has the balancer pick replica "0" or "1".
const replicaHeader = "X-Replica"

// buffering reads a request whole, so that an early answer cannot cut it off.
func buffering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

// restart replaces both replicas, one after the other.
func (w *world) restart() {
	for n := range w.replicas {
		if old := w.replicas[n].Swap(w.startReplica()); old != nil {
			old.stop()
		}
	}
}

func (w *world) startReplica() *replica {
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	log := slog.New(slog.NewJSONHandler(w, nil))
	pool, err := postgres.Connect(ctx, w.database.URL)
	must(w.t, err)
	instances, err := store.Open(ctx, pool)
	must(w.t, err)
	known, metrics := directory.New(instances.Find), prometheus.NewRegistry()
	began := time.Now()
	settings := proxy.Config{
		Log: log, Pool: pool, Instances: known, Policy: w, Cluster: proxy.ClusterTransport(), Remote: proxy.ClusterTransport(),
		Telemetry: telemetry.Telemetry{Registry: metrics}, StartupTimeout: waitTimeout, Sessions: w.settings,
		Usage: instances,
	}
	var front *door.Door
	if w.front != nil {
		front = door.New(log, *w.front, instances, known, secrets.NewResolver(config.Secrets{}, pool))
		loops.Go(func() { front.Run(ctx) })
		settings.Policy, settings.InFlight, settings.BodyTimeout = front, front.InFlight(), 5*time.Second
		settings.CallTimeout, settings.CallRevisions = w.front.CallTimeout, w.front.CallPath == config.CallRevision
	}
	calls, err := proxy.Start(ctx, &loops, settings)
	must(w.t, err)
	loops.Go(func() {
		instances.Listen(ctx, log, postgres.Listener{Missed: known.Missed, Changed: func(id string) {
			known.Changed(id)
			calls.Changed(id)
		}})
	})
	eventually(w.t, "the replica to listen", func() bool {
		return w.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
			AND backend_start > $1 AND state = 'idle' AND query LIKE 'LISTEN%'`, began) == 2
	})
	var handler http.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		calls.Serve(rw, r, proxy.Target{Name: strings.TrimPrefix(r.URL.Path, "/")})
	})
	if w.front != nil {
		keyring, err := keys.Open(ctx, pool)
		must(w.t, err)
		verifier := keys.NewVerifier(log, keyring)
		loops.Go(func() { verifier.Run(ctx) })
		admits := gateway.Access{Secret: secret, Open: w.front.Door.AllowUnauthenticated}
		whole := gateway.New(log, telemetry.Telemetry{}, admits, front, calls, &url.URL{})
		whole.Trust(access.Verifiers{verifier})
		whole.AllowOrigins(w.front.AllowedOrigins)
		handler = httpserve.GuardBodies(whole)
	}
	server := httptest.NewServer(handler)
	address, _ := url.Parse(server.URL)
	return &replica{url: address, pool: pool, known: known, metrics: metrics, inFlight: settings.InFlight, stop: func() {
		calls.Drain()
		grace, done := context.WithTimeout(ctx, time.Second)
		defer done()
		_ = server.Config.Shutdown(grace)
		server.CloseClientConnections()
		server.Close()
		cancel()
		loops.Wait()
		pool.Close()
	}}
}

func (w *world) count(sql string, args ...any) (n int) {
	w.t.Helper()
	must(w.t, w.pool.QueryRow(context.Background(), sql, args...).Scan(&n))
	return n
}

func (w *world) Admit(context.Context, *instance.Instance) (func(), error) {
	w.admitted.Add(1)
	return func() {}, nil
}

func (*world) RemoteHeaders(_ context.Context, i *instance.Instance) (map[string]string, error) {
	return i.Spec.Headers, nil
}

func (w *world) Write(line []byte) (int, error) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged() string {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return w.log.String()
}

// audited returns "tool outcome woke" for each logged call of a method.
func (w *world) audited(method string) (calls []string) {
	for line := range strings.Lines(w.logged()) {
		var l struct {
			Msg, Workspace, Method, Tool, Outcome string
			Woke                                  bool
		}
		must(w.t, json.Unmarshal([]byte(line), &l))
		if l.Msg == "call" && l.Method == method && l.Workspace == "w" {
			calls = append(calls, fmt.Sprint(l.Tool, " ", l.Outcome, " ", l.Woke))
		}
	}
	return calls
}
