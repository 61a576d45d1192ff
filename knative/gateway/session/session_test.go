package session

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
	"github.com/agentarea/pilotlight/knative/gateway/streams"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("waited a minute for %s", what)
	}
	return value
}

// world is one session, known to two replicas. The first follows the server's stream.
type world struct {
	t           *testing.T
	pool        *pgxpool.Pool // the first replica's
	instance    *instance.Instance
	here, there *Registry
	session     *Session
	// The server sends what it takes from say, and puts the answers that it gets into answers.
	say     chan mcpwire.Object
	answers chan mcpwire.Message
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, say: make(chan mcpwire.Object), answers: make(chan mcpwire.Message, 8)}
	database := pgtest.New(t)
	w.here, w.pool = w.startReplica(database)
	w.there, _ = w.startReplica(database)
	instances, err := store.Open(t.Context(), w.pool)
	must(t, err)
	id := uuid.NewString()
	w.instance, err = instances.Create(t.Context(), &instance.Instance{
		ID: id, Name: "n", WorkspaceID: "w", Slug: instance.Slug("", "n", id), Namespace: "ns",
		Mode: spec.AlwaysOn, Spec: spec.Spec{Type: spec.Docker, Port: 8000},
	}, 1000)
	must(t, err)
	w.session, err = w.here.Create(t.Context(), w.instance, []byte("{}"), mcpwire.Object{}, &upstream.Conn{ID: "s"})
	must(t, err)
	_, err = w.there.Find(t.Context(), w.instance, w.session.ID)
	must(t, err)

	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	w.session.Keep(t.Context(), upstream.Server{Calls: server.Client().Transport, Streams: server.Client().Transport, URL: address})
	return w
}

func (w *world) startReplica(database pgtest.Database) (*Registry, *pgxpool.Pool) {
	ctx, log := w.t.Context(), slog.New(slog.DiscardHandler)
	pool, err := postgres.Connect(ctx, database.URL)
	must(w.t, err)
	_, err = store.Open(ctx, pool)
	must(w.t, err)
	sessions, err := Open(ctx, pool)
	must(w.t, err)
	bus, listening := peers.New(log, pool), make(chan struct{})
	settings := config.Sessions{Linger: time.Second, IdleTimeout: time.Hour, MaxPerInstance: 10_000}
	r := NewRegistry(ctx, log, sessions, bus, streams.New(bus), func(context.Context, string) {}, settings)
	bus.OnMissed(sync.OnceFunc(func() { close(listening) }))
	var running sync.WaitGroup
	running.Go(func() { bus.Run(ctx) })
	w.t.Cleanup(func() {
		running.Wait()
		pool.Close()
	})
	receive(w.t, "the replica to listen", listening)
	return r, pool
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		body, _ := io.ReadAll(r.Body)
		messages, _, _ := mcpwire.Parse(body)
		w.answers <- messages[0]
		return
	}
	mcpwire.SetStreamHeaders(out.Header())
	for http.NewResponseController(out).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case m := <-w.say:
			_ = mcpwire.WriteMessages(out, m.JSON())
		}
	}
}

// listenThere opens the client's stream on the second replica, and returns the methods that arrive.
func (w *world) listenThere() <-chan string {
	stream := &streams.Stream{Instance: w.instance.ID, Session: w.session.ID}
	w.t.Cleanup(w.there.streams.Open(stream))
	methods := make(chan string, 100_000)
	go func() {
		for {
			select {
			case <-w.t.Context().Done():
				return
			case <-stream.Wake():
			}
			messages, _ := stream.Take()
			for _, m := range messages {
				methods <- mcpwire.AsObject(m).Text("method")
			}
		}
	}()
	return methods
}

func request(id, method string) mcpwire.Object { return mcpwire.NewRequest([]byte(id), method, nil) }

func TestEveryRequestToAClientWithoutAStreamGetsAnAnswer(t *testing.T) {
	w := newWorld(t)
	for method, fails := range map[string]bool{mcpwire.MethodPing: false, mcpwire.MethodListRoots: true} {
		w.say <- request("1915883588174806058", method)
		if m := receive(t, "the answer", w.answers); string(m.ID) != "1915883588174806058" || m.Failed() != fails {
			t.Errorf("%s got %s", method, m.JSON())
		}
	}
}

