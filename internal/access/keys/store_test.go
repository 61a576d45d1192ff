package keys

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

func TestMain(m *testing.M) { pgtest.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func openAt(t *testing.T, url string) *Store {
	t.Helper()
	pool, err := postgres.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(pool.Close)
	s, err := Open(t.Context(), pool)
	must(t, err)
	return s
}

func create(t *testing.T, s *Store, workspaceID, name string) (Key, string) {
	t.Helper()
	key, value, err := s.Create(t.Context(), Key{WorkspaceID: workspaceID, Name: name, Role: access.User})
	must(t, err)
	return key, value
}

func TestAKeyBecomesItsCallerAndOnlyItsHashIsStored(t *testing.T) {
	db := pgtest.New(t)
	for name, url := range map[string]string{"direct": db.URL, "pooled": db.BehindPgBouncer(t, "transaction", 3)} {
		s := openAt(t, url)
		rules := access.Rules{Instances: []string{"git*"}, DenyTools: []string{"delete_*"}, ReadOnly: true}
		key, value, err := s.Create(t.Context(),
			Key{WorkspaceID: "acme", Name: name, Role: access.Viewer, Rules: rules, CallsPerMinute: 7})
		must(t, err)

		v := NewVerifier(quiet, s)
		got, err := v.Verify(t.Context(), value)
		must(t, err)
		must(t, v.poll(t.Context()))
		want := access.Caller{
			Kind: access.Key, ID: key.ID, Name: name, CallsPerMinute: 7, Valid: got.Valid,
			Grants: []access.Grant{{Workspace: "acme", Role: access.Viewer, Rules: rules}},
		}
		if !reflect.DeepEqual(got, want) || got.Valid.Err() != nil {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
		row, err := postgres.Value[string](t.Context(), s.db,
			`SELECT k::text FROM pilotlight.keys k WHERE name = $1`, name)
		must(t, err)
		digits, sum := strings.TrimPrefix(value, Prefix), fmt.Sprintf("%x", hashOf(value))
		if strings.Contains(row, digits) || !strings.Contains(row, sum) {
			t.Errorf("%s: the row is %s", name, row)
		}
	}
}

func TestANameIsUniqueAmongAWorkspacesLiveKeys(t *testing.T) {
	s, ctx := openAt(t, pgtest.New(t).URL), t.Context()
	var made atomic.Int32
	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			if _, _, err := s.Create(ctx, Key{WorkspaceID: "acme", Name: "ci"}); err == nil {
				made.Add(1)
			} else {
				wantError(t, "a second key of the name", err, ErrNameTaken)
			}
		})
	}
	racers.Wait()
	if made.Load() != 1 {
		t.Fatalf("%d keys were made", made.Load())
	}
	create(t, s, "other", "ci")

	first, err := s.Revoke(ctx, "acme", "ci")
	must(t, err)
	again, err := s.Revoke(ctx, "acme", "ci")
	must(t, err)
	if first.RevokedAt == nil || !reflect.DeepEqual(first, again) {
		t.Errorf("revoked as %+v, and then as %+v", first, again)
	}
	_, _, err = s.Create(ctx, Key{WorkspaceID: "acme", Name: "ci", ExpiresAt: new(time.Now().Add(-time.Hour))})
	must(t, err)
	third, _ := create(t, s, "acme", "ci")
	revoked, err := s.Revoke(ctx, "acme", "ci")
	must(t, err)
	if third.ID == first.ID || revoked.ID != third.ID {
		t.Errorf("the first id is %s and the third %s, and %s was revoked", first.ID, third.ID, revoked.ID)
	}
	_, err = s.Revoke(ctx, "empty", "ci")
	wantError(t, "a name of other workspaces", err, ErrNotFound)
}

func TestAWorkspacesKeysAreBounded(t *testing.T) {
	s, ctx := openAt(t, pgtest.New(t).URL), t.Context()
	must(t, s.db.Exec(ctx, `
		INSERT INTO pilotlight.keys (hash, workspace_id, name, role, rules, calls_per_minute, created_by, revoked_at)
		SELECT sha256(n::text::bytea), 'acme', n, 'user', '{}', 0, '{}',
			CASE WHEN n > $1 THEN now() - n * interval '1 minute' END
		FROM generate_series(1, $2::int) n`, MaxLive, MaxLive+MaxEnded))
	_, _, err := s.Create(ctx, Key{WorkspaceID: "acme", Name: "new"})
	wantError(t, "one key too many", err, ErrTooMany)
	create(t, s, "other", "new")

	_, err = s.Revoke(ctx, "acme", "1")
	must(t, err)
	create(t, s, "acme", "new")
	all, err := s.List(ctx, "acme", 10*MaxLive)
	must(t, err)
	if len(all) != MaxLive+MaxEnded {
		t.Errorf("%d keys are kept", len(all))
	}
	_, err = s.Revoke(ctx, "acme", fmt.Sprint(MaxLive+MaxEnded))
	wantError(t, "the key that ended first", err, ErrNotFound)
}

func TestEachWayToEndAKeyReachesEveryReplica(t *testing.T) {
	s, ctx := openAt(t, pgtest.New(t).URL), t.Context()
	_, bystander := create(t, s, "other", "admin")
	for workspace, end := range map[string]func(workspace string) error{
		"revoked": func(w string) error { _, err := s.Revoke(ctx, w, "admin"); return err },
		"deleted": func(w string) error { return s.RevokeWorkspace(ctx, w) },
		"purged":  func(w string) error { return s.EraseWorkspace(ctx, w) },
	} {
		key, value := create(t, s, workspace, "admin")
		child := Key{WorkspaceID: workspace, Name: "child", CreatedBy: Creator{Kind: access.Key, ID: key.ID}}
		_, _, err := s.Create(ctx, child)
		must(t, err)
		warm := NewVerifier(quiet, s)
		caller, err := warm.Verify(ctx, value)
		must(t, err)
		other, err := warm.Verify(ctx, bystander)
		must(t, err)

		must(t, end(workspace))
		must(t, warm.poll(ctx))
		if caller.Valid.Err() == nil || other.Valid.Err() != nil {
			t.Errorf("%s: its streams end with %v, and another's with %v",
				workspace, caller.Valid.Err(), other.Valid.Err())
		}
		for _, v := range []*Verifier{warm, NewVerifier(quiet, s)} {
			_, err = v.Verify(ctx, value)
			wantError(t, workspace, err, access.ErrInvalid)
		}
		child.Name = "late"
		_, _, err = s.Create(ctx, child)
		wantError(t, workspace+": a key that it makes afterwards", err, access.ErrRevoked)
	}
}

func TestKeysInUseGoOnWhilePostgresIsAway(t *testing.T) {
	db, ctx := pgtest.New(t), t.Context()
	s := openAt(t, db.URL)
	_, seen := create(t, s, "acme", "seen")
	_, unseen := create(t, s, "acme", "unseen")
	v := NewVerifier(quiet, s)
	_, err := v.Verify(ctx, seen)
	must(t, err)

	db.SetAway(t, true)
	if err := v.poll(ctx); !postgres.IsUnavailable(err) {
		t.Errorf("a poll: %v", err)
	}
	_, err = v.Verify(ctx, seen)
	must(t, err)
	if _, err := v.Verify(ctx, unseen); !postgres.IsUnavailable(err) || errors.Is(err, access.ErrInvalid) {
		t.Errorf("a key that it has not seen: %v", err)
	}

	db.SetAway(t, false)
	_, err = v.Verify(ctx, unseen)
	must(t, err)
}
