//go:build e2e

package bench

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/fleettest"
	"github.com/agentarea/pilotlight/test/harness"
)

const fleetInstances, fleetWorkspaces = 100_000, 1000

// fleet is the hibernated instances: copies of one that has run, and has had its catalog read.
type fleet struct {
	b     *testing.B
	tools int
	// untouched has, in random order, the numbers of those that nothing has asked for.
	untouched []int
	woken     []int
}

func writeFleet(b *testing.B) *fleet {
	original := stack.Create(b, stack.HTTPServer(b).With(drowsy))
	awaitRecorded(b, original)
	f := &fleet{b: b, untouched: rand.Perm(fleetInstances)}
	throughGateway(original).first(b, func(s session) { f.tools = s.countTools() })
	hibernate(b, original)

	database := stack.Vars["DATABASE_URL"]
	must(b, fleettest.Remove(b.Context(), database)) // An interrupted run leaves its own.
	b.Cleanup(f.remove)
	copies := fleettest.Fleet{
		Original: original.ID, Instances: fleetInstances, Workspaces: fleetWorkspaces,
		Owner: labels.Owner{Installation: harness.Namespace},
	}
	defer logTime(b, "writing the fleet")()
	must(b, copies.Write(b.Context(), database))
	// Postgres would otherwise do this by itself, in the middle of some later sample.
	stack.SQL(b, "VACUUM")
	stack.SQL(b, "CHECKPOINT")
	return f
}

// take returns the number of an instance that is in no replica's cache, and the way to it.
func (f *fleet) take() (int, endpoint) {
	n := f.untouched[0]
	f.untouched = f.untouched[1:]
	return n, throughGateway(&harness.Instance{View: harness.View{ID: fleettest.ID(n)}})
}

// listSample has list_asleep's baseline, for which it wakes each of the sleepers.
func (f *fleet) listSample(sleepers []*harness.Instance) {
	b := f.b
	list := func(s session) {
		if got := s.countTools(); got != f.tools || got == 0 {
			b.Fatalf("the list has %d tools, want %d", got, f.tools)
		}
	}
	var ours, baseline samples
	services, p := countServices(b), phases{time.Now()}
	for round, i := range sleepers {
		awaitCalm(b, 3*time.Second)
		for range 15 {
			_, copied := f.take()
			ours.AddTime(copied.first(b, list))
		}
		baseline.AddTime(p.wake(b, routeSleeper(i), round, list))
	}
	if countServices(b) != services {
		b.Fatal("listing restored an instance")
	}
	compareTimes("list_hibernated", 0.01, ours, baseline)
}

// wakeSample proves that the copies are real. Each is the first of its workspace to run, and so gets a namespace too.
func (f *fleet) wakeSample() {
	b := f.b
	var times samples
	for range 8 {
		n, copied := f.take()
		f.woken = append(f.woken, n)
		times.AddTime(copied.first(b, func(s session) { s.call(fixtureEcho) }))
	}
	sheet.Reports["wake_fleet_sample"] = figures.Summarise(times, "ms", nil)
}

// remove deletes the woken copies as any instance is, since they have objects, and rows in other tables.
func (f *fleet) remove() {
	b := f.b
	defer logTime(b, "removing the fleet")()
	for _, n := range f.woken {
		stack.API(b, http.MethodDelete, "/instances/"+fleettest.ID(n), nil).Expect(b, http.StatusOK)
	}
	for _, n := range f.woken {
		eventually(b, "a woken copy to go", func() error {
			if stack.SQL(b, "SELECT id FROM pilotlight.instances WHERE id = $1", fleettest.ID(n)) != nil {
				return errors.New("it still has its row")
			}
			return nil
		})
	}
	must(b, fleettest.Remove(context.Background(), stack.Vars["DATABASE_URL"]))
	for _, n := range f.woken {
		purge(b, fleettest.Workspace(n%fleetWorkspaces))
	}
}

// listAll is what a caller of the first release does, which knows of no page.
func (f *fleet) listAll() {
	b := f.b
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, gateway+"/instances", nil)
	must(b, err)
	request.Header = asOperator()
	var list struct{ Instances []struct{} }
	took := timed(func() {
		response, err := newCaller(b).client.Do(request)
		must(b, err)
		defer response.Body.Close()
		must(b, json.NewDecoder(response.Body).Decode(&list))
	})
	if len(list.Instances) < fleetInstances {
		b.Fatalf("the whole list has only %d instances", len(list.Instances))
	}
	sheet.Reports["list_all_100k"] = figures.Summarise(samples{took.Seconds()}, "s", nil)
}

// restartManagers deletes each manager's pod in turn, and times its successor until that answers from the database.
func restartManagers(b *testing.B) {
	var seconds samples
	for _, old := range replicas(b, "manager") {
		before, began := replicas(b, "manager"), time.Now()
		must(b, stack.Kube.CoreV1().Pods(old.Namespace).Delete(b.Context(), old.Name, metav1.DeleteOptions{}))
		eventually(b, "a new manager to answer", func() error {
			for _, pod := range replicas(b, "manager") {
				if !slices.ContainsFunc(before, func(earlier corev1.Pod) bool { return earlier.UID == pod.UID }) {
					_, err := stack.AskReplica(b.Context(), pod.Name, "/health")
					return err
				}
			}
			return errors.New("there is none")
		})
		seconds = append(seconds, time.Since(began).Seconds())
	}
	sheet.Reports["restart_manager"] = figures.Summarise(seconds, "s", new(10.0))
	stack.AwaitRollout(b)
}
