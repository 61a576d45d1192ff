package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

const waitTimeout = 30 * time.Second

func TestMain(m *testing.M) { pgtest.Main(m) }

type isolated struct{ instance.Isolation }

func (isolated) Check() error { return nil }

// logLines hands each line of a log to the test.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// world is a running consumer on a database of its own, with a channel in place of Redis.
type world struct {
	Consumer
	t        *testing.T
	database pgtest.Database
	db       postgres.DB
	messages chan *redis.Message
	logged   logLines
	marks    int
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, database: pgtest.New(t), messages: make(chan *redis.Message), logged: make(logLines, 1000)}
	pool, err := postgres.Connect(t.Context(), w.database.URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	w.db = postgres.New(pool, waitTimeout)
	w.Log = slog.New(slog.NewTextHandler(w.logged, nil))
	w.Publisher = NewPublisher(w.Log, nil, "")
	w.Lifecycle = &lifecycle.Service{Store: records, Isolation: isolated{}, Settings: config.Instances{MaxPods: 100}}
	var running sync.WaitGroup
	running.Go(func() { w.consume(t.Context(), w.messages) })
	t.Cleanup(running.Wait)
	return w
}

func message(kind, id, timestamp, image string) *redis.Message {
	return &redis.Message{Channel: "MCPServerInstance" + kind, Payload: fmt.Sprintf(
		`{"timestamp": %q, "data": {"instance_id": %q, "workspace_id": "w", "json_spec": {"image": %q}}}`, timestamp, id, image)}
}

func (w *world) send(kind, id, timestamp string) { w.messages <- message(kind, id, timestamp, "image") }

func (w *world) awaitLog(part string) {
	w.t.Helper()
	for timeout := time.After(waitTimeout); ; {
		select {
		case line := <-w.logged:
			if strings.Contains(line, part) {
				return
			}
		case <-timeout:
			w.t.Fatalf("%q was never logged", part)
		}
	}
}

// drain waits until all events so far are handled, by sending one more whose refusal is logged.
func (w *world) drain() {
	w.t.Helper()
	w.marks++
	id := fmt.Sprint("mark-", w.marks)
	w.messages <- message("Created", id, "1", "not an image")
	w.awaitLog(`instance" instance=` + id)
}

func (w *world) expectExists(id string, want bool) {
	w.t.Helper()
	w.drain()
	_, err := w.Lifecycle.Store.Get(w.t.Context(), id)
	if (want && err != nil) || (!want && !errors.Is(err, store.ErrNotFound)) {
		w.t.Errorf("%s should exist: %v; reading it gives %v", id, want, err)
	}
}

// failWrites has every change of an instance fail until the returned function is called.
func (w *world) failWrites() (restore func()) {
	must(w.t, w.db.Exec(w.t.Context(), `ALTER TABLE pilotlight.instances ADD CONSTRAINT broken CHECK (false) NOT VALID`))
	return func() { must(w.t, w.db.Exec(w.t.Context(), `ALTER TABLE pilotlight.instances DROP CONSTRAINT broken`)) }
}

func TestAnOldCreationDoesNotUndoADeletion(t *testing.T) {
	w := newWorld(t)
	w.send("Created", "a", "1760000000.25")
	w.expectExists("a", true)
	w.send("Deleted", "a", "1760000000.75")
	w.expectExists("a", false)
	w.send("Created", "a", "1760000000.5")
	w.expectExists("a", false)
	w.send("Created", "a", "1760000001")
	w.expectExists("a", true)
}

func TestAnEventWaitsOutAnOutageOfTheDatabase(t *testing.T) {
	w := newWorld(t)
	w.send("Created", "a", "1")
	w.expectExists("a", true)
	w.database.SetAway(t, true)
	w.send("Deleted", "a", "2")
	w.send("Created", "b", "2")
	w.awaitLog("trying again")
	w.database.SetAway(t, false)
	w.expectExists("a", false)
	w.expectExists("b", true)
}

func TestAnEventWhoseWriteFailsIsRetried(t *testing.T) {
	w := newWorld(t)
	for n, kind := range []string{"Created", "Deleted"} {
		restore := w.failWrites()
		w.send(kind, "a", fmt.Sprint(n+1))
		w.awaitLog("trying again")
		restore()
		w.expectExists("a", kind == "Created")
	}
}

func TestAnEventThatKeepsFailingIsGivenUpAndCanBeSentAgain(t *testing.T) {
	w := newWorld(t)
	w.send("Created", "a", "1")
	w.expectExists("a", true)
	restore := w.failWrites()
	w.send("Deleted", "a", "2")
	w.awaitLog("gave up")
	restore()
	w.expectExists("a", true)
	w.send("Deleted", "a", "2")
	w.expectExists("a", false)
}

func TestOfManyReplicasOneActsAndTheNewestEventWins(t *testing.T) {
	w := newWorld(t)
	handleAtOnce := func(messages ...*redis.Message) {
		var replicas sync.WaitGroup
		for _, m := range messages {
			e, err := parse(m.Channel, []byte(m.Payload))
			must(t, err)
			replicas.Go(func() {
				if err := w.handle(context.Background(), e); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
	}
	refused := message("Created", "refused", "1", "not an image")
	handleAtOnce(refused, refused, refused)
	var statuses []string
	for len(w.Publisher.waiting) > 0 {
		statuses = append(statuses, (<-w.Publisher.waiting).Status)
	}
	if got := strings.Join(statuses, " "); got != "validating failed" {
		t.Errorf("published %q", got)
	}

	for n := range 20 {
		id := fmt.Sprint("raced-", n)
		created, deleted := message("Created", id, "1", "image"), message("Deleted", id, "2", "")
		handleAtOnce(created, deleted, created, deleted)
		w.expectExists(id, false)
	}
}