func TestARequestThatReachesAnotherReplicasStreamIsLeftToTheClient(t *testing.T) {
	w := newWorld(t)
	methods := w.listenThere()
	w.say <- request("1", mcpwire.MethodListRoots)
	if got := receive(t, "the request", methods); got != mcpwire.MethodListRoots {
		t.Errorf("the client got %s", got)
	}
	select {
	case m := <-w.answers:
		t.Errorf("the gateway answered %s", m.JSON())
	case <-time.After(confirmTimeout + time.Second):
	}
}

func TestFloodsOfNotificationsCostFewTransactions(t *testing.T) {
	w := newWorld(t)
	methods, changed := w.listenThere(), mcpwire.ListChanged("tools")
	before, began := w.pool.Stat().AcquireCount(), time.Now()
	for range 5000 {
		w.say <- mcpwire.NewNotification(changed, nil)
		w.say <- mcpwire.NewNotification(mcpwire.MethodLog, nil)
	}
	w.say <- mcpwire.NewNotification("last", nil)
	got := map[string]int{}
	for got["last"] == 0 {
		got[receive(t, "the last message", methods)]++
	}
	transactions, seconds := int(w.pool.Stat().AcquireCount()-before), int(time.Since(began).Seconds())+1
	if transactions > 50+55*seconds || got[changed] == 0 || got[changed] > 5*seconds || got[mcpwire.MethodLog] == 0 {
		t.Errorf("%d transactions in %d s brought %v", transactions, seconds, got)
	}
}

func TestNoPageIsKeptWhileChangesAreMerged(t *testing.T) {
	w := newWorld(t)
	s, list := w.session, mcpwire.Message{Method: mcpwire.MethodListTools}
	change := mcpwire.Message{Kind: mcpwire.Notification, Method: mcpwire.ListChanged("tools")}
	s.Heard(t.Context(), change)
	s.mu.Lock()
	s.listChangedAt = time.Now().Add(time.Hour) // However slowly this test runs, the change is recent.
	s.mu.Unlock()
	s.List(list).Keep([]byte("old"))
	s.Heard(t.Context(), change)
	if l := s.List(list); !l.Diverged || l.Result != nil || s.snapshot().Changes != 1 {
		t.Errorf("after a merged change the list is %+v", l)
	}
	s.mu.Lock()
	s.listChangedAt = time.Time{}
	s.mu.Unlock()
	s.List(list).Keep([]byte("settled"))
	kept := s.List(list).Result
	s.Heard(t.Context(), change)
	if l := s.List(list); string(kept) != "settled" || l.Result != nil {
		t.Errorf("kept %q, and after a change %q", kept, l.Result)
	}
}

func TestAStaleCopyIsReadAgainAfterAFailedAttempt(t *testing.T) {
	w := newWorld(t)
	_, err := w.pool.Exec(t.Context(), `DELETE FROM pilotlight.sessions`)
	must(t, err)
	w.session.stale.Store(true)
	ended, end := context.WithCancel(t.Context())
	end()
	if _, err := w.here.Find(ended, w.instance, w.session.ID); err != nil {
		t.Fatalf("while the row cannot be read: %v", err)
	}
	for deadline := time.Now().Add(time.Minute); err == nil && time.Now().Before(deadline); {
		_, err = w.here.Find(t.Context(), w.instance, w.session.ID)
	}
	if !errors.Is(err, ErrUnknown) {
		t.Errorf("once it can be read: %v", err)
	}
}

func TestOneWorkspacesSessionsCannotFillTheMemory(t *testing.T) {
	w := newWorld(t)
	handshake := []byte(strings.Repeat("x", MaxHandshakeBytes))
	remember := func(workspace string) error {
		s, err := w.here.remember(record{ID: uuid.NewString(), Workspace: workspace, Handshake: handshake})
		if err == nil {
			s.used.Store(true)
		}
		return err
	}
	var err error
	for n := 0; err == nil && n <= maxWorkspaceCopyBytes/MaxHandshakeBytes; n++ {
		err = remember("w")
	}
	if !errors.Is(err, ErrFull) {
		t.Fatalf("past the share: %v", err)
	}
	must(t, remember("other"))
	w.here.upkeep() // Now they are unused, and give way.
	must(t, remember("w"))
	if !w.session.Active() {
		t.Error("a session in use was evicted")
	}
}
