package secrets

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fernet/fernet-go"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

var withKeys = config.Secrets{
	WorkspaceKey: strings.Repeat("k", 32), FernetKey: []byte(strings.Repeat("f", 32)), RefreshInterval: time.Minute,
}

func connect(t *testing.T) *pgxpool.Pool {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// expectRead takes a value, or a part of why there is none.
func expectRead(t *testing.T, r *Resolver, workspaceID, name, want string) {
	t.Helper()
	got, err := r.Read(t.Context(), "a", workspaceID, map[string]string{"KEY": name})
	if got["KEY"] != want && (!errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), want)) {
		t.Errorf("%s in %s gives %q and %v, want %q", name, workspaceID, got["KEY"], err, want)
	}
}

func TestAStoredSecretOpensOnlyInItsOwnRowAndWithItsKey(t *testing.T) {
	ctx, pool := t.Context(), connect(t)
	s, err := OpenStore(ctx, withKeys, pool)
	must(t, err)
	r := NewResolver(withKeys, pool)
	for _, value := range []string{"hunter1", "hunter2\n'$1' é\n"} {
		_, err = s.Set(ctx, "w", "token", value)
		must(t, err)
		expectRead(t, r, "w", "token", value)
	}
	expectRead(t, r, "other", "token", absent)

	var row string
	must(t, pool.QueryRow(ctx, `SELECT encode(encrypted, 'escape') FROM pilotlight.workspace_secrets`).Scan(&row))
	if strings.Contains(row, "hunter") {
		t.Errorf("the table shows the value: %s", row)
	}
	_, err = pool.Exec(ctx,
		`INSERT INTO pilotlight.workspace_secrets SELECT 'other', name, encrypted FROM pilotlight.workspace_secrets`)
	must(t, err)
	expectRead(t, r, "other", "token", "does not decrypt")
	expectRead(t, NewResolver(config.Secrets{WorkspaceKey: "another"}, pool), "w", "token", "does not decrypt")
	expectRead(t, NewResolver(config.Secrets{}, pool), "w", "token", "WORKSPACE_SECRETS_KEY is not set")

	must(t, s.DeleteWorkspace(ctx, "w"))
	if left, err := s.List(ctx, ""); err != nil || len(left) != 1 || left[0].WorkspaceID != "other" {
		t.Errorf("a workspace's deletion leaves %v: %v", left, err)
	}
}

func TestAStoredSecretHidesThePythonAPIsUntilItIsDeleted(t *testing.T) {
	ctx, pool := t.Context(), connect(t)
	token, err := fernet.EncryptAndSign([]byte("theirs"), (*fernet.Key)(withKeys.FernetKey))
	must(t, err)
	_, err = pool.Exec(ctx,
		`CREATE TABLE encrypted_secrets (workspace_id text, secret_name text, encrypted_value text)`)
	must(t, err)
	_, err = pool.Exec(ctx, `INSERT INTO encrypted_secrets VALUES ('w', 'token', $1)`, string(token))
	must(t, err)
	r := NewResolver(withKeys, pool)
	expectRead(t, r, "w", "token", "theirs") // Our own table is not there yet.

	s, err := OpenStore(ctx, withKeys, pool)
	must(t, err)
	_, err = s.Set(ctx, "w", "token", "ours")
	must(t, err)
	expectRead(t, r, "w", "token", "ours")
	if !r.PlatformHas(ctx, "w", "token") || r.PlatformHas(ctx, "other", "token") {
		t.Error("PlatformHas does not tell which secrets are hidden")
	}
	must(t, s.Delete(ctx, "w", "token"))
	expectRead(t, r, "w", "token", "theirs")
}

func TestTheLimitHoldsUnderConcurrentWritesAndAllowsRotation(t *testing.T) {
	ctx, pool := t.Context(), connect(t)
	s, err := OpenStore(ctx, withKeys, pool)
	must(t, err)
	_, err = pool.Exec(ctx, `INSERT INTO pilotlight.workspace_secrets
		SELECT 'w', 'old' || n, '' FROM generate_series(1, $1::int) n`, maxPerWorkspace-3)
	must(t, err)
	var (
		writers sync.WaitGroup
		made    atomic.Int32
	)
	for n := range 10 {
		writers.Go(func() {
			if _, err := s.Set(ctx, "w", fmt.Sprint("new", n), "v"); err == nil {
				made.Add(1)
			} else if !errors.Is(err, ErrTooMany) {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if _, err := s.Set(ctx, "w", "old1", "rotated"); err != nil || made.Load() != 3 {
		t.Errorf("%d were made, want 3; a rotation at the limit gives %v", made.Load(), err)
	}
}
