package api

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
)

// hibernate asks for a hibernation, and plays the reconciler.
func (w *world) hibernate() string {
	w.t.Helper()
	_, err := w.pool.Exec(w.t.Context(), `DELETE FROM pilotlight.pod_reservations`)
	must(w.t, err)
	go func() {
		for recorded := false; !recorded && clock.Sleep(w.t.Context(), 10*time.Millisecond); {
			if i, err := w.Store.Get(w.t.Context(), "a"); err == nil && i.Hibernated {
				recorded, _, _ = w.Store.FinishHibernation(w.t.Context(), i, 0) // The request fails without it.
			}
		}
	}()
	return w.send("POST /instances/a/hibernate", "", http.StatusOK)
}

func TestAHibernatedInstanceRunsForOlderCallersAndOnlyAChangeEndsThat(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.contains(w.send("POST /instances/a/hibernate", "", http.StatusConflict), "it is always-on")
	w.send("POST /instances/absent/hibernate", "", http.StatusNotFound)
	w.update(`{"mode": "serverless"}`)
	_, digest, _ := strings.Cut(w.get().PinnedImage(), "@")

	w.contains(w.hibernate(), `"phase":"hibernated"`, `"status":"running"`, `"pinned_image":"REPO@`+digest)
	w.contains(w.send("GET /instances/a/health", "", http.StatusOK), `"healthy":true`)
	w.contains(w.send("GET /instances/a/history", "", http.StatusOK), `"serving"`)
	for _, line := range []string{"GET /instances/a/logs", "POST /instances/a/start", "POST /instances/a/hibernate"} {
		w.send(line, "", http.StatusOK)
	}
	w.equal("the mark after requests that change nothing", w.get().Hibernated, true)

	w.propose(`{"env": {"LOG": "debug"}}`)
	w.equal("the mark during a trial", w.get().Hibernated, false)
	w.start()
	w.hibernate()
	w.send("DELETE /instances/a", "", http.StatusOK)
	var marked bool
	must(t, w.pool.QueryRow(t.Context(), `SELECT hibernated_at IS NOT NULL FROM pilotlight.instances`).Scan(&marked))
	w.equal("the mark that would keep a deletion from the resync", marked, false)
}
