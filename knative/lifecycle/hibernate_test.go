package lifecycle

import (
	"errors"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

// withSleeper returns a world with one instance, from a row, that is past the age.
func withSleeper(t *testing.T) (w *world, id string) {
	t.Parallel()
	w = newPlatformWorld(t)
	w.Kube = fake.NewClientset()
	w.Settings.Serverless, w.Settings.Hibernation.After = true, time.Nanosecond
	i := w.get(w.startRow("first"))
	asleep := instance.Status{Generation: i.Generation, Phase: instance.Sleeping, Route: "route", Revision: "1"}
	must(t, w.Store.SaveStatus(t.Context(), i, asleep, nil))
	must(t, w.db.Exec(t.Context(), `DELETE FROM pilotlight.pod_reservations`))
	return w, i.ID
}

func TestNothingIsHibernatedOrEvictedWhileAnOlderGatewayIsAlive(t *testing.T) {
	w, id := withSleeper(t)
	finishUpgrade := w.beginUpgrade()
	expectOn := func(want bool) {
		t.Helper()
		must(t, w.keepBudget(t.Context()))
		evicts, err := postgres.Value[bool](t.Context(), w.db, `SELECT policy ? 'evict' FROM pilotlight.pod_policy`)
		if err != nil || evicts != want || w.get(id).Hibernated != want {
			t.Fatalf("eviction is %v and the mark %v, want %v: %v", evicts, w.get(id).Hibernated, want, err)
		}
	}
	expectOn(false)
	if _, err := w.Hibernate(t.Context(), id); !errors.Is(err, ErrUpgrading) {
		t.Errorf("by hand: %v", err)
	}
	finishUpgrade()
	w.Settings.Hibernation.After = 0
	expectOn(false)
	w.Settings.Hibernation.After = time.Nanosecond
	expectOn(true)
}

func TestARowNeitherWakesNorRewritesAHibernatedInstanceButItsEditIsKept(t *testing.T) {
	w, id := withSleeper(t)
	must(t, w.keepBudget(t.Context()))
	before := w.get(id)
	must(t, errors.Join(w.applyRow(t.Context(), id), w.start(id)))
	if after := w.get(id); !after.Hibernated || !after.UpdatedAt.Equal(before.UpdatedAt) {
		t.Fatalf("an unchanged row made %+v of %+v", after, before)
	}

	w.editRow(id, `{"image": "second"}`)
	must(t, w.applyRow(t.Context(), id))
	w.expect(id, "second")
	now := w.get(id).Current()
	if now.Phase != instance.Hibernated || now.CatalogKey() == before.Current().CatalogKey() {
		t.Fatalf("it is awake, or has the first image's catalog: %+v", now)
	}
	w.markStopped(id)
	must(t, w.start(id))
	if phase := w.get(id).Current().Phase; phase != instance.Starting {
		t.Errorf("after a stop and a start it is %s", phase)
	}
}
