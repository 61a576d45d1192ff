package catalog

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/peers"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var (
	must       = ensure.NoError
	eventually = ensure.Within(time.Minute)
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// newCache also returns a function that makes a running instance.
func newCache(t *testing.T) (*Cache, func(workspace string) *instance.Instance) {
	t.Parallel()
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	instances, err := store.Open(t.Context(), pool)
	must(t, err)
	catalogs, err := Open(t.Context(), pool)
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	return NewCache(log, catalogs, peers.New(log, pool)), func(workspace string) *instance.Instance {
		id := uuid.NewString()
		i, err := instances.Create(t.Context(), &instance.Instance{
			ID: id, Name: "n", WorkspaceID: workspace, Slug: instance.Slug("", "n", id), Namespace: "ns",
			Mode: spec.Serverless, Spec: spec.Spec{Type: spec.Docker, Port: 8000},
		}, 1000)
		must(t, err)
		status := instance.Status{Generation: i.Generation, Phase: instance.Running, Route: "route", Revision: "1"}
		must(t, instances.SaveStatus(t.Context(), i, status, nil))
		i.Status = status
		return i
	}
}

func TestAFloodOfChangesIsSavedAFewTimesAndLastOfAll(t *testing.T) {
	cache, create := newCache(t)
	i := create("w")
	_, err := cache.store.claimDue(t.Context(), nil, []string{}, 0) // It makes the row.
	must(t, err)
	saved := func() int {
		n, err := postgres.Value[int](t.Context(), cache.store.db, `SELECT changes FROM pilotlight.catalogs`)
		must(t, err)
		return n
	}
	began := time.Now()
	for range 5000 {
		cache.Outdate(t.Context(), i.ID)
	}
	during, allowed := saved(), 5*(int(time.Since(began).Seconds())+1)
	if during == 0 || during > allowed {
		t.Errorf("5,000 changes were saved %d times, want 1 to %d", during, allowed)
	}
	eventually(t, "the last change to be saved", func() bool { return saved() > 4 })
}

func TestCallersDoNotWaitForAListThatHangs(t *testing.T) {
	cache, create := newCache(t)
	ctx, cancel := context.WithTimeout(t.Context(), listTimeout*2/3)
	defer cancel()
	server := fakeServer{everything, toolsOnly(oneTool)}.server()
	if entry, err := cache.Learn(ctx, create("w"), server, Anonymous(mcpwire.LatestSessionVersion)); entry != nil || err != nil {
		t.Errorf("got %v, %v; want to be sent to the server", entry, err)
	}
}

func TestAWorkspaceOfHangingServersDelaysNoOthersCatalog(t *testing.T) {
	cache, create := newCache(t)
	for range maxReadings + 1 {
		create("hanging")
	}
	var (
		other   *instance.Instance
		created = make(chan struct{})
		hanging = make(chan struct{}, 2*maxReadings)
	)
	endless := fakeServer{onlyTools, toolsOnly(`{"tools":[{"const":1915883588174806058}],"nextCursor":"8"}`)}.server()
	recorder := NewRecorder(cache.log, cache, func(ctx context.Context, id string, _ func(*instance.Instance) bool,
		f func(context.Context, *instance.Instance, upstream.Server) error,
	) error {
		if postgres.Workspace(ctx) == "other" {
			<-created
			return f(ctx, other, endless)
		}
		hanging <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}, func(context.Context, string, []string) {})
	var running sync.WaitGroup
	running.Go(func() { recorder.Run(t.Context()) })
	t.Cleanup(running.Wait)
	eventually(t, "the readings that hang", func() bool { return len(hanging) >= maxWorkspaceReadings })

	other = create("other")
	close(created)
	recorder.Changed(other.ID)
	var record Record
	eventually(t, "the other's catalog", func() bool {
		var err error
		record, err = cache.store.Record(t.Context(), other)
		return err == nil && record.Summary != nil
	})
	if !strings.Contains(record.Error, "never ends") || string(record.Summary.Tools[0]) != `{"const":1915883588174806058}` {
		t.Errorf("recorded %s, with the error %q", record.Summary.Tools, record.Error)
	}
	if len(hanging) != maxWorkspaceReadings {
		t.Errorf("one workspace has %d readings", len(hanging))
	}
}
