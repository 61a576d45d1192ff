package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/session"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func openPool(t *testing.T, url, listenURL string) *pgxpool.Pool {
	t.Helper()
	pool, err := postgres.ConnectWithListenURL(t.Context(), url, listenURL)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// heard has what a listener is told, and what it logs.
type heard chan string

func (h heard) Write(line []byte) (int, error) {
	h <- string(line)
	return len(line), nil
}

func listen(t *testing.T, pool *pgxpool.Pool, channel string) heard {
	h := make(heard, 1000)
	var running sync.WaitGroup
	running.Go(func() {
		postgres.Listen(t.Context(), slog.New(slog.NewTextHandler(h, nil)), pool, channel, postgres.Listener{
			Changed: func(payload string) { h <- "changed " + payload },
			Missed:  func() { h <- "missed" },
		})
	})
	t.Cleanup(running.Wait)
	return h
}

func (h heard) await(t *testing.T, part string) {
	t.Helper()
	for timeout := time.After(2 * time.Minute); ; {
		select {
		case line := <-h:
			if strings.Contains(line, part) {
				return
			}
		case <-timeout:
			t.Fatalf("%q never came", part)
		}
	}
}

// migrateAll does what a manager and a gateway do at their start.
func migrateAll(ctx context.Context, pool *pgxpool.Pool) error {
	_, instances := store.Open(ctx, pool)
	_, sandboxes := schema.Open(ctx, pool)
	_, catalogs := catalog.Open(ctx, pool)
	_, sessions := session.Open(ctx, pool)
	_, kept := secrets.OpenStore(ctx, config.Secrets{}, pool)
	return errors.Join(instances, sandboxes, catalogs, sessions, kept)
}

func TestReplicasMigrateThroughASmallTransactionPoolAndLeaveNoLock(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	pooler := database.BehindPgBouncer(t, "transaction", 2)
	var replicas errgroup.Group
	for range 4 {
		pool := openPool(t, pooler, "")
		replicas.Go(func() error { return migrateAll(t.Context(), pool) })
	}
	must(t, replicas.Wait())
	left, err := postgres.Value[int](t.Context(), connect(t, database, time.Minute), `SELECT count(*) FROM pg_locks
		WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
	if left != 0 || err != nil {
		t.Errorf("%d locks are left: %v", left, err)
	}
}

func TestAMigrationWaitsForTheSessionLockOfAnOlderRelease(t *testing.T) {
	t.Parallel()
	pool := openPool(t, pgtest.New(t).URL, "")
	older, err := pool.Acquire(t.Context())
	must(t, err)
	defer older.Release()
	_, err = older.Exec(t.Context(), `SELECT pg_advisory_lock(x'70696c6f746c6967'::bigint)`)
	must(t, err)
	waiting, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := store.Open(waiting, pool); err == nil {
		t.Error("it migrated beside the lock's holder")
	}
	_, err = older.Exec(t.Context(), `SELECT pg_advisory_unlock_all()`)
	must(t, err)
	_, err = store.Open(t.Context(), pool)
	must(t, err)
}

func TestWithAListenURLLocksHoldAndChangesAreHeardBehindATransactionPool(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	pool := openPool(t, database.BehindPgBouncer(t, "transaction", 3), database.URL)
	must(t, postgres.TryListening(t.Context(), pool))
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	changes := listen(t, pool, "pilotlight_instances")
	changes.await(t, "missed")

	var creates errgroup.Group
	for n := range 20 {
		creates.Go(func() error {
			id := fmt.Sprint("instance-", n)
			_, err := records.Create(t.Context(), &instance.Instance{
				ID: id, Slug: id, WorkspaceID: "w", Mode: spec.Serverless,
				Spec: spec.Spec{Type: spec.Docker, Image: "a"},
			}, 1)
			if errors.Is(err, store.ErrFull) {
				return nil
			}
			return err
		})
	}
	must(t, creates.Wait())
	ids, err := records.IDs(t.Context())
	if err != nil || len(ids) != 1 {
		t.Fatalf("the cap of one let in %v: %v", ids, err)
	}
	changes.await(t, "changed "+ids[0])
}

func TestAListenerThatHearsNothingSaysSoWithTheFix(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	for name, pool := range map[string]*pgxpool.Pool{
		// With one connection to the server, a listener would hear what it sent itself.
		"a transaction pool":           openPool(t, database.BehindPgBouncer(t, "transaction", 1), ""),
		"another database's listenURL": openPool(t, database.URL, pgtest.New(t).URL),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			changes := listen(t, pool, "changes")
			if err := postgres.TryListening(t.Context(), pool); !errors.Is(err, postgres.ErrDeaf) {
				t.Errorf("got %v", err)
			}
			changes.await(t, "DATABASE_LISTEN_URL")
			changes.await(t, "missed")
		})
	}
}

func TestASessionPoolNeedsNoListenURL(t *testing.T) {
	t.Parallel()
	must(t, postgres.TryListening(t.Context(), openPool(t, pgtest.New(t).BehindPgBouncer(t, "session", 5), "")))
}

func TestAPrivateCAIsTrustedByItsFileAndEachMistakeIsNamed(t *testing.T) {
	t.Parallel()
	address, caFile := pgtest.BehindTLS(t)
	verified := address + "?sslmode=verify-full&sslrootcert=" + caFile
	pool := openPool(t, verified, "")
	encrypted, err := postgres.Value[bool](t.Context(), postgres.New(pool, time.Minute),
		`SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()`)
	if !encrypted || err != nil {
		t.Errorf("encrypted: %v, %v", encrypted, err)
	}
	must(t, postgres.TryListening(t.Context(), pool))

	garbage := filepath.Join(t.TempDir(), "garbage")
	must(t, os.WriteFile(garbage, []byte("no certificate"), 0o600))
	for rest, want := range map[string]string{
		"?sslmode=verify-full":                        "unknown CA; name the CA's file as sslrootcert in SETTING",
		"?sslmode=verify-full&sslrootcert=/absent":    "SETTING has an sslrootcert that cannot be read: open /absent",
		"?sslmode=verify-full&sslrootcert=" + garbage: "SETTING has an sslrootcert whose file holds no certificate",
		"?sslmode=require&sslcert=/a&sslkey=/b":       "SETTING has an sslcert, sslkey",
		"?sslmode=on":                                 "SETTING has an sslmode other than",
		"%zz":                                         "SETTING is not of the form",
	} {
		for setting, urls := range map[string][2]string{
			"DATABASE_URL": {address + rest, ""}, "DATABASE_LISTEN_URL": {verified, address + rest},
		} {
			_, err := postgres.ConnectWithListenURL(t.Context(), urls[0], urls[1])
			got, want := fmt.Sprint(err), strings.Replace(want, "SETTING", setting, 1)
			if !strings.Contains(got, want) || strings.Contains(got, "the-password") {
				t.Errorf("%s with %s: got %s", setting, rest, got)
			}
		}
	}
}
