package peers_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
	"github.com/agentarea/pilotlight/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type replica struct {
	pool     *pgxpool.Pool
	bus      *peers.Bus
	topic    peers.Topic[string]
	received chan string
}

func start(t *testing.T, database pgtest.Database) replica {
	pool, err := postgres.Connect(t.Context(), database.URL)
	if err != nil {
		t.Fatal(err)
	}
	r := replica{pool: pool, bus: peers.New(slog.New(slog.DiscardHandler), pool), received: make(chan string, 100_000)}
	r.topic = peers.NewTopic(r.bus, "test", func(m string) { r.received <- m })
	listening := make(chan struct{})
	r.bus.OnMissed(sync.OnceFunc(func() { close(listening) }))
	var running sync.WaitGroup
	running.Go(func() { r.bus.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		pool.Close()
	})
	<-listening
	return r
}

func (r replica) next(t *testing.T) string {
	t.Helper()
	select {
	case m := <-r.received:
		return m
	case <-time.After(time.Minute):
		t.Fatal("no message came")
		return ""
	}
}

func TestEqualAndLongMessagesArriveWholeAndInOrder(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	from, to := start(t, database), start(t, database)
	messages := []string{"a", "same", "same", "same", strings.Repeat("long", 10_000), "z"}
	for _, m := range messages {
		from.topic.Hint(m)
	}
	for _, want := range messages {
		if got := to.next(t); got != want {
			t.Fatalf("got %.10s (%d bytes), want %.10s", got, len(got), want)
		}
	}
	if len(from.received) > 0 {
		t.Error("a replica heard itself")
	}
}

func TestAFloodTakesFewTransactionsAndDropsOnlyItsOwnMessages(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	from, to := start(t, database), start(t, database)
	flooding, quiet := postgres.WithWorkspace(t.Context(), "flooding"), postgres.WithWorkspace(t.Context(), "quiet")

	// While the workspace's connections are taken, its lane cannot send.
	var taken []*pgxpool.Conn
	for range 3 {
		conn, err := from.pool.Acquire(flooding)
		if err != nil {
			t.Fatal(err)
		}
		taken = append(taken, conn)
	}
	const flood = 16_000
	for range flood {
		from.topic.Offer(flooding, strings.Repeat("log ", 50))
	}
	from.topic.Offer(quiet, "quiet")
	if got := to.next(t); got != "quiet" {
		t.Errorf("a workspace used a fourth connection, for %.10s", got)
	}
	before := from.pool.Stat().AcquireCount()
	for _, conn := range taken {
		conn.Release()
	}

	from.topic.Send(flooding, "last")
	arrived := 0
	for to.next(t) != "last" {
		arrived++
	}
	dropped, transactions := int(from.bus.Dropped()), from.pool.Stat().AcquireCount()-before
	if dropped == 0 || arrived+dropped != flood || transactions > 3 {
		t.Errorf("of %d, %d arrived in %d transactions and %d were counted as dropped", flood, arrived, transactions, dropped)
	}
}
