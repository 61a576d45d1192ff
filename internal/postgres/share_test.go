package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/test/pgtest"
)

func TestAWorkspaceGetsItsConnectionsBackAfterAFailedWait(t *testing.T) {
	t.Parallel()
	pool := openPool(t, pgtest.New(t).URL, "")
	ctx, cancel := context.WithTimeout(postgres.WithWorkspace(t.Context(), "w"), time.Minute)
	defer cancel()
	ended, end := context.WithCancel(ctx)
	end()
	for range 10 {
		if _, err := pool.Exec(ended, "SELECT 1"); err == nil {
			t.Fatal("a statement ran after its context had ended")
		}
		if _, err := pool.Exec(ctx, "SELECT 1"); err != nil {
			t.Fatal(err)
		}
	}
}
